"""Programs for PyTorch to export, with its own results."""
