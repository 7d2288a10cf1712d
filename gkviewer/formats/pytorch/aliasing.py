"""Views and in-place operators, turned into plain data flow.

A tensor and its views share a `Storage`. The nodes that lead from the storage's contents to a view, each through its
first input, are the view's *path*. A write to a view is carried back along that path, and gives the storage new
contents. A view that is read after that has its path repeated on them.
"""

from dataclasses import dataclass

from gkviewer import ops
from gkviewer.formats.builder import CONVERSION_ERRORS, refusal_of
from gkviewer.formats.pytorch.context import Call
from gkviewer.formats.pytorch.emitter import Emitter
from gkviewer.formats.pytorch.program import Name
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType, TensorType, TupleType, Type, as_tensor
from gkviewer.ops.dynamic import operand_count
from gkviewer.ops.operator import Expr, Kind, Ref, underlying_operator
from gkviewer.support.errors import GkError, IllTyped

MAX_PATH = 1000
_SELECTING = frozenset(["AsStrided", "BroadcastTo", "Diagonal", "Split", "TupleGetItem", "Unfold", "Unstack"])
"""The other operators that views become, which pick elements and do not change them."""


@dataclass(eq=False)
class Storage:
    """The memory that a tensor shares with its views."""

    contents: Node
    owner: Name
    """The tensor that it was made for."""


@dataclass(eq=False)
class Value:
    """A tensor of the program, as the node that was last known to hold it."""

    node: Node
    storage: Storage
    base: Node
    """The storage's contents at that time."""

    @staticmethod
    def of(node: Node, name: Name) -> "Value":
        """A tensor with storage of its own."""
        return Value(node, Storage(node, name), node)

    def view(self, node: Node) -> "Value":
        """A view that `node` takes of this tensor, which has just been read."""
        return Value(node, self.storage, self.base)


class Memory:
    """Reads and writes values, and adds the nodes that keep views in step with each other."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self._graph = emitter.builder.graph
        self._call = Call(emitter, (), (), lambda: None)

    def read(self, value: Value) -> Node:
        if value.base is not value.storage.contents:
            value.node = self._repeated(self._path(value), value.storage.contents)
            value.base = value.storage.contents
        return value.node

    def write(self, value: Value, new: Node) -> None:
        self.read(value)
        path = self._path(value)
        try:
            contents = self._carried_back(path, new)
        except CONVERSION_ERRORS as error:
            inputs = [value.base, new]
            contents = self._emitter.add(
                "Opaque", inputs, refusal_of(error), value.base.type, file_op="write to a view"
            )
        value.storage.contents = contents

    def _path(self, value: Value) -> list[Node]:
        """From the storage to the view."""
        path: list[Node] = []
        node = value.node
        while node.id != value.base.id:
            if len(path) == MAX_PATH:
                raise GkError(f"it writes under more than {MAX_PATH:,} views of views, which is the limit")
            path.append(node)
            node = self._graph[node.inputs[0]]
        return path[::-1]

    def _repeated(self, path: list[Node], contents: Node) -> Node:
        for step in path:
            inputs = [contents, *(self._graph[id] for id in step.inputs[1:])]
            contents = self._emitter.add(step.op, inputs, step.attrs, step.type, file_op=step.file_op)
        return contents

    def _carried_back(self, path: list[Node], new: Node) -> Node:
        remaining = list(path)
        while remaining:
            # A part of a split takes two nodes: the split, and the choice of one item.
            steps = remaining[-2:] if remaining[-1].op == "TupleGetItem" else remaining[-1:]
            del remaining[-len(steps) :]
            whole = Ref(self._graph[steps[0].inputs[0]])
            changed = self._put_back(steps, whole, Ref(new))
            new = self._emitter.added(Expr(changed.op, changed.args, whole.type, changed.attrs)).node
        return new

    def _put_back(self, steps: list[Node], whole: Ref, part: Ref) -> Expr:
        """`whole`, with `part` in place of what these steps take from it."""
        step = steps[0]
        operator = underlying_operator(step)
        attrs = dict(step.attrs)
        if step.op == "Dynamic":
            settings = (Ref(self._graph[id]) for id in step.inputs[operand_count(step) :])
            attrs |= dict(zip(step.attrs["settings"], settings, strict=True))
        if operator.kind is Kind.VIEW or operator is ops.FlattenAxes:
            return self._call.apply(ops.Reshape, part, shape=self._call.sizes(whole))
        if operator is ops.Transpose:
            order = [axis % whole.rank for axis in attrs["perm"]]
            return ops.Transpose(part, perm=[order.index(axis) for axis in range(whole.rank)])
        if operator is ops.Gather:
            return ops.SelectScatter(whole, part, Ref(self._graph[step.inputs[1]]), axis=attrs["axis"])
        if operator is ops.Slice:
            bounds = {"start": attrs["starts"], "end": attrs["ends"], "step": attrs["steps"] or (1,)}
            bounds = {name: bound if isinstance(bound, Expr) else bound[0] for name, bound in bounds.items()}
            return self._call.apply(ops.SliceScatter, whole, part, axis=attrs["axes"][0], **bounds)
        if step.op == "Split" and attrs["sizes"]:
            index = steps[1].attrs["index"]
            start = sum(attrs["sizes"][:index])
            return ops.SliceScatter(whole, part, axis=attrs["axis"], start=start, end=start + attrs["sizes"][index])
        return self._scattered(steps, whole, part)

    def _scattered(self, steps: list[Node], whole: Ref, part: Ref) -> Expr:
        """For any view: taking it of the elements' positions tells where each element of the part belongs."""
        places = self._positions(whole)
        for step in steps:
            if underlying_operator(step).name not in _SELECTING:
                raise IllTyped(f"cannot write through {step.shown_op}")
            settings = (Ref(self._graph[id]) for id in step.inputs[1:])
            places = Expr(step.op, (places, *settings), _of_positions(step.type), step.attrs)
        flat = (ops.Reshape(x, shape=[x.tensor.size if x.tensor.is_static else -1]) for x in (whole, places, part))
        return self._call.apply(ops.Reshape, ops.ScatterElements(*flat), shape=self._call.sizes(whole))

    def _positions(self, whole: Ref) -> Expr:
        if whole.tensor.is_static:
            return ops.Reshape(ops.Iota(size=whole.tensor.size), shape=whole.dims)
        counted = self._call.apply(ops.Range, start=0, limit=ops.Size(whole), delta=1, dtype=DType.I64)
        return self._call.apply(ops.Reshape, counted, shape=self._call.sizes(whole))


def _of_positions(type_: Type) -> Type:
    """The type of a view, if it were taken of the elements' positions."""
    if isinstance(type_, TupleType):
        return TupleType(tuple(map(_of_positions, type_.items)))
    return TensorType(DType.I64, as_tensor(type_).shape)
