"""Small exports of MindSpore 2.10, each beside the inputs and results of MindSpore's own run."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import gkviewer
from tests.support import assert_results, run

EXPORTS = sorted((Path(__file__).parents[1] / "data" / "mindspore_2").glob("*.mindir"))

REFUSED = Path(__file__).parents[1] / "data" / "mindspore_2_refused"


@cache
def traced(path):
    return gkviewer.optimize(gkviewer.load(path))


def assert_mindspores_results(path, step, device):
    arrays = dict(np.load(path.with_suffix(".npz")))
    results = run(traced(path).graph_at(step), device, arrays)
    assert_results(results, {key: value for key, value in arrays.items() if not key.startswith("in/")}, 1e-4, 1e-5)


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.stem)
def test_the_results_as_loaded_are_mindspores(path):
    assert_mindspores_results(path, 0, "numpy")


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.stem)
@pytest.mark.parametrize("step", [pytest.param(0, marks=pytest.mark.thorough), "last"])
def test_every_device_gives_mindspores_results(path, step, device):
    assert_mindspores_results(path, step, device)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("changed_in_a_branch_and_read_outside", "one name in a branch or loop and another outside it"),
        ("chosen_parameter_changed", "one name in a branch or loop and another outside it"),
        ("chosen_tensor_changed", "one name in a branch or loop and another outside it"),
        ("chosen_tensor_changed_by_its_first_name", "one name in a branch or loop and another outside it"),
        ("view_as_then_changed", "since View of a tensor that is then changed in place is not supported"),
        ("view_of_an_assigned_parameter", "since View of a tensor that is then changed in place is not supported"),
    ],
)
def test_a_write_that_would_not_reach_a_tensors_other_name_is_refused(name, reason):
    graph = gkviewer.load(REFUSED / f"{name}.mindir")
    with pytest.raises(gkviewer.GkError, match=reason):
        run(graph)


def test_a_function_may_write_a_computed_argument_only_if_it_takes_it_by_value():
    graph = gkviewer.load(EXPORTS[0].with_name("in_place_in_a_loop.mindir"))
    for node in [node for node in graph if node.attrs.get("by_value")]:
        graph.put(node.id, node.changed(attrs={"position": node.attrs["position"]}))
    with pytest.raises(gkviewer.GkError, match="a computed tensor that it shares with its caller"):
        run(graph, inputs=dict(np.load(EXPORTS[0].with_name("in_place_in_a_loop.npz"))))
