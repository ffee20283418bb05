"""The task of giving the nodes of a graph points whose distances are those of the shortest paths."""
