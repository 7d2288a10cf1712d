from gkviewer.drawing.diagram.text_diff import MAX_LINES, text_lines
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.scene import Side
from gkviewer.drawing.subject import Subject
from gkviewer.formats.gk.reader import parse
from tests.drawing.support import chain_text
from tests.support import layers_text, trace_of


def lines_of(trace_index, step, **view):
    return text_lines(trace_index.history, Subject.of_step(trace_index.history, step), View(**view))


def test_a_step_shows_the_lines_that_go_and_come_after_their_context():
    trace = trace_of("x: f32[4] = Input()\na = Exp(x)\nb = Mul(a, 1.0)\nc = Tanh(b)\nOutput(c)", "arithmetic-simplify")
    lines = [line for line in lines_of(TraceIndex.of(trace), 1) if "Const" not in line.text]
    assert [(line.side, line.text.partition(" = ")[2][:6], line.matched) for line in lines] == [
        (Side.BOTH, "Exp(x)", False),
        (Side.BEFORE, "Mul(a,", True),
        (Side.BEFORE, "Tanh(b", False),
        (Side.AFTER, "Tanh(a", False),
    ]


def test_each_side_of_the_whole_text_has_every_node_of_its_graph_once_and_after_its_inputs():
    trace = trace_of(layers_text(2))
    trace_index = TraceIndex.of(trace)
    for step in range(1, len(trace.steps) + 1):
        lines = lines_of(trace_index, step, whole=True)
        for side, graph in ((Side.BEFORE, trace.graph_at(step - 1)), (Side.AFTER, trace.graph_at(step))):
            ids = [line.node for line in lines if side.includes(line.side)]
            assert sorted(ids) == sorted(graph.nodes)
            assert all(ids.index(source) < ids.index(node.id) for node in graph for source in node.inputs)


def test_a_long_graph_is_cut_around_the_node_that_is_asked_for_and_says_how_much_is_missing():
    graph = parse(chain_text(MAX_LINES + 100))
    note, *lines = lines_of(TraceIndex(graph), 0, around=1500)
    assert note.text == f"# {len(graph) - len(lines):,} lines of this graph are left out"
    assert lines[len(lines) // 2].node == 1500
