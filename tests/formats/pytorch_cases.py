"""Running a case that PyTorch exported, and comparing its results with PyTorch's."""

import atexit
import json
import shutil
import tarfile
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gkviewer
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import complex_as_pairs
from gkviewer.ops.structure import REFUSAL
from gkviewer.trace.trace import Trace

SAMPLE = Path(__file__).parents[1] / "data" / "pytorch.tar.xz"
TOLERANCES = {"float64": (1e-7, 1e-9), "float32": (1e-4, 1e-5), "float16": (4e-3, 2e-3), "bfloat16": (3e-2, 2e-2)}
"""Relative to each element, and relative to the tensor's largest finite one, or to 1 if that is smaller."""


class Outcome(NamedTuple):
    verdict: str
    """`agree`, `refused` by name, `differ`, or `fail` with an error."""
    detail: str = ""


@cache
def sample_names() -> list[str]:
    with tarfile.open(SAMPLE) as archive:
        return sorted({name.rpartition("/")[0] for name in archive.getnames()})


@cache
def _unpacked_sample() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="gkviewer-pytorch-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with tarfile.open(SAMPLE) as archive:
        archive.extractall(folder, filter="data")
    return folder


def sample_case(name: str) -> Path:
    """The folder of one of the cases that come with the tests, such as `programs/cache`."""
    return _unpacked_sample() / name


def check_case(folder: Path, device: str = "numpy", with_passes: bool = False) -> Outcome:
    facts = json.loads((folder / "case.json").read_text())
    try:
        graph = gkviewer.load(folder / "model.pt2")
        if refusal := _refusal(graph):
            return Outcome("refused", refusal)
        for file in sorted(folder.glob("expected*.npz")):
            expected = dict(np.load(file))
            inputs = {key: value for key, value in expected.items() if key.startswith("in/")}
            runs = {"as loaded": gkviewer.run(graph, device=device, inputs=inputs)}
            if with_passes:
                trace = gkviewer.optimize(graph, inputs=inputs)
                if fault := _missed_fusions(trace, facts.get("fused", {})):
                    return Outcome("fail", fault)
                runs["after the passes"] = gkviewer.run(trace, device=device, inputs=inputs)
            for when, results in runs.items():
                if fault := first_difference(results, expected, facts.get("types_only", False)):
                    return Outcome("differ", f"{when}, {fault}")
    except Exception as error:
        return Outcome("fail", f"{type(error).__name__}: {str(error)[:200]}")
    return Outcome("agree")


def _missed_fusions(trace: Trace, wanted: Mapping[str, int]) -> str | None:
    """`wanted` says how many of some operators the passes must make. A name counts for all that begin with it."""
    for op, count in wanted.items():
        made = max(sum(times for name, times in record.ops.items() if name.startswith(op)) for record in trace.passes)
        if made < count:
            return f"the passes made {made} of {count} {op}"
    return None


def _refusal(graph: Graph) -> str | None:
    opaque = [node for node in graph.order([graph.output.id]) if node.op == "Opaque"]
    if not opaque:
        return None
    return f"{len(opaque)} nodes; {opaque[0].shown_op} {opaque[0].attrs.get(REFUSAL, 'has no converter')}"


def first_difference(
    results: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray], types_only: bool = False
) -> str | None:
    """`expected` has outputs by position."""
    outputs = [value for key, value in results.items() if key.startswith("out/")]
    found = {**results, **{f"out/{position}": value for position, value in enumerate(outputs)}}
    for key, wanted in expected.items():
        if key.startswith(("in/", "float64/")):
            continue
        if key not in found:
            return f"{key} is missing"
        wanted = complex_as_pairs(wanted)
        fault = _difference(found[key], wanted, types_only)
        # Where PyTorch's own rounding is large, its result in float64 is the judge.
        exact = complex_as_pairs(expected.get(f"float64/{key}", wanted)).astype(wanted.dtype)
        if fault and _difference(found[key], exact, types_only):
            return f"{key} {fault}"
    return None


def _difference(given: np.ndarray, wanted: np.ndarray, types_only: bool) -> str | None:
    tolerance = TOLERANCES.get(given.dtype.name)
    if given.dtype.name == "bfloat16":
        given = given.astype(np.float32)
    if (given.dtype, given.shape) != (wanted.dtype, wanted.shape):
        return f"is {given.dtype}{list(given.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    if types_only:
        return None
    if tolerance:
        size = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        is_close = np.isclose(
            given.astype("f8"), wanted.astype("f8"), tolerance[0], tolerance[1] * size, equal_nan=True
        )
    else:
        is_close = np.asarray(given == wanted)
    if is_close.all():
        return None
    return f"({given.dtype}{list(given.shape)}) has {given[~is_close].flat[0]}, not {wanted[~is_close].flat[0]}"
