import pytest

import gkviewer
from gkviewer.trace.history import History
from tests.support import model, trace_of


@pytest.mark.parametrize("case", ["mlp_train_adam", "control_flow", "bn_train"])
def test_the_index_gives_each_step_as_replaying_the_journal_does(case):
    trace = gkviewer.optimize(gkviewer.load(model(case)), fast_math=True)
    history = History(trace.graph)
    for step in trace.steps:
        history.add(step)
    for number in range(len(trace.steps) + 1):
        indexed, replayed = history.at(number), trace.graph_at(number)
        assert (indexed.nodes, len(indexed)) == (replayed.nodes, len(replayed))
        for node in replayed:
            assert indexed.users(node.id) == set(replayed.users(node.id))
        for kernel in {node.kernel for node in replayed}:
            assert indexed.members_of(kernel) == replayed.members_of(kernel)


def test_a_snapshot_can_be_ordered_and_copied_but_not_changed():
    trace = trace_of("x: f32[4] = Input()\nOutput(Tanh(Mul(x, 1.0)))")
    history = History(trace.graph)
    for step in trace.steps:
        history.add(step)
    snapshot = history.at(len(trace.steps))
    assert snapshot.order() == snapshot.copy().order() == trace.graph_at().order()
    with pytest.raises(TypeError, match="cannot be changed"):
        snapshot.put(0, None)
