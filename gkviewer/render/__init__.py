"""Painting a scene with Qt, to the screen or a file. It needs no window."""
