"""Bisecting an outside optimiser: the pass at fault, its site, and the switch that cures it."""
