"""CUDA kernels with no GPU and no CuPy: NVRTC compiles each for real, and g++ builds the same source for the CPU."""
