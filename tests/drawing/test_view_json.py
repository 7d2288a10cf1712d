import pytest

from gkviewer.drawing.diagram.view import Cone, View
from gkviewer.drawing.diagram.view_json import from_json, to_json
from gkviewer.drawing.diagram.view_state import ViewState
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.scene import Fold, FrameKind
from gkviewer.support.errors import GkError
from tests.support import layers_text, trace_of

STORED = {
    "step": 2,
    "mode": "side-by-side",
    "whole": True,
    "ordering": True,
    "kernels_closed": True,
    "grouped": True,
    "opened": [1],
    "within": 1,
    "flipped": [["kernel", "Fused_9"]],
    "cone": [1, True],
    "around": 1,
    "selected": 0,
    "fault": 1,
    "find": "op:Mul",
}
"""As saved work has it, which every later release must read."""


@pytest.fixture(scope="module")
def traced():
    trace = trace_of(layers_text(8))
    return trace, TraceIndex.of(trace)


def test_a_stored_view_reads_as_it_was_meant_and_is_written_the_same(traced):
    view = View(True, True, 1, Cone(1, True), True, (1,), 1, True, frozenset([Fold(FrameKind.KERNEL, "Fused_9")]))
    state = ViewState(2, view, "side-by-side", query="op:Mul", selected=0, fault=1)
    assert from_json(STORED, *traced) == state
    assert to_json(state, traced[0]) == STORED


def test_a_whole_pass_and_a_declined_site_are_kept(traced):
    trace = traced[0]
    record = next(record for record in trace.passes if record.not_applied)
    assert from_json({"not_applied": [record.name, 0]}, *traced).decline is record.not_applied[0]
    assert from_json({"whole_pass": "cluster"}, *traced).step == trace.step_number("cluster")


def test_what_does_not_fit_the_trace_is_passed_over(traced):
    far = 10**9
    stored = {"step": -4, "mode": "?", "opened": [far], "within": far, "cone": [far, True], "selected": far}
    stored |= {"whole_pass": "none", "not_applied": ["cse", far], "of_a_later_release": 1}
    assert from_json(stored, *traced) == ViewState(0, View(opened=()))
    with pytest.raises(GkError, match="the view cannot be read"):
        from_json({"step": "two"}, *traced)
