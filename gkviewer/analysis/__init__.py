"""What can be learnt from one graph: its data flow, types, validity, values and size."""
