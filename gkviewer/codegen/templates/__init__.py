"""Kernels written from templates, for the primitives that no loop plan fits: scans, sorts and scatters."""
