"""The devices by name, fastest first."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from gkviewer.errors import GkError
from gkviewer.runtime.device import Device, DeviceUnavailable
from gkviewer.runtime.gpu_device import GpuDevice
from gkviewer.runtime.numpy_device import NumpyDevice

AUTO = "auto"
DEVICES: dict[str, Callable[[], Device]] = {"gpu": GpuDevice, "numpy": NumpyDevice}


@cache
def open_device(name: str = AUTO) -> Device:
    """`auto` takes the first that works. A device that is asked for by name never falls back."""
    if name == AUTO:
        for candidate in DEVICES:
            with suppress(DeviceUnavailable):
                return open_device(candidate)
    if name not in DEVICES:
        raise GkError(f"there is no device {name!r}; choose from {', '.join([AUTO, *DEVICES])}")
    try:
        return DEVICES[name]()
    except DeviceUnavailable as error:
        raise DeviceUnavailable(f"the {name} device cannot be used: {error.cause}", error.remedy) from None


def why_no_gpu() -> str:
    """For a machine that has a driver: why `auto` passed its GPU over, if it did."""
    try:
        if shutil.which("nvidia-smi"):
            open_device("gpu")
    except DeviceUnavailable as error:
        return f"T{str(error)[1:]}."
    return ""
