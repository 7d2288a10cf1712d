"""The operators of neural networks: activations, layers, losses and optimisers."""
