"""The gpu device with no GPU: NVRTC compiles each kernel for real, and g++ builds the same source for the CPU."""
