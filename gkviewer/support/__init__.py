"""Errors, safe file writing, wording and other helpers that know nothing of graphs."""
