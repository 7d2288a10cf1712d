"""Keeping NumPy's matrix products from taking every core."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def half_the_blas_threads() -> Iterator[None]:
    """For a long series of small products.

    OpenBLAS's threads wait for each other by spinning. If they take every core and another program needs one, a small
    product takes ten times as long. This does nothing unless NumPy has the OpenBLAS of its own wheels.
    """
    try:
        library = ctypes.CDLL(import_module("numpy._core._multiarray_umath").__file__)
        threads = library.scipy_openblas_get_num_threads64_()
        set_threads = library.scipy_openblas_set_num_threads64_
    except (ImportError, OSError, AttributeError):
        threads = 0
    if threads < 2:
        yield
        return
    set_threads(threads // 2)
    try:
        yield
    finally:
        set_threads(threads)
