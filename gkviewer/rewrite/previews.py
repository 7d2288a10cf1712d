"""A rule's pattern and its replacement as small graphs of plain data, for drawing."""

from collections.abc import Mapping, Sequence

from gkviewer.ir.graph import post_order
from gkviewer.ir.types import TOKEN
from gkviewer.ops.operator import Expr, Ref, subexpressions
from gkviewer.rewrite.patterns import ANYTHING, REST, Named, first_spelling, part_text
from gkviewer.trace.rule_info import PatternPreview, PreviewNode


def preview_of_pattern(patterns: Sequence[Expr]) -> PatternPreview:
    names = {first_spelling(part): part.name for part in subexpressions(patterns) if isinstance(part, Named)}
    return _preview(patterns, names, {}) if first_spelling(patterns[0]).args else ()


def preview_of_replacement(results: Sequence[Expr], bindings: Mapping[str, int]) -> PatternPreview:
    """`results` are what a rule made of one match, whose nodes get the pattern's names for them."""
    return _preview(results, {}, {id: name for name, id in reversed(list(bindings.items()))})


def _essence(expr: Expr) -> Expr:
    """The expression behind any Loads and TupleGetItems, which a preview leaves out."""
    while (expr := first_spelling(expr)).args:
        if expr.op == "TupleGetItem" and not expr.is_pattern:
            items = expr.args[0]
            expr = items.args[expr.attrs["index"]] if items.op == "MakeTuple" and items.args else items
        elif expr.op == "Load":
            expr = expr.args[0]
        else:
            break
    return expr


def _preview(roots: Sequence[Expr], names: Mapping[Expr, str], bound: Mapping[int, str]) -> PatternPreview:
    def operands(expr: Expr) -> list[Expr]:
        shown = (arg for arg in map(_essence, expr.args) if arg not in (ANYTHING, REST) and arg.type != TOKEN)
        return list(dict.fromkeys(shown))

    def text(leaf: Expr) -> str:
        if isinstance(leaf, Ref):
            return bound.get(leaf.node.id, "…")
        if leaf.op == "Const":
            return "constant" if leaf.attrs["value"].uniform is None else part_text(leaf)
        return part_text(leaf) if leaf.is_pattern else leaf.op

    tops = list(dict.fromkeys(map(_essence, roots)))
    if len(tops) > 1:  # a tuple among several results only stands in for one that is replaced
        tops = [top for top in tops if top.op != "MakeTuple"]
    order = post_order(tops, lambda expr: [arg for arg in operands(expr) if arg.args])

    def part(expr: Expr) -> PreviewNode:
        if not expr.args:
            return PreviewNode(op="", operands=(text(expr),), inputs=())
        return PreviewNode(
            op=expr.op,
            operands=tuple(text(arg) for arg in operands(expr) if not arg.args),
            inputs=tuple(order.index(arg) for arg in operands(expr) if arg.args),
            name=names.get(expr, ""),
        )

    return tuple(map(part, order))
