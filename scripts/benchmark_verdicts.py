"""Counts the verdict's misses on planted faults and its false alarms on sound twins, beside two other tools' rules.

Each graph is tried in f32, f16 and bf16, with plain, masked, label, very large and very small outputs. A fault is
judged on the one set of inputs on which float64 shows it. A twin must pass every set that `compare` tries.
A visible fault that is missed on its one set is tried on those too, and that is counted apart.
Files named by_*.onnx beside a graph are taken as other optimisers' outputs.
"""

import argparse
import json
import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from verdict_benchmark import changes, folds, rules, subjects

import gkviewer
from gkviewer.backends.registry import open_device
from gkviewer.comparison.comparator import Comparator
from gkviewer.comparison.compare import compare_graphs
from gkviewer.comparison.input_search import Trial, search_inputs
from gkviewer.comparison.shared_inputs import feeds_for_both, feeds_for_both_by_seed
from gkviewer.comparison.verdict import Verdict, worst
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import DType
from gkviewer.runtime.backend import silently
from gkviewer.runtime.config import RunConfig
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.inputs.sets import search_seeds
from gkviewer.runtime.run import build, interpreted
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Options
from gkviewer.workspace.open import FilePair, open_trace

_TEST_DATA = Path(__file__).parents[1] / "tests" / "data"
_EXPORTS = Path(__file__).parent / "verdict_benchmark" / "models"
"""PyTorch's exports of four architectures, shrunk and with random weights. Two have onnxslim's form beside them."""
GRAPHS = [
    *(_TEST_DATA / "mindspore" / name / "model.mindir" for name in ("mlp_train_adam", "bn_train", "layernorm_softmax")),
    *(_EXPORTS / name / "model.onnx" for name in ("resnet", "bert", "llama", "vit")),
    _TEST_DATA / "onnx" / "mlp_local_functions" / "model.onnx",
]
TOOLS = ("gkviewer", "Polygraphy", "assert_close")


class Row(NamedTuple):
    graph: str
    dtype: str
    output: str
    change: str
    truth: str
    """visible or slight for a fault, and sound for a twin."""
    passed: tuple[bool, bool, bool]
    """By each of TOOLS."""
    detail: str
    passed_every_set: bool = False
    """For a visible fault: whether gkviewer misses it on the searching sets as well."""


def by_other_tools(before: rules.Results, after: rules.Results) -> tuple[bool, bool]:
    with np.errstate(all="ignore"):
        return rules.polygraphy_passes(before, after), rules.torch_passes(before, after)


def planted_faults(
    graph: Graph, dtype: DType, output: str, options: argparse.Namespace, pick: random.Random
) -> Iterator[tuple]:
    seed = pick.randrange(1000)
    original = interpreted(graph, prepare_feeds(graph, None, seed))
    comparator, exact = Comparator(original), original.interpret(float64=True)
    unit = {"large": 1e30, "small": 1e-30}.get(output, 1) if dtype is not DType.F16 else 1
    for _ in range(options.faults):
        kind = pick.choice(list(changes.FAULTS))
        if not (planted := changes.with_fault(graph, kind, pick)):
            continue
        changed, place = planted
        if options.beside:
            changed = changes.rewritten(changed, options.beside)
        faulty = interpreted(changed, feeds_for_both(graph, changed, None, seed)[1])
        truth = "visible" if rules.is_visible(exact, faulty.interpret(float64=True), dtype, unit) else "slight"
        passed = worst(comparator.judge_outputs(faulty)) is not Verdict.DIFFERENT
        others = by_other_tools(comparator.results, faulty.run())
        passed_every_set = passed and truth == "visible" and passes_compare(graph, changed, seed)
        yield kind, truth, (passed, *others), f"{place}, seed {seed}", passed_every_set


def passes_compare(before: Graph, after: Graph, seed: int) -> bool:
    return compare_graphs(before, after, RunConfig("numpy", seed=seed), timed=False).verdict is not Verdict.DIFFERENT


def sound_twin(kind: str, before: Graph, after: Graph, device: str, seeds: list[int]) -> Iterator[tuple]:
    """Built once, and then judged as `compare` does for each seed."""
    feeds_for = feeds_for_both_by_seed(before, after)
    sides = zip((before, after), feeds_for(0), strict=True)
    built = [build(graph, feeds, open_device(device)) for graph, feeds in sides]
    for seed in seeds:
        first, second = (side.with_feeds(feeds) for side, feeds in zip(built, feeds_for(seed), strict=True))
        comparator = Comparator(first)
        trial = Trial.of(seed, comparator, second, lossy=False)
        others = by_other_tools(comparator.results, second.run())
        trial, _ = search_inputs(trial, search_seeds(seed), feeds_for, False, silently)
        wrong = [f"{each.name}: {each.note}" for each in trial.outputs if each.verdict is Verdict.DIFFERENT]
        yield kind, "sound", (not wrong, *others), f"seed {trial.seed}; {wrong[:1]}"


def measure(options: argparse.Namespace, subject: tuple[Path, DType, str]) -> list[Row]:
    path, dtype, output = subject
    name = f"{path.parent.name}/{path.name}"
    pick = random.Random(f"{options.seed} {name} {dtype} {output}")
    loaded = gkviewer.load(path)
    try:
        sized = prepare_feeds(loaded).sized(loaded)
        graph = subjects.with_output(subjects.in_precision(sized, dtype), output)
        results = graph and interpreted(graph, prepare_feeds(graph)).run()
    except GkError as error:
        print(f"{name} cannot run in {dtype}: {error}", flush=True)
        return []
    if not results or not all(np.isfinite(values).all() for values in results.values()):
        return []
    seeds = [pick.randrange(100_000) for _ in range(options.twins)]
    found = list(planted_faults(graph, dtype, output, options, pick))
    found += sound_twin("fused", graph, gkviewer.optimize(graph).graph_at(), options.device, seeds)
    for kind in changes.REWRITES:
        found += sound_twin(kind, graph, changes.rewritten(graph, kind), "numpy", seeds)
    for kind, fold in folds.FOLDS.items():
        if pair := fold(graph):
            found += sound_twin(kind, *pair, "numpy", seeds)
    # The other kinds of output have constants that depend on the dtype.
    if dtype is not DType.F32 and output in ("plain", "label"):
        wide = subjects.with_output(subjects.in_precision(sized, DType.F32), output)
        found += sound_twin("converted from f32", wide, subjects.in_precision(wide, dtype), "numpy", seeds)
    for other in sorted(path.parent.glob("by_*.onnx")) if (dtype, output) == (DType.F32, "plain") else ():
        trace = open_trace(FilePair(path, other), Options())
        try:
            found += sound_twin(other.stem, trace.graph, trace.graph_at(), "numpy", seeds)
        except GkError as error:
            print(f"{other} cannot run: {error}", flush=True)
    return [Row(name, dtype, output, *each) for each in found]


def print_table(rows: list[Row]) -> None:
    print(f"\n| | Cases | {' | '.join(TOOLS)} |\n|{'---|' * (len(TOOLS) + 2)}")
    titles = {"visible": "visible faults missed", "slight": "slighter faults missed", "sound": "false alarms"}
    for (truth, title), dtype in product(titles.items(), subjects.DTYPES):
        cases = [row for row in rows if (row.truth, row.dtype) == (truth, dtype)]
        errors = [sum(row.passed[tool] != (truth == "sound") for row in cases) for tool in range(len(TOOLS))]
        print(f"| {title}, {dtype} | {len(cases):,} | {' | '.join(f'{number:,}' for number in errors)} |")
    print(f"\nVisible faults that gkviewer misses on every set: {sum(row.passed_every_set for row in rows):,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", type=Path, default=GRAPHS)
    parser.add_argument("--faults", type=int, default=25, help="for each graph, dtype and kind of output")
    parser.add_argument("--twins", type=int, default=6, help="seeds for each kind of twin, likewise")
    parser.add_argument("--dtypes", nargs="+", type=DType, default=subjects.DTYPES)
    parser.add_argument("--beside", choices=changes.REWRITES, help="a sound rewrite to make beside each fault")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu", help="where the fused twins run")
    parser.add_argument("--jobs", type=int, default=None)
    parser.add_argument("--json", type=Path, help="a file for every case")
    options = parser.parse_args()
    rows: list[Row] = []
    with ProcessPoolExecutor(options.jobs) as pool:
        for found in pool.map(partial(measure, options), product(options.graphs, options.dtypes, subjects.OUTPUTS)):
            rows += found
            if options.json:
                options.json.write_text(json.dumps([row._asdict() for row in rows], indent=1))
            for row in found:
                if row.truth != "slight" and row.passed[0] != (row.truth == "sound"):
                    print("false alarm:" if row.truth == "sound" else "miss:", *row[:4], row.detail, flush=True)
    print_table(rows)


if __name__ == "__main__":
    main()
