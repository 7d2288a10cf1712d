"""How much rounding a weight can be hiding, to judge by the weight that stands in its place in the other graph.

A weight that only one graph has may have been worked out from others and rounded. Its counterpart narrows that down.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from gkviewer.analysis.noise import ULPS, fingerprint
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import Array, DType
from gkviewer.runtime.run import CompiledGraph


class Counterparts(NamedTuple):
    shares: dict[Hashable, Array]
    """By fingerprint: the share of the usual disturbance that a weight gets, as a whole or for each element."""
    is_lone_edit: bool
    """Whether the graphs differ in one weight and in nothing else but rounding, so that nothing was folded into it."""


class _Pair(NamedTuple):
    """Two unequal arrays of one type."""

    old: Array
    new: Array

    @property
    def dtype(self) -> DType:
        return DType.of(self.old.dtype)

    def far_apart(self) -> Array:
        """Where the two cannot be roundings of one value."""
        if not self.dtype.is_float:
            return np.asarray(self.old != self.new)
        old = self.old.astype(self.dtype.widened.numpy, copy=False)
        new = self.new.astype(self.dtype.widened.numpy, copy=False)
        with np.errstate(all="ignore"):
            size = np.maximum(np.maximum(np.abs(old), np.abs(new)), self.dtype.normal_range[0])
            _, exponent = np.frexp(size)
            return np.asarray(np.abs(old - new) > np.ldexp(ULPS[self.dtype] * self.dtype.epsilon, exponent - 1))

    def share(self) -> Array:
        """The share of the usual disturbance that each side gets: half, since both are disturbed.

        A scalar is given half already. Where a few elements moved far and the rest not at all, the rest were not
        rounded again, and get none.
        """
        differs = self.old != self.new
        if np.count_nonzero(differs) < differs.size / 2 and np.array_equal(differs, self.far_apart()):
            return np.asarray(differs).reshape(-1)
        return np.asarray(1 if differs.size == 1 else 0.5)


def counterparts(before: CompiledGraph, after: CompiledGraph) -> Counterparts:
    pairs = list(_unequal_pairs(before, after))
    edited = [pair for pair in pairs if pair.far_apart().any()]
    is_lone_edit = len(edited) == 1 and _compute_alike(before.graph, after.graph)
    shares: dict[Hashable, Array] = {}
    for pair in pairs:
        if pair.dtype.is_float:
            share = np.asarray(0) if is_lone_edit and pair is edited[0] else pair.share()
            for key in (fingerprint(values, pair.dtype) for values in pair):
                shares[key] = np.maximum(shares.get(key, False), share)
    return Counterparts(shares, is_lone_edit)


def _unequal_pairs(before: CompiledGraph, after: CompiledGraph) -> Iterator[_Pair]:
    """Parameters with one id, and constants in the same place."""
    stored_before = before.feeds.by_id(before.graph)
    stored_after = after.feeds.by_id(after.graph)
    arrays = [(stored_before[id], stored_after[id]) for id in stored_before.keys() & stored_after.keys()]
    for ids in dict.fromkeys(_facing_constants(before.graph, after.graph)):
        tensors = [side.graph[id].attrs["value"] for side, id in zip((before, after), ids, strict=True)]
        if tensors[0] is not tensors[1] and all(tensor.is_available for tensor in tensors):
            arrays.append((tensors[0].array(), tensors[1].array()))
    for old, new in arrays:
        if old is not new and (old.dtype, old.shape) == (new.dtype, new.shape) and old.tobytes() != new.tobytes():
            yield _Pair(old, new)


def _facing_constants(before: Graph, after: Graph) -> Iterator[tuple[int, int]]:
    """The ids of those that are the same operand of the same node. A constant that changes may get a new id."""
    for reader in before:
        if reader.id in after:
            for old, new in zip(reader.inputs, after[reader.id].inputs, strict=False):
                if before[old].op == after[new].op == "Const":
                    yield old, new


def _compute_alike(before: Graph, after: Graph) -> bool:
    """Whether the graphs are the same but for the values of their weights and constants."""
    return _structure(before) == _structure(after)


def _structure(graph: Graph) -> dict[int, object]:
    def described(node: Node) -> object:
        operands = [graph[id].type if graph[id].op == "Const" else id for id in node.inputs]
        return node.op, node.type, operands, {} if node.op == "Parameter" else node.attrs

    return {node.id: described(node) for node in graph if node.op != "Const"}
