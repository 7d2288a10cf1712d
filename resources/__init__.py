"""Examples, fonts, icons and themes."""
