"""LSTM, GRU and plain recurrent layers, each as a stack of the vocabulary's Recurrent."""

from collections.abc import Sequence
from typing import Any

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call
from gkviewer.formats.pytorch.converters import creation
from gkviewer.formats.pytorch.converters.layout import swapped
from gkviewer.formats.pytorch.converters.products import linear
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ops.operator import Expr
from gkviewer.support.errors import IllTyped

_LSTM_GATES = (0, 3, 1, 2)


def _in_our_order(x: Expr, gates: Sequence[int]) -> Expr:
    """`gates` has PyTorch's position for each of our gates."""
    if len(gates) == 1:
        return x
    parts = ops.Split(x, parts=len(gates))
    return ops.Concat(*(ops.TupleGetItem(parts, index=gate) for gate in gates), axis=0)


def _weights(by_direction: Sequence[Sequence[Expr]], gates: Sequence[int]) -> list[Expr]:
    """Of one layer: the weights for its input and for its state, and its two biases side by side, if it has them."""
    stacked = [ops.Stack(*(_in_our_order(x, gates) for x in kind)) for kind in zip(*by_direction, strict=True)]
    return [*stacked[:2], ops.Concat(*stacked[2:], axis=1)] if stacked[2:] else stacked


def _register(name: str, gates: Sequence[int], activation: str | None = None, **attrs: Any) -> None:
    @converter(f"{name}.input")
    def layers(
        call: Call,
        x: Expr,
        hx: Expr | list[Expr],
        params: Sequence[Expr],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> list[Expr]:
        states = hx if isinstance(hx, list) else [hx]
        directions = 2 if bidirectional else 1
        count = 4 if has_biases else 2
        if len(params) != num_layers * directions * count:
            raise IllTyped("with projections is not supported")
        groups = [params[start : start + count] for start in range(0, len(params), count)]
        settings = attrs | {
            "given": [*(["bias"] if has_biases else []), *("hidden", "cell")[: len(states)]],
            "direction": "bidirectional" if bidirectional else "forward",
            "activations": [activation] * directions if activation else [],
        }
        y = swapped(x, 0, 1) if batch_first else x
        last_states = []
        for first in range(0, len(groups), directions):
            y = creation.dropout(call, y, dropout, train and first > 0)
            starts = (ops.Slice(state, starts=[first], ends=[first + directions]) for state in states)
            results = ops.Recurrent(y, *_weights(groups[first : first + directions], gates), *starts, **settings)
            y = ops.Reshape(swapped(ops.TupleGetItem(results, index=0), 1, 2), shape=[0, 0, -1], copy_zeros=True)
            last_states.append([ops.TupleGetItem(results, index=1 + index) for index in range(len(states))])
        joined = (ops.Concat(*kind, axis=0) for kind in zip(*last_states, strict=True))
        return [swapped(y, 0, 1) if batch_first else y, *joined]


_register("lstm", _LSTM_GATES, kind="LSTM")
_register("gru", (1, 0, 2), kind="GRU", variant=True)
_register("rnn_tanh", (0,), "Tanh", kind="RNN")
_register("rnn_relu", (0,), "Relu", kind="RNN")


def _gate_sums(x: Expr, weight: Expr, bias: Expr | None, count: int) -> list[Expr]:
    parts = ops.Split(linear(x, weight, bias), parts=count, axis=-1)
    return [ops.TupleGetItem(parts, index=index) for index in range(count)]


@converter("lstm_cell")
def _lstm_cell(x: Expr, hx: Sequence[Expr], w_ih: Expr, w_hh: Expr, b_ih: Expr | None, b_hh: Expr | None) -> list[Expr]:
    hidden, cell = hx
    enter, forget, candidate, leave = map(ops.Add, _gate_sums(x, w_ih, b_ih, 4), _gate_sums(hidden, w_hh, b_hh, 4))
    cell = ops.Sigmoid(forget) * cell + ops.Sigmoid(enter) * ops.Tanh(candidate)
    return [ops.Sigmoid(leave) * ops.Tanh(cell), cell]


@converter("gru_cell")
def _gru_cell(x: Expr, hx: Expr, w_ih: Expr, w_hh: Expr, b_ih: Expr | None, b_hh: Expr | None) -> Expr:
    of_input = _gate_sums(x, w_ih, b_ih, 3)
    of_state = _gate_sums(hx, w_hh, b_hh, 3)
    reset, keep = (ops.Sigmoid(of_input[gate] + of_state[gate]) for gate in (0, 1))
    return ops.Lerp(ops.Tanh(of_input[2] + reset * of_state[2]), hx, keep)


@converter(
    "mkldnn_rnn_layer",
    ignores=["batch_sizes", "mode", "hidden_size", "num_layers", "bidirectional", "batch_first", "train"],
)
def _lstm_layer(
    x: Expr,
    weight0: Expr,
    weight1: Expr,
    weight2: Expr,
    weight3: Expr,
    hx_: Expr,
    cx_: Expr,
    reverse: bool,
    has_biases: bool,
) -> list[Expr | None]:
    """One direction of one LSTM layer, as tracing on a CPU gives it: with time first, and a workspace last."""
    weights = _weights([[weight0, weight1, weight2, weight3][: 4 if has_biases else 2]], _LSTM_GATES)
    starts = (ops.ExpandDims(state, axes=[0]) for state in (hx_, cx_))
    given = [*(["bias"] if has_biases else []), "hidden", "cell"]
    direction = "reverse" if reverse else "forward"
    results = ops.Recurrent(x, *weights, *starts, kind="LSTM", given=given, direction=direction)
    y, hidden, cell = (ops.TupleGetItem(results, index=index) for index in range(3))
    return [ops.Squeeze(y, axes=[1]), ops.Squeeze(hidden, axes=[0]), ops.Squeeze(cell, axes=[0]), None]
