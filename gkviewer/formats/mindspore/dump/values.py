"""The constants, attributes and types of an `.ir` dump, from their text."""

import re
from typing import Any

import numpy as np

from gkviewer.formats.builder import MAX_TUPLE_DEPTH
from gkviewer.formats.mindspore.operands import ElidedTensor
from gkviewer.formats.weights import check_type
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import PLAIN_DTYPES, TOKEN, UNKNOWN, DType, ForeignType, TensorType, TupleType, Type
from gkviewer.support.errors import GkError

_PREFIXES = {"bf": "BFloat", "f": "Float", "i": "Int", "u": "UInt"}
DTYPES = {"Bool": DType.BOOL} | {
    name: dtype
    for dtype in PLAIN_DTYPES
    if dtype is not DType.BOOL
    for name in (dtype.upper(), _PREFIXES[dtype.rstrip("123468")] + dtype.lstrip("bfiu"))
}
_WORDS: dict[str, Any] = {"true": True, "false": False, "None": None, "null": None, **DTYPES}
MONADS = ("U", "IO", "UMonad[U]", "IOMonad[IO]")
_ANY_RANK = -2

_MARKS = re.compile(r'[][(){},]|"[^"]*"')
_FLAT = re.compile(r'\(([^][(){}"]*+)\)')
"""Most lists of operands are like this, and need no scan."""
_INTEGER = re.compile(r"-?[0-9]{1,20}")
_REAL = re.compile(r"-?(?:[0-9]++(?:\.[0-9]*+)?(?:e[-+]?[0-9]++)?|inf|nan)")
_WRAPPED = re.compile(r"(Bool|[IU](?:8|16|32|64)|B?F(?:16|32|64))\(([^()]*)\)")
_TENSOR = re.compile(r"Tensor\(shape=\[([-0-9, ]*)\], dtype=(\w+), value=(.*)\)", re.DOTALL)
_ADDRESS = re.compile(r"(?: at )?\b0x[0-9a-f]{6,}|::[0-9]{6,}")
_DIMS = re.compile(r"[(\[{]([-0-9, ]*+)[)\]}]")
_ELEMENT = re.compile(r"(?:Ref\[)?Tensor[\[(](\w+)[\])]\]?")
_OLD_SEPARATOR = re.compile(r"(?<=[\])])x(?=[(\[{]|Tuple)")
_REPEATED = re.compile(r"\*([0-9]{1,9})$")


def bracketed(text: str, start: int) -> tuple[list[str], int]:
    """The items between the bracket at `start` and its partner, and the position after that."""
    if flat := _FLAT.match(text, start):
        items = list(map(str.strip, flat[1].split(",")))
        return items if items[-1] else items[:-1], flat.end()
    items = []
    depth = 0
    item_start = start + 1
    for mark in _MARKS.finditer(text, start):
        sign = mark[0]
        if sign == ",":
            if depth == 1:
                items.append(text[item_start : mark.start()].strip())
                item_start = mark.end()
        elif sign in "([{":
            depth += 1
        elif sign in ")]}" and not (depth := depth - 1):
            if last := text[item_start : mark.start()].strip():
                items.append(last)
            return items, mark.end()
    raise GkError("a bracket is not closed")


def value_of(text: str, depth: int = 0) -> Any:
    """A Python scalar, string or tuple, a DType, a Tensor, or Elided. What has no meaning here stays text."""
    if text in _WORDS:
        return _WORDS[text]
    if wrapped := _WRAPPED.fullmatch(text):
        return _scalar(wrapped[2], DTYPES.get(wrapped[1], DType.F32))
    if _REAL.fullmatch(text):
        return _scalar(text, DType.I64 if _INTEGER.fullmatch(text) else DType.F32)
    if text.startswith(("(", "[")) and text.endswith((")", "]")):
        _require_shallow(depth)
        items, end = bracketed(text, 0)
        if end == len(text):
            return tuple([value_of(item, depth + 1) for item in items])
    if (tensor := _TENSOR.fullmatch(text)) and tensor[2] in DTYPES:
        return _tensor(_tensor_type(DTYPES[tensor[2]], tensor[1]), tensor[3])
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else without_addresses(text)


def without_addresses(text: str) -> str:
    """They differ between two dumps of one graph."""
    return _ADDRESS.sub("", text)


def _require_shallow(depth: int) -> None:
    if depth >= MAX_TUPLE_DEPTH:
        raise GkError(f"its tuples are nested more than {MAX_TUPLE_DEPTH} deep, which is the limit")


def _scalar(text: str, dtype: DType) -> bool | int | float:
    if dtype is DType.BOOL and text in ("0", "1", "false", "true"):
        return text in ("1", "true")
    if dtype.is_float and _REAL.fullmatch(text):
        with np.errstate(over="ignore"):
            return float(text) if dtype is DType.F64 else float(np.float32(text))
    if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**64:
        return int(text)
    raise GkError(f"{text[:40]!r} is not a number of type {dtype}")


def _tensor(type_: Type, text: str) -> Tensor | ElidedTensor:
    if not (isinstance(type_, TensorType) and type_.is_static):
        raise GkError("a constant has no definite shape")
    # The elements around a gap say nothing of those in it, even if they are all equal.
    if "..." in text or "uninitialized" in text:
        return ElidedTensor(type_)
    words = text.replace("[", " ").replace("]", " ").replace(",", " ").split()
    if len(words) != type_.size:
        raise GkError(f"a constant is {type_}, but has {len(words)} elements")
    numbers = [_scalar(word.lower(), DType.F64 if type_.dtype.is_float else type_.dtype) for word in words]
    try:
        with np.errstate(over="ignore"):
            return Tensor(type_, np.array(numbers, type_.dtype.numpy).reshape(type_.dims))
    except OverflowError:
        raise GkError(f"a constant has an element that does not fit {type_.dtype}") from None


def type_of(text: str) -> Type:
    """From `<Tensor[Float32], (2, 3)>`, or from `<Tensor[Float32]x(2, 3)>` as older releases have it."""
    if not (text.startswith("<") and text.endswith(">")):
        raise GkError(f"{text[:40]!r} is not a type")
    # What follows the shape may quote nodes, with any brackets.
    head = text[1:-1].partition("sequence_nodes=")[0].partition(", value=")[0]
    parts, _ = bracketed(f"({_OLD_SEPARATOR.sub(',', head, count=1)})", 0)
    element = parts[0] if parts else ""
    shape = parts[1] if len(parts) > 1 else ""
    return _joined(element, shape, 0)


def _joined(element: str, shape: str, depth: int) -> Type:
    if element in ("UMonad", "IOMonad"):
        return TOKEN
    if element in DTYPES:
        return TensorType(DTYPES[element], ())
    if (tensor := _ELEMENT.fullmatch(element)) and (dims := _DIMS.search(shape)):
        if tensor[1] not in DTYPES:
            return ForeignType(f"{tensor[1].lower()}[{dims[1]}]")
        return _tensor_type(DTYPES[tensor[1]], dims[1])
    if element.startswith(("Tuple[", "List[")) and shape.startswith(("TupleShape", "ListShape")):
        _require_shallow(depth)
        runs = [_run(item) for item in bracketed(element, element.index("["))[0]]
        shapes, _ = bracketed(shape, shape.index("Shape") + len("Shape"))
        if sum(times for _, times in runs) == len(shapes):
            elements = (item for item, times in runs for _ in range(times))
            pairs = list(zip(elements, shapes, strict=True))
            types = {pair: _joined(*pair, depth + 1) for pair in set(pairs)}
            return TupleType(tuple(map(types.__getitem__, pairs)))
    return UNKNOWN


def _run(item: str) -> tuple[str, int]:
    repeated = _REPEATED.search(item)
    return (item[: repeated.start()], int(repeated[1])) if repeated else (item, 1)


def _tensor_type(dtype: DType, dims: str) -> Type:
    sizes = [int(_scalar(size, DType.I64)) for size in dims.replace(",", " ").split()]
    if _ANY_RANK in sizes:
        return UNKNOWN
    type_ = TensorType(dtype, tuple([None if size < 0 else size for size in sizes]))
    check_type("a tensor", type_)
    return type_
