"""Times generated kernels beside their peers and the bandwidth floor, in one run, and checks all their values.

On a GPU the peers are torch.compile, PyTorch's own fused operators and jax.jit, which must be installed. On a CPU they
are onnxruntime and, with --frameworks, those too.
"""

import argparse
import json
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from kernel_benchmark import framework_peers, workloads
from kernel_benchmark.contenders import FUSED, UNFUSED, Contender, Entries, onnxruntime_peers, ours
from kernel_benchmark.libraries import Arrays
from kernel_benchmark.transformer import training_step
from kernel_benchmark.workloads import Values, Workload

from gkviewer.backends.cpu.thread_pool import thread_count
from gkviewer.backends.registry import open_device
from gkviewer.runtime.backend import Backend
from gkviewer.runtime.bandwidth import copy_bandwidth
from gkviewer.support.errors import GkError
from gkviewer.support.files import replacing
from gkviewer.support.text import one_line

ROUNDS = 9
SAMPLE_US = 20_000
REST_SECONDS = 0.15
"""Between contenders on a CPU, so that the idle threads of one have stopped spinning when the next is timed."""
TOLERANCES = {"float16": 1e-2, "float32": 1e-4}
"""Of the largest element. The unfused f16 graphs round after each operator."""
NEAR_THE_FLOOR = ("Adam", "GELU f16", "LayerNorm", "softmax", "column sum")
ELEMENTWISE_AND_ROWS = ("Adam", "Adam, 192 tensors", "GELU f16", "GELU f32", "LayerNorm", "softmax")
OURS = {FUSED, UNFUSED}
Row = dict[str, Any]


def error_of(contender: Contender, exact: dict[str, np.ndarray], needs_all: bool) -> float:
    """The worst, as a share of what its dtype is allowed."""
    errors = [0.0]
    for name in (name for name in exact if needs_all or name in contender.results):
        actual = contender.results[name]
        wanted = exact[name]
        error = np.abs(actual.reshape(wanted.shape) - wanted).max() / np.abs(wanted).max()
        errors.append(float(np.nan_to_num(error, nan=np.inf)) / TOLERANCES[actual.dtype.name])
    return max(errors)


def prepared(workload: Workload) -> tuple[Values, Values]:
    """Its inputs, and its results in float64."""
    arrays = workload.arrays()
    return arrays, workload.compute(Arrays(np), {name: array.astype(np.float64) for name, array in arrays.items()})


def checked_contenders(entries: Entries, exact: Values) -> tuple[dict[str, Contender], dict[str, str]]:
    """Those that run and give the right values, and why each of the others does not."""
    contenders = {}
    failures = {}
    for name, make in entries:
        try:
            contender = make()
            error = error_of(contender, exact, name in OURS)
        except Exception as exception:  # a peer may raise anything, and the other figures are still wanted
            failures[name] = one_line(f"{type(exception).__name__}: {exception}", 300)
            continue
        if error > 1:
            failures[name] = f"its error against float64 is {error:.3g} times what is allowed"
        else:
            contenders[name] = contender
    return contenders, failures


def measure(workload: Workload, arrays: Values, exact: Values, device: Backend, frameworks: bool) -> Row:
    on_gpu = device.name == "gpu"
    entries = [ours(workload, arrays, device)]
    if not on_gpu:
        entries.append(onnxruntime_peers(workload, arrays, thread_count()))
    if frameworks:
        entries.append(framework_peers.torch_peers(workload, arrays, on_gpu))
        entries.append(framework_peers.jax_peers(workload, arrays, on_gpu))
    contenders, failures = checked_contenders(chain(*entries), exact)
    repeats = {name: math.ceil(SAMPLE_US / min(each.time(1), each.time(1))) for name, each in contenders.items()}
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, contender in contenders.items():
            time.sleep(0 if on_gpu else REST_SECONDS)
            contender.time(1)
            samples[name].append(contender.time(repeats[name]))
    times = {name: statistics.median(each) for name, each in samples.items()}
    peers = [times[name] for name in times if name not in OURS]
    return {
        "workload": workload.name,
        "kind": workload.kind,
        "us": times,
        "best_peer_us": min(peers, default=None),
        "floor_us": workload.floor_bytes / copy_bandwidth(device) * 1e6 or None,
        "first_s": {name: contender.first_seconds for name, contender in contenders.items()},
        "failures": failures,
    }


def describe(row: Row) -> str:
    times = {"floor": row["floor_us"], **row["us"]}
    lines = [f"{row['workload']}: " + ", ".join(f"{name} {us:,.1f}" for name, us in times.items() if us)]
    if FUSED in row["first_s"]:
        lines[0] += f"; built in {row['first_s'][FUSED]:.2f} s"
    lines += [f"  {name} failed: {why}" for name, why in row["failures"].items()]
    return "\n".join(lines)


def ratios(rows: Iterable[Row], key: str) -> list[float]:
    return [row["us"][FUSED] / row[key] for row in rows if row[key]]


def summary(rows: list[Row], on_gpu: bool) -> dict[str, float]:
    mean = statistics.geometric_mean
    to_peers = ratios(rows, "best_peer_us")
    compiles = [row["first_s"] for row in rows if framework_peers.TORCH_COMPILE in row["first_s"]]
    near_floor = ratios((row for row in rows if row["kind"] in NEAR_THE_FLOOR and on_gpu), "floor_us")
    simple = ratios((row for row in rows if row["kind"] in ELEMENTWISE_AND_ROWS and not on_gpu), "best_peer_us")
    figures = {
        "unfused / fused, geometric mean": (mean, [row["us"][UNFUSED] / row["us"][FUSED] for row in rows]),
        "time / best peer's, geometric mean": (mean, to_peers),
        "time / best peer's, worst": (max, to_peers),
        "time / best peer's, worst of the elementwise and row workloads": (max, simple),
        f"time / floor, worst of {', '.join(NEAR_THE_FLOOR)}": (max, near_floor),
        "first compile / torch.compile's, worst": (
            max,
            [s[FUSED] / s[framework_peers.TORCH_COMPILE] for s in compiles],
        ),
    }
    return {title: combine(values) for title, (combine, values) in figures.items() if values}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of the names of the workloads to run")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--frameworks", action="store_true", help="PyTorch and JAX on a CPU too")
    parser.add_argument("--json", type=Path, help="a file for all the figures")
    options = parser.parse_args()
    cache = tempfile.TemporaryDirectory()
    os.environ["GKVIEWER_CACHE"] = cache.name
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # or NVRTC's own cache would answer a first compile
    try:
        device = open_device(options.device)
    except GkError as error:
        parser.error(str(error))
    on_gpu = device.name == "gpu"
    sizes = [(16, 512, 512, 8, 4), (15, 509, 520, 8, 4)] if on_gpu else [(4, 128, 256, 4, 2), (3, 127, 260, 4, 2)]
    chosen = [*(workloads.for_gpu() if on_gpu else workloads.for_cpu()), *(training_step(*each) for each in sizes)]
    names = ", ".join(each.name for each in chosen)
    chosen = [each for each in chosen if any(part in each.name for part in options.only or [""])]
    if not chosen:
        parser.error(f"no workload has such a name; there are {names}")
    print(f"{device.hardware}; a copy moves {copy_bandwidth(device) / 1e9:,.1f} GB/s. Times are in µs.")
    # NumPy takes longer than a GPU does, so there it works ahead, on all cores, and ends before anything is timed.
    with ThreadPoolExecutor() as threads:
        data = list(threads.map(prepared, chosen)) if on_gpu else map(prepared, chosen)
    rows = []
    for workload, (arrays, exact) in zip(chosen, data, strict=True):
        rows.append(measure(workload, arrays, exact, device, on_gpu or options.frameworks))
        print(describe(rows[-1]), flush=True)
        if options.json:
            with replacing(options.json) as draft:
                draft.write_text(json.dumps({"hardware": device.hardware, "rows": rows}, indent=1))
    sound = [row for row in rows if not row["failures"].keys() & OURS]
    for title, figure in summary(sound, on_gpu).items():
        print(f"{title}: {figure:.2f}")
    if len(sound) < len(rows):
        sys.exit(f"gkviewer failed on {len(rows) - len(sound)} of the workloads")


if __name__ == "__main__":
    main()
