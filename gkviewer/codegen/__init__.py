"""From a fused group of nodes to a loop plan, a schedule, and C or CUDA source. Nothing here runs a kernel."""
