"""Real exports and the traps, against the results that their own frameworks gave."""

import json
from pathlib import Path

import numpy as np
import pytest

from gkviewer.analysis.counts import file_ops, unsupported_ops
from gkviewer.api import load, optimize
from gkviewer.comparison.compare import compare_graphs
from gkviewer.runtime.config import RunConfig
from gkviewer.runtime.inputs.feeds import match_inputs
from gkviewer.runtime.lowering import lower
from tests.support import CORPUS, model, rules_applied, run

WHOLE_CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
BATCH_NORMS = ("batch_norm", "batch_norm_mix0", "batch_norm_mix1", "batch_norm_stock")
WHOLE_MODELS = ("train", "adam", "bert", "vit", "training")
MOST_AFTER_CSE = {"bert": 120, "gpt2_dynamic": 87, "llama": 134}


def cases_in(folder):
    paths = sorted(path for path in folder.rglob("model.*") if path.suffix in (".mindir", ".onnx"))
    return {path.parent.relative_to(folder).as_posix(): path for path in paths}


ALL = cases_in(WHOLE_CORPUS) | cases_in(CORPUS.parent)
OWN = {case: path for case, path in cases_in(CORPUS.parent).items() if not case.startswith("mindspore_training")}
"""Those that are tried by default. The training exports have tests of their own."""


def facts_of(path):
    return json.loads(path.with_name("case.json").read_text())


def check_results(graph, device, arrays, facts):
    unchanged = {f"state/{node.name}": node.attrs["value"].array() for node in graph.of_op("Parameter")}
    if graph.format == "onnx":
        unchanged = {}
    expected = unchanged | {name: array for name, array in arrays.items() if not name.startswith("in/")}
    actual = unchanged | run(graph, device, arrays)
    assert sorted(actual) == sorted(expected)
    for name, wanted in expected.items():
        np.testing.assert_allclose(actual[name], wanted, facts["rtol"], facts["atol"], err_msg=name, strict=True)


def thorough_if(is_long, *values):
    return pytest.param(*values, marks=[pytest.mark.thorough] * is_long)


@pytest.mark.parametrize(
    ("case", "step"),
    [thorough_if(step == 0 or case.endswith("_v1"), case, step) for case in OWN for step in (0, "last")],
)
def test_results_are_the_frameworks(case, step, device):
    path = OWN[case]
    check_results(
        optimize(load(path)).graph_at(step), device, dict(np.load(path.with_name("expected.npz"))), facts_of(path)
    )


@pytest.mark.parametrize("case", ["mlp_train_adam", "mlp_train_adam_v1"])
def test_a_training_step_fuses_each_update_and_keeps_its_numbers(case, device):
    trace = optimize(load(model(case)))
    assert sum(rule.startswith("adam") for rule in rules_applied(trace)) == 6
    comparison = compare_graphs(trace.graph, trace.graph_at(), RunConfig(device), timed=False)
    assert comparison.verdict in ("identical", "rounding")
    assert comparison.after.kernels <= comparison.before.kernels / 3


@pytest.mark.parametrize("case", [thorough_if(case not in OWN, case) for case in ALL])
def test_every_case_loads_traces_runs_and_compares(case):
    """Those of the larger corpus too, where it lies beside the repository."""
    path = ALL[case]
    facts, graph = facts_of(path), load(path)
    if "nodes" in facts:
        assert sum(file_ops(graph).values()) == facts["nodes"]
    trace = optimize(graph)
    assert trace.problems == []
    for pattern in ("adam", "adam_weight_decay"):
        if pattern in facts["patterns"]:
            assert rules_applied(trace).count(pattern.replace("_", "-")) == facts["patterns"][pattern]
    forms = sum(count for pattern, count in facts["patterns"].items() if pattern in BATCH_NORMS)
    assert trace.record_of("batch-norm-fusion").ops.get("BNTrainingUpdate", 0) == forms
    assert not forms or "AssignSub" not in trace.record_of("batch-norm-fusion").ops
    assert [near.message for record in trace.passes for near in record.near_misses] == []
    if facts["runs"]:
        assert unsupported_ops(graph) == []
    for expected in sorted(path.parent.glob("expected*.npz")):
        arrays = dict(np.load(expected))
        for step in (0, "last"):
            check_results(trace.graph_at(step), "numpy", arrays, facts)
        assert (
            compare_graphs(trace.graph, trace.graph_at(), RunConfig("numpy", inputs=arrays), timed=False).verdict
            != "different"
        )


@pytest.mark.skipif(not WHOLE_CORPUS.is_dir(), reason="the larger corpus is not part of the repository")
@pytest.mark.parametrize("case", MOST_AFTER_CSE)
def test_with_sizes_bound_a_transformer_is_slim(case):
    path = ALL[f"onnx/{case}"]
    graph, arrays = load(path), dict(np.load(path.with_name("expected.npz")))
    trace = optimize(graph, dims=match_inputs(graph, arrays).sizes)
    (ops,) = (record.ops for record in trace.passes if record.name == "cse")
    assert sum(count for op, count in ops.items() if op not in ("TupleGetItem", "MakeTuple")) <= MOST_AFTER_CSE[case]
    check_results(trace.graph_at(), "numpy", arrays, facts_of(path))


@pytest.mark.skipif(not WHOLE_CORPUS.is_dir(), reason="the larger corpus is not part of the repository")
def test_360_adam_updates_take_a_few_launches():
    graph = optimize(load(ALL["mindspore/big"])).graph_at()
    updates = {node.id: node.kernel for node in graph if (node.kernel or "").startswith("FusedAdam")}
    launches = [launch for launch in lower(graph).launches if updates.keys() & set(launch.nodes)]
    assert (len(set(updates.values())), len(launches)) == (360, 3)


@pytest.mark.parametrize("case", [thorough_if(case not in OWN, case) for case in ALL if case.endswith(WHOLE_MODELS)])
def test_fp16_transfers_read_as_rounding_on_real_models(case):
    trace = optimize(load(ALL[case]), with_passes="decrease-transfer-precision")
    arrays = dict(np.load(ALL[case].with_name("expected.npz")))
    assert trace.problems == []
    assert (
        compare_graphs(trace.graph, trace.graph_at(), RunConfig("numpy", inputs=arrays), timed=False).verdict
        != "different"
    )
