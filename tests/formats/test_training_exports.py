"""Whole training steps, as the users of MindSpore 2.10 write them."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import gkviewer
from gkviewer.runtime.inputs.feeds import prepare_feeds
from tests.support import assert_results, compared, nodes_of, run

FOLDER = Path(__file__).parents[1] / "data" / "mindspore_training"
CASES = sorted(path.name for path in FOLDER.iterdir())
CLASSES = {"quickstart_train": 10, "resnet_train": 5, "bert_train": 3}


@cache
def traced(case):
    return gkviewer.optimize(gkviewer.load(FOLDER / case / "model.mindir"))


def assert_mindspores_results(case, step, device):
    arrays = dict(np.load(FOLDER / case / "expected.npz"))
    limits = json.loads((FOLDER / case / "case.json").read_text())
    graph = traced(case).graph_at(step)
    results = run(graph, device, arrays)
    # The file lists only the parameters that changed.
    before = {f"state/{node.name}": node.attrs["value"].array() for node in graph.of_op("Parameter")}
    unchanged = {name: value for name, value in before.items() if name in results}
    changed = {name: value for name, value in arrays.items() if not name.startswith("in/")}
    assert_results(results, unchanged | changed, limits["rtol"], limits["atol"])


@pytest.mark.parametrize("case", CASES)
def test_the_loss_and_the_new_state_as_loaded_are_mindspores(case):
    assert_mindspores_results(case, 0, "numpy")


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("step", [pytest.param(0, marks=pytest.mark.thorough), "last"])
def test_every_device_gives_mindspores_loss_and_new_state(case, step, device):
    assert_mindspores_results(case, step, device)


@pytest.mark.parametrize("case", CLASSES)
def test_it_fuses_and_compares_with_no_inputs_given(case):
    comparison = compared(traced(case))
    assert comparison.after.kernels < comparison.before.kernels / 2
    assert comparison.verdict in ("identical", "rounding")
    assert not any(output.is_partly_untested for output in comparison.outputs)
    assert traced(case).problems == []


@pytest.mark.parametrize(("case", "classes"), CLASSES.items())
@pytest.mark.parametrize("step", [0, "last"])
def test_made_up_labels_cover_the_classes_and_no_more(case, classes, step):
    graph = traced(case).graph_at(step)
    labels = "Input", str(len(graph.of_op("Input")) - 1)
    drawn = np.concatenate([prepare_feeds(graph, seed=seed).arrays[labels] for seed in range(20)])
    assert set(drawn) == set(range(classes))


@pytest.mark.parametrize(("case", "embeddings"), [("quickstart_train", 0), ("bert_train", 2)])
def test_only_an_embeddings_gradient_needs_a_scatter(case, embeddings):
    scatters = nodes_of(traced(case), "ScatterRows")
    assert [node.attrs["reduction"] for node in scatters] == ["add"] * embeddings
