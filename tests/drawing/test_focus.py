import pytest

from gkviewer.drawing.diagram.view import Cone
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.scene import Category, Fold, FrameKind, Role, Side
from tests.drawing.support import drawn, ids_of
from tests.support import trace_of

CHAIN = """
    x: f32[4] = Input()
    far = Sin(x)
    near = Exp(far)
    same = Mul(near, 1.0)
    user = Tanh(same)
    late = Cos(user)
    Output(late)
"""
UPDATE = """
    g: f32[4] = Input()
    p: f32[4] = Parameter()
    u = Token()
    old = Load(p, u)
    new = Sub(old, g)
    write = Assign(p, new, UpdateState(u, old))
    kept = Depend(new, write)
    result = Neg(kept)
    Output(result)
"""
KERNELS = """
    x: f32[4] = Input()
    a = Exp(x, kernel="my_first")
    b = Neg(a, kernel="my_first")
    c = Sin(b, kernel="second")
    d = Add(a, c, kernel="second")
    Output(d)
"""


def indexed(text, *passes):
    trace = trace_of(text, *passes)
    return TraceIndex.of(trace), ids_of(trace)


def test_a_step_shows_its_match_and_the_neighbours_with_each_edge_on_its_side():
    trace_index, id = indexed(CHAIN, "arithmetic-simplify")
    diagram = drawn(trace_index, 1)
    assert {box.key: (box.side, box.role) for box in diagram.boxes} == {
        id["near"]: (Side.BOTH, Role.CONTEXT),
        id["same"]: (Side.BEFORE, Role.MATCHED),
        id["user"]: (Side.BOTH, Role.CONTEXT),
    }
    assert {link.ends: link.side for link in diagram.links} == {
        (id["near"], id["same"]): Side.BEFORE,
        (id["same"], id["user"]): Side.BEFORE,
        (id["near"], id["user"]): Side.AFTER,
    }


def test_a_node_that_is_asked_for_joins_the_focus():
    trace_index, id = indexed(CHAIN, "arithmetic-simplify")
    assert id["far"] in {box.key for box in drawn(trace_index, 1, around=id["far"]).boxes}


@pytest.mark.parametrize(("upwards", "names"), [(True, "x far near"), (False, "near same user late")])
def test_a_cone_has_all_that_lies_on_one_side_of_its_node(upwards, names):
    trace_index, id = indexed(CHAIN, "cse")
    boxes = drawn(trace_index, 0, cone=Cone(id["near"], upwards)).boxes
    assert [box.key for box in boxes if box.after.title != "Output"] == [id[name] for name in names.split()]


def test_ordering_nodes_are_hidden_until_asked_for_and_a_value_passes_through_a_depend():
    trace_index, id = indexed(UPDATE, "cse")
    plain, full = drawn(trace_index, 0), drawn(trace_index, 0, ordering=True)
    hidden = {box.after.title for box in full.boxes} - {box.after.title for box in plain.boxes}
    assert hidden == {"Token", "UpdateState", "Depend"}
    assert (id["new"], id["result"]) in [link.ends for link in plain.links]
    assert not any(link.is_ordering for link in plain.links)
    into_depend = {link.source: link.is_ordering for link in full.links if link.target == id["kept"]}
    assert into_depend == {id["new"]: False, id["write"]: True}


def test_each_kernel_has_a_frame_around_just_its_nodes():
    trace_index, id = indexed(KERNELS, "cse")
    frames = {frame.title: frame.members for frame in drawn(trace_index, 0).frames}
    assert frames == {"my_first": {id["a"], id["b"]}, "second": {id["c"], id["d"]}}


def test_closed_kernels_hold_their_nodes_and_share_one_edge():
    trace_index, id = indexed(KERNELS, "cse")
    first, second = (Fold(FrameKind.KERNEL, name) for name in ("my_first", "second"))
    diagram = drawn(trace_index, 0, kernels_closed=True)
    closed = {box.key: box.inner_nodes for box in diagram.boxes if box.category is Category.KERNEL}
    assert closed == {first: (id["a"], id["b"]), second: (id["c"], id["d"])}
    assert [link.target for link in diagram.links if link.source == first] == [second]
    assert diagram.frames == ()

    one_reopened = drawn(trace_index, 0, kernels_closed=True, flipped=frozenset([second]))
    assert [frame.fold for frame in one_reopened.frames] == [second]
    assert {link.target for link in one_reopened.links if link.source == first} == {id["c"], id["d"]}


def test_a_launch_is_drawn_as_its_kernels_under_their_own_labels():
    text = """
        x: f32[64] = Input()
        y: f32[48] = Input()
        a = Neg(Exp(x, kernel="my_left"), kernel="my_left")
        b = Abs(Sin(y, kernel="my_right"), kernel="my_right")
        Output(a, b)
    """
    trace_index, _ = indexed(text, "parallel-fusion")
    diagram = drawn(trace_index, 1)
    assert sorted(box.after.title for box in diagram.boxes) == ["my_left", "my_right"]
    (frame,) = diagram.frames
    assert (frame.fold.kind, frame.members) == (FrameKind.LAUNCH, {box.key for box in diagram.boxes})
