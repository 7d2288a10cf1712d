"""One layer of an LSTM and its gradient, unrolled over time. Sequences are [steps, batch, features].

The weights come packed in one tensor, as MindSpore has them: those of the input, those of the hidden state, and the
bias. Each has the input, forget, cell and output gates in that order.
"""

from typing import NamedTuple

from gkviewer.ir.types import TensorType, TupleType, Type, as_tensor
from gkviewer.ops.composite import composite, in_full_precision
from gkviewer.ops.elementwise import Sigmoid, Square, Tanh
from gkviewer.ops.joining import Concat, Stack
from gkviewer.ops.layout import ExpandDims, Reshape, Slice, Squeeze
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import MatMul, ReduceSum
from gkviewer.support.errors import IllTyped

MAX_STEPS = 4096
_GATES = 4


class _Weights(NamedTuple):
    of_input: Expr
    of_hidden: Expr
    bias: Expr | None


class _Step(NamedTuple):
    """What one step computes, and the state that it started from."""

    old_hidden: Expr
    old_cell: Expr
    input_gate: Expr
    forget_gate: Expr
    candidate: Expr
    output_gate: Expr
    cell: Expr
    hidden: Expr


def _part(x: Expr, start: int, size: int, axis: int = 0) -> Expr:
    return Slice(x, starts=[start], ends=[start + size], axes=[axis])


def _at_step(sequence: Expr, step: int) -> Expr:
    return Squeeze(_part(sequence, step, 1), axes=[0])


def _unpacked(packed: Expr, features: int, width: int, has_bias: bool) -> _Weights:
    rows = _GATES * width
    flat = Reshape(packed, shape=[-1])
    of_input = Reshape(_part(flat, 0, rows * features), shape=[rows, features])
    of_hidden = Reshape(_part(flat, rows * features, rows * width), shape=[rows, width])
    return _Weights(of_input, of_hidden, _part(flat, rows * (features + width), rows) if has_bias else None)


def _steps(x: Expr, hidden: Expr, cell: Expr, weights: _Weights) -> list[_Step]:
    if not 0 < x.dims[0] <= MAX_STEPS:
        raise IllTyped(f"can take 1 to {MAX_STEPS:,} steps, not {x.dims[0]:,}")
    width = hidden.dims[-1]
    from_inputs = MatMul(x, weights.of_input, transpose_b=True)  # one product for all steps
    if weights.bias is not None:
        from_inputs += weights.bias
    hidden = Squeeze(hidden, axes=[0])
    cell = Squeeze(cell, axes=[0])
    steps = []
    for step in range(x.dims[0]):
        sums = _at_step(from_inputs, step) + MatMul(hidden, weights.of_hidden, transpose_b=True)
        i, f, g, o = (_part(sums, gate * width, width, axis=1) for gate in range(_GATES))
        i, f, g, o = Sigmoid(i), Sigmoid(f), Tanh(g), Sigmoid(o)
        new_cell = f * cell + i * g
        new_hidden = o * Tanh(new_cell)
        steps.append(_Step(hidden, cell, i, f, g, o, new_cell, new_hidden))
        hidden = new_hidden
        cell = new_cell
    return steps


def _checked_outputs(x: Type, hidden: Type, cell: Type, packed: Type, has_bias: bool) -> TensorType:
    """The type of the hidden states of all steps. It is quicker than unrolling, and takes any number of them."""
    steps, batch, features = as_tensor(x).shape
    layers, _, width = as_tensor(hidden).shape
    if not (layers == 1 and isinstance(features, int) and isinstance(width, int) and as_tensor(cell).rank == 3):
        raise IllTyped(f"needs the state of one layer in one direction, not {hidden} and {cell}")
    if as_tensor(packed).size < _GATES * width * (features + width + has_bias):
        raise IllTyped(f"has too few weights in {packed}")
    return TensorType(as_tensor(x).dtype, (steps, batch, width))


def _lstm_type(x: Type, hidden: Type, cell: Type, packed: Type, *, has_bias: bool) -> Type:
    outputs = _checked_outputs(x, hidden, cell, packed, has_bias)
    state = TensorType(outputs.dtype, (1, *outputs.shape[1:]))
    return TupleType((outputs, state, state))


def _gradient_type(x: Type, hidden: Type, cell: Type, packed: Type, *gradients: Type, has_bias: bool) -> Type:
    _, *states = _lstm_type(x, hidden, cell, packed, has_bias=has_bias).items  # type: ignore[union-attr]
    return TupleType((x, *states, packed))


@composite("PackedLSTM", infer=_lstm_type)
@in_full_precision
def PackedLSTM(x: Expr, hidden: Expr, cell: Expr, packed: Expr, *, has_bias: bool = True) -> tuple[Expr, ...]:
    """The hidden state of every step, and the last hidden and cell states."""
    steps = _steps(x, hidden, cell, _unpacked(packed, x.dims[2], hidden.dims[2], has_bias))
    last = steps[-1]
    return Stack(*(step.hidden for step in steps)), ExpandDims(last.hidden, axes=[0]), ExpandDims(last.cell, axes=[0])


@composite("PackedLSTMGrad", infer=_gradient_type)
@in_full_precision
def PackedLSTMGrad(
    x: Expr, hidden: Expr, cell: Expr, packed: Expr, dy: Expr, dhidden: Expr, dcell: Expr, *, has_bias: bool = True
) -> tuple[Expr, ...]:
    """The gradients for PackedLSTM's four inputs, from those for its three results. It computes the steps again."""
    weights = _unpacked(packed, x.dims[2], hidden.dims[2], has_bias)
    steps = _steps(x, hidden, cell, weights)
    dhidden = Squeeze(dhidden, axes=[0])
    dcell = Squeeze(dcell, axes=[0])
    dsums = []
    for number, step in reversed(list(enumerate(steps))):
        dhidden += _at_step(dy, number)
        squashed = Tanh(step.cell)
        dcell += dhidden * step.output_gate * (1 - Square(squashed))
        gates = (
            dcell * step.candidate * _slope(step.input_gate),
            dcell * step.old_cell * _slope(step.forget_gate),
            dcell * step.input_gate * (1 - Square(step.candidate)),
            dhidden * squashed * _slope(step.output_gate),
        )
        dsums.append(Concat(*gates, axis=1))
        dhidden = MatMul(dsums[-1], weights.of_hidden)
        dcell *= step.forget_gate
    all_dsums = Stack(*reversed(dsums))
    dpacked = _packed_gradient(all_dsums, x, Stack(*(step.old_hidden for step in steps)), packed, has_bias)
    return MatMul(all_dsums, weights.of_input), ExpandDims(dhidden, axes=[0]), ExpandDims(dcell, axes=[0]), dpacked


def _slope(sigmoid: Expr) -> Expr:
    return sigmoid * (1 - sigmoid)


def _packed_gradient(dsums: Expr, x: Expr, old_hidden: Expr, packed: Expr, has_bias: bool) -> Expr:
    def rows(sequence: Expr) -> Expr:
        return Reshape(sequence, shape=[-1, sequence.dims[2]])

    parts = [Reshape(MatMul(rows(dsums), rows(source), transpose_a=True), shape=[-1]) for source in (x, old_hidden)]
    if has_bias:
        parts.append(ReduceSum(dsums, axes=[0, 1]))
    if unused := packed.tensor.size - sum(part.dims[0] for part in parts):
        parts.append(constant(0, x.dtype, (unused,)))
    return Reshape(Concat(*parts, axis=0), shape=packed.dims)
