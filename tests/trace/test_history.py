import pytest

import gkviewer
from gkviewer.analysis.uses import only_orders, written_by
from gkviewer.trace.history import History
from tests.support import model


@pytest.mark.parametrize("case", ["mlp_train_adam", "control_flow", "bn_train"])
def test_the_index_gives_each_step_as_replaying_the_journal_does(case):
    trace = gkviewer.optimize(gkviewer.load(model(case)), fast_math=True)
    history = History(trace.graph)
    for step in trace.steps:
        history.add(step)
    for number in range(len(trace.steps) + 1):
        indexed, replayed = history.at(number), trace.graph_at(number)
        assert ({node.id: node for node in indexed}, len(indexed)) == (replayed.nodes, len(replayed))
        for node in replayed:
            assert indexed.users(node.id) == set(replayed.users(node.id))
        for kernel in {node.kernel for node in replayed if node.kernel}:
            assert sorted(node.id for node in indexed.each_member(kernel)) == replayed.members_of(kernel)


def test_a_snapshot_answers_the_queries_that_take_a_read_only_graph():
    trace = gkviewer.optimize(gkviewer.load(model("adam_single")))
    history = History(trace.graph)
    for step in trace.steps:
        history.add(step)
    snapshot, graph = history.at(len(trace.steps)), trace.graph_at()
    assert any(written_by(graph, node) for node in graph)
    for node in graph:
        assert written_by(snapshot, node) == written_by(graph, node)
        assert only_orders(snapshot, node.id) == only_orders(graph, node.id)
