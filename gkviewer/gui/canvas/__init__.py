"""The middle of the window, where the graph is drawn and explored."""
