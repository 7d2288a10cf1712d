import pytest
from PySide6.QtCore import QPoint, Qt

from gkviewer.drawing.scene import Category, FrameKind, Side
from gkviewer.gui.model.query import node_test
from gkviewer.trace.history import History
from tests.support import graph_of, layers_text


def crumbs(user):
    return {crumb.text(): crumb for crumb in user.window.graph_view.breadcrumbs.crumbs if crumb.isVisible()}


def key_of(user, title):
    return next(box.key for box, _ in user.window.graph_view.canvas.scene_painter.boxes if box.after.title == title)


def places(user):
    canvas = user.window.graph_view.canvas
    return {box.key: canvas.position_of(box.key).toTuple() for box, _ in canvas.scene_painter.boxes}


def test_groups_open_and_close_in_place(explorer):
    first = explorer.titles()
    assert first == ["Input", "Neg", "net", "Output"]
    pile = key_of(explorer, "net")
    explorer.click_key(pile)
    for title in ("layers.5–9", "layers.7", "act"):
        explorer.click_key(key_of(explorer, title))
    assert {"Neg", "layers.0–4", "layers.6", "MatMul", "Mul", "Tanh", "mix"} <= set(explorer.titles())
    explorer.click_key(pile)
    assert explorer.titles() == first


def test_a_breadcrumb_enters_a_group_a_stub_leaves_it_and_back_returns(explorer):
    explorer.find("name:^r7$")
    explorer.press("Return")
    explorer.click(crumbs(explorer)["act"])
    inside = explorer.titles()
    assert [title for title in inside if title] == ["MatMul", "Mul", "Tanh"]
    stubs = {
        box.after.subtitle: box.key
        for box, _ in explorer.window.graph_view.canvas.scene_painter.boxes
        if box.category is Category.STUB
    }
    assert sorted(stubs) == ["↑ layers.6", "↓ mix"]
    explorer.click_key(stubs["↓ mix"])
    assert [title for title in explorer.titles() if title] == ["Cast", "Exp", "Cast", "Add"]
    explorer.press("Left", modifier=Qt.KeyboardModifier.AltModifier)
    assert (explorer.titles(), explorer.selected.name) == (inside, "r7")


def test_kernels_close_to_one_box_and_open_again(user):
    user.press("End", "W")
    canvas = user.window.graph_view.canvas
    closed = [box for box, _ in canvas.scene_painter.boxes if getattr(box.key, "kind", None) is FrameKind.KERNEL]
    adam = next(box for box in closed if box.after.title.startswith("adam"))
    user.click_key(adam.key)
    user.press("Return")
    graph = user.window.document.graph
    assert {node.id for node in graph.each_member(adam.key.name)} <= set(places(user))


def test_stepping_over_the_whole_graph_moves_nothing_and_keeps_the_selection(newcomer, tmp_path):
    (tmp_path / "few.gk").write_text(layers_text(3))
    newcomer.open(tmp_path / "few.gk")
    newcomer.press("W", "Right", "F")
    newcomer.click_box("Neg")
    earlier = places(newcomer)
    for _ in range(2):
        newcomer.press("Right")
        assert newcomer.titles(Side.BEFORE) == ["Mul"]
        assert newcomer.selected.op == "Neg"
        for key, place in places(newcomer).items():
            assert place == pytest.approx(earlier[key])


def test_a_whole_pass_is_one_change(newcomer, tmp_path):
    (tmp_path / "few.gk").write_text(layers_text(3))
    newcomer.open(tmp_path / "few.gk")
    newcomer.press("P")
    assert (newcomer.caption, newcomer.titles(Side.BEFORE)) == ("arithmetic-simplify: all 3 rewrites", ["Mul"] * 3)
    newcomer.press("P")
    assert newcomer.titles(Side.BEFORE) == ["Mul"]


def test_like_rewrites_share_a_row_and_the_filter_keeps_those_named(explorer):
    tree = explorer.window.passes
    explorer.click_row(tree.pass_rows["arithmetic-simplify"])
    assert [row.text(1) for row in tree.pass_rows["arithmetic-simplify"].rows] == ["×60"]
    explorer.control("L")
    explorer.qtbot.keyClicks(tree.filter, "q1[0-2]$")
    explorer.wait(lambda: tree.pass_rows["inline"].isHidden())
    row = tree.pass_rows["arithmetic-simplify"]
    assert (row.text(1), [each.text(0) for each in row.rows]) == ("3 of 60", ["q10", "q11", "q12"])


def test_find_counts_inside_closed_groups_and_goes_from_hit_to_hit(explorer):
    explorer.find("op:exp dtype:f16")
    assert explorer.window.graph_view.canvas.hits == {key_of(explorer, "net"): 60}
    explorer.press("Return", "F3")
    assert (explorer.selected.name, explorer.window.finder.count_text) == ("t1", "2/60")
    assert explorer.window.graph_view.canvas.hits[explorer.selected.id] == 1


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("TANH", "r0 r1"),
        ("op:Mul", "q0 q1"),
        ("op:Mul|Exp scope:layers.1", "q1 t1"),
        ("name:^w\\d$", "w0 w1"),
        ("dtype:float16", "s0 t0 s1 t1"),
        ("shape:8x8", "w0 w1"),
        ("shape:[8, *]", "w0 w1"),
        ("f16[4, 8] cast", "s0 s1"),
        ("name:(", ""),
    ],
)
def test_a_query_finds_these_nodes(query, names):
    graph = History(graph_of(layers_text(2))).at(0)
    assert [node.name for node in filter(node_test(query, True, graph), graph)] == names.split()


def test_keys_walk_edges_and_show_one_nodes_producers(explorer):
    explorer.find("name:^y1$")
    explorer.press("Return")
    explorer.window.graph_view.canvas.setFocus()
    explorer.press("Up")
    assert explorer.selected.name == "u0"
    explorer.control("Right")
    assert explorer.selected.name == "x"
    explorer.control("Left")
    explorer.press("Up", "BracketLeft")
    assert explorer.titles() == ["Input", "Neg", "MatMul", "Mul", "Tanh", "Cast", "Exp"]
    explorer.press("Escape")
    assert "Output" in explorer.titles()


def test_a_nodes_origins_and_fate_are_links(user):
    user.press("Right")
    user.click_box("FusedAdamWeightDecay")
    assert "made by adam-weight-decay" in user.inspected
    user.click_link("Mul-op0")
    assert (user.caption, user.selected.shown_name) == ("As loaded", "Mul-op0")
    assert "ENDS AS" in user.inspected
    user.click_link("step 1")
    assert user.caption == "adam-fusion: 0.weight"


def test_a_weight_shows_its_range(user):
    user.find("op:Parameter name:^0.weight")
    user.press("Return")
    weight = user.selected.attrs["value"].array()
    assert f"{weight.min():.6g} to {weight.max():.6g}" in user.inspected


def test_a_pan_leaves_the_picture_that_painting_afresh_gives(user):
    canvas = user.window.graph_view.canvas
    user.press("Plus", "Plus")
    user.qtbot.mousePress(canvas, Qt.MouseButton.LeftButton, pos=QPoint(400, 300))
    for step in range(1, 30):
        user.qtbot.mouseMove(canvas, QPoint(400 - 9 * step, 300 + (7 * step if step < 20 else -step)))
        panned = canvas.grab().toImage()
    for paint_cache in canvas._paint_caches:
        paint_cache._contents = None
    afresh = canvas.grab().toImage()
    differing = sum(abs(a - b) > 40 for a, b in zip(panned.constBits(), afresh.constBits(), strict=True))
    assert differing < 50  # a clipped curve is smoothed a little differently


@pytest.fixture
def in_mid_trace(newcomer, tmp_path):
    """The first pass has come, and the others take a second more."""
    (tmp_path / "long.gk").write_text(layers_text(400))
    newcomer.window.open(tmp_path / "long.gk")
    newcomer.wait(lambda: newcomer.window.passes.pass_rows)
    return newcomer


def test_a_switch_in_mid_trace_leaves_the_later_passes_on(in_mid_trace):
    in_mid_trace.click_row(in_mid_trace.window.passes.pass_rows["inline"], on_switch=True)
    off = [record.name for record in in_mid_trace.window.document.trace.passes if not record.enabled]
    assert off == ["inline", "decrease-transfer-precision"]


def test_escape_leaves_the_find_field_without_cancelling_and_then_clears_it(in_mid_trace):
    user, finder = in_mid_trace, in_mid_trace.window.finder
    finder.begin()
    user.qtbot.keyClicks(finder, "op:Tanh")
    user.press("Escape")
    assert (user.window.document.is_complete, finder.hasFocus(), finder.count_text) == (True, False, "400")
    user.press("Escape")
    assert finder.text() == ""


def test_a_closed_group_stays_in_view_and_a_switch_keeps_groups_and_selection(explorer):
    explorer.find("name:^y31$")
    explorer.press("Return", "Escape")
    shown, canvas = explorer.titles(), explorer.window.graph_view.canvas
    explorer.click_row(explorer.window.passes.pass_rows["cse"], on_switch=True)
    assert (explorer.titles(), explorer.selected.name) == (shown, "y31")
    canvas.zoom(4, canvas.position_of(explorer.selected.id))
    explorer.control("Return")
    assert canvas.rect().contains(canvas.position_of(key_of(explorer, "mix")).toPoint())


def test_the_text_view_goes_to_a_hit_even_one_that_the_step_removed(explorer):
    explorer.press("3")
    text = explorer.window.graph_view.text
    for query, line in (("name:^t50$", "t50: f16[4, 8] = Exp(s50)"), ("name:^q0$", "− q0:")):
        explorer.find(query)
        explorer.press("Return", "Escape")
        first = text.verticalScrollBar().value()
        assert line in " ".join(text.toPlainText().splitlines()[first : first + text.verticalScrollBar().pageStep()])
        explorer.press("Right")


def test_the_caption_says_when_the_step_is_outside_the_group_in_view(explorer):
    explorer.find("name:^r7$")
    explorer.press("Return", "Escape")
    explorer.click(crumbs(explorer)["act"])
    explorer.press("Right")
    assert explorer.window.graph_view.detail.text().startswith("Showing one group, which this step is outside of")
