"""Checks gkviewer against MindSpore's own results, on every layer, loss and optimiser and the everyday functions.

    python3 -m venv /tmp/ms && /tmp/ms/bin/pip install mindspore "numpy<2"
    .venv/bin/python scripts/check_mindspore.py /tmp/ms/bin/python /tmp/cases [--device cpu] [--only REGEX]

It exports the cases of mindspore_catalogue/ that the folder lacks, and runs each as loaded and after the last pass.
It exits with 1 if any gives a wrong value.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mindspore_catalogue.catalogue import DEPARTURES, Case, all_cases

import gkviewer
from gkviewer.analysis.counts import unsupported_ops

_CASES_IN_A_PROCESS = 100
"""MindSpore keeps all that it has compiled."""
AGREES = "agrees"
REFUSED = "refused"
DEPARTS = "MindSpore departs"
WRONG = "wrong"


class Outcome(NamedTuple):
    kind: str
    detail: str = ""
    missing: Sequence[str] = ()
    """The operators that stopped it."""


def export_missing(cases: Sequence[Case], python: str, folder: Path) -> None:
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).resolve().parent), "GLOG_v": "3"}
    command = [python, "-m", "mindspore_catalogue.export", "."]
    while missing := [case.folder_name for case in cases if not (folder / case.folder_name / "case.json").exists()]:
        print(f"exporting: {len(missing):,} to go", file=sys.stderr, flush=True)
        names = "\n".join(missing[:_CASES_IN_A_PROCESS])
        ran = subprocess.run(
            command, input=names, cwd=folder, env=environment, text=True, capture_output=True, check=False
        )
        if not (folder / missing[0] / "case.json").exists():
            sys.exit(f"MindSpore could not be started:\n{ran.stderr}")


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
            return Outcome(WRONG, trace.problems[0])
        for when, subject in (("as loaded", graph), ("after the passes", trace)):
            results = unchanged | gkviewer.run(subject, device=device, inputs=arrays)
            if problem := difference(results, expected, facts):
                departure = DEPARTURES.get(facts["about"])
                return Outcome(DEPARTS, f"it {departure}") if departure else Outcome(WRONG, f"{when}, {problem}")
    except gkviewer.GkError as error:
        missing = unsupported_ops(graph) if graph else []
        return Outcome(REFUSED if missing else WRONG, str(error).rpartition("model.mindir: ")[2], missing)
    except Exception as error:
        return Outcome(WRONG, f"an internal error: {error!r}")
    return Outcome(AGREES)


def print_summary(cases: Sequence[Case], outcomes: dict[Case, Outcome], cannot_run: Sequence[Case]) -> None:
    print("\n| Group | MindSpore runs | Agree | Refused | MindSpore departs | Wrong | MindSpore cannot run |")
    print("|---" * 7 + "|")
    for group in (*dict.fromkeys(case.group for case in cases), "all"):
        counts = Counter(outcome.kind for case, outcome in outcomes.items() if group in (case.group, "all"))
        others = sum(group in (case.group, "all") for case in cannot_run)
        share = f"{counts[AGREES]:,} ({counts[AGREES] / max(counts.total(), 1):.1%})"
        disagreeing = " | ".join(str(counts[kind]) for kind in (REFUSED, DEPARTS, WRONG))
        print(f"| {group} | {counts.total():,} | {share} | {disagreeing} | {others} |")
    stopped = defaultdict(list)
    for case, outcome in outcomes.items():
        for op in outcome.missing:
            stopped[op].append(case)
    print("\nMissing:", ", ".join(f"{op} ({len(stopped[op])})" for op in sorted(stopped)) or "nothing")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="an interpreter that has MindSpore")
    parser.add_argument("folder", type=Path, help="where the exports are kept")
    parser.add_argument("--device", default="numpy")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases whose titles match")
    options = parser.parse_args()
    cases = [case for case in all_cases() if re.search(options.only, case.title)]
    options.folder.mkdir(parents=True, exist_ok=True)
    export_missing(cases, options.python, options.folder)
    outcomes = {}
    cannot_run = []
    for case in cases:
        folder = options.folder / case.folder_name
        exported = json.loads((folder / "case.json").read_text())["outcome"]
        if exported == "failed":
            cannot_run.append(case)
        elif exported == "exported":
            outcomes[case] = outcome = check(folder, options.device)
            if outcome.kind != AGREES:
                print(f"{outcome.kind}: {case.title}: {outcome.detail}", flush=True)
    print_summary(cases, outcomes, cannot_run)
    sys.exit(1 if any(outcome.kind == WRONG for outcome in outcomes.values()) else 0)


if __name__ == "__main__":
    main()
