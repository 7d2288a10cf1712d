import shutil
from pathlib import Path

import pytest

from gkviewer.drawing.scene import Role
from gkviewer.ops.structure import FAILURE

DUMPS = Path(__file__).parents[1] / "data" / "dump_folders"
MESSAGE = "For 'MatMul' the input dimensions must be equal, but got 'x1_col': 16 and 'x2_row': 12."


@pytest.fixture
def reader(newcomer):
    """A user with the dumps of a small training step open."""
    newcomer.open(DUMPS / "adam")
    return newcomer


def rows_in_sight(user):
    tree = user.window.passes
    row, texts = tree.topLevelItem(0), []
    while row:
        texts.append(row.text(0))
        row = tree.itemBelow(row)
    return texts


def marked(user):
    boxes = user.window.graph_view.canvas.scene_painter.boxes
    return [box.after.title for box, _ in boxes if box.role is Role.CULPRIT]


def test_a_folder_opens_on_its_fusion(reader):
    assert reader.caption == "graph_kernel_cluster: all 7 rewrites"
    assert reader.window.passes.currentItem().text(0) == "graph_kernel_cluster"
    assert "20 → 11" in reader.inspected
    assert reader.window.timeline.total[0] == "20 → 12"
    reader.press("PageDown")
    assert reader.caption.startswith("graph_build_0")
    reader.press("Home")
    assert reader.caption == "As loaded"


def test_a_large_fusion_opens_on_its_best_step(newcomer, monkeypatch):
    monkeypatch.setattr("gkviewer.trace.dumps._MOST_NODES_OF_STEP", 100)
    newcomer.open(DUMPS / "adam")
    document = newcomer.window.document
    kernels = [document.summary.kernels, *(step.kernels for step in document.trace.steps)]
    savings = {n: kernels[n - 1] - kernels[n] for n in document.trace.record_of("graph_kernel_cluster").steps}
    assert savings[document.step.number] == max(savings.values())
    assert [crumb.text() for crumb in newcomer.window.graph_view.breadcrumbs.crumbs if crumb.isVisible()] == ["adam"]
    newcomer.press("P")
    assert newcomer.caption == "graph_kernel_cluster: all 7 rewrites"


def test_the_stub_is_hidden_while_the_folder_is_read(newcomer):
    window = newcomer.window
    seen = []
    window.document.grew.connect(lambda: seen.append(window.document.waits_for_dumps))
    newcomer.open(DUMPS / "adam")
    assert seen == [True] * 7
    newcomer.press("Home")
    assert not window.document.waits_for_dumps
    assert "resolve" in newcomer.titles()


def test_the_timeline_adds_up_the_parts_of_a_graph_with_control_flow(newcomer):
    newcomer.open(DUMPS / "control_flow")
    record_of = newcomer.window.document.trace.record_of
    before = record_of("hwopt_common_final").kernels + record_of("hwopt_common_final-2").kernels
    after = record_of("graph_build_1").kernels + record_of("graph_build_4").kernels
    assert newcomer.window.timeline.total[0] == f"{before} → {after}"


def test_progress_and_long_file_names_do_not_widen_the_window(newcomer):
    window = newcomer.window
    newcomer.open(DUMPS / "control_flow")
    window.resize(800, 650)
    window.runs.set_device("numpy")
    newcomer.control("R")
    window.status.activity.setText("Measuring how fast it runs, before and after the passes…")
    window.status.progress.show()
    newcomer.settle()
    assert window.minimumSizeHint().width() <= window.width() == 800


def test_a_message_of_several_lines_is_one_in_the_strip(newcomer):
    newcomer.open(DUMPS / "failures" / "branches.ir")
    lines = newcomer.window.document.failure[1].attrs[FAILURE].splitlines()
    assert newcomer.window.notices.failure.message.text().startswith(f"{lines[0].strip()} {lines[1].strip()[:20]}")


def test_a_pass_links_to_the_steps_that_save_most_kernels(reader):
    steps = reader.window.document.trace.steps
    fusion = reader.window.document.whole_pass.steps
    best = max(fusion, key=lambda number: steps[number - 2].kernels - steps[number - 1].kernels)
    reader.click_link(steps[best - 1].subject[:12])
    assert reader.window.document.step.number == best


def test_passes_are_listed_by_phase_with_the_idle_ones_folded(reader):
    assert rows_in_sight(reader) == [
        "As loaded",
        *("Type inference", "1 pass changed nothing"),
        *("Front end", "opt_a", "1 pass changed nothing"),
        *("Back end", "hwopt_common_final"),
        *("Graph kernel fusion", "graph_kernel_cluster"),
        *("Kernel build", "graph_build_0"),
        *("Front end's graph again", "task_emit"),
    ]


def test_idle_passes_unfold_and_show_their_graph(reader):
    tree = reader.window.passes
    idle = tree.phase_rows[1].idle
    reader.click_row(idle)
    assert "opt_b" in rows_in_sight(reader)
    reader.click_row(tree.pass_rows["opt_b"])
    assert reader.caption == "opt_b: no change"
    assert "opt_pass_9_opt_b_0023.ir" in reader.inspected
    assert "MatMul" in reader.titles()
    reader.press("Right")
    assert reader.caption.startswith("hwopt_common_final")
    reader.click_row(idle)
    assert "opt_b" not in rows_in_sight(reader)


def test_stepping_into_a_closed_phase_opens_it(reader):
    reader.click_row(reader.window.passes.phase_rows[4])
    assert "graph_build_0" not in rows_in_sight(reader)
    reader.press("PageDown")
    assert "graph_build_0" in rows_in_sight(reader)


def test_the_filter_finds_a_folded_pass_and_hides_the_other_phases(reader):
    reader.control("L")
    reader.qtbot.keyClicks(reader.window.passes.filter, "opt_b")
    reader.wait(lambda: rows_in_sight(reader) == ["As loaded", "Front end", "1 pass changed nothing", "opt_b"])


def test_compare_names_its_two_files(reader):
    reader.window.runs.set_device("numpy")
    reader.control("R")
    files = reader.window.results.files
    assert files.isVisible()
    assert files.text() == (
        "Compared opt_pass_2_opt_a_0016.ir with graph_build_0_0166.ir. That is the graph that MindSpore runs."
    )
    reader.open("mlp_train_adam")
    reader.control("R")
    assert not files.isVisible()


def test_a_failed_compilation_marks_its_node_and_gives_the_message(newcomer):
    newcomer.open(DUMPS / "failures" / "matmul.ir")
    strip = newcomer.window.notices.failure
    assert (strip.isVisible(), strip.message.text()) == (True, MESSAGE)
    assert strip.headline.text() == "MindSpore failed at matmul, in shape_error.py:15"
    assert marked(newcomer) == ["matmul"]
    assert {"Input", "relu", "Output"} <= set(newcomer.titles())
    assert all(words in newcomer.inspected for words in (MESSAGE, "return self.b(x)", "f32[4, 12]"))
    newcomer.open("mlp_train_adam")
    assert not strip.isVisible()


def test_a_folder_that_ends_in_a_failure_opens_on_it(newcomer, tmp_path):
    folder = tmp_path / "dump"
    (folder / "rank_0" / "om").mkdir(parents=True)
    shutil.copy(DUMPS / "adam" / "00_bootstrap_0000.ir", folder)
    text = (DUMPS / "failures" / "matmul.ir").read_text().replace("must be equal", "must be <b>equal</b>")
    (folder / "rank_0" / "om" / "analyze_fail.ir").write_text(text)
    newcomer.open(folder)
    assert marked(newcomer) == ["matmul"]
    assert "must be <b>equal</b>" in newcomer.inspected
    newcomer.press("Home")
    assert marked(newcomer) == []
    newcomer.click(newcomer.window.notices.failure.show_node)
    assert marked(newcomer) == ["matmul"]
