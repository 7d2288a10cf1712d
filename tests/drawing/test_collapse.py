import random
from itertools import combinations

import pytest

import gkviewer
from gkviewer.drawing.diagram.collapse import fold_of, group_in
from gkviewer.drawing.diagram.view import Cone
from gkviewer.drawing.hierarchy.group_tree import ROOT
from gkviewer.drawing.hierarchy.grouping import MOST_ITEMS
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.layout.shared_layout import lay_out
from gkviewer.drawing.scene import Category, Side
from gkviewer.workspace.examples import resource
from tests.drawing.support import chain_text, drawn, overlap
from tests.support import layers_text, trace_of


def fan_text(users):
    names = [f"y{n}" for n in range(users)]
    lines = (f"{name} = Mul(h, {n + 2}.0)" for n, name in enumerate(names))
    return "\n".join(["x: f32[2] = Input()", "h = Tanh(x)", *lines, f"Output({', '.join(names)})"])


TRACES = {
    "layers": lambda: trace_of(layers_text(60)),
    "no scopes": lambda: trace_of(layers_text(60, scoped=False)),
    "chain": lambda: trace_of(chain_text(3000)),
    "fan": lambda: trace_of(fan_text(600)),
    "transformer": lambda: gkviewer.optimize(gkviewer.load(resource("examples/transformer_train.mindir"))),
}


@pytest.fixture(scope="module", params=TRACES)
def trace(request):
    return TRACES[request.param]()


def test_every_group_can_be_read_when_opened_and_the_first_picture_is_small(trace):
    trace_index = TraceIndex.of(trace)
    first = TraceIndex(trace.graph).group_tree
    for group in first.groups:
        assert len(group.children) + len(set(group.nodes) - first.ordering_nodes) <= MOST_ITEMS + 1
    boxes = lay_out(drawn(trace_index, 0)).boxes
    assert 3 <= sum(box.category is not Category.STUB for box, _ in boxes) <= MOST_ITEMS
    assert not any(overlap(a, b) for (_, a), (_, b) in combinations(boxes, 2))


def test_closed_groups_have_the_sizes_and_edges_that_a_walk_of_the_graph_finds(trace):
    trace_index, chance = TraceIndex.of(trace), random.Random(0)
    group_tree, opened = trace_index.group_tree, ()
    for step in [0, *chance.choices(range(len(trace.steps)), k=6), len(trace.steps)]:
        opened = group_tree.with_open(opened, chance.choice(group_tree.groups).path)
        graph, diagram = (
            trace.graph_at(step),
            drawn(trace_index, step, whole=True, opened=opened, ordering=True, kernels_closed=False),
        )
        ends = {
            id: next((fold_of(number) for number in path if number not in (ROOT, *opened)), id)
            for id, path in group_tree.paths.items()
            if id in graph
        }
        pairs = {(ends[source], ends[id]) for id in ends for source in graph[id].inputs if source in ends}
        shown = {link[:2] for link in diagram.links if link.side is not Side.BEFORE}
        assert {pair for pair in shown if pair[0] in ends.values()} == {(a, b) for a, b in pairs if a != b}
        for box in (box for box in diagram.boxes if box.category is Category.GROUP):
            size = sum(end == box.key for end in ends.values())
            assert box.after.lines[-2].split()[-2] == f"{size:,}"


def test_identical_layers_are_one_stack_that_counts_its_rewrites():
    trace = trace_of(layers_text(60), "arithmetic-simplify")
    trace_index = TraceIndex.of(trace)
    for step, lines in {0: ("420 nodes", "60 rewrites"), 20: ("401 → 400 nodes", "20 of 60 rewrites")}.items():
        (pile,) = (box for box in drawn(trace_index, step, whole=True).boxes if group_in(box.key))
        assert (pile.after.title, pile.tag, pile.after.lines) == ("net", "", lines)


def test_a_cone_of_very_many_says_what_it_leaves_out():
    trace = trace_of(fan_text(600), "cse")
    diagram = drawn(TraceIndex.of(trace), 0, cone=Cone(1, upwards=False))
    assert (len(diagram.boxes), diagram.note) == (120, "the nearest 120 consumers of h")
