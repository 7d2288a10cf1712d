"""From a fused group to a loop plan, a schedule and CUDA source. Runs nothing."""
