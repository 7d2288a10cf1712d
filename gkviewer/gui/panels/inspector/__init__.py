"""The inspector, and its pages for a step, a node and a kernel."""
