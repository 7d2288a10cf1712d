"""Types, nodes and the graph."""
