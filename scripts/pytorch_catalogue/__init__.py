"""Programs for PyTorch to export, with its own results. All but `checking` need PyTorch."""
