"""Writing a loop plan as C for the CPU."""
