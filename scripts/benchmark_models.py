"""Times whole models before and after the passes, beside a peer in the same run, and shows where their time goes.

Each FOLDER has a model.onnx, and an expected.npz with its inputs as in/NAME. Two training steps follow. On a CPU the
peer is onnxruntime with all its optimisations. On a GPU, BERT-base and a Llama block in f16 follow too, and the peer of
all but the ONNX files is torch.compile. Every contender's values are checked against a run in float64. It fails on a
wrong value of ours, and on a kernel that takes a noticeable time and is not vectorised.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from benchmark_kernels import checked_contenders, prepared
from kernel_benchmark import framework_peers, inference
from kernel_benchmark.contenders import FUSED, UNFUSED, Contender, Entries, clocked, onnxruntime_peers, ours
from kernel_benchmark.machine_code import why_not_vectorised
from kernel_benchmark.transformer import training_step
from kernel_benchmark.workloads import Values, Workload

import gkviewer
from gkviewer.backends.cpu.backend import CpuBackend
from gkviewer.backends.cpu.executable import sources_of
from gkviewer.backends.registry import open_device
from gkviewer.comparison.reference import Reference
from gkviewer.runtime.backend import Backend, silently
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.listing import listings_of
from gkviewer.runtime.program import GemmLaunch, HostLaunch, Launch, RoutineLaunch
from gkviewer.runtime.run import CompiledGraph, build, interpreted

ROUNDS = 15
SAMPLE_US = 40_000
REST_SECONDS = 0.03
NOTICEABLE_SHARE = 0.005
KINDS_OF_ROUTINE = {
    **dict.fromkeys(("convolve", "convolve_frames", "spread", "transpose"), "convolutions"),
    "product": "products",
    "recur": "recurrences",
    "attend": "attention",
    "attend_singly": "attention",
    "depthwise": "depthwise",
}


class Case(NamedTuple):
    name: str
    entries: Entries
    expected: Values


def model_case(folder: Path, device: Backend) -> Case:
    arrays = dict(np.load(folder / "expected.npz"))
    inputs = {name.removeprefix("in/"): array for name, array in arrays.items() if name.startswith("in/")}
    work = gkviewer.open(folder / "model.onnx", inputs=inputs)
    feeds = prepare_feeds(work.graph, inputs)

    exact = Reference(interpreted(work.graph, feeds), silently).exact
    expected = {name.removeprefix("out/"): array for name, array in exact.items()}

    def own(step: int | str) -> Contender:
        return Contender.of(build(work.graph_at(step), feeds, device), device, 0)

    entries = [(FUSED, partial(own, "last")), (UNFUSED, partial(own, 0))]
    if isinstance(device, CpuBackend):
        entries.append(("onnxruntime", partial(in_onnxruntime, folder / "model.onnx", inputs, device.thread_pool.size)))
    return Case(folder.name, iter(entries), expected)


def in_onnxruntime(path: Path, inputs: Values, threads: int) -> Contender:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between runs, when others are timed
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    results = dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))
    return Contender(clocked(partial(session.run, None, inputs)), results, 0)


def workload_case(workload: Workload, device: Backend) -> Case:
    arrays, exact = prepared(workload)
    if isinstance(device, CpuBackend):
        peers = onnxruntime_peers(workload, arrays, device.thread_pool.size)
    else:
        peers = iter([next(framework_peers.torch_peers(workload, arrays, on_gpu=True))])
    return Case(workload.name, chain(ours(workload, arrays, device), peers), exact)


def cases(folders: list[Path], device: Backend) -> Iterator[Case]:
    yield from (model_case(folder, device) for folder in folders)
    if isinstance(device, CpuBackend):
        workloads = [training_step(4, 128, 256, 4, 2), training_step(1, 256, 512, 0, 3)]
    else:
        workloads = [training_step(16, 512, 512, 8, 4), training_step(1, 4096, 1024, 0, 3)]
        workloads += [inference.bert(8, 512, 768, 12, 12), inference.llama_block(2048, 4096, 32, 11008)]
    yield from (workload_case(workload, device) for workload in workloads)


def samples_of(contenders: dict[str, Contender]) -> dict[str, list[float]]:
    """Taken in turns, so that a drift in the machine's speed reaches all alike."""
    repeats = {name: math.ceil(SAMPLE_US / min(each.time(1), each.time(1))) for name, each in contenders.items()}
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, contender in contenders.items():
            time.sleep(REST_SECONDS)
            contender.time(1)
            samples[name].append(contender.time(repeats[name]))
    return samples


def kind_of(launch: Launch) -> str:
    if isinstance(launch, RoutineLaunch):
        return KINDS_OF_ROUTINE.get(launch.routine.function, "pools")
    return {GemmLaunch: "products", HostLaunch: "the host"}.get(type(launch), "other kernels")


def profile(built: CompiledGraph, device: Backend, slowest: int) -> list[str]:
    """Prints where the time goes, and returns a complaint for each kernel that is not vectorised."""
    launches = [launch for program, _ in built.programs for launch in program.launches]
    listings = listings_of(built.programs, device.dialect, built.executable.time_launches())
    total = sum(listing.total_us for listing in listings)
    by_kind, by_summary = Counter[str](), Counter[str]()
    complaints = {}
    for launch, listing in zip(launches, listings, strict=True):
        by_kind[kind_of(launch)] += listing.total_us / total
        by_summary[listing.summary] += listing.total_us / total
    print("  time goes to: " + ", ".join(f"{kind} {share:.0%}" for kind, share in by_kind.most_common()))
    for summary, share in by_summary.most_common(slowest):
        print(f"  {share:6.1%}  {summary}")
    if isinstance(device, CpuBackend):
        for launch, listing in zip(launches, listings, strict=True):
            sources = list(sources_of([launch])) if by_summary[listing.summary] >= NOTICEABLE_SHARE else []
            addresses = device.compiler.addresses(sources, 1, silently)
            for reason in filter(None, (why_not_vectorised(addresses[source]) for source in sources)):
                complaints[listing.summary] = f"{listing.title} ({listing.summary}) is not vectorised: {reason}"
    return list(complaints.values())


def run_all(folders: list[Path], device: Backend, slowest: int) -> bool:
    """Returns whether all went well."""
    print(f"{device.hardware}. Times are in ms, and a ratio is the median of those of {ROUNDS} rounds.")
    ratios = []
    is_well = True
    for number, case in enumerate(cases(folders, device)):
        contenders, failures = checked_contenders(case.entries, case.expected)
        samples = samples_of(contenders)
        times = ", ".join(f"{name} {statistics.median(each) / 1e3:.2f}" for name, each in samples.items())
        print(f"{case.name}: {times}")
        complaints = [f"{name} failed: {why}" for name, why in failures.items()]
        if (fused := contenders.get(FUSED)) and fused.built:
            for name in (name for name in samples if name != FUSED):
                ratio = statistics.median(np.divide(samples[FUSED], samples[name]))
                print(f"  fused / {name}: {ratio:.2f}")
                if name != UNFUSED and number < len(folders):
                    ratios.append(ratio)
            complaints += profile(fused.built, device, slowest)
        print("".join(f"  {complaint}\n" for complaint in complaints), end="", flush=True)
        is_well = is_well and not complaints
    if ratios:
        print(
            f"The files, over the peer: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}"
        )
    return is_well


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--slowest", type=int, default=3, help="how many kinds of kernel to list for each")
    options = parser.parse_args()
    device = open_device(options.device)
    if device.name != "cpu" or "GKVIEWER_THREADS" in os.environ:
        sys.exit(0 if run_all(options.folders, device, options.slowest) else 1)
    # NumPy's BLAS reads its number of threads only as it loads.
    settings = (dict.fromkeys(("GKVIEWER_THREADS", "OPENBLAS_NUM_THREADS"), threads) for threads in "12")
    sys.exit(max(subprocess.call([sys.executable, *sys.argv], env=os.environ | each) for each in settings))


if __name__ == "__main__":
    main()
