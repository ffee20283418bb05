"""What the models of links share: the graph with its walks, the heuristics as baselines, and the best new links."""
