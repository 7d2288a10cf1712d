"""Settings as converters want them, from the several ways in which MindSpore writes each."""

from typing import Any

from gkviewer.formats.mindspore.operands import plain
from gkviewer.formats.mindspore.signatures import Parameter
from gkviewer.ir.types import DType
from gkviewer.support.errors import IllTyped

_DTYPE_IDS = {
    30: DType.BOOL,
    32: DType.I8,
    33: DType.I16,
    34: DType.I32,
    35: DType.I64,
    37: DType.U8,
    38: DType.U16,
    39: DType.U32,
    40: DType.U64,
    42: DType.F16,
    43: DType.F32,
    44: DType.F64,
    45: DType.BF16,
}
_FORMATS = dict(enumerate(["nchw", "nhwc"]))
_ENUMS = {
    "reduction": dict(enumerate(["sum", "mean", "none"])),
    "pad_mode": dict(enumerate(["pad", "same", "valid"])),
    "format": _FORMATS,
    "data_format": _FORMATS,
}
"""Settings that are words in some files and numbers in others. Converters get the word, in lower case."""


def as_declared(value: Any, parameter: Parameter) -> Any:
    """The value of a setting, in the form that its parameter's name and annotation ask for."""
    value = plain(value)
    if value is None:
        return None
    if parameter.is_sequence and not isinstance(value, tuple):
        value = (value,)
    elif parameter.is_sequence is False and isinstance(value, tuple):
        if len(value) != 1:
            raise IllTyped(f"with {len(value)} values for its {parameter.name} is not supported")
        value = value[0]
    if parameter.name in _ENUMS:
        return value.lower() if isinstance(value, str) else _ENUMS[parameter.name].get(value, str(value))
    return dtype_of(value) if parameter.name == "dtype" else value


def dtype_of(value: DType | int) -> DType:
    if isinstance(value, DType):
        return value
    if value not in _DTYPE_IDS:
        raise IllTyped("to that dtype is not supported")
    return _DTYPE_IDS[value]
