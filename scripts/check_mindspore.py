"""Checks gkviewer against MindSpore's own results, on every layer, loss and optimiser and the everyday functions.

    python3 -m venv /tmp/ms && /tmp/ms/bin/pip install mindspore "numpy<2"
    .venv/bin/python scripts/check_mindspore.py /tmp/ms/bin/python /tmp/cases [--device cpu] [--only REGEX]

It exports the cases of mindspore_catalogue/ that the folder lacks, and runs each as loaded and after the last pass.
It exits with 1 if any gives a wrong value.
"""

import argparse
import io
import json
import os
import re
import subprocess
import sys
import tarfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from mindspore_catalogue.catalogue import DEPARTURES, Case, all_cases

import gkviewer
from gkviewer.backends.registry import DEVICES
from gkviewer.formats.mindspore.mindir_schema import model_class
from tests.emulation.device import emulated_gpu
from tests.formats.mindspore_cases import AGREES, DIFFERS, REFUSED, SAMPLE, Outcome, check

_CASES_IN_A_PROCESS = 100
"""MindSpore keeps all that it has compiled."""
DEPARTS = "MindSpore departs"
WRONG = "wrong"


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


def outcome_of(case: Case, folder: Path, device: str) -> Outcome:
    outcome = check(folder, device)
    if outcome.kind == DIFFERS and case.title in DEPARTURES:
        return Outcome(DEPARTS, f"it {DEPARTURES[case.title]}")
    return outcome if outcome.kind in (AGREES, REFUSED) else Outcome(WRONG, outcome.detail)


def covering(folders: Sequence[Path]) -> list[Path]:
    """A few of the cases that between them have every primitive. Small ones are preferred."""
    primitives = {folder: set(gkviewer.load(folder / "model.mindir").file_ops) for folder in folders}
    sizes = {
        folder: sum((folder / name).stat().st_size for name in ("model.mindir", "expected.npz")) for folder in folders
    }
    missing = set().union(*primitives.values())
    chosen = []
    while missing:
        chosen.append(max(folders, key=lambda folder: len(primitives[folder] & missing) / sizes[folder]))
        missing -= primitives[chosen[-1]]
    return sorted(chosen)


def write_sample(folders: Sequence[Path]) -> None:
    with tarfile.open(SAMPLE, "w:xz") as archive:
        for folder in covering(folders):
            files = {name: (folder / name).read_bytes() for name in ("case.json", "expected.npz", "model.mindir")}
            model = model_class().FromString(files["model.mindir"])
            model.DiscardUnknownFields()  # among which are the paths of the machine that exported it
            files["model.mindir"] = model.SerializeToString()
            for name, content in files.items():
                member = tarfile.TarInfo(f"{folder.name}/{name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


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
    parser.add_argument("--device", default="numpy", choices=["numpy", "cpu", "emulated", "gpu"])
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases whose titles match")
    parser.add_argument("--write-sample", action="store_true", help="replace the tests' sample with cases that agree")
    options = parser.parse_args()
    DEVICES["emulated"] = emulated_gpu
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
            outcomes[case] = outcome = outcome_of(case, folder, options.device)
            if outcome.kind != AGREES:
                print(f"{outcome.kind}: {case.title}: {outcome.detail}", flush=True)
    print_summary(cases, outcomes, cannot_run)
    if options.write_sample:
        write_sample([options.folder / case.folder_name for case, each in outcomes.items() if each.kind == AGREES])
    sys.exit(1 if any(outcome.kind == WRONG for outcome in outcomes.values()) else 0)


if __name__ == "__main__":
    main()
