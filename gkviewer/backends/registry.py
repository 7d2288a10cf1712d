"""The backends by their device names. Each is imported only when it is opened."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pkgutil import resolve_name

from gkviewer.runtime.backend import Backend, DeviceAbsent, DeviceUnavailable
from gkviewer.runtime.config import AUTO
from gkviewer.support.errors import GkError
from gkviewer.support.text import sentence


def lazily(class_path: str) -> Callable[[], Backend]:
    """Stands for the class "module:Name", without importing it yet."""
    return lambda: resolve_name(class_path)()


DEVICES: dict[str, Callable[[], Backend]] = {
    "gpu": lazily("gkviewer.backends.cuda.backend:CudaBackend"),
    "cpu": lazily("gkviewer.backends.cpu.backend:CpuBackend"),
    "numpy": lazily("gkviewer.backends.interpreter:NumpyBackend"),
    "onnxruntime": lazily("gkviewer.backends.onnxruntime.backend:OnnxRuntimeBackend"),
}
"""`auto` takes the first that works. Since numpy always does, those after it run only when asked for by name."""
_log = logging.getLogger(__name__)


def open_device(name: str = AUTO) -> Backend:
    """The backend of this name, started once in a process. One that is asked for by name never falls back.

    Settings may follow a colon, as in `onnxruntime:threads=1`.
    """
    device, _, choices = name.partition(":")
    if choices:
        return open_device(device).with_settings(choices)
    if name == AUTO:
        for candidate in DEVICES:
            with suppress(DeviceUnavailable):
                return open_device(candidate)
    if name not in DEVICES:
        raise GkError(f"there is no device {name!r}; choose from {', '.join([AUTO, *DEVICES])}")
    try:
        backend = _started(DEVICES[name])
        backend.check_usable()
    except DeviceUnavailable as error:
        error.device = name
        _log.debug("%s", error)
        raise
    return backend


@cache
def _started(start: Callable[[], Backend]) -> Backend:
    backend = start()
    _log.debug("started the %s device, on %s", backend.name, backend.hardware)
    return backend


def why_passed_over(chosen: Backend) -> str:
    """Why `auto` took no faster device. That a machine with no driver has no GPU goes without saying."""
    reasons = []
    for name in takewhile(lambda name: name != chosen.name, DEVICES):
        try:
            open_device(name)
        except DeviceAbsent:
            continue
        except DeviceUnavailable as error:
            reasons.append(sentence(str(error)))
    return " ".join(reasons)
