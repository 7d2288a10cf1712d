"""Choosing the machine that runs a graph: this one, or a host that ssh reaches."""
