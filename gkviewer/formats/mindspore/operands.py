"""The inputs of a MindSpore primitive as a reader finds them: nodes, and constants that may never become nodes."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TOKEN, TensorType


@dataclass(eq=False, slots=True)
class PendingConstant:
    """A constant of the file. It gets a node only if it is used as a value, since most become attributes."""

    value: Any


@dataclass(frozen=True)
class ElidedTensor:
    """A tensor whose elements the file leaves out."""

    type: TensorType


Operand: TypeAlias = Node | PendingConstant
FIRST_TOKEN = PendingConstant(TOKEN)
_MAX_TABLE = 64
"""The most elements of a matrix that is taken for a setting, such as the paddings of each axis."""


def is_tensor(operand: Operand) -> bool:
    if isinstance(operand, PendingConstant):
        return isinstance(operand.value, Tensor | ElidedTensor)
    return isinstance(operand.type, TensorType)


def is_token(operand: Operand) -> bool:
    return (operand.value if isinstance(operand, PendingConstant) else operand.type) is TOKEN


def is_none(operand: Operand) -> bool:
    return isinstance(operand, PendingConstant) and operand.value is None


def scalar_tensor(value: bool | int | float) -> Tensor:
    return Tensor.of(np.array(value, np.float32 if isinstance(value, float) else None))


def plain(value: Any) -> Any:
    """A setting as plain Python, also where MindSpore wrote it as a small tensor."""
    if isinstance(value, tuple | list):
        return tuple(map(plain, value))
    if isinstance(value, Tensor):
        small = (value.type.rank <= 1 or value.type.size <= _MAX_TABLE) and not value.in_file
        items = np.asarray(value.array(), float if value.type.dtype.is_float else None).tolist() if small else None
        return plain(items)
    if isinstance(value, ElidedTensor):
        return str(value.type)
    return None if value is TOKEN else value
