"""A loop plan: a fused group as straight-line code over rows and, if it reduces, columns.

A plan says nothing of threads or vectors, so one serves every schedule and every target.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gkviewer.analysis.dataflow import Dataflow, Port
from gkviewer.codegen.index import ZERO, Index, coordinates, offset_of
from gkviewer.ir.graph import post_order
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, TensorType, as_tensor
from gkviewer.ops.layout import broadcast_index
from gkviewer.ops.operator import Kind, Lowering, operator_of
from gkviewer.ops.shapes import axes_in
from gkviewer.support.errors import GkError

MAX_NODES = 128
MAX_INSTRUCTIONS = 1024
MAX_INDEX_COMPLEXITY = 200
ROW = "row"
COLUMN = "col"
_BOUND = "@"
"""An index variable called @7 stands for the value of instruction 7, which is a Bound."""


class Unschedulable(GkError):
    """No one loop nest can run this group."""


@dataclass(frozen=True)
class Buffer:
    dtype: DType
    size: int
    reads: Port | None = None
    writes: int | None = None
    """The node whose result is stored. With `reads` too, the buffer is updated in place."""

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Instruction(NamedTuple):
    op: str
    """Load, Const, Position (its offset as a value), Bound (an index made safe), or a primitive."""
    dtype: DType
    args: tuple[int, ...] = ()
    """For a Load or a Position: the Bounds that its offset uses, in the order of `bounds_in`."""
    buffer: int = -1
    offset: Index = ZERO
    value: str = ""
    """A constant's `repr`, which keeps 0.0 apart from -0.0; or a Bound's size."""


def bounds_in(offset: Index) -> list[str]:
    """The variables of an offset that stand for computed indices."""
    return [f"{_BOUND}{number}" for number in _bounds(offset)]


class Store(NamedTuple):
    buffer: int
    offset: Index
    value: int


@dataclass
class LoopPlan:
    """A fused kernel as straight-line code inside a loop over `rows` and, if it reduces, `columns`.

    Instructions are in SSA form, and refer to earlier ones by their position. Layout operators leave no instructions,
    since they only change the offsets of loads.
    """

    rows: int
    columns: int
    buffers: list[Buffer] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    nodes: dict[int, list[int]] = field(default_factory=dict)
    """For each instruction, the nodes that it computes or fetches."""

    @cached_property
    def needed(self) -> list[int]:
        """The instructions that the stores need."""
        return self.needed_for(store.value for store in self.stores)

    @cached_property
    def accesses(self) -> list[tuple[int, Index]]:
        """Each load and store, as its buffer and offset."""
        loads = (self.instructions[number] for number in self.needed if self.instructions[number].op == "Load")
        return [
            *((load.buffer, load.offset) for load in loads),
            *((store.buffer, store.offset) for store in self.stores),
        ]

    @cached_property
    def only_moves(self) -> bool:
        """Whether its 16-bit floats are only chosen and copied, and so need never be widened."""
        halves = {DType.F16, DType.BF16}
        for instruction in (self.instructions[number] for number in self.needed):
            operands = {"Load": (), "Select": instruction.args[1:]}.get(instruction.op, instruction.args)
            dtypes = {instruction.dtype, *(self.instructions[arg].dtype for arg in operands)}
            if dtypes & halves and (len(dtypes) > 1 or instruction.op not in ("Load", "Const", "Select", "Identity")):
                return False
        return all(self.buffers[each.buffer].dtype is self.instructions[each.value].dtype for each in self.stores)

    def needed_for(self, values: Iterable[int], given: Set[int] = frozenset()) -> list[int]:
        """The instructions that must run, in order, to have `values` when those in `given` are known."""

        def needs(number: int) -> list[int]:
            return [arg for arg in self.instructions[number].args if arg not in given]

        return sorted(post_order((value for value in values if value not in given), needs))


class _Reduction(NamedTuple):
    rows: int
    columns: int
    element: Index
    """The offset in the reduction's input of the element at this row and column."""


def plan_kernel(flow: Dataflow, members: Set[int], stored: Set[int] | None = None) -> LoopPlan:
    """The plan for a group of fusable primitives of known size. Raises Unschedulable, with the reason.

    Unless `stored` says otherwise, it stores what is read outside the group.
    """
    if len(members) > MAX_NODES:
        raise Unschedulable(f"a kernel holds at most {MAX_NODES} operators")
    return _Planner(flow, members, _live_out(flow, members) if stored is None else stored).plan


def _live_out(flow: Dataflow, members: Set[int]) -> set[int]:
    """The members whose values must reach memory."""
    return {id for id in members if flow.graph[id].op == "Assign" or not flow.readers[id] <= members}


def looks_at_constants(node: Node) -> bool:
    """Whether the values of a group's constants can shape its plan, and not merely which of them are equal.

    A power may be multiplied out, and padding and reductions bring constants that another may happen to equal.
    """
    return node.op in ("Pow", "PadAkg") or operator_of(node).kind is Kind.REDUCE


def copy_plan(dtype: DType, size: int, to: DType | None = None) -> LoopPlan:
    """A plan that copies a buffer. `to` may be another dtype that is computed in the same one, as f16 is in f32."""
    row = Index.over(ROW, size)
    buffers = [Buffer(dtype, size), Buffer(to or dtype, size)]
    return LoopPlan(size, 1, buffers, [Instruction("Load", dtype, buffer=0, offset=row)], [Store(1, row, 0)])


class _Planner:
    """Builds a plan by walking back from each stored value, and asking each operator for its element at an offset."""

    def __init__(self, flow: Dataflow, members: Set[int], stored: Set[int]) -> None:
        self._flow = flow
        self._graph = flow.graph
        self._members = members
        self._numbers: dict[Instruction, int] = {}
        self._values: dict[tuple[Port, Index], int] = {}
        self._inputs: dict[Port, int] = {}
        nodes = [self._graph[id] for id in sorted(members, key=flow.position.__getitem__)]
        outputs = [node for node in nodes if _size(node) and node.id in stored]
        self._reductions = {node.id: found for node in nodes if (found := self._reduction(node))}
        self.plan = LoopPlan(*self._extent(outputs))
        self._row = Index.over(ROW, self.plan.rows)
        placed = [(node, *self._place(node)) for node in outputs]
        written = [flow.previous_version(node)[0] for node in outputs if node.op == "Assign"]
        if len(set(written)) < len(written):
            raise Unschedulable("it writes one parameter twice")
        for node, offset, value in placed:
            self.plan.stores.append(Store(self._output_buffer(node, offset), offset, self._unrounded(value)))

    def _unrounded(self, value: int) -> int:
        """Storing rounds to the buffer's dtype, so a Cast that does no more is left out."""
        op, dtype, args = self.plan.instructions[value][:3]
        if op != "Cast" or (source := self.plan.instructions[args[0]].dtype).widened is not dtype.widened:
            return value
        self.plan.nodes[args[0]] += self.plan.nodes[value]
        return self._unrounded(args[0]) if source is dtype else args[0]

    def _reduction(self, node: Node) -> _Reduction | None:
        if operator_of(node).kind is not Kind.REDUCE:
            return None
        shape = as_tensor(self._graph[node.inputs[0]].type).dims
        gone = axes_in(node.attrs["axes"], len(shape))
        kept = [axis for axis in range(len(shape)) if axis not in gone]
        rows = math.prod(shape[axis] for axis in kept)
        columns = math.prod(shape[axis] for axis in gone)
        if rows == 0 or columns <= 1:
            return None
        at: dict[int, Index] = {}
        for axes, variable in ((kept, Index.over(ROW, rows)), (gone, Index.over(COLUMN, columns))):
            at |= zip(axes, coordinates(variable, [shape[axis] for axis in axes]), strict=True)
        return _Reduction(rows, columns, offset_of([at[axis] for axis in range(len(shape))], shape))

    def _extent(self, outputs: Sequence[Node]) -> tuple[int, int]:
        if not self._reductions:
            return max(map(_size, outputs), default=0), 1
        (first, reduction), *others = self._reductions.items()
        for id, other in others:
            if (other.rows, other.columns) != (reduction.rows, reduction.columns):
                raise Unschedulable(
                    f"{self._graph[first].op} reduces {reduction.rows:,} × {reduction.columns:,} elements, "
                    f"but {self._graph[id].op} reduces {other.rows:,} × {other.columns:,}"
                )
        return reduction.rows, reduction.columns

    def _place(self, output: Node) -> tuple[Index, int]:
        """Which element of `output` each point of the loop computes, and the instruction that does."""
        if _size(output) == self.plan.rows:
            return self._row, self._value(Port(output.id), self._row)
        if _size(output) != self.plan.rows * self.plan.columns:
            loop = f"{self.plan.rows:,}" + (f" × {self.plan.columns:,}" if self._reductions else "")
            raise Unschedulable(f"{output.op} gives {output.type}, which a loop over {loop} elements cannot write")
        element = next(iter(self._reductions.values())).element
        return element, self._value(Port(output.id), element)

    def _output_buffer(self, node: Node, offset: Index) -> int:
        buffers = self.plan.buffers
        type_ = as_tensor(node.type)
        old = self._flow.previous_version(node)[1] if node.op == "Assign" else None
        # In place only if each element is read by the very point of the loop that overwrites it.
        if old in self._inputs:
            number = self._inputs[old]
            if all(load.offset == offset for load in self.plan.instructions if load.buffer == number):
                buffers[number] = Buffer(type_.dtype, type_.size, old, node.id)
                return number
        buffers.append(Buffer(type_.dtype, type_.size, writes=node.id))
        return len(buffers) - 1

    def _emit(self, instruction: Instruction) -> int:
        if instruction not in self._numbers:
            if len(self._numbers) >= MAX_INSTRUCTIONS:
                raise Unschedulable(
                    f"it would compute the same values too many times over (limit: {MAX_INSTRUCTIONS:,} steps)"
                )
            self._numbers[instruction] = len(self.plan.instructions)
            self.plan.instructions.append(instruction)
        return self._numbers[instruction]

    def _value(self, port: Port, offset: Index) -> int:
        if offset.complexity > MAX_INDEX_COMPLEXITY:
            cause = "its index arithmetic would cost more than a trip through memory"
            raise Unschedulable(f"{cause} (limit: {MAX_INDEX_COMPLEXITY} terms)")
        if (port, offset) not in self._values:
            first = len(self.plan.instructions)
            inside = port.node in self._members
            value = self._compute(self._graph[port.node], offset) if inside else self._load(port, offset)
            self._values[port, offset] = value
            for number in range(first, len(self.plan.instructions)):
                self.plan.nodes.setdefault(number, [])
                if not self.plan.nodes[number] and number != value:  # a helper, such as a Bound
                    self.plan.nodes[number].append(port.node)
            self.plan.nodes.setdefault(value, []).append(port.node)
        return self._values[port, offset]

    def _load(self, port: Port, offset: Index) -> int:
        node = self._graph[port.node]
        type_ = self._flow.type_of(port)
        if node.op == "Const" and not node.attrs["value"].in_file and node.attrs["value"].uniform is not None:
            return self._constant(node.attrs["value"].uniform, type_.dtype)
        if port not in self._inputs:
            self._inputs[port] = len(self.plan.buffers)
            self.plan.buffers.append(Buffer(type_.dtype, type_.size, reads=port))
        return self._emit(Instruction("Load", type_.dtype, _bounds(offset), self._inputs[port], offset))

    def _gather(
        self, node: Node, table: tuple[Port, TensorType], indices: tuple[Port, TensorType], offset: Index
    ) -> int:
        table_port, table_type = table
        index_port, index_type = indices
        axis = node.attrs["axis"] % table_type.rank
        at = coordinates(offset, as_tensor(node.type).dims)
        size = table_type.dims[axis]
        after = axis + index_type.rank
        index = self._value(index_port, offset_of(at[axis:after], index_type.dims))
        chosen = Index.over(f"{_BOUND}{self._bound(index, size)}", size)
        return self._value(table_port, offset_of([*at[:axis], chosen, *at[after:]], table_type.dims))

    def _padded(self, node: Node, port: Port, type_: TensorType, offset: Index) -> int:
        """A point in the padding reads a real element too, and drops it, so that no access needs a branch."""
        fill = self._constant(Tensor.filled(TensorType(type_.dtype, ()), node.attrs["pad_val"]).uniform, type_.dtype)
        if type_.size == 0:
            return fill
        at = coordinates(offset, as_tensor(node.type).dims)
        tests = []
        for axis, (head, size, tail) in enumerate(zip(node.attrs["head"], type_.dims, node.attrs["tail"], strict=True)):
            if head or tail:
                dtype = DType.I32 if head + size + tail < 2**31 else DType.I64
                index = self._emit(Instruction("Position", dtype, _bounds(at[axis]), offset=at[axis]))
                if head:
                    index = self._emit(Instruction("Sub", dtype, (index, self._constant(head, dtype))))
                bound = self._bound(index, size)
                tests.append(self._emit(Instruction("Equal", DType.BOOL, (index, bound))))
                at[axis] = Index.over(f"{_BOUND}{bound}", size)
        value = self._value(port, offset_of(at, type_.dims))
        for test in tests:
            value = self._emit(Instruction("Select", type_.dtype, (test, value, fill)))
        return value

    def _bound(self, index: int, size: int) -> int:
        narrow = self.plan.instructions[index].dtype is DType.I32 and size < 2**31
        return self._emit(Instruction("Bound", DType.I32 if narrow else DType.I64, (index,), value=str(size)))

    def _power(self, base: int, exponent: int, dtype: DType) -> int:
        """A square or a cube is multiplied out, since the general function costs as much as fifty multiplications."""
        given = self.plan.instructions[exponent]
        if given.op != "Const" or float(given.value) not in (2, 3) or self.plan.instructions[base].dtype is not dtype:
            return self._emit(Instruction("Pow", dtype, (base, exponent)))
        square = self._emit(Instruction("Square", dtype, (base,)))
        return square if float(given.value) == 2 else self._emit(Instruction("Mul", dtype, (square, base)))

    def _constant(self, value: object, dtype: DType) -> int:
        return self._emit(Instruction("Const", dtype, value=repr(value)))

    def _compute(self, node: Node, offset: Index) -> int:
        operator = operator_of(node)
        result = as_tensor(node.type)
        operands = [
            (port, as_tensor(self._graph[source].type))
            for port, source in zip(self._flow.operands[node.id], node.inputs, strict=True)
            if isinstance(port, Port)
        ]
        if operator.kind is Kind.ELEMENTWISE:
            args = tuple(self._value(port, _broadcast(offset, result, type_)) for port, type_ in operands)
            if node.op == "Pow" and all(type_.dtype.is_float for _, type_ in operands):
                return self._power(args[0], args[1], result.dtype)
            return self._emit(Instruction("Cast" if node.op == "Assign" else node.op, result.dtype, args))
        if operator.lowering is Lowering.IOTA:
            return self._emit(Instruction("Position", result.dtype, _bounds(offset), offset=offset))
        if operator.lowering is Lowering.GATHER:
            return self._gather(node, operands[0], operands[1], offset)
        ((port, type_),) = operands
        if operator.lowering is Lowering.PAD:
            return self._padded(node, port, type_, offset)
        if operator.source_index:
            at = operator.source_index(type_.dims, coordinates(offset, result.dims), **node.attrs)
            return self._value(port, offset_of(at, type_.dims))
        assert operator.identity
        if type_.size == 0:
            return self._constant(operator.identity(result.dtype), result.dtype)
        if node.id not in self._reductions:
            return self._value(port, offset)
        if offset != self._row:
            raise Unschedulable(f"the result of {node.op} is needed outside the row that it was reduced in")
        return self._emit(Instruction(node.op, result.dtype, (self._value(port, self._reductions[node.id].element),)))


def _bounds(offset: Index) -> tuple[int, ...]:
    """The Bound instructions that an offset uses, in order."""
    return tuple(sorted(int(name[1:]) for name in offset.variables if name.startswith(_BOUND)))


def _size(node: Node) -> int:
    return as_tensor(node.type).size


def _broadcast(offset: Index, result: TensorType, operand: TensorType) -> Index:
    if operand.size == result.size:
        return offset
    if operand.size == 1:
        return ZERO
    return offset_of(broadcast_index(operand.dims, coordinates(offset, result.dims)), operand.dims)
