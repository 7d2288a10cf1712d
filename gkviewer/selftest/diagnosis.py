"""Whether a device works at all, in a second or two."""

from dataclasses import dataclass

from gkviewer.backends.registry import open_device
from gkviewer.formats.gk.reader import parse
from gkviewer.runtime.backend import DeviceUnavailable
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.run import build
from gkviewer.support.errors import GkError

_PROBE = "x: f32[2, 2] = Input()\ny = ReduceSum(Add(MatMul(x, x), 1))\nOutput(y)"
_PROBE_INPUT = [[1, 2], [3, 4]]
_PROBE_RESULT = 58


@dataclass(frozen=True)
class Diagnosis:
    name: str
    ok: bool
    detail: str
    remedy: str = ""


def check_device(name: str) -> Diagnosis:
    """Runs a product and a fused kernel, which on a GPU takes the compiler, cuBLAS and a CUDA graph."""
    title = f"device {name}"
    try:
        device = open_device(name)
        graph = parse(_PROBE)
        result = build(graph, prepare_feeds(graph, {"x": _PROBE_INPUT}), device).run()["out/y"]
    except DeviceUnavailable as error:
        return Diagnosis(title, False, error.cause, error.remedy)
    except GkError as error:
        return Diagnosis(title, False, str(error))
    if result != _PROBE_RESULT:
        return Diagnosis(title, False, f"{device.hardware} gave {result} for a sum that is {_PROBE_RESULT}")
    return Diagnosis(title, True, device.hardware)
