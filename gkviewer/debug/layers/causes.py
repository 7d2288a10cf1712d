"""Which values are at fault, which of them is the first that matters, and what happens there."""

import math
from collections.abc import Mapping, Set
from typing import NamedTuple

from gkviewer.debug.layers.chain import Chain, Layer
from gkviewer.debug.layers.measure import Measurement
from gkviewer.debug.layers.result import Fault
from gkviewer.graph_diff.conversions import Precision, dtype_of, passes_on
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType
from gkviewer.support.text import dtype_text, percent

_KEEP_ZEROS = ("Sqrt", "Maximum", "Clip", "Abs", "Pow", "Mul", "ReduceMean", "ReduceSum")
_CANNOT_TAKE_ZERO = ("Div", "Reciprocal", "Rsqrt", "Log", "Pow")
_MAGNIFIED_BY = 10


class Cause(NamedTuple):
    layer: Layer
    text: str
    cast: Node | None = None


class Diagnosis:
    """Reads the measurements of a pair."""

    def __init__(self, chain: Chain, measurements: Mapping[Layer, Measurement], max_error: float) -> None:
        self._chain = chain
        self._measurements = measurements
        self._max_error = max_error
        self.broken = self._harmfully_broken()
        """The layers whose Inf or NaN does harm."""
        self._lost_divisors = {
            lost: layer for layer in chain.layers if (lost := self._lost_divisor_of(layer)) is not None
        }
        """For each value whose underflow harms a later layer, that layer."""
        self.faults = {layer: self._fault_of(layer) for layer in chain.layers}

    @property
    def must_stay_finite(self) -> set[Layer]:
        """All but masks, and the layers whose Inf did no harm."""
        finite = (layer for layer, measured in self._measurements.items() if measured.is_finite)
        return {layer for layer in finite if layer in self.broken or self._error(layer) < math.inf}

    def first(self, kept: Set[Layer]) -> Cause | None:
        """The first value that leaves its range, or else the first fault in what had to be kept."""
        layers = self._chain.layers
        for layer in layers:
            if layer in self.broken or layer in self._lost_divisors:
                return _at_a_node(self._cause_at(layer))
        suspects = [layer for layer in layers if not kept or self._is_cured_by(layer, kept)]
        faulty = [layer for layer in suspects if self.faults[layer]]
        if not faulty:
            return next(filter(None, map(self._magnification_at, suspects)), None)
        # Coarse rounding is everywhere in a bad model, so it counts only where it is among the worst.
        gross = max(map(self._own_error, faulty)) / 2
        failing = (each for each in faulty if self.faults[each] is not Fault.INEXACT or self._own_error(each) >= gross)
        return _at_a_node(self._cause_at(next(failing)))

    def without_a_fault(self) -> str:
        """What to say where nothing goes wrong first."""
        worst = max(self._chain.layers, key=self._own_error)
        return f"small errors add up, and {worst.name} adds most, at {percent(self._own_error(worst))}"

    def _magnification_at(self, layer: Layer) -> Cause | None:
        """An exact operator can make a small error large, as a sine does to that of a large angle."""
        earlier = max(map(self._error, layer.sources), default=0)
        error = self._error(layer)
        if not max(self._max_error, _MAGNIFIED_BY * (earlier + self._own_error(layer))) < error < math.inf:
            return None
        return Cause(layer, f"it magnifies the error of its operands from {percent(earlier)} to {percent(error)}")

    def _harmfully_broken(self) -> set[Layer]:
        """Inf is harmless if all that follows is right, as when the exponential in 1 / (1 + exp(-x)) overflows."""
        broken: set[Layer] = set()
        for layer in reversed(self._chain.layers):
            spoils = (each in broken or self._max_error < self._error(each) < math.inf for each in layer.readers)
            if self._error(layer) == math.inf and (layer.output or any(spoils)):
                broken.add(layer)
        return broken

    def _error(self, layer: Layer) -> float:
        return self._measurements[layer].value.error

    def _is_cured_by(self, layer: Layer, kept: Set[Layer]) -> bool:
        is_quantised_for_readers = layer.is_input or layer.storage.scaling is not None
        return layer in kept or (is_quantised_for_readers and not kept.isdisjoint(layer.readers))

    def _own_error(self, layer: Layer) -> float:
        return self._measurements[layer].value.own_error

    def _fault_of(self, layer: Layer) -> Fault:
        measured = self._measurements[layer]
        value = measured.value
        is_inexact = value.own_error > self._max_error
        if value.error == math.inf and layer not in self.broken:
            return Fault.NONE
        if value.overflow:
            return Fault.OVERFLOW
        if measured.makes_nan or measured.breaks:
            return Fault.NAN
        if layer in self._lost_divisors or (value.underflow > value.size / 2 and is_inexact):
            return Fault.UNDERFLOW
        if value.clipped and is_inexact:
            return Fault.CLIPPING
        return Fault.INEXACT if is_inexact else Fault.NONE

    def _lost_divisor_of(self, layer: Layer) -> Layer | None:
        """For a division that goes wrong: the nearest value above its divisor that underflows."""
        earlier = max((self._error(each) for each in layer.sources), default=math.inf)
        jumps = self._error(layer) > max(self._max_error, 4 * earlier)
        if layer.node.op not in _CANNOT_TAKE_ZERO or not jumps:
            return None
        divisor = layer.node.inputs[1 if layer.node.op == "Div" else 0]
        source = layer.original_reads.get(self._chain.originals.origin(divisor))
        while source and not self._measurements[source].value.underflow:
            keeps_zeros = source.node.op in _KEEP_ZEROS or passes_on(source.node)
            source = source.sources[0] if keeps_zeros and source.sources else None
        return source

    def _cause_at(self, layer: Layer) -> Cause:
        measured = self._measurements[layer]
        value = measured.value
        dtype = value.held_as if layer.storage.scaling else dtype_text(value.held_as)
        fault = self.faults[layer]
        cast = self._narrowing_cast(layer) if fault in (Fault.OVERFLOW, Fault.UNDERFLOW) else None
        where = f" in the Cast {cast.shown_name}, though the node itself is in full precision" if cast else ""
        share = f"of its {value.size:,} values"
        if fault is Fault.OVERFLOW:
            text = f"{value.overflow:,} {share} overflow {dtype}{where}; the largest is {value.largest:.3g}"
        elif fault is Fault.UNDERFLOW:
            text = f"{value.underflow:,} {share} underflow {dtype}{where}"
            if reader := self._lost_divisors.get(layer):
                text += f", which {reader.name} cannot bear"
        elif fault is Fault.CLIPPING:
            loss = f"which costs {percent(value.own_error)}; calibrate on data like these inputs"
            text = f"{value.clipped:,} {share} are clipped by the range of its {dtype} quantiser, {loss}"
        elif fault is Fault.NAN:
            text = f"it gives NaN or Inf in {dtype}{self._reason_for_nan(layer)}"
        else:
            text = f"it adds an error of {percent(value.own_error)} by itself{self._reason_for_error(layer)}"
        if measured.overflows_inside:
            text += f"; inside it, {measured.overflows_inside} overflows"
        return Cause(layer, text, cast)

    def _reason_for_nan(self, layer: Layer) -> str:
        constants = (node.attrs["value"].uniform for node in layer.converted.nodes if node.op == "Const")
        if any(value is not None and math.isinf(value) for value in constants):
            return ", where its constant is infinite"
        if any(self._measurements[each].value.masked for each in layer.sources):
            return ", where a mask has become infinite"
        return ""

    def _reason_for_error(self, layer: Layer) -> str:
        value = self._measurements[layer].value
        if layer.storage.scaling and value.masked:
            return ", since a mask stretches its quantiser's range"
        if self._chain.precision is Precision.QUANTISED:
            return ", since the steps of its quantisers are too coarse for most of its values"
        if any(self._measurements[each].value.masked for each in layer.sources):
            return ", perhaps in a row that is all mask, where the size of the mask counts"
        return ""

    def _narrowing_cast(self, layer: Layer) -> Node | None:
        """The Cast that takes the result of an operator in full precision, or else an operand, down to 16 bits."""
        conversions = self._chain.conversions
        if dtype_of(conversions.graph[conversions.origin(layer.converted.result.id)]) not in (DType.F32, DType.F64):
            return None
        casts = (node for node in reversed(layer.converted.nodes) if node.op == "Cast")
        return next((node for node in casts if dtype_of(node) in (DType.F16, DType.BF16)), None)


def _at_a_node(cause: Cause) -> Cause:
    """An input is no node, so a fault in converting it is laid at its first reader."""
    if not (cause.layer.is_input and cause.layer.readers):
        return cause
    text = cause.text.replace(", though the node itself is in full precision", "")
    return Cause(cause.layer.readers[0], f"it reads the input {cause.layer.name}, where {text}", cause.cast)
