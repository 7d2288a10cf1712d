"""Choosing the boxes and edges that show a step."""
