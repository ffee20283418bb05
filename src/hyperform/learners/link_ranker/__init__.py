"""ranker: a small network that scores a pair of nodes from the graph's structure."""
