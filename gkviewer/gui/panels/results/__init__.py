"""The results of a comparison: verdict, timings and kernels."""
