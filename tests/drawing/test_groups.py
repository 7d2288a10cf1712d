from collections import Counter

import pytest

from gkviewer.drawing.diagram.collapse import fold_of, group_in
from gkviewer.drawing.hierarchy.group_tree import ROOT, is_drawn_inline
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.scene import Category, FrameKind
from tests.drawing.support import chain_text, drawn
from tests.support import layers_text, trace_of


@pytest.fixture(scope="module")
def trace():
    return trace_of(layers_text(8))


def scoped_chain(*scopes):
    """A node in each of these scopes."""
    lines = (f"x{n + 1} = Tanh(x{n}, scope={scope!r})" for n, scope in enumerate(scopes))
    return "\n".join(["x0: f32[2] = Input()", *lines, f"Output(x{len(scopes)})"])


def closed_groups(text):
    diagram = drawn(TraceIndex.of(trace_of(text, "cse")), 0, grouped=True, opened=())
    return [box for box in diagram.boxes if box.category is Category.GROUP]


def test_every_node_is_in_exactly_one_group_and_each_groups_size_is_right_at_every_step(trace):
    group_tree = TraceIndex.of(trace).group_tree
    homes = Counter(id for group in group_tree.groups for id in group.nodes)
    for step in range(len(trace.steps) + 1):
        ids = [node.id for node in trace.graph_at(step) if not is_drawn_inline(node)]
        assert {homes[id] for id in ids} == {1}
        sizes = Counter(number for id in ids for number in group_tree.paths[id])
        assert [group.size_at(step) for group in group_tree.groups] == [sizes[n] for n in range(len(group_tree.groups))]


def test_a_node_keeps_its_group_and_a_new_one_joins_what_it_replaces():
    text = scoped_chain("a", "a", "a", "b", "b", "b").replace("Tanh(x4", "Softmax(x4")
    trace = trace_of(text, "expand")
    as_loaded, traced = TraceIndex(trace.graph).group_tree, TraceIndex.of(trace).group_tree
    assert as_loaded.paths.items() < traced.paths.items()
    added = traced.paths.keys() - as_loaded.paths.keys()
    assert {traced.groups[traced.paths[id][-1]].title for id in added} == {"b"}


def test_every_node_is_in_exactly_one_box_whichever_group_is_open(trace):
    trace_index = TraceIndex.of(trace)
    group_tree = trace_index.group_tree
    for group in group_tree.groups:
        diagram = drawn(trace_index, 0, grouped=True, opened=group.path[1:])
        keys = [box.key for box in diagram.boxes]
        for node in trace.graph:
            if not is_drawn_inline(node):
                holders = [node.id, *map(fold_of, group_tree.paths[node.id])]
                assert sum(key in holders for key in keys) == 1
        frames = [group_in(frame.fold) for frame in diagram.frames if frame.fold.kind is FrameKind.GROUP]
        assert frames == list(group.path[1:])


def test_a_group_that_fills_the_picture_has_stubs_for_the_edges_that_leave_it():
    trace_index = TraceIndex.of(trace_of(scoped_chain(*"aaabbbccc"), "cse"))
    _, middle, _ = trace_index.group_tree.groups[ROOT].children
    diagram = drawn(trace_index, 0, within=middle)
    assert [box.after.title or box.after.subtitle for box in diagram.boxes[:3]] == ["Tanh"] * 3
    assert sorted(box.after.subtitle for box in diagram.boxes[3:]) == ["↑ a", "↓ c"]
    assert len(diagram.links) == 4


def test_only_a_group_with_no_name_of_its_own_lists_its_operators():
    (named,) = closed_groups(scoped_chain(*["part 1"] * 3))
    assert (named.after.title, named.after.lines) == ("part 1", ("3 nodes", "no rewrites"))
    first, *_ = closed_groups(chain_text(100))
    assert (first.after.title, first.after.lines[0]) == ("part 1", "Tanh")


def test_a_scope_is_not_taken_for_a_function_by_its_name():
    assert [box.after.title for box in closed_groups(scoped_chain("def f", "a", "a", "a"))] == ["a"]


def test_only_a_series_of_identical_layers_is_a_stack():
    layers = [f"layer.{n}" for n in range(5) for _ in range(3)]
    boxes = closed_groups(scoped_chain(*layers, "×2", "×2", "×2", "×2"))
    assert [(box.after.title, box.is_stack) for box in boxes] == [("layer.0–4", True), ("×2", False)]
