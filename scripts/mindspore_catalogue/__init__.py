"""Cases for every layer, loss and optimiser of MindSpore, and its everyday functions."""
