"""The graph neural networks: hkn, the networks of the HKConv paper, and the baselines."""
