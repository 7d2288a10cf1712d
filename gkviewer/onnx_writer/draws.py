"""Making a graph's random draws in advance, so that another runtime uses the same values as our devices."""

from gkviewer.analysis.interpreter import Interpreter
from gkviewer.analysis.uses import VARIABLES
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TupleType, is_sized
from gkviewer.ops.operator import operator_of
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.expansion import expand


def _draws(node: Node) -> bool:
    """Only for the main function's nodes of known sizes, since the others' draws depend on the run."""
    is_idle_dropout = node.op == "Dropout" and not node.attrs.get("training")
    is_random = not operator_of(node).deterministic and node.op != "Opaque" and not is_idle_dropout
    return is_random and node.function == MAIN and is_sized(node.type)


def has_draws(graph: Graph) -> bool:
    return any(map(_draws, graph))


def fix_draws(graph: Graph) -> None:
    """Turns each draw into the constant that it gives."""
    for node in [node for node in graph if _draws(node) and operator_of(node).expand]:
        editor = Editor(graph)
        expand(editor, graph[node.id])
        editor.finish()
    for node in graph.of_op("Uniform"):
        sources = graph.order([node.id])
        if any(source.op in VARIABLES for source in sources):
            continue
        output = graph.output.changed(inputs=(node.id,), type=TupleType((node.type,)), attrs={"names": None})
        (values,), _ = Interpreter(Graph([*sources, output])).run({})
        constant = node.changed(op="Const", inputs=(), attrs={"value": Tensor.of(values)}, kernel=None, launch=None)
        graph.put(node.id, constant)
