import pytest

from gkviewer.passes import inline
from tests.support import assert_results, run, trace_of


def doubling(depth, last):
    """Each function calls the next one twice."""
    call = 'f32[2] = Call(Function(target="f{}"), {})'
    lines = ["x: f32[2] = Input()", f"y: {call.format(0, 'x')}", "Output(y, names=['y'])"]
    for n in range(depth):
        lines += [f"def f{n}():", " a: f32[2] = Input()", f" b: {call.format(n + 1, 'a')}"]
        lines += [f" c: {call.format(n + 1, 'b')}", " Output(c)"]
    return "\n".join([*lines, f"def f{depth}():", " a: f32[2] = Input()", f" Output({last})"])


@pytest.mark.parametrize(("last", "result"), [("Add(a, 1)", [256, 257]), ("a", [0, 1])])
@pytest.mark.parametrize("limit", [100, inline.MAX_INLINED_NODES])
def test_calls_beyond_the_limit_are_left_and_still_run(limit, last, result, monkeypatch):
    monkeypatch.setattr(inline, "MAX_INLINED_NODES", limit)
    graph = trace_of(doubling(8, last), "inline").graph_at()
    assert bool(graph.of_op("Call")) == (limit == 100)
    assert_results(run(graph, inputs={"x": [0, 1]}), {"out/y": result})
