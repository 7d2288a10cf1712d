"""Reading the programs that `torch.export` saves, with no PyTorch and no pickle."""
