"""A graph's results in float64, and how far rounding can move each of their elements."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial

import numpy as np

from gkviewer.analysis.noise import ArithmeticNoise, ConstantCollector, ConstantNoise, Noise, Operation, fingerprint
from gkviewer.comparison.counterparts import Counterparts
from gkviewer.ir.types import Array, DType, TensorType
from gkviewer.runtime.backend import Executable, Progress
from gkviewer.runtime.blas_threads import half_the_blas_threads
from gkviewer.runtime.interpreted import Interpreted
from gkviewer.runtime.run import CompiledGraph, executable_of, named
from gkviewer.support.errors import GkError

_LOWEST_F16 = -DType.F16.normal_range[1]


def gaps(a: Array, b: Array) -> Array:
    """Element by element, in float64. Integers and booleans are labels: they are equal, or 1 apart."""
    if a.dtype.kind in "biu":
        return np.asarray(a != b, np.float64)
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(a.astype(np.float64, copy=False) - b.astype(np.float64, copy=False)))


class Spread:
    """For each element, the furthest that any disturbed run so far has moved it. More runs are made on demand."""

    def __init__(self, reference: "Reference", noise_for: Callable[[int], Noise]) -> None:
        self.runs = 0
        self._reference = reference
        self._noise_for = noise_for
        self._furthest: dict[str, Array] = {}

    def of(self, name: str) -> Array | float:
        return self._furthest.get(name, 0.0)

    def extend_to(self, runs: int) -> None:
        exact = self._reference.exact
        while self.runs < runs:
            self.runs += 1
            self._reference.progress("Measuring how far rounding alone can move the results")
            try:
                results = self._reference.run(self._noise_for(self.runs))
            except GkError:  # the noise has pushed an index out of range, or a loop past its end
                continue
            for name, values in results.items():
                if name in exact and values.shape == exact[name].shape:
                    moved = np.nan_to_num(gaps(values, exact[name]), nan=0, posinf=0)
                    self._furthest[name] = np.maximum(self.of(name), moved)


class _ChangeableNoise(Noise):
    """Lets one interpreter serve all runs, since setting it up takes longer than a small run."""

    def __init__(self, saturated_from: Callable[[], float]) -> None:
        self.current = Noise()
        self._saturated_from = saturated_from

    def stored(self, value: Array, dtype: DType) -> Array:
        return self.current.stored(value, dtype)

    def constant(self, value: Array, dtype: DType) -> Array:
        if dtype is DType.F16 and value.min(initial=0) == _LOWEST_F16:
            value = np.where(value == _LOWEST_F16, self._saturated_from(), value)
        return self.current.constant(value, dtype)

    def result(self, operation: Operation, operands: Sequence[Array], value: Array) -> Array:
        return self.current.result(operation, operands, value)


class Reference:
    """One graph's runs in float64, plain and disturbed. Nothing is run until it is asked for, and nothing twice."""

    def __init__(self, compiled: CompiledGraph, progress: Progress, original: "Reference | None" = None) -> None:
        """`original` is the graph that this one was made from."""
        self.compiled = compiled
        self.progress = progress
        self.by_arithmetic = Spread(self, ArithmeticNoise)
        self._collector = ConstantCollector()
        self._noise = _ChangeableNoise(lambda: original.mask_value if original else _LOWEST_F16)

    @cached_property
    def _executable(self) -> Executable:
        graph = self.compiled.graph
        return executable_of(
            graph, self.compiled.feeds.by_id(graph), partial(Interpreted, float64=True, noise=self._noise)
        )

    def run(self, noise: Noise) -> dict[str, Array]:
        self._noise.current = noise
        with half_the_blas_threads():
            return named(self.compiled.graph, self._executable.run(), self.compiled.feeds.ranks)

    @cached_property
    def exact(self) -> dict[str, Array]:
        self.progress("Running in float64")
        return self.run(self._collector)

    @cached_property
    def epsilon(self) -> float:
        """That of the coarsest float in the graph."""
        types = (node.type for node in self.compiled.graph)
        return max((type_.dtype.epsilon for type_ in types if isinstance(type_, TensorType)), default=0.0)

    @cached_property
    def mask_value(self) -> float:
        """What fp16's lowest number stands for in a conversion of this graph: its lowest constant, if that is lower.

        A mask of either size swallows the scores that it is added to. In float64 only the larger one would, so the
        two graphs would seem to differ on a row that is all mask. The real runs still use each graph's own number.
        """
        if self.epsilon > DType.F32.epsilon:
            return _LOWEST_F16
        tensors = (node.attrs["value"] for node in self.compiled.graph if node.op == "Const")
        arrays = (tensor.array() for tensor in tensors if tensor.type.dtype.is_float and tensor.is_available)
        return min((float(x.min(where=np.isfinite(x), initial=_LOWEST_F16)) for x in arrays), default=_LOWEST_F16)

    @cached_property
    def fingerprints(self) -> set[Hashable]:
        """Of its constants, weights and inputs."""
        _ = self.exact  # which collects the constants
        stored = ((array, DType.of(array.dtype)) for array in self.compiled.feeds.arrays.values())
        return self._collector.fingerprints | {fingerprint(array, dtype) for array, dtype in stored if dtype.is_float}

    def by_constants(self, other: "Reference", counterparts: Counterparts) -> Spread:
        """The spread that comes of rounding the constants which `other` does not share."""
        own = self.fingerprints - other.fingerprints
        # What is worked out from an edited weight differs too, though neither graph has folded it.
        shared = other.fingerprints | own if counterparts.is_lone_edit else other.fingerprints
        return Spread(self, partial(ConstantNoise, own=own, shared=shared, shares=counterparts.shares))
