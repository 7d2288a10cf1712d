"""Placing a diagram's boxes and edges with Graphviz."""
