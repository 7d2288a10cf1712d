"""The tree of collapsible groups in which a large graph is drawn."""
