"""Running both graphs side by side, a layer at a time, for the figures of each value."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gkviewer.comparison.fidelity import distance
from gkviewer.debug.layers.chain import Chain, Layer
from gkviewer.debug.layers.result import LayerValue
from gkviewer.graph_diff.conversions import dtype_of, holds_floats, is_quantised_op, passes_on
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import Array, DType, as_tensor
from gkviewer.ops.operator import underlying_operator
from gkviewer.runtime.backend import Progress

MASKED_BELOW = -9000.0
"""Masks add −10,000 or less to a score. The exponential of this is 0 in any float."""
_LEAST_FALSE_ERROR = 0.05
_FAR = 10
"""An error that is this many times another is far beyond it."""
_TAKE_MASKS = ("Softmax", "LogSoftmax", "Exp", "Sigmoid", "ReduceMax", "ArgMax", "TopK")
_CARRY_MASKS = ("Add", "Sub", "Mul", "Div", "Select", "Maximum", "Minimum", "Clip", "Cast", "Concat", "Identity")


class Both(NamedTuple):
    """One value in the two graphs."""

    original: Array
    converted: Array
    """As the second graph holds it."""


@dataclass(frozen=True)
class Measurement:
    """The figures of a layer, with those that only serve to find the cause."""

    value: LayerValue
    makes_nan: bool
    """Whether its operator makes NaN of the first graph's values."""
    breaks: bool
    """Whether it has Inf or NaN in the second graph's run, though its operands have none outside masks."""
    fits: bool
    """Whether the second graph can hold the value's whole range."""
    is_finite: bool
    """Whether the first graph's value is finite, and no mask."""
    overflows_inside: str
    """The first node in the body of a branch, a loop or a call that makes Inf of finite values. Empty if none does."""


class _FirstOverflow:
    """Watches the run of one layer."""

    def __init__(self, layer: Layer) -> None:
        self._inner = {node.name for node in layer.converted.inner_nodes if node.name}
        self.name = ""

    def __call__(self, node: Node, operands: Sequence[Array], result: Array) -> None:
        if self.name or node.name not in self._inner:
            return
        if np.isinf(result).any() and all(np.isfinite(operand).all() for operand in operands):
            self.name = node.name


class Measurer:
    """Takes the figures of every layer in one sweep. A value is dropped once its last reader has run."""

    def __init__(self, chain: Chain, progress: Progress) -> None:
        self._chain = chain
        self._progress = progress
        self._may_be_masks = _on_the_way_to_softmax(chain.first)
        self.measurements: dict[Layer, Measurement] = {}
        with np.errstate(all="ignore"):
            self.outputs = chain.run(self._measure)

    def false_pairs(self) -> set[Layer]:
        """The values that only look alike, as the partial sums of (a + b) + c and (a + c) + b do.

        Such a value is far off, and yet each reader is right with it and wrong with the first graph's value.
        """
        found: set[Layer] = set()

        def needs_it(reader: Layer, error: float) -> bool:
            value = self.measurements[reader].value
            return reader in found or value.error < min(error, value.own_error) / _FAR

        for layer in reversed(self._chain.layers):
            error = self.measurements[layer].value.error
            is_inner = layer.readers and not (layer.output or layer.is_input)
            if is_inner and _LEAST_FALSE_ERROR < error < math.inf and all(needs_it(r, error) for r in layer.readers):
                found.add(layer)
        return found

    def _measure(self, layer: Layer, known: Mapping[Layer, Both]) -> Both:
        if len(self.measurements) % 20 == 0:
            self._progress(f"Comparing values: {len(self.measurements):,} of {len(self._chain.layers):,}")
        reads = layer.converted_reads.items()
        original = widened(layer.original.run({id: known[each].original for id, each in layer.original_reads.items()}))
        overflow = _FirstOverflow(layer)
        watch = overflow if layer.converted.inner_nodes else None
        converted = layer.converted.run({id: known[each].converted for id, each in reads}, watch)
        alone = converted
        if any(self.measurements[each].value.error for _, each in reads):
            alone = layer.converted.run({id: self._as_operand(each, known[each]) for id, each in reads})
        real = layer.storage.real
        self.measurements[layer] = self._figures(layer, original, real(converted), real(alone), overflow.name)
        return Both(original, converted)

    def _as_operand(self, layer: Layer, both: Both) -> Array:
        """The first graph's value, but with the second's numbers for masks, since it can take no others."""
        if not self.measurements[layer].value.masked:
            return layer.storage.nearest_operand(both.original)
        converted = layer.storage.real(both.converted)
        masks = self._masks(layer, both.original, converted)
        assert masks is not None
        return layer.storage.nearest_operand(np.where(masks, converted, both.original))

    def _figures(self, layer: Layer, original: Array, converted: Array, alone: Array, inside: str) -> Measurement:
        masks = self._masks(layer, original, converted)
        own_masks = self._masks(layer, original, alone)
        error, cosine = distance(original, converted, None if masks is None else ~masks)
        own_error = distance(original, alone, None if own_masks is None else ~own_masks).error
        sound = np.isfinite(original) if own_masks is None else np.isfinite(original) & ~own_masks
        is_comparable = original.shape == alone.shape and original.dtype.kind == "f"
        broken = alone[sound & ~np.isfinite(alone)] if is_comparable else np.empty(0)
        value = LayerValue(
            name=layer.name,
            op=layer.op,
            node=layer.node.id,
            other_node=self._chain.conversions.origin(layer.converted.result.id),
            held_as=_held_as(layer),
            error=error,
            own_error=own_error,
            cosine=cosine,
            largest=float(np.abs(original).max(where=sound, initial=0)),
            size=original.size,
            overflow=int(np.count_nonzero(np.isinf(broken))),
            underflow=_underflows(layer, original, alone) if is_comparable else 0,
            clipped=layer.storage.clipped(original[sound]),
            masked=0 if masks is None else int(np.count_nonzero(masks)),
        )
        has_sound_operands = all(self.measurements[each].value.error < math.inf for each in layer.sources)
        return Measurement(
            value,
            makes_nan=bool(np.isnan(broken).any()),
            breaks=error == math.inf and has_sound_operands,
            fits=not (broken.size or value.underflow or value.masked),
            is_finite=bool(sound.all()) and masks is None,
            overflows_inside=inside,
        )

    def _masks(self, layer: Layer, original: Array, converted: Array) -> Array | None:
        """The elements that are masked in both graphs, whatever number each uses for that. None if there are none."""
        if layer.original.result.id not in self._may_be_masks or original.shape != converted.shape:
            return None
        if original.dtype.kind != "f" or not np.any(original < MASKED_BELOW):
            return None
        return np.asarray((original < MASKED_BELOW) & (converted < MASKED_BELOW))


def widened(array: Array) -> Array:
    return array.astype(DType.of(array.dtype).widened.numpy, copy=False)


def _narrowest(layer: Layer) -> DType:
    """The least precise dtype that a value, or an operand on its way to it, is cast to or computed in."""
    result = layer.converted.result
    casts = (node for node in layer.converted.nodes if node.op == "Cast" and holds_floats(result))
    return max((as_tensor(node.type).dtype for node in (result, *casts)), key=lambda dtype: dtype.epsilon)


def _held_as(layer: Layer) -> str:
    """The dtype of its quantiser or, if only its weights are quantised, theirs. Otherwise its least precise float."""
    if layer.storage.scaling:
        return str(layer.storage.scaling.dtype)
    nodes = {node.id: node for node in layer.converted.nodes}
    for node in filter(is_quantised_op, nodes.values()):
        if node.op == "DequantizeNBits":
            return f"int{node.attrs['bits']}"
        weights = (nodes[id] for id in node.inputs[:2] if id in nodes and nodes[id].op == "Const")
        if weight := next((each for each in weights if not holds_floats(each)), None):
            return str(dtype_of(weight))
    return str(_narrowest(layer))


def _underflows(layer: Layer, original: Array, converted: Array) -> int:
    dtype = _narrowest(layer)
    if layer.storage.scaling or dtype not in (DType.F16, DType.BF16):
        return 0
    # A sum that has cancelled is inexact too, but would fit. So only the first few steps above zero count.
    size = np.abs(original)
    is_tiny = (size > 0) & (size < 4 * dtype.normal_range[0] * dtype.epsilon)
    return int(np.count_nonzero(2 * np.abs(converted[is_tiny] - original[is_tiny]) >= size[is_tiny]))


def _on_the_way_to_softmax(graph: Graph) -> set[int]:
    """The values that reach an operator for which all hugely negative numbers are alike."""
    found: set[int] = set()
    for node in reversed(graph.order()):
        name = underlying_operator(node).name
        carries = node.id in found and (name in _CARRY_MASKS or passes_on(node))
        if carries or name in _TAKE_MASKS or "Attention" in name:
            found.update(node.inputs)
    return found
