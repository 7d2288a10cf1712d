"""A rule's pattern or replacement, as a diagram."""

from gkviewer.drawing.labels import category_of
from gkviewer.drawing.scene import Box, Category, Diagram, Link, NodeLabel, Role, Side
from gkviewer.ir.node import Node
from gkviewer.ir.types import UNKNOWN
from gkviewer.support.text import one_line
from gkviewer.trace.rule_info import PatternPreview, PreviewNode

_PER_LINE = 6


def rule_diagram(preview: PatternPreview, side: Side = Side.BOTH) -> Diagram:
    boxes = []
    for key, part in enumerate(preview):
        category = category_of(Node(key, part.op, (), UNKNOWN)) if part.op else Category.BOUNDARY
        boxes.append(Box(key, category, _label(part), _label(part), side, Role.MATCHED, one_line(part.name, 10)))
    links = (Link(source, key, side) for key, part in enumerate(preview) for source in part.inputs)
    return Diagram(tuple(boxes), tuple(links), is_compact=True)


def _label(part: PreviewNode) -> NodeLabel:
    operands = [one_line(operand, 14) for operand in part.operands]
    title = "Item" if part.op == "TupleGetItem" else part.op
    if not title:
        return NodeLabel(operands[0])
    if len(operands) == 1:
        return NodeLabel(title, operands[0])
    lines = (", ".join(operands[start : start + _PER_LINE]) for start in range(0, len(operands), _PER_LINE))
    return NodeLabel(title, lines=tuple(lines))
