"""Running the converted model with some layers left as in the original, the way a converter would make it."""

from collections.abc import Mapping, Set
from functools import cached_property

import numpy as np

from gkviewer.debug.layers.chain import Chain, Layer
from gkviewer.debug.layers.measure import widened
from gkviewer.debug.layers.storage import Storage
from gkviewer.graph_diff.conversions import (
    WITH_WEIGHTS,
    Precision,
    ends_quantised_op,
    holds_floats,
    is_quantised_op,
    passes_on,
)
from gkviewer.ir.types import Array, as_tensor
from gkviewer.support.errors import GkError

_QUANTISED_BY_CHOICE = (
    "Add", "BatchNormalization", "Concat", "Conv", "ConvTranspose", "CumSum", "Gemm", "GlobalAveragePool",
    "InstanceNormalization", "LayerNormalization", "LeakyRelu", "MatMul", "Mul", "Pad", "Sigmoid", "Softmax", "Where",
)  # fmt: skip
"""The operators that onnxruntime puts quantisers around. Any other is between two only because of its neighbours."""
_ONLY_HOLD_OTHERS = ("TupleGetItem", "If", "Loop", "Scan")


class _Forms:
    """One value, as each kind of reader gets it. The form that it was not made in is worked out if a reader asks."""

    def __init__(self, storage: Storage, *, precise: Array | None = None, held: Array | None = None) -> None:
        self._storage = storage
        if precise is not None:
            self.precise = precise
        if held is not None:
            self.held = held

    @cached_property
    def precise(self) -> Array:
        """For a reader in full precision."""
        return self._storage.real(self.held)

    @cached_property
    def held(self) -> Array:
        """For a converted reader."""
        return self._storage.held(self.precise)


class Mixture:
    """Runs each layer from the first graph if it is kept, and otherwise from the second.

    Between two kept layers a float is not rounded. A quantiser in the QDQ format is different: it quantises a tensor
    for all its readers, if its producer or any one of them is quantised.
    """

    def __init__(self, chain: Chain, finite: Set[Layer]) -> None:
        """A run fails if one of the layers in `finite` gives Inf or NaN."""
        self._finite = finite
        self._chain = chain
        self._is_quantised = chain.precision is Precision.QUANTISED
        self.choices = {layer for layer in chain.layers if self._is_converted(layer)}
        """The layers that it makes a difference to keep."""

    def outputs(self, kept: Set[Layer]) -> dict[Layer, Array]:
        """Raises GkError if the run fails."""

        def compute(layer: Layer, known: Mapping[Layer, _Forms]) -> _Forms:
            forms = self._compute(kept, layer, known)
            if layer in self._finite and not np.isfinite(forms.precise).all():
                raise GkError(f"{layer.name} gives Inf or NaN")
            return forms

        with np.errstate(all="ignore"):
            return {layer: _as_returned(layer, forms.precise) for layer, forms in self._chain.run(compute).items()}

    @property
    def quantised_ops(self) -> list[str]:
        """The kinds of operator that the quantiser was asked to quantise, to judge by what it did."""
        following = (
            layer
            for layer in self._chain.layers
            if layer.node.shown_op not in _QUANTISED_BY_CHOICE
            if layer.storage.scaling and layer.sources and layer.sources[0].storage.scaling
            if passes_on(layer.node) or layer.node.op in ("ReLU", "Clip", "AveragePool")
        )
        nodes = (node for layer in (*self.choices, *following) for node in (layer.node, layer.original.result))
        parts = (layer.original for layer in self.choices)
        inner = (node for part in parts for node in (*part.nodes, *part.inner_nodes) if node.op in WITH_WEIGHTS)
        return sorted({node.shown_op for node in (*nodes, *inner) if node.op not in _ONLY_HOLD_OTHERS})

    def _is_converted(self, layer: Layer) -> bool:
        if layer.is_input:
            return False
        if not self._is_quantised:
            return True
        conversions = self._chain.conversions
        nodes = [*layer.converted.nodes, *layer.converted.inner_nodes]
        operators = [node for node in nodes if node.id not in conversions.converts or ends_quantised_op(node)]
        if any(map(is_quantised_op, operators)) or any(node.op == "DynamicQuantizeLinear" for node in nodes):
            return True  # it has quantised weights, or computes on integers
        if layer.node.shown_op not in _QUANTISED_BY_CHOICE:
            return False
        operands = [each for each in layer.sources if holds_floats(each.original.result)]
        return all(each.storage.is_quantised_for_all for each in (layer, *operands))

    def _compute(self, kept: Set[Layer], layer: Layer, known: Mapping[Layer, _Forms]) -> _Forms:
        storage = layer.storage
        reads = layer.converted_reads.items()
        if layer in self.choices and layer not in kept:
            return _Forms(storage, held=layer.converted.run({id: known[each].held for id, each in reads}))
        if layer in kept or storage.scaling or layer.is_input:
            precise = self._run_precisely(layer, known)
        else:  # the quantiser left it in floats
            operands = {id: each.storage.nearest_operand(known[each].precise) for id, each in reads}
            precise = storage.real(layer.converted.run(operands))
        if storage.is_quantised_for_all and any(each in self.choices and each not in kept for each in layer.readers):
            return _Forms(storage, held=storage.held(precise))
        return _Forms(storage, precise=precise)

    def _run_precisely(self, layer: Layer, known: Mapping[Layer, _Forms]) -> Array:
        precise = widened(layer.original.run({id: known[each].precise for id, each in layer.original_reads.items()}))
        if not layer.is_input:
            return precise
        given = layer.converted.nodes[0]  # the second graph's input, which may itself be in 16 bits
        return widened(precise.astype(as_tensor(given.type).dtype.numpy)) if holds_floats(given) else precise


def _as_returned(layer: Layer, precise: Array) -> Array:
    """An output keeps the second graph's dtype, whichever nodes are kept."""
    return precise if layer.storage.scaling else layer.storage.real(precise)
