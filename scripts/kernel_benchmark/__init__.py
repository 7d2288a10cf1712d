"""The parts of benchmark_kernels.py."""
