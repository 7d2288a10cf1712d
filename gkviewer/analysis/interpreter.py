"""The plain interpreter: one NumPy call for each primitive. It is the meaning that every device must match."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gkviewer.analysis.dataflow import Dataflow, Port
from gkviewer.analysis.noise import Noise, Operation
from gkviewer.analysis.uses import VARIABLES
from gkviewer.ir.graph import Graph, post_order
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Array, DType, TensorType, as_tensor
from gkviewer.ops.elementwise import cast, operand_dtypes
from gkviewer.ops.operator import OPERATORS, Expr, Kind, Operator, Ref, operator_of

Watch: TypeAlias = Callable[[Node, Sequence[Array], Array], None]
"""Is shown the operands and the result of each primitive, with the node that it is, or is part of."""


class _Instruction(NamedTuple):
    run: Callable[..., Array]
    operands: list[Hashable]
    result: Hashable


class Interpreter:
    """Runs a graph whose sizes are all known.

    With `float64`, every float is held in f64. With `noise` too, that may disturb each of them, which shows how far
    rounding alone can move the outputs.
    """

    def __init__(
        self, graph: Graph, float64: bool = False, noise: Noise | None = None, watch: Watch | None = None
    ) -> None:
        self._flow = Dataflow(graph)
        self._float64 = float64
        self._noise = noise or Noise()
        self._varying: set[Hashable] = {Port(node.id) for node in graph.of_op("Input")}
        """The keys of the values that depend on an input."""
        self._constants: dict[Hashable, Array] = {}
        self._program: list[_Instruction] = []
        self._results = self._flow.results()
        for node in self._flow.order:
            if node.op == "Const":
                self._constants[Port(node.id)] = node.attrs["value"].array()
            elif operator_of(node).computes:
                self._compile(node, watch)
        kept = {port for port, _ in self._results} | {versions[-1] for versions in self._flow.versions.values()}
        last_use = {key: step for step, instruction in enumerate(self._program) for key in instruction.operands}
        self._freed: dict[int, list[Hashable]] = {}
        for key, step in last_use.items():
            if key not in kept:
                self._freed.setdefault(step, []).append(key)

    def run(self, stored: Mapping[int, Array]) -> tuple[list[Array], dict[int, Array]]:
        """From the inputs and parameters by node id: the outputs, and the parameters that were written."""
        with np.errstate(all="ignore"):
            values = {key: self._held(array, self._noise.constant) for key, array in self._constants.items()}
            for node in self._flow.order:
                if node.op in VARIABLES:
                    values[Port(node.id)] = self._held(stored[node.id], self._noise.stored)
            for step, (run, operands, result) in enumerate(self._program):
                values[result] = run(*[values[key] for key in operands])
                for key in self._freed.get(step, ()):
                    del values[key]
        outputs = [values[port].reshape(as_tensor(type_).dims) for port, type_ in self._results]
        return outputs, {variable: values[versions[-1]] for variable, versions in self._flow.versions.items()}

    def _held(self, array: Array, disturb: Callable[[Array, DType], Array]) -> Array:
        dtype = DType.of(array.dtype)
        return disturb(array.astype(np.float64), dtype) if self._float64 and dtype.is_float else array

    def _compile(self, node: Node, watch: Watch | None) -> None:
        """Appends the instructions that compute a node."""
        first = len(self._program)
        self._add_node(node)
        added = self._program[first:]
        for instruction in added:
            self._note_dependence(instruction)
        if watch:
            self._program[first:] = [each._replace(run=_watched(each.run, node, watch)) for each in added]

    def _note_dependence(self, instruction: _Instruction) -> None:
        if not self._varying.isdisjoint(instruction.operands):
            self._varying.add(instruction.result)

    def _add_node(self, node: Node) -> None:
        inputs = tuple(Ref(self._flow.graph[source]) for source in node.inputs)
        keys: dict[Expr, Any] = dict(zip(inputs, self._flow.operands[node.id], strict=True))
        result = self._add_expression(Expr(node.op, inputs, node.type, node.attrs), keys)
        if isinstance(result, list):
            self._program += [_Instruction(_same, [key], Port(node.id, item)) for item, key in enumerate(result)]
        elif operator_of(node).numpy:
            self._program[-1] = self._program[-1]._replace(result=Port(node.id))
        else:
            self._program.append(_Instruction(_same, [result], Port(node.id)))

    def _add_expression(self, expr: Expr, keys: dict[Expr, Any]) -> Any:
        """Returns the key that its value will be under, or a list of them for a tuple."""
        operator = OPERATORS[expr.op]
        operands = [keys[arg] for arg in expr.args]
        if expr.op == "Const":
            self._constants[expr] = expr.attrs["value"].array()
            return expr
        if expr.op == "TupleGetItem":
            return operands[0][expr.attrs["index"]]
        if not operator.computes:
            return operands[0]
        if operator.numpy is None and operator.expand:
            result = operator.expand(*expr.args, **expr.attrs)
            items = result if isinstance(result, tuple) else (result,)
            for part in post_order(items, lambda part: () if part in keys else part.args):
                if part not in keys:
                    keys[part] = self._add_expression(part, keys)
            return [keys[item] for item in items] if isinstance(result, tuple) else keys[result]
        read = slice(1, 2) if expr.op == "Assign" else slice(None)
        types = [arg.tensor for arg in expr.args[read]]
        disturb = None
        if self._float64 and expr.dtype.is_float:
            is_foldable = self._varying.isdisjoint(operands[read])
            operation = Operation(operator, expr.attrs, [each.dtype for each in types], expr.dtype, is_foldable)
            disturb = partial(self._noise.result, operation)
        run = numpy_function(operator, types, expr.attrs, expr.tensor, self._float64, disturb)
        self._program.append(_Instruction(run, operands[read], expr))
        self._note_dependence(self._program[-1])
        return expr


def _same(value: Array) -> Array:
    return value


def numpy_function(
    operator: Operator,
    inputs: Sequence[TensorType],
    attrs: Mapping[str, Any],
    result: TensorType,
    float64: bool = False,
    disturb: Callable[[Sequence[Array], Array], Array] | None = None,
) -> Callable[..., Array]:
    """A primitive's NumPy meaning for these types, with its operands and its result converted as a kernel would."""

    def held(dtype: DType) -> np.dtype[Any]:
        return (DType.F64 if float64 and dtype.is_float else dtype).numpy

    function = operator.numpy
    assert function is not None
    dtypes = [type_.dtype for type_ in inputs]
    working = dtypes if operator.kind is Kind.DATA_MOVEMENT else [dtype.widened for dtype in dtypes]
    if operator.kind is Kind.ELEMENTWISE:
        working = operand_dtypes(operator, dtypes)
    forms = [(type_.dims, held(dtype)) for type_, dtype in zip(inputs, working, strict=True)]
    result_dims = result.dims
    result_dtype = held(result.dtype)

    def run(*arrays: Array) -> Array:
        operands = [a.reshape(dims).astype(dtype, copy=False) for a, (dims, dtype) in zip(arrays, forms, strict=True)]
        value = cast(np.asarray(function(*operands, **attrs)), result_dtype)
        if disturb:
            value = disturb(operands, value)
        return value if value.shape == result_dims else np.broadcast_to(value, result_dims)

    return run


def _watched(run: Callable[..., Array], node: Node, watch: Watch) -> Callable[..., Array]:
    def watched(*arrays: Array) -> Array:
        watch(node, arrays, value := run(*arrays))
        return value

    return watched


def fold(node: Node, constants: Sequence[Node]) -> list[Tensor]:
    """The result, or the items of the result, of a node whose inputs are all constants."""
    last = max(source.id for source in (node, *constants)) + 1
    graph = Graph(
        [*constants, node, Node(last, "Output", (node.id,), OPERATORS["Output"].result_type([node.type], {}))]
    )
    outputs, _ = Interpreter(graph).run({})
    return [Tensor.of(np.array(output)) for output in outputs]
