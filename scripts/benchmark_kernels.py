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
from pathlib import Path
from typing import Any

import numpy as np
from kernel_benchmark import framework_peers, workloads
from kernel_benchmark.contenders import FUSED, UNFUSED, Contender, onnxruntime_peers, ours
from kernel_benchmark.libraries import Arrays
from kernel_benchmark.transformer import training_step
from kernel_benchmark.workloads import Workload

from gkviewer.errors import GkError
from gkviewer.runtime.bandwidth import copy_bandwidth
from gkviewer.runtime.cpu_team import thread_count
from gkviewer.runtime.device import Device
from gkviewer.runtime.devices import open_device

ROUNDS, SAMPLE_US = 9, 20_000
REST_SECONDS = 0.15
"""Between contenders on a CPU, so that the idle threads of one have stopped spinning when the next is timed."""
TOLERANCES = {"float16": 1e-2, "float32": 1e-4}
"""Of the largest element. The unfused f16 graphs round after each operator."""
NEAR_THE_FLOOR = ("Adam", "GELU f16", "LayerNorm", "softmax", "column sum")
ELEMENTWISE_AND_ROWS = ("Adam", "Adam, 192 tensors", "GELU f16", "GELU f32", "LayerNorm", "softmax")
Row = dict[str, Any]


def error_of(contender: Contender, exact: dict[str, np.ndarray], needs_all: bool) -> float:
    """The worst, as a share of what its dtype is allowed."""
    errors = [0.0]
    for name in (name for name in exact if needs_all or name in contender.results):
        actual, wanted = contender.results[name], exact[name]
        error = np.abs(actual.reshape(wanted.shape) - wanted).max() / np.abs(wanted).max()
        errors.append(float(np.nan_to_num(error, nan=np.inf)) / TOLERANCES[actual.dtype.name])
    return max(errors)


def measure(workload: Workload, device: Device, frameworks: bool) -> Row:
    arrays, on_gpu = workload.arrays(), device.name == "gpu"
    exact = workload.compute(Arrays(np), {name: array.astype(np.float64) for name, array in arrays.items()})
    entries = [
        *ours(workload, arrays, device),
        *([] if on_gpu else onnxruntime_peers(workload, arrays, thread_count())),
    ]
    if frameworks:
        entries += [
            *framework_peers.torch_peers(workload, arrays, on_gpu),
            *framework_peers.jax_peers(workload, arrays, on_gpu),
        ]
    contenders: dict[str, Contender] = {}
    for name, make in entries:
        contenders[name] = make()
        if (error := error_of(contenders[name], exact, name in (FUSED, UNFUSED))) > 1:
            sys.exit(f"{workload.name}: the error of {name} against float64 is {error:.3g} times what is allowed")
    repeats = {name: math.ceil(SAMPLE_US / min(each.time(1), each.time(1))) for name, each in contenders.items()}
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, contender in contenders.items():
            time.sleep(0 if on_gpu else REST_SECONDS)
            contender.time(1)
            samples[name].append(contender.time(repeats[name]))
    times = {name: statistics.median(each) for name, each in samples.items()}
    peers = [times[name] for name in times if name not in (FUSED, UNFUSED)]
    return {
        "workload": workload.name,
        "kind": workload.kind,
        "us": times,
        "best_peer_us": min(peers, default=None),
        "floor_us": workload.floor_bytes / copy_bandwidth(device) * 1e6 or None,
        "first_s": {name: contender.first_seconds for name, contender in contenders.items()},
    }


def ratios(rows: Iterable[Row], key: str) -> list[float]:
    return [row["us"][FUSED] / row[key] for row in rows if row[key]]


def summary(rows: list[Row], on_gpu: bool) -> dict[str, float]:
    mean, to_peers = statistics.geometric_mean, ratios(rows, "best_peer_us")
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
    options, cache = parser.parse_args(), tempfile.TemporaryDirectory()
    os.environ["GKVIEWER_CACHE"] = cache.name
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
    rows = []
    for workload in chosen:
        rows.append(row := measure(workload, device, on_gpu or options.frameworks))
        times = {"floor": row["floor_us"], **row["us"]}
        figures = ", ".join(f"{name} {us:,.0f}" for name, us in times.items() if us)
        print(f"{workload.name}: {figures}; built in {row['first_s'][FUSED]:.2f} s", flush=True)
    for title, figure in summary(rows, on_gpu).items():
        print(f"{title}: {figure:.2f}")
    if options.json:
        options.json.write_text(json.dumps({"hardware": device.hardware, "rows": rows}, indent=1))


if __name__ == "__main__":
    main()
