"""Graph networks that predict links from the distance between their nodes' points, alone or beside the ranker."""
