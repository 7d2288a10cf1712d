"""Loops as MindSpore writes them: a function that chooses between calling itself and returning."""

import pytest

from gkviewer.runtime import control_flow
from gkviewer.support.errors import GkError
from tests.support import assert_results, guards_refusing, run, trace_of

COUNT_DOWN = """
    n: i32[] = Input()
    x: f32[2] = Input()
    y: f32[2] = Call(Function(target="test"), n, x)
    Output(y)

    def test():
        left: i32[] = Input()
        total: f32[2] = Input()
        again = Partial(Function(target="turn"), left, total)
        chosen = Switch(Greater(left, 0), again, Partial(Function(target="end"), total))
        result: f32[2] = Call(chosen)
        Output(result)

    def turn():
        left: i32[] = Input()
        total: f32[2] = Input()
        result: f32[2] = Call(Function(target="test"), Sub(left, 1), Add(total, 2))
        Output(result)

    def end():
        total: f32[2] = Input()
        Output(total)
"""


@pytest.mark.parametrize("step", [0, "last"])
def test_recursion_5000_deep_runs(step):
    trace = trace_of(COUNT_DOWN)
    assert "not-recursive" in guards_refusing(trace)
    assert_results(run(trace.graph_at(step), inputs={"n": 5000, "x": [0, 1]}), {"out/y": [10_000, 10_001]})


def test_endless_recursion_is_stopped(monkeypatch):
    monkeypatch.setattr(control_flow, "MAX_CALLS", 500)
    with pytest.raises(GkError, match="more than 500 calls"):
        run(trace_of(COUNT_DOWN.replace("Sub(left, 1)", "left")).graph_at())
