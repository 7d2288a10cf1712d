"""The types that a statement of the back end really has, which are not always those on its first line of types."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gkviewer.formats.mindspore.dump.values import DTYPES
from gkviewer.ir.types import DType, TensorType, TupleType, Type

_ELEMENT = re.compile(r"<([A-Za-z]+?[0-9]*+)x")


class DeviceTypes(NamedTuple):
    """The dtypes of the kernel that the back end chose, from a statement's second line of types."""

    operands: frozenset[DType | None]
    results: tuple[DType | None, ...]

    def result_type(self, inferred: Type, operands: Iterable[Type]) -> Type:
        """A CPU has few fp16 kernels, so the back end chooses an fp32 one and later casts its operands.

        The first line keeps the front end's fp16. The kernel's dtypes hold once the operands have been cast.
        """
        if any(
            isinstance(each, TensorType) and each.dtype.is_float and each.dtype not in self.operands
            for each in operands
        ):
            return inferred
        items: Sequence[Type] = inferred.items if isinstance(inferred, TupleType) else [inferred]
        if len(items) != len(self.results):
            return inferred
        chosen = tuple(map(_with_float_dtype, items, self.results))
        return TupleType(chosen) if isinstance(inferred, TupleType) else chosen[0]


def device_types(line: str) -> DeviceTypes | None:
    """From `: (<Float32xDefaultFormat[const vector]{5, 4}>) -> (<Float32xDefaultFormat[const vector]{5}>)`."""
    operands, arrow, results = line.partition(") -> (")
    if not (arrow and line.startswith(": (")):
        return None
    return DeviceTypes(frozenset(_dtypes(operands)), _dtypes(results))


def _dtypes(text: str) -> tuple[DType | None, ...]:
    return tuple(DTYPES.get(name) for name in _ELEMENT.findall(text))


def _with_float_dtype(type_: Type, dtype: DType | None) -> Type:
    if isinstance(type_, TensorType) and type_.dtype.is_float and dtype and dtype.is_float:
        return TensorType(dtype, type_.shape)
    return type_
