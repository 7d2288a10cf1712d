"""What the fp16 values that the passes made did to the numbers that went through them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gkviewer.analysis.uses import final_readers
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import Array, DType, TensorType
from gkviewer.runtime.run import CompiledGraph
from gkviewer.support.text import byte_size, error_text

_SMALLEST_NORMAL = DType.F16.normal_range[0]


@dataclass
class Fp16Transfer:
    """One value that now passes between kernels as fp16: what that saves, and what it does to the numbers."""

    name: str
    type: str
    bytes_saved: int = 0
    """By storing it as fp16 once and reading it so in each kernel. Counted, not measured."""
    largest: float = 0.0
    error: float = 0.0
    """The largest change to a value that stayed finite, as a share of `largest`."""
    overflowed: int = 0
    flushed: int = 0
    """How many values were not zero, and now are."""

    HEADERS = ("Now fp16", "Type", "Saves", "Largest", "Relative error", "Overflowed", "Became 0")

    @property
    def cells(self) -> list[str]:
        measured = [byte_size(self.bytes_saved), f"{self.largest:.3g}", error_text(self.error)]
        figures = measured if self.bytes_saved else ["", "", ""]
        return [self.name, self.type, *figures, f"{self.overflowed:,}", f"{self.flushed:,}"]

    @property
    def fault(self) -> str:
        if self.overflowed:
            return f"survives-fp16: {self.name} overflows fp16 in {self.overflowed:,} of its values"
        return self.underflow if self.largest < _SMALLEST_NORMAL else ""

    @property
    def underflow(self) -> str:
        """Of a few values beside larger ones, this is harmless unless the results show otherwise."""
        return (
            f"survives-fp16: {self.name} underflows fp16, to 0 in {self.flushed:,} of its values"
            if self.flushed
            else ""
        )


def transfers_in(after: Graph, before: Graph) -> list[Node]:
    return [node for node in after if node.attrs.get("transfer") and node.id not in before]


def narrowed_values(after: CompiledGraph, before: Graph) -> list[Fp16Transfer]:
    """Each value that now passes between kernels as fp16, and any other new fp16 value that overflows."""
    graph = after.graph
    found = {cast.id: _transfer(graph, cast) for cast in transfers_in(graph, before)}

    def watch(node: Node, operands: Sequence[Array], result: Array) -> None:
        if node.id in found and node.attrs.get("transfer"):
            _measure(found[node.id], operands[0].reshape(result.shape), result)
        elif node.id not in before and result.dtype == np.float16:
            overflowed = int(np.count_nonzero(np.isinf(result)))
            if overflowed and all(np.isfinite(operand).all() for operand in operands):
                found.setdefault(node.id, Fp16Transfer(node.shown_name, str(node.type))).overflowed += overflowed

    after.interpret(watch=watch)
    return sorted(found.values(), key=lambda each: (not each.fault, -each.bytes_saved))


def _transfer(graph: Graph, cast: Node) -> Fp16Transfer:
    value = graph[cast.inputs[0]]
    type_ = cast.type
    trips = 1 + len({reader.kernel or reader.id for reader in final_readers(graph, cast.id)})
    saved = type_.nbytes * trips if isinstance(type_, TensorType) and type_.is_static else 0
    return Fp16Transfer(value.shown_name, str(value.type), saved)


def _measure(narrowed: Fp16Transfer, wide: Array, narrow: Array) -> None:
    finite = np.isfinite(wide)
    kept = np.isfinite(narrow)
    largest = float(np.abs(wide).max(where=finite, initial=0))
    change = float(np.abs(wide - narrow).max(where=kept, initial=0))
    narrowed.largest = max(narrowed.largest, largest)
    narrowed.error = max(narrowed.error, change / largest if largest else 0)
    narrowed.overflowed += int(np.count_nonzero(finite & ~kept))
    narrowed.flushed += int(np.count_nonzero((narrow == 0) & (wide != 0)))
