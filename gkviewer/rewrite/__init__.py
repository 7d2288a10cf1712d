"""Patterns, rules, guards, the driver and the trace."""
