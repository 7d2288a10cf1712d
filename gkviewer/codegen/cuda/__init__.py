"""Writing a loop plan as a CUDA kernel."""
