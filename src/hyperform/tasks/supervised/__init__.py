"""Predicting the targets of nodes, or of whole graphs, molecules, paths and meshes."""
