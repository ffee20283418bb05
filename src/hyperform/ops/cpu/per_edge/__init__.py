"""The CPU kernel of HKConv that takes a matrix product for each edge.

Every array of a tile has a column for each edge here, so that each coordinate is one pack and no sum crosses lanes. The
matrix products are taken in the layer's dtype, and all geometry is computed in float64.
"""
