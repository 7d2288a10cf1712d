import subprocess
import sys
from itertools import combinations

from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.layout.engine import geometry_of
from gkviewer.drawing.layout.shared_layout import SharedLayout, lay_out
from gkviewer.drawing.layout.step_window import step_window
from gkviewer.drawing.scene import Category, Side, Stub
from gkviewer.drawing.subject import Subject
from tests.drawing.support import chain_text, drawn, overlap
from tests.support import layers_text, trace_of


def test_consecutive_steps_share_a_layout_in_which_no_node_moves():
    trace = trace_of(layers_text(4), "arithmetic-simplify")
    trace_index = TraceIndex.of(trace)
    steps = range(1, len(trace.steps) + 1)
    diagrams = [drawn(trace_index, step, whole=True) for step in steps]
    window = step_window(trace_index, Subject.of_step(trace_index.history, 1), View(whole=True), diagrams[0], steps[1:])
    assert list(window) == [1, 2, 3, 4]

    layout = SharedLayout(list(window.values()))
    geometry = geometry_of(layout.layout_request)
    places = {}
    for diagram in diagrams:
        assert layout.covers(diagram)
        scene = layout.scene_of(diagram, geometry)
        assert len(scene.links) == len(diagram.links)
        assert not any(overlap(a, b) for (_, a), (_, b) in combinations(scene.boxes, 2))
        for box, rect in scene.boxes:
            assert places.setdefault(box.key, rect) == rect


def test_a_layout_does_not_cover_a_step_that_brings_a_new_edge():
    trace_index = TraceIndex.of(trace_of(layers_text(2), "arithmetic-simplify"))
    layout = SharedLayout([drawn(trace_index, 1, whole=True)])
    assert not layout.covers(drawn(trace_index, 2, whole=True))


def test_the_same_rewrite_in_identical_layers_is_the_same_request_to_graphviz():
    trace_index = TraceIndex.of(trace_of(layers_text(3), "arithmetic-simplify"))
    diagrams = [drawn(trace_index, step) for step in (1, 2, 3)]
    assert len(set(diagrams)) == 3
    assert len({SharedLayout([diagram]).layout_request for diagram in diagrams}) == 1


def test_every_edge_is_drawn_whole_or_has_a_stub_at_both_ends():
    diagram = drawn(TraceIndex.of(trace_of(layers_text(8), "cse")), 0)
    scene = lay_out(diagram)
    ends = {link.ends for link, _ in scene.links}
    stubs = [box.key for box, _ in scene.boxes if box.category is Category.STUB]
    cut = [link for link in diagram.links if link.ends not in ends]
    assert cut
    for link in cut:
        assert (Stub(link.target, link.source, is_source=True), link.target) in ends
        assert any(stub.beside == link.source and not stub.is_source for stub in stubs)
    (shared,) = (box for box, _ in scene.boxes if box.category is Category.STUB and not box.key.is_source)
    assert (shared.after.subtitle, shared.side) == (f"↓ Add +{len(cut) - 1}", Side.BOTH)


def test_drawing_needs_no_qt():
    script = f"""
import pkgutil, sys
from importlib import import_module
import gkviewer, gkviewer.drawing
from gkviewer.drawing.diagram.diagram import diagram_of
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.layout.shared_layout import lay_out
from gkviewer.drawing.subject import Subject
from gkviewer.formats.gk.reader import parse

for module in pkgutil.walk_packages(gkviewer.drawing.__path__, "gkviewer.drawing."):
    import_module(module.name)
trace_index = TraceIndex(parse({chain_text(2)!r}))
scene = lay_out(diagram_of(trace_index, Subject.of_step(trace_index.history, 0), View()))
print(len(scene.boxes), [name for name in sys.modules if name.startswith(("PySide6", "shiboken6"))])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "4 []\n"
