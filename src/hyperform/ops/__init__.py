"""HKConv's work on edges: a reference, fused kernels and one dispatch. Nothing here is public."""
