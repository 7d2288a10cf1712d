"""Files that an earlier release wrote. They are never written again: if a test here fails, mend the reader."""

import numpy as np

from gkviewer.ir.types import DType
from gkviewer.workspace.gkv import load_work
from tests.workspace.support_every_field import WEIGHTS, every_field
from tests.workspace.support_saved import EVERY_FIELD, VERSION_1, assert_same_results, assert_same_trace


def test_every_field_of_version_1_is_read():
    expected, work = every_field(), load_work(EVERY_FIELD)
    assert_same_trace(expected.trace, work.trace)
    assert_same_results(expected, work)
    assert (work.view, work.rule_files, work.has_weights) == (expected.view, ("r.py",), True)
    np.testing.assert_array_equal(work.trace.graph[4].attrs["value"].array(), WEIGHTS)


def test_a_real_run_of_version_1_opens_whole():
    work = load_work(VERSION_1)
    trace, comparison = work.trace, work.comparison
    assert (work.title, work.version, work.date[:10], work.has_weights) == ("layer.gk", "0.1.0", "2026-12-26", False)
    assert [(step.pass_name, step.rule.name, step.nodes, step.kernels) for step in trace.steps] == [
        ("arithmetic-simplify", "mul-one", 5, 5),
        ("cluster", "fuse-neighbours", 5, 4),
        ("cluster", "library-kernel", 5, 4),
        ("cluster", "fuse-neighbours", 5, 3),
    ]
    assert [(node.op, node.kernel) for node in trace.graph_at()] == [
        ("Input", None),
        ("Parameter", None),
        ("Parameter", None),
        ("Mul", "Fused_6"),
        ("Tanh", "Fused_6"),
        ("MatMul", "MatMul_7"),
        ("Const", None),
        ("Mul", "Fused_10"),
        ("Add", "Fused_10"),
        ("Output", None),
    ]
    assert [(each.rule.name, each.guard) for record in trace.passes for each in record.not_applied] == [
        ("mul-zero", "finite-operand"),
        ("pad-matmul", "half-precision-only"),
    ]
    tensors = {node.name: node.attrs["value"] for node in trace.graph if node.op == "Parameter"}
    assert (tensors["w"].type.dtype, tensors["w"].type.shape, tensors["w"].is_available) == (DType.F32, (3, 400), False)
    assert tensors["gain"].array().tolist() == [0.5, 2, -1]
    assert (work.compared, comparison.device, comparison.verdict) == ((0, len(trace.steps)), "cpu", "identical")
    assert (comparison.before.kernels, comparison.after.kernels) == (6, 3)
    assert comparison.speed_text == "22.1 µs → 23 µs, no measurable difference"
    assert [row.name for row in comparison.by_pass] == ["before", "arithmetic-simplify", "cluster"]
    assert "tanh" in comparison.after.listings[0].source
    assert work.bisection.headline == "No step from 0 to 4 changes the results, on numpy."
