"""A script that prints, as JSON, what a user is told by `--device gpu`, by `auto` and by `doctor`, in that order."""

import json
from dataclasses import asdict

from gkviewer.comparison.compare import compare_graphs
from gkviewer.selftest.diagnosis import check_device
from gkviewer.support.errors import GkError
from tests.support import graph_of, run

GRAPH = graph_of("x: f32[2] = Input()\nflipped = Neg(x)\nOutput(flipped)")


def error_on_gpu():
    try:
        run(GRAPH, "gpu")
    except GkError as error:
        return str(error)
    return None


def main():
    error = error_on_gpu()
    comparison = compare_graphs(GRAPH, GRAPH, timed=False)
    auto = {"device": comparison.device, "verdict": comparison.verdict, "notes": comparison.notes}
    print(json.dumps({"error": error, "auto": auto, "doctor": asdict(check_device("gpu"))}))


if __name__ == "__main__":
    main()
