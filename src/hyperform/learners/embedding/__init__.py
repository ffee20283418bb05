"""hyperbolic and euclidean: a free point for each term of a hierarchy."""
