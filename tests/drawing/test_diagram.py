from itertools import combinations
from pathlib import Path

import pytest

import gkviewer
from gkviewer.drawing.diagram.diagram import diagram_of
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.layout.engine import to_dot
from gkviewer.drawing.layout.shared_layout import SharedLayout, lay_out
from gkviewer.drawing.scene import Category, Side
from gkviewer.drawing.subject import Subject
from gkviewer.formats.gk.reader import parse
from gkviewer.ops import Neg
from tests.drawing.support import overlap

CASES = Path(__file__).parents[1] / "data" / "mindspore"


def diagram(trace, step, **view):
    trace_index = TraceIndex.of(trace)
    return diagram_of(trace_index, Subject.of_step(trace_index.history, trace.step_number(step)), View(**view))


def contains(outer, inner):
    across = outer.x <= inner.x and inner.x + inner.width <= outer.x + outer.width
    return across and outer.y <= inner.y and inner.y + inner.height <= outer.y + outer.height


@pytest.mark.parametrize("case", ["mlp_train_adam", "layernorm_softmax_v1", "arith", "control_flow"])
@pytest.mark.parametrize("ordering", [False, True])
def test_every_step_is_laid_out_with_boxes_apart_and_inside_their_kernels(case, ordering):
    trace = gkviewer.optimize(gkviewer.load(CASES / case / "model.mindir"), fast_math=True)
    for step in range(len(trace.steps) + 1):
        drawn = diagram(trace, step, ordering=ordering)
        scene = lay_out(drawn)
        places = {box.key: rect for box, rect in scene.boxes}
        assert scene.shows_change == (step > 0)
        assert {end for link in drawn.links for end in link[:2]} <= {end for link, _ in scene.links for end in link[:2]}
        assert not any(overlap(a, b) for a, b in combinations(places.values(), 2))
        assert all(contains(rect, places[key]) for frame, rect in scene.frames for key in frame.members)


def test_a_long_edge_becomes_a_stub_that_stands_for_its_source():
    trace = gkviewer.optimize(gkviewer.load(CASES / "mlp_train_adam" / "model.mindir"))
    stubs = [box for box, _ in lay_out(diagram(trace, 0)).boxes if box.category is Category.STUB]
    assert [trace.graph[box.node].name for box in stubs if box.after.subtitle == "↑ x"] == ["x"]


def test_a_constant_sits_in_its_user_and_never_looks_rounder_than_it_is():
    trace = gkviewer.optimize(parse("x: f32[2] = Input()\ny = Mul(Add(x, 0.123456), 1.000001)\nOutput(y)"))
    assert [box.after.subtitle for box in diagram(trace, 0).boxes] == ["x", "0.1235", "1.000001", ""]


def test_a_folded_constant_gets_a_box_of_its_own():
    trace = gkviewer.optimize(parse("x: f32[2] = Input()\ny = Mul(x, Add(2.0, 3.0))\nOutput(y)"))
    changed = {box.side: box.after for box in diagram(trace, 1).boxes}
    assert (changed[Side.BEFORE].title, changed[Side.AFTER].title, changed[Side.AFTER].subtitle) == (
        "Add",
        "Const",
        "5",
    )


def test_a_cut_shows_the_old_kernel_around_both_of_its_parts():
    trace = gkviewer.optimize(gkviewer.load(CASES / "mlp_train_adam" / "model.mindir"))
    frames = diagram(trace, "split").frames
    (old,), new = ([frame.members for frame in frames if frame.side is side] for side in (Side.BEFORE, Side.AFTER))
    assert len(new) == 2
    assert new[0] | new[1] == old


def test_each_function_has_a_frame():
    trace = gkviewer.optimize(gkviewer.load(CASES / "control_flow" / "model.mindir"))
    assert sum(not frame.is_kernel for frame in diagram(trace, 0).frames) == 5


def test_no_name_from_a_file_reaches_dot():
    text = "x: f32[2] = Input(name='\"];evil')\ny = Exp(x, kernel='}evil<')\nOutput(y)"
    assert "evil" not in to_dot(SharedLayout([diagram(gkviewer.optimize(parse(text)), 0)]).layout_request)


def test_a_variable_is_tagged_whatever_its_name_unless_it_is_the_whole_pattern():
    @gkviewer.rule(Neg(Neg(gkviewer.Var("node"))))
    def negated_twice(node):
        """-(-x) → x"""
        return node

    def tags(text, **options):
        trace = gkviewer.optimize(parse(text), **options)
        return {box.tag for box in diagram(trace, 1).boxes if box.tag}

    assert tags("x: f32[2] = Input()\nOutput(Exp(Neg(Neg(x))))", passes=[], rules=[negated_twice]) == {"node"}
    assert tags("x: f32[2] = Input()\nOutput(Exp(Reshape(x, shape=[2])))", passes=["constant-fold"]) == set()
