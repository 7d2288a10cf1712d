"""One graph from one file."""
