"""The docks and bars around the graph."""
