import json
from pathlib import Path

import pytest

import gkviewer
from gkviewer.analysis.counts import failing_node
from gkviewer.cli.main import main
from gkviewer.formats.loading import load
from gkviewer.ops.structure import FAILURE
from gkviewer.support.errors import GkError
from tests.support_diff import essence

FAILURES = Path(__file__).parents[1] / "data" / "dump_folders" / "failures"
MATMUL = FAILURES / "matmul.ir"
MESSAGE = "For 'MatMul' the input dimensions must be equal, but got 'x1_col': 16 and 'x2_row': 12."


def operands(graph, node):
    return [graph[id] for id in node.inputs]


@pytest.mark.parametrize(
    ("name", "op", "message", "source"),
    [
        ("matmul", "matmul", MESSAGE, "shape_error.py:15\nreturn self.b(x)"),
        ("broadcast", "add_op", "For 'Add', input1.shape and input2.shape need", "net.py:7\nreturn z + y"),
        ("branches", "call", "Type Join Failed: Abstract type AbstractTensor", "net.py:10\nif x.sum() > 0:"),
        ("raise", "raise", "'a batch of <b>2</b> is too small'", "net.py:19\nraise ValueError("),
    ],
)
def test_the_failing_node_has_the_message_and_the_users_line(name, op, message, source):
    node = failing_node(load(FAILURES / f"{name}.ir"))
    assert node.shown_op == op
    assert node.attrs[FAILURE].startswith(message)
    assert "-----" not in node.attrs[FAILURE]
    assert node.source.startswith(source)


def test_the_functions_on_the_stack_are_one_graph_from_the_input_to_the_failure():
    graph = load(MATMUL)
    failing = failing_node(graph)
    assert [str(node.type) for node in operands(graph, failing)] == ["f32[2, 16]", "f32[4, 12]"]
    upstream = [node.name if node.op == "Input" else node.shown_op for node in graph.order([failing.id])]
    assert upstream[:3] == ["x", "a", "relu"]
    assert {node.function for node in graph} == {""}


def test_branches_that_disagree_are_both_shown():
    graph = load(FAILURES / "branches.ir")
    (switch,) = operands(graph, failing_node(graph))
    assert [node.shown_op for node in operands(graph, switch)] == ["Greater", "Input", "MakeTuple"]


def test_info_gives_the_message(capsys):
    for flags in ([], ["--json"]):
        with pytest.raises(SystemExit):
            main(["info", str(MATMUL), *flags])
    text, _, rest = capsys.readouterr().out.partition("{")
    assert f"MindSpore failed at matmul(f32[2, 16], f32[4, 12]):\n  {MESSAGE}\n  shape_error.py:15" in text
    assert json.loads("{" + rest)["failure"]["message"] == MESSAGE


def test_it_traces_and_says_why_it_cannot_run():
    work = gkviewer.open(MATMUL)
    assert work.problems == []
    with pytest.raises(GkError, match=r"MindSpore failed at matmul \(shape_error.py:15\): For 'MatMul'"):
        gkviewer.compare(work, device="numpy")


def test_crlf_and_a_bom_change_nothing(tmp_path):
    (tmp_path / "A.IR").write_bytes(b"\xef\xbb\xbf" + MATMUL.read_bytes().replace(b"\n", b"\r\n"))
    assert essence(load(tmp_path / "A.IR")) == essence(load(MATMUL))


def test_a_file_that_marks_no_node_still_gives_the_message(tmp_path):
    lines = [line for line in MATMUL.read_text().splitlines() if not line.startswith("#---")]
    (tmp_path / "analyze_fail.ir").write_text("\n".join(lines))
    with pytest.raises(GkError, match="it marks no node, but MindSpore failed with: For 'MatMul'"):
        load(tmp_path / "analyze_fail.ir")


@pytest.mark.parametrize("name", ["matmul", "branches"])
def test_a_file_with_any_line_missing_is_read_or_gets_one_error(tmp_path, name):
    lines = (FAILURES / f"{name}.ir").read_text().splitlines()
    refused = 0
    for number in range(len(lines)):
        (tmp_path / "a.ir").write_text("\n".join(lines[:number] + lines[number + 1 :]))
        try:
            assert failing_node(load(tmp_path / "a.ir"))
        except GkError:
            refused += 1
    assert 0 < refused < len(lines) / 2
