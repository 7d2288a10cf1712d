import sys
from functools import cache
from unittest import mock

from gkviewer.runtime import cublas
from gkviewer.runtime.gpu_device import GpuDevice
from tests.emulation import cupy_stand_in


def new_emulated_gpu():
    """The product's own GpuDevice, on the stand-ins for CuPy and cuBLAS."""
    real_cupy = sys.modules.get("cupy")
    sys.modules["cupy"] = cupy_stand_in
    try:
        device = GpuDevice()
    finally:
        sys.modules.pop("cupy")
        if real_cupy:
            sys.modules["cupy"] = real_cupy
    with mock.patch.object(cublas, "load_library", cupy_stand_in.CublasLibrary), device.working():
        assert device.blas
    device.beyond_cache_bytes = 2**16
    return device


emulated_gpu = cache(new_emulated_gpu)
