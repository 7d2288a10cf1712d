"""Checks gkviewer against the cases that `export_pytorch_cases.py` saved. It needs no PyTorch.

    python scripts/check_pytorch.py FOLDER [NAME ...] [--device cpu] [--passes]

A case agrees if every result does. One that gkviewer refuses in whole or in part counts as refused.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.formats.pytorch_cases import Outcome, check_case


def _shares(title: str, outcomes: list[Outcome]) -> str:
    counts = Counter(outcome.verdict for outcome in outcomes)
    return f"{title}: {len(outcomes)} cases; " + ", ".join(
        f"{count} {verdict}" for verdict, count in counts.most_common()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these cases")
    parser.add_argument("--device", default="numpy")
    parser.add_argument("--passes", action="store_true", help="also run the graph after the last pass")
    arguments = parser.parse_args()
    outcomes = []
    of_core = []
    for file in sorted(arguments.folder.glob("*/case.json")):
        if arguments.names and file.parent.name not in arguments.names:
            continue
        outcome = check_case(file.parent, arguments.device, arguments.passes)
        outcomes.append(outcome)
        if is_core := json.loads(file.read_text()).get("core"):
            of_core.append(outcome)
        if outcome.verdict != "agree":
            print(f"{outcome.verdict:8}{'core ' if is_core else ''}{file.parent.name}: {outcome.detail}", flush=True)
    print(_shares("All", outcomes))
    if of_core:
        print(_shares("Core ATen", of_core))
    raise SystemExit(any(outcome.verdict in ("differ", "fail") for outcome in outcomes))


if __name__ == "__main__":
    main()
