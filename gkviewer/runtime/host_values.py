"""The values that the host holds between the segments of a run, and its work on sequences of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from gkviewer.ir.node import Node
from gkviewer.ir.types import Array, DType, TensorType
from gkviewer.support.errors import GkError


@dataclass(eq=False)
class TensorRef:
    """A tensor. One that is a parameter, an input of the graph or a function's own copy can be written."""

    array: Array
    type: TensorType
    writable: bool = False
    written: bool = False


class Closure(NamedTuple):
    function: str
    arguments: tuple["Value", ...] = ()


Value: TypeAlias = "TensorRef | Closure | list[Value] | None"


def held(array: Array, dtype: DType) -> TensorRef:
    """The dtype is that of the graph, since a reference run holds every float in f64."""
    return TensorRef(array, TensorType(dtype, array.shape))


def tensor_in(value: Value) -> TensorRef:
    if not isinstance(value, TensorRef):
        raise TypeError("it needs a tensor")
    return value


def _items(value: Value) -> list[Value]:
    if not isinstance(value, list):
        raise TypeError("it needs a sequence")
    return list(value)


def _position(value: Value, count: int) -> int:
    """Among `count` places, counted from the end if it is negative."""
    position = int(tensor_in(value).array.item())
    if not -count <= position < count:
        raise IndexError(f"it asks for position {position} of {count}")
    return position


def _split(node: Node, x: Value, split: Value = None) -> Value:
    whole = tensor_in(x)
    axis = node.attrs["axis"]
    size = whole.array.shape[axis]
    sizes = np.array(1) if split is None else tensor_in(split).array
    if sizes.min(initial=1) < (0 if sizes.ndim else 1) or (sizes.ndim and sizes.sum() != size):
        raise ValueError(f"it cannot cut an axis of {size} by {sizes.tolist()}")
    cuts = np.cumsum(sizes)[:-1] if sizes.ndim else np.arange(int(sizes), size, int(sizes))
    parts = np.split(whole.array, cuts, axis) if size or sizes.ndim else []
    return [held(part if node.attrs["keepdims"] else part.squeeze(axis), whole.type.dtype) for part in parts]


def _join(node: Node, sequence: Value) -> Value:
    parts = list(map(tensor_in, _items(sequence)))
    join = np.stack if node.attrs["new_axis"] else np.concatenate
    return held(join([part.array for part in parts], node.attrs["axis"]), parts[0].type.dtype)


def _item(node: Node, sequence: Value, position: Value) -> Value:
    items = _items(sequence)
    return items[_position(position, len(items))]


def _insert(node: Node, sequence: Value, item: Value, position: Value = None) -> Value:
    items = _items(sequence)
    items.insert(len(items) if position is None else _position(position, len(items) + 1), item)
    return items


def _erase(node: Node, sequence: Value, position: Value = None) -> Value:
    items = _items(sequence)
    del items[-1 if position is None else _position(position, len(items))]
    return items


ON_SEQUENCES: dict[str, Callable[..., Value]] = {
    "ConcatFromSequence": _join,
    "SequenceAt": _item,
    "SequenceEmpty": lambda node: [],
    "SequenceErase": _erase,
    "SequenceInsert": _insert,
    "SequenceLength": lambda node, sequence: held(np.array(len(_items(sequence))), DType.I64),
    "SplitToSequence": _split,
}


def on_sequences(node: Node, operands: Sequence[Value]) -> Value:
    try:
        return ON_SEQUENCES[node.op](node, *operands)
    except (TypeError, ValueError, LookupError) as error:
        raise GkError(f"{node.shown_name} fails: {error}") from None
