"""Small exports of MindSpore 2.10, each beside the inputs and results of MindSpore's own run."""

from pathlib import Path

import numpy as np
import pytest

import gkviewer
from tests.support import assert_results, run

EXPORTS = sorted((Path(__file__).parents[1] / "data" / "mindspore_2").glob("*.mindir"))


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.stem)
@pytest.mark.parametrize("step", [0, "last"])
def test_the_results_are_mindspores(path, step):
    arrays = dict(np.load(path.with_suffix(".npz")))
    results = run(gkviewer.optimize(gkviewer.load(path)).graph_at(step), inputs=arrays)
    assert_results(results, {key: value for key, value in arrays.items() if not key.startswith("in/")}, 1e-4, 1e-5)
