"""A graph's kernels as one Python file, which runs with CuPy and NumPy alone."""

from gkviewer.export.cupy.writing import write_cupy_file

__all__ = ["write_cupy_file"]
