"""Asking the NVIDIA driver which CUDA it is for. That needs no CuPy, so it can say which CuPy to install."""

import ctypes
import shutil
import sys
from typing import NamedTuple

from gkviewer.runtime.backend import DeviceAbsent, DeviceUnavailable

_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


class CudaVersion(NamedTuple):
    major: int
    minor: int

    @staticmethod
    def decoded(number: int) -> "CudaVersion":
        """From CUDA's own encoding, in which 12090 is 12.9."""
        return CudaVersion(number // 1000, number % 1000 // 10)

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


def driver_version() -> CudaVersion:
    """The newest CUDA that the driver supports. Raises DeviceUnavailable if there is no driver to ask."""
    try:
        library = ctypes.CDLL(_LIBRARY)
    except OSError:
        raise _no_driver() from None
    number = ctypes.c_int()
    if library.cuDriverGetVersion(ctypes.byref(number)):  # the toolkit's stub library fails every call
        raise _no_driver()
    return CudaVersion.decoded(number.value)


def _no_driver() -> DeviceUnavailable:
    if shutil.which("nvidia-smi") is None:
        return DeviceAbsent("there is no NVIDIA driver")
    return DeviceUnavailable(
        f"the NVIDIA driver's {_LIBRARY} cannot be loaded",
        "install the driver again; give a container the driver's `compute` capability",
    )
