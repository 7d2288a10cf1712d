"""Reading attention out of the operators that exporters write it with, outwards from its Softmax."""

import math
from dataclasses import dataclass, field
from typing import Any

from gkviewer.analysis.uses import reads_written_parameter, value_users
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType, Shape, TensorType, as_tensor, is_sized
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.passes.layout_rules import permutation_of

_MOST_STEPS = 8
"""Between the product of queries and keys and the Softmax."""
_PASSED = (Kind.ELEMENTWISE, Kind.VIEW)


def scalar_of(node: Node) -> float | None:
    """The value of a constant that is one finite or infinite number."""
    value = node.attrs["value"] if node.op == "Const" else None
    return float(value.uniform) if value and value.type.size == 1 and value.uniform is not None else None


@dataclass
class Operand:
    """Queries, keys or values: a node, and the transpose that makes it [..., heads, positions, features]."""

    node: Node
    perm: list[int]
    reshaped: Shape | None = None
    """The shape that the node must be given before that transpose, if its batch and its heads are one axis."""

    @property
    def shape(self) -> list[Any]:
        return [(self.reshaped or as_tensor(self.node.type).shape)[axis] for axis in self.perm]

    def split_heads(self, batch: int, heads: int) -> None:
        shape, merged = as_tensor(self.node.type).shape, self.perm[0]
        if len(shape) == 3 and is_sized(self.node.type) and shape[merged] == batch * heads:
            self.reshaped = *shape[:merged], batch, heads, *shape[merged + 1 :]
            self.perm = [merged, *(axis + (axis >= merged) for axis in self.perm)]


@dataclass
class ScoreMask:
    node: Node
    kind: str
    fill: float = 0.0
    is_subtracted: bool = False
    has_merged_heads: bool = False
    """Whether it meets scores whose batch and heads are one axis."""


@dataclass
class AttentionSite:
    """One attention, as far as it has been read."""

    graph: Graph
    softmax: Node
    between: list[Node] = field(default_factory=list)
    """The nodes whose values a fused operator never makes: the scores, the weights, and all between them."""
    around: list[Node] = field(default_factory=list)
    """The scales, transposes and repeats of its operands and its result, which it takes over."""
    operands: list[Operand] = field(default_factory=list)
    masks: list[ScoreMask] = field(default_factory=list)
    scale: float = 1.0
    blank: str = "never"
    batch_and_heads: tuple[int, ...] | None = None
    """Their sizes, if the scores have those as one axis for a part of the way, and as two for the rest."""
    has_equal_ranks: bool = True
    """Whether each of the two products has operands of one rank."""
    result_perm: list[int] | None = None
    last: Node | None = None
    """The node whose value it gives."""
    stranger: Node | None = None
    """An operator on the scores or the weights that the fused one has no place for."""

    @staticmethod
    def around_softmax(graph: Graph, softmax: Node) -> "AttentionSite | None":
        """None unless one product leads to the Softmax, and another follows it."""
        site = AttentionSite(graph, softmax, [softmax])
        scores = site._read_scores()
        mixing = scores and site._read_weights()
        if not (scores and mixing):
            return None
        if all(isinstance(graph[id].type, TensorType) for id in (*scores.inputs, *mixing.inputs, mixing.id)):
            site._read_operands(scores, mixing)
        return site

    def _inputs(self, node: Node) -> list[Node]:
        return [self.graph[source] for source in node.inputs]

    def _path_to_product(self, node: Node, steps: int = _MOST_STEPS) -> list[Node] | None:
        """Upwards through views, and elementwise operators of the scores' own shape, by the shortest way."""
        if node.op == "MatMul":
            return [node]
        is_passed = operator_of(node).kind in _PASSED or node.op in ("Clip", "Clamp")
        if not (steps and is_passed and isinstance(node.type, TensorType)):
            return None
        alike = (each for each in self._inputs(node) if _is_view(node) or _shape_of(each) == node.type.shape)
        paths = [path for each in alike if (path := self._path_to_product(each, steps - 1))]
        return [node, *min(paths, key=len)] if paths else None

    def _read_scores(self) -> Node | None:
        """Returns the product of queries and keys."""
        path = self._path_to_product(self._inputs(self.softmax)[0])
        if path is None:
            return None
        self.between += path
        for scores, node in zip(path[::-1], path[-2::-1], strict=False):
            if not self._read_step(node, scores):
                self.stranger = self.stranger or node
        return path[-1]

    def _read_step(self, node: Node, scores: Node) -> bool:
        """Takes in one operator on the scores. False if it is none that attention has."""
        inputs = self._inputs(node)
        others = [each for each in inputs if each is not scores]
        if _only_converts(node, scores) or self._read_regrouping(node, scores):
            return True
        if len(others) != len(inputs) - 1:
            return False
        if factor := _factor_of(node, scores, others):
            self.scale *= factor
            return not self.masks  # or it would scale those too
        is_merged = as_tensor(node.type).rank == 3
        if node.op == "Add" or (node.op == "Sub" and inputs[0] is scores):
            self.masks.append(ScoreMask(others[0], "add", is_subtracted=node.op == "Sub", has_merged_heads=is_merged))
            return True
        fill = scalar_of(others[-1]) if node.op == "Select" and inputs[0] is not scores else None
        if fill is None or as_tensor(inputs[0].type).dtype is not DType.BOOL:
            return False
        self.masks.append(
            ScoreMask(inputs[0], "keep" if inputs[1] is scores else "drop", fill, has_merged_heads=is_merged)
        )
        return True

    def _read_regrouping(self, node: Node, source: Node) -> bool:
        """Takes in a view that merges the batch with the heads, or splits them again."""
        if not (_is_view(node) and is_sized(node.type) and is_sized(source.type)):
            return False
        merged, split = sorted((as_tensor(each.type).dims for each in (node, source)), key=len)
        if (len(merged), len(split)) != (3, 4) or merged[1:] != split[2:] or not math.prod(split):
            return False
        self.batch_and_heads = self.batch_and_heads or split[:2]
        return self.batch_and_heads == split[:2]

    def _read_weights(self) -> Node | None:
        """Downwards from the Softmax. Returns the product of weights and values."""
        node = self.softmax
        for _ in range(_MOST_STEPS):
            users = value_users(self.graph, node.id)
            products = [user for user in users if user.op == "MatMul" and user.inputs[0] == node.id]
            if products := [each for each in products if not each.attrs["transpose_a"] and each.inputs[1] != node.id]:
                return products[0]
            blanking = next((user for user in users if self._read_blanking(user, node)), None)
            passing = (user for user in users if user.op != "IsNaN" and operator_of(user).kind in _PASSED)
            following = blanking or next(passing, None) or next((u for u in users if u.op == "Dropout"), None)
            if following is None:
                return None
            if not (blanking or _only_converts(following, node) or self._read_regrouping(following, node)):
                self.stranger = self.stranger or following
            self.between.append(following)
            node = following
        return None

    def _read_blanking(self, node: Node, weights: Node) -> bool:
        """Takes in a Select that puts zeros in place of NaN, or of the rows whose scores are all masked."""
        if node.op != "Select" or self.blank != "never" or node.type != weights.type:
            return False
        test, instead, kept = self._inputs(node)
        if kept is not weights or instead.op != "Const" or instead.attrs["value"].uniform != 0:
            return False
        if test.op == "IsNaN" and test.inputs == (weights.id,):
            self.blank = "nan"
            self.between.append(test)
        elif tests := self._test_for_masked_rows(test):
            self.blank = "masked"
            self.between += tests
        return self.blank != "never"

    def _test_for_masked_rows(self, last: Node) -> list[Node]:
        """Its nodes, if it is PyTorch's: not any(not (scores == -inf)), along the keys."""
        nodes = [last]
        for op in ("Not", "ReduceAny", "Not"):
            if nodes[-1].op != op:
                return []
            nodes.append(self._inputs(nodes[-1])[0])
        reduction, equal = nodes[1], nodes[-1]
        if equal.op != "Equal" or equal.inputs[0] != self.softmax.inputs[0]:
            return []
        rank = as_tensor(equal.type).rank
        is_by_row = reduction.attrs["keepdims"] and list(reduction.attrs["axes"] or ()) in ([-1], [rank - 1])
        return nodes if is_by_row and scalar_of(self._inputs(equal)[1]) == -math.inf else []

    def _read_operands(self, scores: Node, mixing: Node) -> None:
        query, key = self._inputs(scores)
        value = self._inputs(mixing)[1]
        self.last = mixing
        if min(as_tensor(each.type).rank for each in (query, key, value)) < 2:
            return
        self.operands = [
            self._operand(query, is_swapped=bool(scores.attrs["transpose_a"]), may_be_scaled=True),
            self._operand(key, is_swapped=not scores.attrs["transpose_b"], may_be_scaled=True),
            self._operand(value, is_swapped=bool(mixing.attrs["transpose_b"]), may_be_scaled=False),
        ]
        shared = [self._before_repeat(operand) for operand in self.operands[1:]]
        if shared[0] and shared[1] and len({as_tensor(path[-1].type).dims[1] for path in shared if path}) == 1:
            for operand, (*repeat, source) in zip(self.operands[1:], filter(None, shared), strict=True):
                self.around += repeat
                operand.node = source
        ranks = ({as_tensor(each.type).rank for each in self._inputs(product)} for product in (scores, mixing))
        self.has_equal_ranks = all(len(each) == 1 for each in ranks)
        if self.batch_and_heads:
            for operand in self.operands:
                operand.split_heads(*self.batch_and_heads)
        users = value_users(self.graph, mixing.id)
        if (
            not self.operands[2].reshaped
            and len(self.graph.users(mixing.id)) == len(users) == 1
            and users[0].op == "Transpose"
        ):
            self.around.append(mixing)
            self.last = users[0]
            self.result_perm = permutation_of(users[0])

    def _operand(self, node: Node, is_swapped: bool, may_be_scaled: bool) -> Operand:
        """Looks through its transposes and scales."""
        perm = list(range(as_tensor(node.type).rank))
        if is_swapped:
            perm[-2:] = perm[:-3:-1]
        while True:
            inputs = self._inputs(node)
            source = next((each for each in inputs if each.op != "Const"), None)
            if (
                source is None
                or not isinstance(source.type, TensorType)
                or reads_written_parameter(self.graph, source.id)
            ):
                return Operand(node, perm)
            factor = _factor_of(node, source, [each for each in inputs if each is not source])
            if node.op == "Transpose":
                perm = [permutation_of(node)[axis] for axis in perm]
            elif factor and may_be_scaled and source.type == node.type:
                self.scale *= factor
            else:
                return Operand(node, perm)
            self.around.append(node)
            node = source

    def _before_repeat(self, operand: Operand) -> list[Node] | None:
        """If each of its heads is there several times in a row: the nodes that repeat them, and then their input."""
        path = [operand.node]
        for is_wanted in (_is_view, lambda node: node.op == "BroadcastTo", _is_view):
            if not (is_wanted(path[-1]) and is_sized(path[-1].type)):
                return None
            path.append(self._inputs(path[-1])[0])
        if (
            not is_sized(path[-1].type)
            or operand.perm[:2] != [0, 1]
            or reads_written_parameter(self.graph, path[-1].id)
        ):
            return None
        merged, repeated, spread, source = (as_tensor(node.type).dims for node in path)
        if len(source) != 4 or len(repeated) != 5:
            return None
        batch, groups, *rest = source
        times = repeated[2]
        expected = (batch, groups * times, *rest), (batch, groups, times, *rest), (batch, groups, 1, *rest)
        return path if (merged, repeated, spread) == expected else None


def _is_view(node: Node) -> bool:
    return operator_of(node).kind is Kind.VIEW


def _shape_of(node: Node) -> Shape | None:
    return node.type.shape if isinstance(node.type, TensorType) else None


def _only_converts(node: Node, source: Node) -> bool:
    """Whether it passes floats on as they are, but perhaps for their dtype."""
    if _shape_of(node) != _shape_of(source):
        return False
    is_idle_dropout = node.op == "Dropout" and not (node.attrs["training"] or node.attrs["with_mask"])
    is_float = isinstance(node.type, TensorType) and node.type.dtype.is_float and not node.type.dtype.is_narrow
    return is_float and (node.op in ("Cast", "Identity") or is_idle_dropout or _is_view(node))


def _factor_of(node: Node, scaled: Node, others: list[Node]) -> float | None:
    """The number by which a node multiplies one of its inputs, if it is finite and not 0."""
    is_scaling = node.op == "Mul" or (node.op == "Div" and node.inputs[0] == scaled.id)
    value = scalar_of(others[0]) if is_scaling and len(others) == 1 else None
    if not value or not math.isfinite(value):
        return None
    return value if node.op == "Mul" else 1 / value
