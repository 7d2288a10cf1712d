"""Deciding which nodes share a kernel: cycle checks, costs and partitioning."""
