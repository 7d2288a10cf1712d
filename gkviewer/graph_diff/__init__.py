"""Matching the nodes of two graphs, and recording their differences as the steps of a trace."""
