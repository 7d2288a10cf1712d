"""Recognising, among a kernel's primitives, the things that people have a name for: a softmax, a norm, a GELU.

A name is only ever shown, so each test looks for the marks of an idiom, and proves nothing.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gkviewer.ir.node import Node
from gkviewer.ir.read_only import ReadOnlyGraph
from gkviewer.ir.types import TensorType, Type

PASSED_THROUGH = frozenset(["Reshape", "ExpandDims", "Squeeze", "Flatten", "Cast", "BroadcastTo", "Identity", "Depend"])
_GELU_CUBIC = 0.044715
_SCALINGS = ("Mul", "Div")


class Idiom(NamedTuple):
    word: str
    last: Node
    operands: Sequence[Node]
    """It is made of `last`, and of the kernel's nodes that lead to that from these."""
    by_products: Sequence[Node] = ()
    """The nodes of another of its results, which needs no word of its own."""


class KernelView:
    """A kernel's nodes, with the views and casts between them looked through."""

    def __init__(self, graph: ReadOnlyGraph, members: Sequence[Node]) -> None:
        self._graph = graph
        self.inside = {node.id: node for node in members if node.op not in PASSED_THROUGH}
        self._operands = {id: list(map(self._behind, node.inputs)) for id, node in self.inside.items()}
        self._users: dict[int, list[Node]] = {}
        for id, operands in self._operands.items():
            for source in {each.id for each in operands}:
                self._users.setdefault(source, []).append(self.inside[id])

    def _behind(self, id: int) -> Node:
        node = self._graph[id]
        while node.op in PASSED_THROUGH and node.inputs:
            node = self._graph[node.inputs[0]]
        return node

    def operands(self, node: Node) -> list[Node]:
        """Empty for a node outside the kernel."""
        return self._operands.get(node.id, [])

    def input_types(self, node: Node) -> list[Type]:
        """As the node takes them, after any views."""
        return [self._graph[id].type for id in node.inputs]

    def is_op(self, node: Node, *ops: str) -> bool:
        return node.op in ops and node.id in self.inside

    def user(self, node: Node, *ops: str) -> Node | None:
        return next((user for user in self._users.get(node.id, ()) if user.op in ops), None)

    def chain(self, node: Node, *ops: str) -> list[Node]:
        """The users that follow the node with these operators in turn, as far as there are any."""
        found: list[Node] = []
        for op in ops:
            if (user := self.user(found[-1] if found else node, op)) is None:
                break
            found.append(user)
        return found

    def leading_to(self, last: Node, operands: Sequence[Node] = ()) -> dict[int, Node]:
        """`last`, and the kernel's nodes that it depends on by a path that passes none of `operands`."""
        ends = {node.id for node in operands}
        found: dict[int, Node] = {}
        pending = [last]
        while pending:
            node = pending.pop()
            if node.id in self.inside and node.id not in found and node.id not in ends:
                found[node.id] = node
                pending += self.operands(node)
        return found

    def unscaled(self, node: Node) -> Node:
        """What the node is, but for constant factors and offsets, and the count that a sum is divided by."""
        while self.is_op(node, *_SCALINGS, "Add") and len(rest := self.variables(node)) == 1:
            node = rest[0]
        is_mean = self.is_op(node, "Div") and self.is_op(self.operands(node)[0], "ReduceSum")
        return self.operands(node)[0] if is_mean else node

    def variables(self, node: Node) -> list[Node]:
        return [each for each in self.operands(node) if number_in(each) is None]

    def after_constants(self, node: Node) -> Node:
        """The end of the chain that scales or shifts the node by constants."""
        while (user := self.user(node, *_SCALINGS, "Add")) and len(self.variables(user)) == 1:
            node = user
        return node

    def weight_of(self, node: Node) -> Node | None:
        """The operand that is a stored vector, such as a bias, which is spread over the node's other axes."""
        stored = ("Const", "Parameter", "Load") if _is_vector(node) else ("Const", "Parameter", "Load", "Input")
        return next((each for each in self.operands(node) if each.op in stored and _is_vector(each)), None)


def number_in(node: Node) -> float | None:
    """Its value, if it is a constant that is one number."""
    is_number = node.op == "Const" and node.attrs["value"].type.size == 1 and node.attrs["value"].is_available
    return node.attrs["value"].uniform if is_number else None


def _is_vector(node: Node) -> bool:
    return isinstance(node.type, TensorType) and sum(dim != 1 for dim in node.type.shape) == 1


def _softmax(kernel: KernelView, exp: Node) -> Idiom | None:
    total = kernel.user(exp, "ReduceSum")
    if total is None:
        return None
    (shifted,) = kernel.operands(exp)
    is_shifted = kernel.is_op(shifted, "Sub") and kernel.is_op(kernel.operands(shifted)[1], "ReduceMax")
    operands = kernel.operands(shifted)[:1] if is_shifted else [shifted]
    log = kernel.user(total, "Log")
    difference = log and kernel.user(log, "Sub")
    weighted = difference and kernel.user(kernel.after_constants(difference), "Mul")
    if weighted and (loss := kernel.user(weighted, "ReduceSum")):
        return Idiom("cross_entropy", loss, operands, kernel.chain(total, "Div", "Sub", "Mul"))
    if share := kernel.user(kernel.user(total, "Reciprocal") or total, *_SCALINGS):
        return Idiom("softmax", share, operands)
    if log:
        return Idiom("log_softmax" if difference else "log_sum_exp", difference or log, operands)
    return None


def _norm(kernel: KernelView, root: Node) -> Idiom | None:
    """The root of a sum of squares, by which something is then divided."""
    (under_root,) = kernel.operands(root)
    total = kernel.unscaled(under_root)
    if not kernel.is_op(total, "ReduceSum"):
        return _norm_gradient(kernel, root)
    (square,) = kernel.operands(total)
    factors = {each.id: each for each in kernel.variables(square)}
    if not (kernel.is_op(square, "Square", "Pow", "Mul") and len(factors) == 1):
        return None
    (squared,) = factors.values()
    is_centred = kernel.is_op(squared, "Sub") and _is_mean(kernel, kernel.operands(squared)[1])
    operands = kernel.operands(squared)[:1] if is_centred else [squared]
    last = kernel.user(kernel.user(root, "Reciprocal") or root, *_SCALINGS) or root
    affine = []
    for op in ("Mul", "Add"):
        if (user := kernel.user(last, op)) and kernel.weight_of(user):
            affine.append(user)
            last = user
    if not is_centred:
        is_mean = any(node.op in _SCALINGS for node in kernel.leading_to(under_root, [total]).values())
        return Idiom("rms_norm" if is_mean else "l2_norm", last, operands)
    return Idiom(_kind_of_norm(total, square, affine, kernel), last, operands)


def _norm_gradient(kernel: KernelView, root: Node) -> Idiom | None:
    """A variance that was saved scales a gradient whose mean has been taken away."""
    scaled = kernel.user(root, *_SCALINGS)
    for operand in kernel.operands(scaled) if scaled else ():
        if scaled and kernel.is_op(operand, "Sub") and _is_mean(kernel, kernel.operands(operand)[1]):
            return Idiom("norm_grad", scaled, ())
    return None


def _is_mean(kernel: KernelView, node: Node) -> bool:
    return kernel.is_op(node, *_SCALINGS) and kernel.is_op(kernel.unscaled(node), "ReduceSum")


def _kind_of_norm(total: Node, square: Node, affine: Sequence[Node], kernel: KernelView) -> str:
    """They differ in the axes that they average over, and in the axis that their weights lie along."""
    rank = square.type.rank if isinstance(square.type, TensorType) else 0
    axes = {axis % rank for axis in total.attrs.get("axes") or ()} if rank else set()
    if rank > 1 and 0 in axes:
        return "batch_norm"
    if not affine:
        return "norm"
    shapes = (type_.shape for node in affine[:1] for type_ in kernel.input_types(node) if isinstance(type_, TensorType))
    is_by_channel = any(len(shape) > 1 and shape[-1] == 1 for shape in shapes)
    return "instance_norm" if is_by_channel else "layer_norm"


def _gelu(kernel: KernelView, curve: Node) -> Idiom | None:
    """x times a curve of x: Erf, or Tanh of a cubic."""
    (argument,) = kernel.operands(curve)
    x = kernel.unscaled(argument)
    if curve.op == "Tanh":
        cubic = next((each for each in kernel.operands(x) if _has_cubic_factor(kernel, each)), None)
        if cubic is None:
            return None
        x = kernel.unscaled(kernel.operands(x)[0]) if x.op == "Mul" else x
        x = next((each for each in kernel.operands(x) if each is not cubic), x) if x.op == "Add" else x
    gate = kernel.after_constants(curve)
    if kernel.user(curve, "Square") or kernel.user(gate, "Add"):
        total = kernel.user(kernel.user(gate, "Mul") or gate, "Add") or kernel.user(gate, "Add") or gate
        return Idiom("gelu_grad", kernel.user(kernel.after_constants(total), "Mul") or total, [x])
    product = kernel.user(gate, "Mul")
    return Idiom("gelu", kernel.after_constants(product), [x]) if product else None


def _has_cubic_factor(kernel: KernelView, term: Node) -> bool:
    near = [term, *kernel.operands(term)]
    numbers = (number_in(each) for node in near for each in kernel.operands(node))
    return any(number and math.isclose(number, _GELU_CUBIC, rel_tol=0.01) for number in numbers)


def _silu(kernel: KernelView, sigmoid: Node) -> Idiom | None:
    (x,) = kernel.operands(sigmoid)
    product = kernel.user(sigmoid, "Mul")
    is_gated = product and any(each.id == x.id for each in kernel.operands(product))
    return Idiom("silu", product, [x]) if product and is_gated else None


def _relu_gradient(kernel: KernelView, comparison: Node) -> Idiom | None:
    x, bound = kernel.operands(comparison)
    user = kernel.user(comparison, "Select", "Mul")
    if not (user and number_in(bound) == 0):
        return None
    others = [each for each in kernel.variables(user) if each is not comparison]
    return Idiom("relu_grad", user, [x, *others]) if len(others) == 1 and others[0].id != x.id else None


def _sum_idiom(kernel: KernelView, total: Node) -> Idiom | None:
    """The gradients of a softmax and of a norm both take away a sum of products, and a mean only scales its sum."""
    (summed,) = kernel.operands(total)
    mean = kernel.user(total, *_SCALINGS)
    mean = mean if mean and len(kernel.variables(mean)) == 1 else None
    if kernel.is_op(summed, "Mul") and len(factors := kernel.variables(summed)) == 2:
        if difference := kernel.user(total, "Sub"):
            return Idiom("softmax_grad", kernel.user(difference, "Mul") or difference, factors)
        projection = mean and kernel.user(mean, "Mul")
        if projection and (difference := kernel.user(projection, "Sub")):
            return Idiom("norm_grad", kernel.user(difference, "Mul") or difference, factors)
    return Idiom("mean", mean, [summed]) if mean else None


def _clip(kernel: KernelView, lower: Node) -> Idiom | None:
    upper = kernel.user(lower, "Minimum")
    return Idiom("clip", upper, kernel.variables(lower)) if upper and len(kernel.variables(upper)) == 1 else None


def _concat(kernel: KernelView, select: Node) -> Idiom | None:
    """A concatenation chooses by position between two gathers. With one half negated, it is a rotary embedding's."""
    condition, *halves = kernel.operands(select)
    is_by_position = any(each.op == "Iota" for each in kernel.operands(condition))
    if not (is_by_position and all(kernel.is_op(half, "Gather", "Select") for half in halves)):
        return None
    parts = [kernel.operands(half)[0] for half in halves if half.op == "Gather"]
    turned = kernel.user(select, "Mul")
    if turned and any(kernel.is_op(part, "Neg") for part in parts) and (total := kernel.user(turned, "Add")):
        return Idiom("rotary", total, [x for part in parts if part.op == "Slice" for x in kernel.operands(part)])
    return Idiom("concat", select, parts)


_FINDERS: Sequence[Mapping[str, Callable[[KernelView, Node], Idiom | None]]] = (
    {"Exp": _softmax, "Sqrt": _norm, "Rsqrt": _norm, "Erf": _gelu, "Tanh": _gelu, "Sigmoid": _silu},
    {"Greater": _relu_gradient, "ReduceSum": _sum_idiom, "Maximum": _clip, "Select": _concat},
)
"""By the operator that each starts from. Those of the second round are often parts of those of the first."""


def idioms_in(kernel: KernelView) -> Iterator[Idiom]:
    for finders in _FINDERS:
        for node in kernel.inside.values():
            if node.op in finders and (idiom := finders[node.op](kernel, node)):
                yield idiom
