"""Whole pieces of work, and the processes that do them."""
