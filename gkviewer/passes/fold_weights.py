"""What is applied to each output channel of a convolution or a product can be applied to its weights, once."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gkviewer.analysis.uses import reads_written_parameter
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Array, DType, TensorType, as_tensor
from gkviewer.ops import OPERATORS
from gkviewer.ops.nn.convolution import Conv, Convolution, ConvTranspose, TransposedConvolution
from gkviewer.ops.nn.layers import Gemm
from gkviewer.ops.nn.normalisation import BatchNormalization
from gkviewer.ops.operator import Expr, Ref, constant
from gkviewer.ops.reductions import MatMul
from gkviewer.ops.shapes import axes_in
from gkviewer.passes.constant_fold import MAX_FOLDED_BYTES, MAX_TOTAL_BYTES
from gkviewer.rewrite.driver import Pass
from gkviewer.rewrite.guards import NEEDS_VALUE, no_outside_users
from gkviewer.rewrite.patterns import REST, Named, Var, const, either
from gkviewer.rewrite.rules import Match, Refusal, fixed_guard, guard, rule
from gkviewer.support.text import dtype_text

_DIRECT = ("Conv", "Convolution")
_TRANSPOSED = ("ConvTranspose", "TransposedConvolution")
_CONVOLUTIONS = (*_DIRECT, *_TRANSPOSED)
_STATISTICS = ("scale", "offset", "mean", "variance")

x = Var("x")
weight = Var("weight")
_CONVOLVING = (
    Conv(x, weight, Var("bias")),
    Convolution(x, weight),
    ConvTranspose(x, weight, Var("bias")),
    TransposedConvolution(x, weight),
)
_LAYER = Named("layer", either(*_CONVOLVING, Gemm(x, weight, REST), MatMul(x, weight)))
_CONVOLUTION = Named("layer", either(*_CONVOLVING))


class Affine(NamedTuple):
    """y * factor + shift, in float64, with an element for each channel."""

    factor: Array
    shift: Array


def _values(node: Node) -> Array:
    return np.asarray(node.attrs["value"].array(), np.float64)


def _constant_operands(match: Match) -> list[Node]:
    """All that the fold reads: the layer's weight and bias, and what is applied to its result."""
    applied = [match[name] for name in (*_STATISTICS, "c") if name in match.bindings]
    return [*(match.graph[source] for source in match["layer"].inputs[1:]), *applied]


@fixed_guard(NEEDS_VALUE)
def constant_weights(match: Match) -> Refusal | None:
    """The weights, and all that is folded into them, are constants whose data can be read."""
    for node in _constant_operands(match):
        if node.op != "Const":
            return Refusal(f"{node.shown_name} is no constant, so it may have other values in a run", node)
        if not node.attrs["value"].is_available:
            return Refusal(f"the external data of {node.shown_name} is missing", node)
    if reads_written_parameter(match.graph, match["x"].id):
        return Refusal(f"{match['x'].shown_name} is a parameter that is updated", match["x"])
    return None


def _channel_axis(layer: Node) -> int:
    return 1 if layer.op in _CONVOLUTIONS else as_tensor(layer.type).rank - 1


def _is_by_channel(operand: TensorType, layer: Node) -> bool:
    result = as_tensor(layer.type)
    aligned = (1,) * (result.rank - operand.rank) + operand.dims
    others = (size for axis, size in enumerate(aligned) if axis != _channel_axis(layer))
    return len(aligned) == result.rank and all(size == 1 for size in others) and operand.size in (1, _channels(layer))


def _channels(layer: Node) -> int:
    channels = as_tensor(layer.type).shape[_channel_axis(layer)]
    return channels if isinstance(channels, int) else 0


@fixed_guard("a weight's column serves one channel everywhere")
def by_output_channel(match: Match) -> Refusal | None:
    """What is folded has one value for each output channel, or one for all."""
    layer = match["layer"]
    if not isinstance(layer.type, TensorType) or match.root.type != layer.type:
        return Refusal(f"it changes the type of {layer.shown_name}'s result", layer)
    if layer.op not in _CONVOLUTIONS and (as_tensor(match["weight"].type).rank != 2 or not layer.type.rank):
        return Refusal(f"{match['weight'].shown_name} is no single matrix", match["weight"])
    if "c" not in match.bindings:
        is_on_channels = _channel_axis(layer) == 1
        return None if is_on_channels else Refusal("it normalises another axis than the product's columns", layer)
    operand = match["c"]
    if _is_by_channel(as_tensor(operand.type), layer):
        return None
    return Refusal(f"{operand.shown_name} is {operand.type}, which differs along other axes than the channels", operand)


@guard
def wide_weights(match: Match) -> Refusal | None:
    """The weights are f32 or f64. In 16 bits, a scaled weight is rounded a second time, and may underflow."""
    dtype = as_tensor(match["weight"].type).dtype
    if dtype in (DType.F32, DType.F64):
        return None
    return Refusal(f"the weights are {dtype_text(dtype)}", match["weight"])


def _affine(match: Match) -> Affine:
    channels = _channels(match["layer"])
    op = match.root.op
    with np.errstate(all="ignore"):
        if op == "BatchNormalization":
            scale, offset, mean, variance = (_values(match[name]) for name in _STATISTICS)
            factor = scale / np.sqrt(variance + match.root.attrs["epsilon"])
            return Affine(factor, offset - mean * factor)
        values = np.broadcast_to(_values(match["c"]).reshape(-1), channels)
        if op == "Add":
            return Affine(np.ones(channels), values)
        return Affine(values if op == "Mul" else 1 / values, np.zeros(channels))


@guard
def finite_factors(match: Match) -> str | None:
    """Every factor is finite. With an infinite one, the sum would be NaN where the result was infinite."""
    largest = np.finfo(np.float32).max
    return None if all((np.abs(part) <= largest).all() for part in _affine(match)) else "a factor is Inf or NaN"


def _scaled_weight(match: Match, factor: Array) -> Expr:
    """A large weight is left as a multiplication, which is done once when a run is built, so a trace holds no copy."""
    layer = match["layer"]
    weights = Ref(match["weight"])
    if (factor == 1).all():
        return weights
    if (
        layer.op in _TRANSPOSED
    ):  # its weight has a row for each input channel, and a column for each output of its group
        by_group = factor.reshape(-1, weights.dims[1], *[1] * (weights.rank - 2))
        factor = by_group if len(by_group) == 1 else by_group.repeat(weights.dims[0] // len(by_group), axis=0)
    elif layer.op in _DIRECT or layer.attrs["transpose_b"]:
        factor = factor.reshape(-1, *[1] * (weights.rank - 1))
    if weights.tensor.nbytes > MAX_FOLDED_BYTES or match.constants_made > MAX_TOTAL_BYTES:
        return weights * _like(weights, factor)
    return _like(weights, _values(weights.node) * factor)


def _like(model: Expr, values: Array) -> Expr:
    return constant(Tensor.of(values.astype(model.dtype.numpy)))


@np.errstate(all="ignore")
def _folded(match: Match) -> Expr:
    layer = match["layer"]
    factor, shift = _affine(match)
    weights = _scaled_weight(match, factor)
    if len(layer.inputs) > 2:
        shift = shift + factor * layer.attrs.get("beta", 1) * _values(match.graph[layer.inputs[2]])
    bias = [_like(weights, shift)] if shift.any() else []
    data = Ref(match["x"])
    if layer.op in _TRANSPOSED:
        return (ConvTranspose if bias else TransposedConvolution)(data, weights, *bias, **layer.attrs)
    if layer.op in _DIRECT:
        return (Conv if bias else Convolution)(data, weights, *bias, **layer.attrs)
    if layer.op == "MatMul" and not bias:
        return MatMul(data, weights, **layer.attrs)
    attrs = {key: value for key, value in layer.attrs.items() if key not in ("Akg", "beta")}
    return Gemm(data, weights, *bias, **attrs)


_GUARDS = [constant_weights, by_output_channel, no_outside_users, wide_weights, finite_factors]
_c = const(name="c")


@rule(BatchNormalization(_LAYER, *map(Var, _STATISTICS), training=False), _GUARDS, numerics="rounding")
def fold_batch_norm(match: Match) -> Expr:
    """A convolution or a product, and a BatchNorm in inference → the first alone, with scaled weights and a bias"""
    return _folded(match)


@rule(either(_LAYER * _c, _LAYER / _c), _GUARDS, numerics="rounding")
def fold_scale(match: Match) -> Expr:
    """A convolution or a product, times or over a constant for each channel → the first alone, with scaled weights"""
    return _folded(match)


@rule(_CONVOLUTION + _c, _GUARDS, numerics="rounding")
def fold_shift(match: Match) -> Expr:
    """A convolution, plus a constant for each channel → one with that in its bias"""
    return _folded(match)


def _reads_padding(graph: Graph, node: Node) -> bool:
    return node.op in _DIRECT and graph[node.inputs[0]].op == "Pad" and isinstance(node.type, TensorType)


def _padding_by_axis(pad: Node) -> list[tuple[int, int]]:
    rank = as_tensor(pad.type).rank
    pads = pad.attrs["pads"]
    axes = range(rank) if pad.attrs["axes"] is None else [axes_in([axis], rank)[0] for axis in pad.attrs["axes"]]
    given = {axis: (pads[position], pads[position + len(axes)]) for position, axis in enumerate(axes)}
    return [given.get(axis, (0, 0)) for axis in range(rank)]


@fixed_guard("a convolution pads in no other way")
def zeros_around_image(match: Match) -> Refusal | None:
    """The padding is zeros, is added only around the image, and cuts nothing. The convolution states its own."""
    graph = match.graph
    pad = graph[match.root.inputs[0]]
    padding = _padding_by_axis(pad)
    fills = [graph[source] for source in pad.inputs[1:]]
    is_zero = pad.attrs["mode"] == "constant" and all(n.op == "Const" and n.attrs["value"].uniform == 0 for n in fills)
    if any(map(any, padding)) and not is_zero:
        return Refusal("it does not pad with a constant 0", pad)
    if any(map(any, padding[:2])) or min(map(min, padding)) < 0:
        return Refusal("it pads the batch or the channels, or cuts the image", pad)
    if reads_written_parameter(graph, pad.inputs[0]):
        return Refusal("it pads a parameter that is updated", pad)
    if match.root.attrs.get("auto_pad", "NOTSET").startswith("SAME"):
        return Refusal("the convolution works out its own padding from the padded size")
    return None


@rule(Var("convolution", _reads_padding, _DIRECT), [zeros_around_image])
def fold_padding(match: Match) -> Expr:
    """A Pad with zeros, and a convolution → a convolution with more padding of its own"""
    graph = match.graph
    convolution = match.root
    pad = graph[convolution.inputs[0]]
    more = [size for side in zip(*_padding_by_axis(pad)[2:], strict=True) for size in side]
    attrs: Mapping[str, Any] = convolution.attrs
    own = attrs.get("pads") if attrs.get("auto_pad", "NOTSET") == "NOTSET" else None
    pads = [first + second for first, second in zip(own or [0] * len(more), more, strict=True)]
    operands = (Ref(graph[source]) for source in (pad.inputs[0], *convolution.inputs[1:]))
    return OPERATORS[convolution.op](*operands, **{**attrs, "pads": pads, "auto_pad": "NOTSET"})


PASS = Pass.of_rules(
    "fold-weights",
    "Folds padding, scales and inference BatchNorm into the convolution or the product beside them.",
    [replace(each, lists_near_misses=False) for each in (fold_padding, fold_batch_norm, fold_scale, fold_shift)],
)
