"""Einsum, as diagonals, sums and batched matmuls from left to right."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from gkviewer.ops.composite import composite
from gkviewer.ops.elementwise import Identity
from gkviewer.ops.indexing import Gather, positions
from gkviewer.ops.layout import Reshape, Transpose
from gkviewer.ops.operator import Expr
from gkviewer.ops.reductions import MatMul, ReduceSum
from gkviewer.support.errors import IllTyped

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
Labels = list[str]


def _labels(term: str, rank: int) -> Labels:
    """An ellipsis becomes numbers that count from its right, which is how it broadcasts."""
    head, dots, tail = term.partition("...")
    hidden = rank - len(head + tail)
    if not _TERM.fullmatch(term) or hidden < 0 or (hidden and not dots):
        raise IllTyped(f"cannot read {term!r} as {rank} axes")
    return [*head, *map(str, range(hidden, 0, -1)), *tail]


def _arranged(x: Expr, labels: Labels, order: Labels) -> Expr:
    return x if labels == order else Transpose(x, perm=[labels.index(label) for label in order])


def _diagonals(x: Expr, labels: Labels) -> tuple[Expr, Labels]:
    while repeated := [label for label, times in Counter(labels).items() if times > 1]:
        pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        others = [axis for axis in range(x.rank) if axis not in pair]
        size = x.dims[pair[0]]
        if x.dims[pair[1]] != size:
            raise IllTyped(f"needs equal sizes for the repeated {repeated[0]!r} of {x.type}")
        square = Reshape(Transpose(x, perm=others + pair), shape=[*(x.dims[axis] for axis in others), size * size])
        x = Gather(square, positions(size, reach=size * size) * (size + 1), axis=-1)
        labels = [*(labels[axis] for axis in others), repeated[0]]
    return x, labels


def _summed(x: Expr, labels: Labels, needed: set[str]) -> tuple[Expr, Labels]:
    gone = [axis for axis, label in enumerate(labels) if label not in needed]
    return ReduceSum(x, axes=gone) if gone else x, [label for label in labels if label in needed]


def _parsed(equation: str, operands: Sequence[Expr]) -> tuple[list[Labels], Labels]:
    """The labels of each operand's axes, and of the result's."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    written = [_labels(term, x.rank) for term, x in zip(left.split(","), operands, strict=True)]
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    rank = len(right.replace("...", ""))
    if "..." in right:
        rank += max(sum(map(str.isdigit, labels)) for labels in written)
    return written, _labels(right, rank)


def _label_sizes(equation: str, operands: Sequence[Expr], written: Sequence[Labels]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for x, labels in zip(operands, written, strict=True):
        for label, size in zip(labels, x.dims, strict=True):
            if size != 1 and sizes.get(label, 1) not in (1, size):
                raise IllTyped(f"has two sizes for one axis of {equation!r}")
            sizes[label] = size if size != 1 else sizes.get(label, 1)
    return sizes


@composite("Einsum")
def Einsum(*operands: Expr, equation: str) -> Expr:
    written, wanted = _parsed(equation, operands)
    sizes = _label_sizes(equation, operands, written)
    if len(set(wanted)) < len(wanted) or not sizes.keys() >= set(wanted):
        raise IllTyped(f"cannot make the result of {equation!r}")
    # An axis of 1 that broadcasts is as good as absent.
    terms = []
    for x, labels in map(_diagonals, operands, written):
        kept = [label for label, size in zip(labels, x.dims, strict=True) if size == sizes[label]]
        terms.append((x if kept == labels else Reshape(x, shape=[sizes[label] for label in kept]), kept))
    result, labels = terms[0]
    for number, (other, other_labels) in enumerate(terms[1:], 2):
        later = {*wanted, *(label for _, rest in terms[number:] for label in rest)}
        first = _summed(result, labels, later | set(other_labels))
        second = _summed(other, other_labels, later | set(labels))
        result, labels = _contracted(*first, *second, later, sizes)
    result = _arranged(*_summed(result, labels, set(wanted)), wanted)
    return Identity(result) if result is operands[0] else result


def as_one_product(a: Expr, b: Expr, equation: str) -> Expr | None:
    """As a MatMul between Transposes, if each operand has the whole batch, one axis of its own and the summed one."""
    (a_labels, b_labels), wanted = _parsed(equation, [a, b])
    batch = [label for label in wanted if label in a_labels and label in b_labels]
    inner = [label for label in a_labels if label in b_labels and label not in wanted]
    rows, columns = ([label for label in own if label not in batch + inner] for own in (a_labels, b_labels))
    labels = batch + rows + columns
    if not len(rows) == len(inner) == len(columns) == 1 or not a.rank == b.rank == len(labels):
        return None
    has_same_sizes = all(a.shape[a_labels.index(label)] == b.shape[b_labels.index(label)] for label in batch + inner)
    if not has_same_sizes or sorted(labels) != sorted(wanted):
        return None
    product = MatMul(_arranged(a, a_labels, batch + rows + inner), _arranged(b, b_labels, batch + inner + columns))
    return _arranged(product, labels, wanted)


def _contracted(
    a: Expr, a_labels: Labels, b: Expr, b_labels: Labels, later: set[str], sizes: dict[str, int]
) -> tuple[Expr, Labels]:
    batch = [label for label in a_labels if label in b_labels and label in later]
    inner = [label for label in a_labels if label in b_labels and label not in later]
    rows, columns = ([label for label in own if label not in batch + inner] for own in (a_labels, b_labels))

    def as_matrices(x: Expr, labels: Labels, *groups: Labels) -> Expr:
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return Reshape(_arranged(x, labels, [label for group in groups for label in group]), shape=shape)

    left = as_matrices(a, a_labels, batch, rows, inner)
    right = as_matrices(b, b_labels, batch, inner, columns)
    labels = batch + rows + columns
    return Reshape(MatMul(left, right) if inner else left * right, shape=[sizes[label] for label in labels]), labels
