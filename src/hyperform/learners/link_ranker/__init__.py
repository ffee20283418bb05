"""ranker: a small network that scores a pair of nodes from the graph's structure. The other link models build on it."""
