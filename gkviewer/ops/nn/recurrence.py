"""ONNX's RNN, GRU and LSTM. The product with the inputs is one matmul, and the host then steps through time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gkviewer.ir.types import Array, DType, TensorType, Type, as_tensor
from gkviewer.ops.composite import composite, in_full_precision
from gkviewer.ops.layout import ExpandDims, Reshape, Slice, Squeeze, Transpose
from gkviewer.ops.operator import Expr, Kind, Operator, constant
from gkviewer.ops.reductions import MatMul
from gkviewer.support.errors import IllTyped

Activation: TypeAlias = Callable[[Array], Array]

OPTIONAL_INPUTS = "bias lengths hidden cell peepholes"
"""Of a layer, in ONNX's order."""
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
USUAL_ACTIVATIONS = {"RNN": ("tanh",), "GRU": ("sigmoid", "tanh"), "LSTM": ("sigmoid", "tanh", "tanh")}
_ACTIVATIONS: dict[str, tuple[Callable[..., Array], tuple[float, ...]]] = {
    "relu": (lambda x: np.maximum(x, 0), ()),
    "tanh": (np.tanh, ()),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), ()),
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1, 0)),
    "leakyrelu": (lambda x, alpha: np.where(x < 0, alpha * x, x), (0.01,)),
    "thresholdedrelu": (lambda x, alpha: np.where(x > alpha, x, 0), (1,)),
    "scaledtanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), (1, 1)),
    "hardsigmoid": (lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
    "elu": (lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), (1,)),
    "softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
}
"""Each with the defaults of its alpha and beta, if it has them."""


def _activations(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> Iterator[Activation]:
    supplies = iter(alphas), iter(betas)
    for name in names:
        function, defaults = _ACTIVATIONS[name.lower()]
        numbers = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
        yield lambda x, function=function, numbers=numbers: function(x, *numbers)  # type: ignore[misc]


def _in_8_bits(x: Array) -> Array:
    """What is left of x after DynamicQuantizeLinear."""
    low = x.min(initial=0)
    scale = (x.max(initial=0) - low) / 255 or 1
    zero = np.rint(-low / scale)
    return np.asarray((np.clip(np.rint(x / scale) + zero, 0, 255) - zero) * scale)


class _Cell(NamedTuple):
    """One direction of a layer. A step takes the input's share of the gates and the state, and gives the next state."""

    weights: Array
    bias: Array
    peepholes: Array
    activations: Sequence[Activation]
    clip: float
    variant: bool
    """In a GRU, the reset gate comes after the product. In an LSTM, the forget gate is 1 less the input's."""
    quantised: bool
    """Whether an LSTM's hidden state is rounded to 8 bits for its product."""

    def _gate(self, number: int, sums: Array) -> Array:
        return self.activations[number](np.clip(sums, -self.clip, self.clip) if self.clip else sums)

    def rnn(self, x: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
        return self._gate(0, x + hidden @ self.weights.T + self.bias), cell

    def gru(self, x: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
        cut = 2 * hidden.shape[1]
        update, reset = np.split(self._gate(0, x[:, :cut] + hidden @ self.weights[:cut].T + self.bias[:cut]), 2, 1)
        if self.variant:
            recalled = reset * (hidden @ self.weights[cut:].T + self.bias[cut:])
        else:
            recalled = (reset * hidden) @ self.weights[cut:].T + self.bias[cut:]
        return (1 - update) * self._gate(1, x[:, cut:] + recalled) + update * hidden, cell

    def lstm(self, x: Array, hidden: Array, cell: Array) -> tuple[Array, Array]:
        hidden = _in_8_bits(hidden) if self.quantised else hidden
        i, o, f, c = np.split(x + hidden @ self.weights.T + self.bias, 4, 1)
        to_input, to_output, to_forget = np.split(self.peepholes, 3)
        input_gate = self._gate(0, i + to_input * cell)
        forget_gate = 1 - input_gate if self.variant else self._gate(0, f + to_forget * cell)
        cell = forget_gate * cell + input_gate * self._gate(1, c)
        return self._gate(0, o + to_output * cell) * self.activations[2](cell), cell


def _recurrence_type(
    x: Type, weights: Type, bias: Type, peepholes: Type, hidden: Type, cell: Type, lengths: Type,
    *, kind: str, direction: str, activations: Sequence[str], alphas: Sequence[float], betas: Sequence[float],
    clip: float, variant: bool, quantised: bool,
) -> Type:  # fmt: skip
    """x is [steps, directions, batch, gates]. The result has each step's hidden state, then the last two states."""
    steps, directions, batch, sums = as_tensor(x).dims
    width = sums // _GATES[kind]
    if as_tensor(weights).dims != (directions, sums, width) or directions != 1 + (direction == "bidirectional"):
        raise IllTyped(f"cannot run {direction} through {x} with {weights}")
    if unknown := [name for name in activations if name.lower() not in _ACTIVATIONS]:
        raise IllTyped(f"has no activation {unknown[0]!r}")
    if len(activations) < directions * len(USUAL_ACTIVATIONS[kind]):
        raise IllTyped("has too few activations")
    return TensorType(as_tensor(x).dtype, (steps + 2, directions, batch, width))


def _recurrence(
    x: Array, weights: Array, bias: Array, peepholes: Array, hidden: Array, cell: Array, lengths: Array,
    *, kind: str, direction: str, activations: Sequence[str], alphas: Sequence[float], betas: Sequence[float],
    clip: float, variant: bool, quantised: bool,
) -> Any:  # fmt: skip
    steps, directions, batch, _ = x.shape
    results = np.zeros((steps + 2, directions, batch, weights.shape[2]), x.dtype)
    results[-2] = hidden
    results[-1] = cell
    functions = list(_activations(activations, alphas, betas))
    count = len(USUAL_ACTIVATIONS[kind])
    for way in range(directions):
        layer = _Cell(weights[way], bias[way], peepholes[way], functions[way * count :], clip, variant, quantised)
        advance = getattr(layer, kind.lower())
        state = results[-2:, way]
        for step in reversed(range(steps)) if way or direction == "reverse" else range(steps):
            is_running = np.reshape(step < lengths, (-1, 1))
            state[:] = np.where(is_running, advance(x[step, way], *state), state)
            results[step, way] = np.where(is_running, state[0], 0)
    return results


Recurrence = Operator("Recurrence", Kind.LIBRARY, _recurrence_type, _recurrence)


def _part(x: Expr, start: int, end: int, axis: int) -> Expr:
    return Slice(x, starts=[start], ends=[end], axes=[axis])


@composite("Recurrent", Kind.LIBRARY)
@in_full_precision
def Recurrent(
    x: Expr,
    weights: Expr,
    recurrent_weights: Expr,
    *optional: Expr,
    kind: str,
    given: Sequence[str] = (),
    direction: str = "forward",
    batch_first: bool = False,
    activations: Sequence[str] = (),
    alphas: Sequence[float] = (),
    betas: Sequence[float] = (),
    clip: float = 0.0,
    variant: bool = False,
    quantised: bool = False,
) -> tuple[Expr, ...]:
    """An RNN, GRU or LSTM, by `kind`. `given` names the optional inputs: bias, lengths, hidden, cell, peepholes."""
    extra = dict(zip(given, optional, strict=True))

    def time_first(value: Expr) -> Expr:
        return Transpose(value, perm=[1, 0, 2]) if batch_first and value.rank else value

    x = time_first(x)
    steps = x.dims[0]
    directions, sums, width = recurrent_weights.dims
    zero = constant(0, x.dtype)
    bias = extra.get("bias") or constant(0, x.dtype, (directions, 2 * sums))
    products = MatMul(x, Reshape(weights, shape=[directions * sums, x.dims[2]]), transpose_b=True)
    from_inputs = Transpose(Reshape(products, shape=[*x.dims[:2], directions, sums]), perm=[0, 2, 1, 3])
    states = Recurrence(
        from_inputs + ExpandDims(_part(bias, 0, sums, 1), axes=[1]),
        recurrent_weights,
        _part(bias, sums, 2 * sums, 1),
        extra.get("peepholes") or constant(0, x.dtype, (directions, 3 * width)),
        time_first(extra.get("hidden", zero)),
        time_first(extra.get("cell", zero)),
        extra.get("lengths") or constant(steps, DType.I32),
        kind=kind,
        direction=direction,
        activations=activations or USUAL_ACTIVATIONS[kind] * directions,
        alphas=alphas,
        betas=betas,
        clip=clip,
        variant=bool(variant),
        quantised=quantised,
    )
    y = _part(states, 0, steps, 0)
    last = [time_first(Squeeze(_part(states, at, at + 1, 0), axes=[0])) for at in (steps, steps + 1)]
    return Transpose(y, perm=[2, 0, 1, 3]) if batch_first else y, *last[: 1 + (kind == "LSTM")]
