"""Each way of running a workload, behind one small interface."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gkviewer
from gkviewer.runtime.backend import Backend
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.run import CompiledGraph, build
from kernel_benchmark.libraries import GkRecorder, OnnxRecorder
from kernel_benchmark.workloads import EPSILON, Values, Workload

FUSED = "gkviewer"
UNFUSED = "unfused"


class Contender(NamedTuple):
    time: Callable[[int], float]
    """Microseconds for one run, averaged over as many as it is told."""
    results: dict[str, np.ndarray]
    """Of its first run."""
    first_seconds: float
    """Compiling, and the first run."""
    built: CompiledGraph | None = None
    """If it is gkviewer."""

    @staticmethod
    def of(built: CompiledGraph, device: Backend, seconds: float) -> "Contender":
        timer = built.executable.time_back_to_back if device.name.startswith("gpu") else built.executable.time
        results = {key.partition("/")[2]: x for key, x in built.run().items()}
        return Contender(timer, results, seconds, built)


Entries = Iterator[tuple[str, Callable[[], Contender]]]


def clocked(run: Callable[[], object], wait: Callable[[], object] = lambda: None) -> Callable[[int], float]:
    def timed(repeats: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        wait()
        return (time.perf_counter() - start) * 1e6 / repeats

    return timed


def ours(workload: Workload, arrays: Values, device: Backend) -> Entries:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "workload.gk").write_text("\n".join(GkRecorder(workload).lines))
        graph = gkviewer.load(path)
    feeds = prepare_feeds(graph, arrays)

    def made(optimised: bool) -> Contender:
        start = time.perf_counter()
        built = build(gkviewer.optimize(graph).graph_at() if optimised else graph, feeds, device)
        return Contender.of(built, device, time.perf_counter() - start)

    yield FUSED, partial(made, True)
    yield UNFUSED, partial(made, False)


def _own_layer_norm(xp: Any, given: Values) -> Values:
    x, skip = (xp.call("Unsqueeze", given[name], np.array([0])) for name in ("x", "skip"))
    operands = x, skip, given["scale"], given["offset"]
    return {"y": xp.call("SkipLayerNormalization", *operands, epsilon=EPSILON, domain="com.microsoft")}


def _own_gelu(xp: Any, given: Values) -> Values:
    return {"y": xp.call("FastGelu", given["x"], given["bias"], domain="com.microsoft")}


_ONNXRUNTIMES_OWN = {
    "GELU f16": _own_gelu,
    "GELU f32": _own_gelu,
    "LayerNorm": _own_layer_norm,
    "softmax": lambda xp, given: {"y": xp.call("Softmax", given["x"] * 0.125 + given["mask"])},
}


def onnxruntime_peers(workload: Workload, arrays: Values, threads: int) -> Entries:
    """The written-out graph with every optimisation on, and the runtime's own fused operator where it has one."""

    def made(compute: Any) -> Contender:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        recorded = OnnxRecorder(workload, compute)
        start = time.perf_counter()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")  # between runs, when others are timed
        session = onnxruntime.InferenceSession(recorded.model.SerializeToString(), options, ["CPUExecutionProvider"])
        results = dict(zip(recorded.results, session.run(None, arrays), strict=True))
        seconds = time.perf_counter() - start
        binding = session.io_binding()
        for name, array in arrays.items():
            binding.bind_cpu_input(name, array)
        for name, value in recorded.results.items():
            binding.bind_ortvalue_output(value.name, onnxruntime.OrtValue.ortvalue_from_numpy(results[name]))
        return Contender(clocked(partial(session.run_with_iobinding, binding)), results, seconds)

    yield "onnxruntime", partial(made, None)
    if workload.kind in _ONNXRUNTIMES_OWN:
        yield "onnxruntime's own", partial(made, _ONNXRUNTIMES_OWN[workload.kind])
