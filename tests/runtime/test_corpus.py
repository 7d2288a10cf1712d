"""MindSpore's own exports, against the results that MindSpore gave."""

import json
from pathlib import Path

import numpy as np
import pytest

from gkviewer.analysis.compare import compare_graphs
from gkviewer.api import GkError, load, optimize
from gkviewer.ops.census import Census
from tests.support import CORPUS, model, rules_applied, run

CASES = sorted(path.name for path in CORPUS.iterdir())
WHOLE_CORPUS = Path(__file__).parents[3] / "shared" / "corpus" / "mindspore"


def facts_of(path):
    return json.loads(path.with_name("case.json").read_text())


@pytest.mark.parametrize("step", [0, "last"])
@pytest.mark.parametrize("case", [case for case in CASES if not case.startswith("control_flow")])
def test_results_are_mindspores(case, step, device):
    facts, arrays = facts_of(model(case)), dict(np.load(CORPUS / case / "expected.npz"))
    graph = optimize(load(model(case))).graph_at(step)
    results = run(graph, device, arrays)
    unchanged = {f"state/{node.name}": node.attrs["value"].array() for node in graph.of_op("Parameter")}
    expected = unchanged | {name: array for name, array in arrays.items() if not name.startswith("in/")}
    actual = unchanged | results
    assert sorted(actual) == sorted(expected)
    for name, wanted in expected.items():
        np.testing.assert_allclose(actual[name], wanted, facts["rtol"], facts["atol"], err_msg=name, strict=True)


@pytest.mark.parametrize("case", ["mlp_train_adam", "mlp_train_adam_v1"])
def test_a_training_step_fuses_each_update_and_keeps_its_numbers(case, device):
    trace = optimize(load(model(case)))
    assert sum(rule.startswith("adam") for rule in rules_applied(trace)) == 6
    comparison = compare_graphs(trace.graph, trace.graph_at(), device, timed=False)
    assert comparison.verdict in ("identical", "rounding")
    assert comparison.after.kernels <= comparison.before.kernels / 3


@pytest.mark.parametrize("case", ["control_flow", "control_flow_v1"])
def test_control_flow_is_traced_but_refused_by_name_when_run(case):
    trace = optimize(load(model(case)))
    assert trace.problems == []
    with pytest.raises(GkError, match=r"no implementation of .*Switch"):
        run(trace.graph_at())


def check_export(path):
    facts, graph = facts_of(path), load(path)
    assert Census(graph).nodes == facts["nodes"], path
    trace = optimize(graph)
    assert trace.problems == [], path
    rules = rules_applied(trace)
    assert rules.count("adam") == facts["patterns"]["adam"], path
    assert rules.count("adam-weight-decay") == facts["patterns"]["adam_weight_decay"], path


@pytest.mark.parametrize("case", CASES)
def test_an_export_has_the_nodes_and_updates_that_were_counted(case):
    check_export(model(case))


@pytest.mark.skipif(not WHOLE_CORPUS.is_dir(), reason="the larger corpus is not part of the repository")
def test_so_has_every_export_of_the_larger_corpus():
    paths = sorted(WHOLE_CORPUS.rglob("model.mindir"))
    assert len(paths) > len(CASES)
    for path in paths:
        check_export(path)
