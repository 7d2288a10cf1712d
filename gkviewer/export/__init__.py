"""Writing work out: reports, tables, reproducers and standalone kernels."""
