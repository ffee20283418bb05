"""heuristic: formulas that score a pair of nodes, such as common neighbours. Every link run is compared with them."""
