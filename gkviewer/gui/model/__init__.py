"""The window's state, and the signals that tell of changes to it."""
