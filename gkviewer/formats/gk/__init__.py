"""`.gk`, the project's text form of a graph."""
