"""What is typed to find nodes: terms that must all hold, each a text or a regular expression, perhaps for one field."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeAlias

from PySide6.QtCore import QRegularExpression

from gkviewer.ir.node import Node
from gkviewer.ir.types import DType, TensorType, TupleType, Type
from gkviewer.support.text import dtype_text
from gkviewer.trace.history import Snapshot

Test: TypeAlias = Callable[[Node], bool]
_TERM = re.compile(r"(?:\[[^][]*\]|\S)+")
"""Spaces end a term, except between brackets."""
_SHAPE = re.compile(r"\[[\w*?, ]*\]|[\d*]+([,x×][\d*]+)*")
_MOST_ITEMS = 16
FIELDS = ("name", "tensor", "op", "scope", "kernel", "dtype", "shape")


def text_test(pattern: str, whole: bool = False) -> Callable[[str], bool]:
    """A test for text that has the pattern, literally or as a regular expression. With `whole`, as all of it.

    Qt's engine gives up on a pattern that backtracks without end, where Python's would freeze the window.
    """
    source = QRegularExpression.anchoredPattern(pattern) if whole else pattern
    expression = QRegularExpression(source, QRegularExpression.PatternOption.CaseInsensitiveOption)
    literal = pattern.casefold()
    is_expression = re.escape(pattern) != pattern and expression.isValid()

    def test(text: str) -> bool:
        is_there = literal == text.casefold() if whole else literal in text.casefold()
        return is_there or (is_expression and expression.match(text).hasMatch())

    return test


def _tensors(type_: Type) -> Iterable[TensorType]:
    items = type_.items[:_MOST_ITEMS] if isinstance(type_, TupleType) else [type_]
    return (item for item in items if isinstance(item, TensorType))


def _spellings(dtype: DType) -> tuple[str, ...]:
    return str(dtype), dtype.numpy.name, dtype_text(dtype)


def _shape_test(pattern: str) -> Callable[[TensorType], bool]:
    """A test for a shape such as 4,8 or [4, 8] or 4x8, where * is any size. Other text is sought in `[4, 8]`."""
    if not _SHAPE.fullmatch(pattern):
        return lambda tensor: text_test(pattern)(f"[{str(tensor).partition('[')[2]}")
    wanted = re.findall(r"[\w*?]+" if pattern.startswith("[") else r"[\d*]+", pattern)
    return lambda tensor: (
        len(wanted) == tensor.rank
        and all(size in ("*", "?" if dim is None else str(dim)) for size, dim in zip(wanted, tensor.shape, strict=True))
    )


def _by_type(test: Callable[[TensorType], bool]) -> Test:
    known = cache(lambda type_: any(map(test, _tensors(type_))))
    return lambda node: node.op != "Output" and known(node.type)


def _term_test(term: str, in_scopes: bool, graph: Snapshot) -> Test:
    field, _, pattern = term.partition(":")
    is_field = field.lower() in FIELDS and pattern
    pattern = pattern if is_field else term
    part = text_test(pattern)
    whole = cache(text_test(pattern, whole=True))
    repeated = cache(part)
    typed = _by_type(lambda tensor: str(tensor).replace(" ", "").startswith(pattern.replace(" ", "").lower()))
    tensor_names = graph.history.loaded.facts.tensor_names

    def gives_tensor(node: Node) -> bool:
        """Inputs, weights and the items of a tuple are named after their tensors."""
        is_a_tensor = not node.inputs or node.op == "TupleGetItem"
        return any(map(part, tensor_names(node.id))) or (is_a_tensor and part(node.name))

    tests: dict[str, Test] = {
        "tensor": gives_tensor,
        "name": lambda node: part(node.shown_name),
        "op": lambda node: whole(node.shown_op) or whole(node.op),
        "scope": lambda node: repeated(node.scope),
        "kernel": lambda node: (
            node.kernel is not None and any(map(repeated, (node.kernel, graph.kernel_name(node.kernel))))
        ),
        "dtype": _by_type(lambda tensor: any(map(whole, _spellings(tensor.dtype)))),
        "shape": _by_type(_shape_test(pattern)),
    }
    if is_field:
        return tests[field.lower()]
    others: list[Test] = [gives_tensor]
    if re.fullmatch(r"(b?f|[iu])\d+(\[.*)?|bool\[.*", pattern, re.IGNORECASE):
        others.append(typed)
    if pattern.startswith("["):
        others.append(tests["shape"])
    if in_scopes:
        others.append(tests["scope"])
    return lambda node: repeated(node.shown_op) or part(node.shown_name) or any(test(node) for test in others)


def node_test(query: str, in_scopes: bool, graph: Snapshot) -> Test:
    """A term with no field is tried on the names of the node and its tensors, its operator and its type.

    With `in_scopes`, it is tried on its scope too."""
    tests = [_term_test(term, in_scopes, graph) for term in _TERM.findall(query)]
    return tests[0] if len(tests) == 1 else lambda node: all(test(node) for test in tests)
