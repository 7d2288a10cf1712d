"""On the host: a trace and its inputs, from the files that were sent."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from gkviewer.ir.tensor import ExternalData, FileSpan, Tensor
from gkviewer.ir.types import Array, TensorType, Type, as_tensor
from gkviewer.remote import protocol
from gkviewer.remote.arrays import array_of
from gkviewer.runtime.config import RunConfig, Tolerance
from gkviewer.support.errors import GkError
from gkviewer.support.gc import collector_paused
from gkviewer.trace.trace import Trace
from gkviewer.workspace.gkv import schema
from gkviewer.workspace.gkv.tensors import TensorReader
from gkviewer.workspace.gkv.trace_reader import TraceReader


@dataclass(frozen=True)
class _Unreadable(ExternalData):
    """A weight that the sender could not read."""

    number: int
    cause: str

    def holds(self, type_: TensorType) -> bool:
        return False

    def read(self, type_: TensorType) -> Array:
        raise GkError(self.cause)


@dataclass
class _SentTensors(TensorReader):
    """Finds each weight in a file of its own."""

    sent: dict[int, ExternalData] = field(default_factory=dict)

    def tensor(self, number: int, record: schema.Tensor, type_: Type) -> Tensor:
        if number in self.sent:
            return Tensor(as_tensor(type_), self.sent[number])
        return super().tensor(number, record, type_)


@collector_paused()
def unpack_trace(packed: protocol.PackedTrace, folder: Path) -> Trace:
    path = Path(packed.path or "graph")
    tensors = _SentTensors(path, (folder / packed.constants).read_bytes(), None)
    tensors.sent |= {number: FileSpan.at(folder / name, 0) for number, name in packed.weights.items()}
    tensors.sent |= {number: _Unreadable(number, cause) for number, cause in packed.unreadable.items()}
    record = msgspec.json.decode((folder / packed.record).read_bytes(), type=schema.Trace)
    trace = TraceReader(record, tensors).trace(path)
    models = {position: FileSpan.at(folder / name, 0) for position, name in packed.models.items()}
    trace.graph.path = path if packed.path else None
    trace.graph.header = packed.header
    trace.graph.onnx_file = models.get(-1)
    trace.passes = [replace(each, onnx_file=models.get(position)) for position, each in enumerate(trace.passes)]
    return trace


def unpack_settings(settings: protocol.Settings, folder: Path) -> RunConfig:
    inputs = None
    if settings.inputs is not None:
        contents = ((header, bytearray((folder / name).read_bytes())) for header, name in settings.inputs)
        inputs = {header.name: array_of(header, content) for header, content in contents}
    tolerance = Tolerance(*map(float, settings.tolerance)) if settings.tolerance else None
    return RunConfig(settings.device, inputs, int(settings.seed), tolerance)
