"""The Layers panel: the error along the model as a plot and a table, and the nodes to keep."""
