"""Maps: points in hyperbolic or Euclidean space that keep the shortest-path distances of a graph."""
