"""FusedAdam's kernel fuses with nothing else. That is a fact about its nodes, whatever the kernel is called."""

import pytest

from gkviewer import optimize
from gkviewer.analysis.counts import GraphCounts
from gkviewer.formats.gk.reader import parse
from gkviewer.formats.gk.writer import to_text
from gkviewer.workspace.workspace import Workspace
from tests.support import trace_of
from tests.workspace.support_saved import members_of, reopened

UPDATE = """
    x: f32[8] = Input()
    p: f32[8] = Parameter()
    m: f32[8] = Parameter()
    v: f32[8] = Parameter()
    update = FusedAdam(0.9, 0.1, 0.999, 0.001, 1e-8, 0.01, p, m, v, Tanh(x), Token())
    Output(TupleGetItem(update, index=0))
"""


def labelled(kernel):
    return f"x: f32[8] = Input()\nOutput(Neg(Exp(Tanh(x, kernel='{kernel}'), kernel='{kernel}')))"


def kernels_after_clustering(graph):
    return GraphCounts(optimize(graph, passes=["cluster"]).graph_at()).kernels


@pytest.mark.parametrize("kernel", ["mine_1", "FusedAdam_1"])
def test_the_name_of_a_users_kernel_does_not_seal_it(kernel, tmp_path):
    trace = trace_of(labelled(kernel), "cse")
    assert kernels_after_clustering(trace.graph) == 1
    assert kernels_after_clustering(reopened(Workspace(trace, "work"), tmp_path).trace.graph) == 1


def test_an_expanded_update_stays_sealed_in_text_and_in_saved_work(tmp_path):
    trace = trace_of(UPDATE, "expand")
    expanded = trace.graph_at()
    from_archive = reopened(Workspace(trace, "work"), tmp_path).trace.graph_at()
    for graph in (expanded, parse(to_text(expanded)), from_archive):
        assert {node.sealed_op for node in graph if node.kernel} == {"FusedAdam"}
        assert kernels_after_clustering(graph) == 2
    # Neither file has a field for it, so these are also the files that 0.1.0 wrote.
    assert "sealed" not in to_text(expanded) + str(members_of(tmp_path / "run.gkv"))


def test_a_node_that_moves_to_another_kernel_is_no_longer_sealed():
    node = next(node for node in trace_of(UPDATE, "expand").graph_at() if node.sealed_op)
    assert (node.changed(launch="L").sealed_op, node.changed(kernel="K").sealed_op) == ("FusedAdam", None)
