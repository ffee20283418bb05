"""What the neural networks for nodes and for whole objects share: their options, training and explanations."""
