"""The `gpu` device: generated CUDA through CuPy and NVRTC, and cuBLAS."""
