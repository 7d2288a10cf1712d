"""Comparing two graphs by their numbers and their time."""
