"""The devices by name, fastest first."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import takewhile

from gkviewer.backends.cpu.backend import CpuDevice
from gkviewer.backends.cuda.backend import GpuDevice
from gkviewer.runtime.backend import Device, DeviceAbsent, DeviceUnavailable
from gkviewer.runtime.interpreted import NumpyDevice
from gkviewer.support.errors import GkError

AUTO = "auto"
DEVICES: dict[str, Callable[[], Device]] = {"gpu": GpuDevice, "cpu": CpuDevice, "numpy": NumpyDevice}


def open_device(name: str = AUTO) -> Device:
    """`auto` takes the first that works. A device that is asked for by name never falls back."""
    if name == AUTO:
        for candidate in DEVICES:
            with suppress(DeviceUnavailable):
                return open_device(candidate)
    if name not in DEVICES:
        raise GkError(f"there is no device {name!r}; choose from {', '.join([AUTO, *DEVICES])}")
    try:
        device = _started(DEVICES[name])
        if isinstance(device, GpuDevice):
            device.check_no_sticky_error()
    except DeviceUnavailable as error:
        error.device = name
        raise
    return device


@cache
def _started(start: Callable[[], Device]) -> Device:
    return start()


def why_passed_over(chosen: Device) -> str:
    """Why `auto` took no faster device. That a machine with no driver has no GPU goes without saying."""
    reasons = []
    for name in takewhile(lambda name: name != chosen.name, DEVICES):
        try:
            open_device(name)
        except DeviceAbsent:
            continue
        except DeviceUnavailable as error:
            reasons.append(f"T{str(error)[1:]}.")
    return " ".join(reasons)
