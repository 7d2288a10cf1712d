"""How fast a device copies, which is the most that a kernel bound by memory can hope for."""

import time
from functools import cache

import numpy as np

from gkviewer.formats.gk.reader import parse
from gkviewer.runtime.backend import silently
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.program_backend import ProgramBackend

_SECONDS = 0.2
_LEAST_SAMPLES = 3


@cache
def copy_bandwidth(device: ProgramBackend) -> float:
    """Bytes read and written in a second, by a generated kernel on more data than the caches hold."""
    size = device.beyond_cache_bytes // 4
    graph = parse(f"x: f32[{size}] = Input()\nOutput(Identity(x))")
    (source,) = graph.of_op("Input")
    copy = device.build(graph, lower(graph), {source.id: np.arange(size, dtype=np.uint32).view(np.float32)}, silently)
    samples = list[float]()
    deadline = time.monotonic() + _SECONDS
    while len(samples) < _LEAST_SAMPLES or time.monotonic() < deadline:
        samples.append(copy.time(1))
    return 2 * device.beyond_cache_bytes * 1e6 / min(samples)
