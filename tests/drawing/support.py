"""Short ways to draw a step of a trace."""

from gkviewer.drawing.diagram.diagram import diagram_of
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.subject import Subject


def drawn(trace_index, step, **view):
    return diagram_of(trace_index, Subject.of_step(trace_index.history, step), View(**view))


def chain_text(length):
    return "\n".join(["x0: f32[2] = Input()", *(f"x{n + 1} = Tanh(x{n})" for n in range(length)), f"Output(x{length})"])


def overlap(a, b):
    return min(a.x + a.width, b.x + b.width) > max(a.x, b.x) and min(a.y + a.height, b.y + b.height) > max(a.y, b.y)


def ids_of(trace):
    """By name, for the graph as loaded."""
    return {node.name: node.id for node in trace.graph}
