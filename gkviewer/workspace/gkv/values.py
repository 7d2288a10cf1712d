"""Types and attributes, to and from the tables that nodes share."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TOKEN, UNKNOWN, DType, ForeignType, TensorType, TupleType, Type
from gkviewer.support.errors import GkError
from gkviewer.workspace.gkv import schema
from gkviewer.workspace.gkv.limits import MAX_TYPE_PARTS, Damaged, Oversized, entry, require_shallow
from gkviewer.workspace.gkv.tensors import TensorReader, TensorWriter

_Key = TypeVar("_Key", bound=Hashable)
_Record = TypeVar("_Record")


class Table(Generic[_Key, _Record]):
    """A list of records in which each key appears once, numbered after all that its own record refers to."""

    def __init__(self, record_of: Callable[[_Key], _Record], *first: _Key) -> None:
        self.records: list[_Record] = []
        self._record_of = record_of
        self._numbers = dict[_Key, int]()
        for key in first:
            self.number_of(key)

    def number_of(self, key: _Key) -> int:
        if (number := self._numbers.get(key)) is None:
            self.records.append(self._record_of(key))
            number = self._numbers[key] = len(self.records) - 1
        return number


class ValueWriter:
    """Builds the tables of types and of attribute sets. A value that JSON lacks is tagged, as `{"dtype": "f32"}`."""

    def __init__(self, tensors: TensorWriter) -> None:
        self.types: Table[Type, schema.Type] = Table(self._type)
        self.attrs: list[dict[str, Any]] = [{}]
        self._tensors = tensors
        self._by_identity: dict[int, int] = {}
        self._by_text: dict[str, int] = {}

    def _type(self, type_: Type) -> schema.Type:
        if isinstance(type_, TensorType):
            shape = tuple(int(dim) if isinstance(dim, np.integer) else dim for dim in type_.shape)
            return schema.Type("tensor", type_.dtype.value, shape)
        if isinstance(type_, TupleType):
            return schema.Type("tuple", items=tuple(map(self.types.number_of, type_.items)))
        if isinstance(type_, ForeignType):
            return schema.Type("foreign", name=type_.name)
        return schema.Type("token" if type_ is TOKEN else "unknown")

    def number_of(self, attrs: Mapping[str, Any]) -> int:
        if not attrs:
            return 0
        if (number := self._by_identity.get(id(attrs))) is None:
            record = {key: self._value(value) for key, value in attrs.items()}
            # By their text, since 1 equals True.
            number = self._by_identity[id(attrs)] = self._by_text.setdefault(repr(record), len(self.attrs))
            if number == len(self.attrs):
                self.attrs.append(record)
        return number

    def _value(self, value: Any) -> Any:
        match value:
            case DType():
                return {"dtype": value.value}
            case np.generic():
                return self._value(value.item())
            case None | int() | str():
                return value
            case float():
                return {"float": repr(value)}
            case tuple():
                return [self._value(item) for item in value]
            case list():
                return {"list": [self._value(item) for item in value]}
            case dict():
                return {"map": [[self._value(key), self._value(item)] for key, item in value.items()]}
            case bytes():
                return {"bytes": value.hex()}
            case Tensor():
                return {"tensor": self._tensors.number_of(value, self.types.number_of(value.type))}
            case TensorType() | TupleType() | ForeignType():
                return {"type": self.types.number_of(value)}
        raise GkError(f"an attribute that is a {type(value).__name__} has no saved form")


class ValueReader:
    """Reads the tables of types, tensors and attribute sets that a ValueWriter built."""

    def __init__(self, record: schema.Trace, tensors: TensorReader) -> None:
        self.types = _types_of(record.types)
        self._tensors = [
            tensors.tensor(number, each, entry(self.types, each.type, "type"))
            for number, each in enumerate(record.tensors)
        ]
        self.attrs = [{key: self._value(value, 1) for key, value in each.items()} for each in record.attrs]

    def _value(self, value: Any, depth: int) -> Any:
        require_shallow(depth, "an attribute")
        try:
            match value:
                case None | int() | str():
                    return value
                case list():
                    return tuple(self._value(item, depth + 1) for item in value)
                case {"float": str(text)}:
                    return float(text)
                case {"dtype": str(name)}:
                    return DType(name)
                case {"list": list(items)}:
                    return [self._value(item, depth + 1) for item in items]
                case {"map": list(pairs)}:
                    return dict(self._value(pairs, depth - 1))
                case {"bytes": str(digits)}:
                    return bytes.fromhex(digits)
                case {"tensor": int(number)}:
                    return entry(self._tensors, number, "tensor")
                case {"type": int(number)}:
                    return entry(self.types, number, "type")
        except (TypeError, ValueError):
            pass
        raise Damaged("an attribute has a value of no known form")


def _types_of(records: Sequence[schema.Type]) -> list[Type]:
    types: list[Type] = []
    depths = list[int]()
    parts = list[int]()
    for record in records:
        types.append(_type_of(record, tuple(entry(types, item, "earlier type") for item in record.items)))
        depths.append(1 + max(map(depths.__getitem__, record.items), default=0))
        parts.append(1 + len(record.shape) + sum(map(parts.__getitem__, record.items)))
        require_shallow(depths[-1], "a type")
        if parts[-1] > MAX_TYPE_PARTS:
            raise Oversized(f"a type has more than {MAX_TYPE_PARTS:,} parts")
    return types


def _type_of(record: schema.Type, items: tuple[Type, ...]) -> Type:
    if record.kind == "tuple":
        return TupleType(items)
    if record.kind == "foreign":
        return ForeignType(record.name)
    if record.kind != "tensor":
        return TOKEN if record.kind == "token" else UNKNOWN
    if record.dtype is None:
        raise Damaged("a tensor's type has no dtype")
    return TensorType(DType(record.dtype), record.shape)
