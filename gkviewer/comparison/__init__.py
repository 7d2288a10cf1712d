"""Running two steps, and comparing their results and their time."""
