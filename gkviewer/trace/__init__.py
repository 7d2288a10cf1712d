"""The record of an optimisation: each step as an edit, and look-ups over them."""
