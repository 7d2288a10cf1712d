"""Arrays as a header and raw bytes, which suits the dtypes that an .npy file cannot name."""

import math

import numpy as np

from gkviewer.ir.types import Array, DType
from gkviewer.remote.protocol import ArrayHeader
from gkviewer.support.errors import GkError

_OUR_DTYPES = {dtype.numpy.name: dtype.numpy for dtype in DType}


def header_of(name: str, array: Array) -> ArrayHeader:
    if array.dtype.hasobject:
        raise GkError(f"{name} holds Python objects, and not numbers")
    is_ours = array.dtype.name in _OUR_DTYPES and array.dtype.isnative
    return ArrayHeader(name, array.dtype.name if is_ours else array.dtype.str, array.shape)


def bytes_of(array: Array) -> memoryview:
    """With no copy, if it is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def size_of(header: ArrayHeader) -> int:
    return math.prod(header.shape) * _dtype(header).itemsize


def array_of(header: ArrayHeader, content: bytearray) -> Array:
    """NumPy refuses to make objects from bytes."""
    return np.frombuffer(content, _dtype(header)).reshape(header.shape)


def _dtype(header: ArrayHeader) -> np.dtype:
    return np.dtype(_OUR_DTYPES.get(header.dtype, header.dtype))
