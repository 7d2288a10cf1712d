"""Judges one case that `scripts/check_mindspore.py` exported, against the results that MindSpore saved beside it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gkviewer
from gkviewer.analysis.counts import unsupported_ops

SAMPLE = Path(__file__).parents[1] / "data" / "mindspore_catalogue.tar.xz"
AGREES = "agrees"
REFUSED = "refused"
DIFFERS = "differs"
FAILS = "fails"


class Outcome(NamedTuple):
    kind: str
    detail: str = ""
    missing: Sequence[str] = ()
    """The operators that stopped it."""


def difference(results: dict[str, np.ndarray], expected: dict[str, np.ndarray], facts: dict) -> str:
    """Empty if they agree."""
    outputs = {name for name in (*results, *expected) if name.startswith("out/")}
    if lone := sorted(outputs - (results.keys() & expected.keys()) | (expected.keys() - results.keys())):
        return f"only one side has {lone[0]}"
    for name, wanted in expected.items():
        found = results[name]
        if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
            return f"{name} is {found.dtype}{found.shape}, not {wanted.dtype}{wanted.shape}"
        is_close = np.isclose(found, wanted, facts["rtol"], facts["atol"], equal_nan=True)
        if not is_close.all():
            return f"{name} has {found[~is_close][:3]}, not {wanted[~is_close][:3]}"
    return ""


def check(folder: Path, device: str) -> Outcome:
    facts = json.loads((folder / "case.json").read_text())
    arrays = dict(np.load(folder / "expected.npz"))
    graph = None
    try:
        graph = gkviewer.load(folder / "model.mindir")
        # A parameter that only one side writes must have kept its value.
        unchanged = {f"state/{node.name}": node.attrs["value"].array() for node in graph if node.op == "Parameter"}
        expected = unchanged | {name: array for name, array in arrays.items() if not name.startswith("in/")}
        trace = gkviewer.optimize(graph, inputs=arrays)
        if trace.problems:
            return Outcome(FAILS, trace.problems[0])
        for when, subject in (("as loaded", graph), ("after the passes", trace)):
            results = unchanged | gkviewer.run(subject, device=device, inputs=arrays)
            if problem := difference(results, expected, facts):
                return Outcome(DIFFERS, f"{when}, {problem}")
    except gkviewer.GkError as error:
        missing = unsupported_ops(graph) if graph else []
        return Outcome(REFUSED if missing else FAILS, str(error).rpartition("model.mindir: ")[2], missing)
    except Exception as error:
        return Outcome(FAILS, f"an internal error: {error!r}")
    return Outcome(AGREES)
