"""Turning a trace and its inputs into files that are named by their contents, so that each is sent only once.

The host gets the steps that the user sees, and not the model's file. So it needs no reader, rule or optimiser to make
them again, and their numbers mean the same at both ends.
"""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from gkviewer.backends.onnxruntime.settings import NAME as ONNXRUNTIME
from gkviewer.ir.tensor import FileSpan, Tensor
from gkviewer.remote import protocol
from gkviewer.remote.arrays import bytes_of, header_of
from gkviewer.runtime.config import RunConfig
from gkviewer.support.errors import GkError
from gkviewer.support.gc import collector_paused
from gkviewer.trace.trace import Trace
from gkviewer.workspace.gkv.archive import json_bytes
from gkviewer.workspace.gkv.tensors import TensorWriter
from gkviewer.workspace.gkv.trace_writer import TraceWriter
from gkviewer.workspace.privacy import Scrubber

Content = Callable[[], bytes | memoryview]


class Parcel:
    """The files of one request. Each is read again if the host wants it, so that no more than one is in memory."""

    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}
        self.contents: dict[str, Content] = {}

    def pack_settings(self, config: RunConfig) -> protocol.Settings:
        settings = protocol.Settings(config.device, seed=str(config.seed))
        if config.tolerance:
            settings.tolerance = repr(float(config.tolerance.rtol)), repr(float(config.tolerance.atol))
        if config.arrays is not None:
            settings.inputs = [self._pack_input(name, value) for name, value in config.arrays.items()]
        return settings

    @collector_paused()
    def pack_trace(self, trace: Trace, device: str) -> protocol.PackedTrace:
        tensors = TensorWriter(with_weights=False)
        record = json_bytes(TraceWriter(trace, tensors, Scrubber(trace)).record())
        weights = {}
        unreadable = {}
        for number, tensor in tensors.omitted.items():
            try:
                weights[number] = self._add(partial(_data_of, tensor))
            except GkError as error:  # which matters only if a run reads it
                unreadable[number] = str(error)
        needs_models = bool(trace.options.optimizer) or device.partition(":")[0] == ONNXRUNTIME
        return protocol.PackedTrace(
            record=self._add(lambda: record),
            constants=self._add(lambda: bytes(tensors.constants)),
            weights=weights,
            unreadable=unreadable,
            path=str(trace.graph.path) if trace.graph.path else None,
            header=trace.graph.header,
            models=self._pack_models(trace) if needs_models else {},
        )

    def _pack_input(self, name: str, value: object) -> tuple[protocol.ArrayHeader, str]:
        try:
            array = np.asarray(value)
        except (ValueError, TypeError) as error:
            raise GkError(f"the input {name} is not an array: {error}") from None
        return header_of(name, array), self._add(partial(bytes_of, array))

    def _pack_models(self, trace: Trace) -> dict[int, str]:
        """onnxruntime is handed the very models that the user or an optimiser made."""
        from gkviewer.onnx_writer.draws import has_draws
        from gkviewer.onnx_writer.store import store_folder

        files = {position: record.onnx_file for position, record in enumerate(trace.passes)}
        files[-1] = trace.graph.onnx_file
        # On the host every model lies in the store, where it counts as having seeds of its own.
        may_draw = has_draws(trace.graph)
        return {
            position: self._add_model(file)
            for position, file in files.items()
            if file and file.is_current and not (may_draw and file.path.parent != store_folder())
        }

    def _add_model(self, file: FileSpan) -> str:
        from gkviewer.formats.data_files import data_files
        from gkviewer.onnx_writer.store import store_file, store_folder

        stored = file.path if file.path.parent == store_folder() else store_file(file.path)
        for part in (stored, *data_files(stored)):
            self._add_stored(part)
        return stored.name

    def _add_stored(self, file: Path) -> None:
        self.sizes[file.name] = file.stat().st_size
        self.contents[file.name] = file.read_bytes

    def _add(self, content: Content) -> str:
        """It is named as the store of ONNX models names a tensor, so a weight that both need is one file."""
        data = content()
        name = f"{hashlib.sha256(data).hexdigest()[:32]}.bin"
        self.sizes[name] = len(data)
        self.contents[name] = content
        return name


def _data_of(tensor: Tensor) -> memoryview:
    return bytes_of(tensor.array())
