import pytest

import gkviewer
from gkviewer.cli.main import COMMANDS, main
from gkviewer.cli.start import are_only_paths
from gkviewer.drawing.diagram.diagram import diagram_of
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.subject import Subject
from gkviewer.passes.pipeline import run_pipeline
from gkviewer.trace.trace import Options
from gkviewer.workspace.examples import EXAMPLES


@pytest.mark.parametrize("command", [[], ["shot"], ["compare"]])
def test_the_help_shows_no_type_beside_a_flag(command, capsys):
    with pytest.raises(SystemExit):
        main([*command, "--help"])
    printed = capsys.readouterr().out
    assert "--help" in printed
    assert "bool" not in printed.lower()


def test_only_bare_paths_skip_the_reading_of_options():
    assert all(map(are_only_paths, ([], ["a.onnx"], ["dumps/", "b.onnx"])))
    assert not any(map(are_only_paths, (["a.onnx", "-v"], ["a.gk", "b.gk", "c.gk"], ["--version"], [""])))
    assert not any(are_only_paths([command.__name__, "a.onnx"]) for command in COMMANDS)


@pytest.mark.parametrize(("until", "last_pass"), [("0", []), ("2", ["adam-fusion"]), ("cse", ["cse"])])
def test_a_step_needs_only_the_passes_before_it(until, last_pass):
    graph = gkviewer.load(EXAMPLES[0].path)
    whole = run_pipeline(graph, Options())
    start = run_pipeline(graph, Options(), until=until)
    assert [record.name for record in start.passes[-1:]] == last_pass
    assert start.graph_at(until).nodes.keys() == whole.graph_at(until).nodes.keys()
    assert start.is_cut_short
    assert not whole.is_cut_short


def test_the_groups_of_a_trace_that_was_cut_short_claim_no_total():
    index = TraceIndex.of(run_pipeline(gkviewer.load(EXAMPLES[0].path), Options(), until="0"))
    diagram = diagram_of(index, Subject.of_step(index.history, 0), View(grouped=True, opened=()))
    lines = [line for box in diagram.boxes for line in box.after.lines]
    assert any(line.endswith(" nodes") for line in lines)
    assert not any("rewrite" in line for line in lines)
