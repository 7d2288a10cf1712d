"""Finding causes: bisection, the check of one step, errors by node, and why a rule did not apply."""
