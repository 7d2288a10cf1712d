"""The rewrite engine: patterns, rules, guards, and the driver that applies and records them."""
