"""What an operator is, and the expressions that calling one builds."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

from gkviewer.ir.graph import post_order
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import UNKNOWN, DType, Shape, TensorType, TupleType, Type, as_tensor
from gkviewer.support.errors import IllTyped


class Kind(Enum):
    SOURCE = auto()  # inputs, parameters, constants, the first token
    STRUCTURAL = auto()  # tuples, ordering, Load, Output
    VIEW = auto()  # the same elements under another shape, which costs nothing
    ELEMENTWISE = auto()
    DATA_MOVEMENT = auto()  # each result element is one input element
    REDUCE = auto()
    LIBRARY = auto()
    COMPOSITE = auto()  # defined by its expansion
    DYNAMIC = auto()  # waits for sizes, or for settings that are computed
    CONTROL = auto()  # calls, branches and loops
    OPAQUE = auto()  # has no meaning here: drawn, worked around, and refused by a run


OPERATORS: dict[str, Operator] = {}
_UNCHECKED = ContextVar("unchecked", default=False)


@contextmanager
def unchecked(on: bool = True) -> Iterator[None]:
    """Within the block, an ill-typed call builds an expression of unknown type, and is left for the verifier."""
    earlier = _UNCHECKED.set(on)
    try:
        yield
    finally:
        _UNCHECKED.reset(earlier)


@dataclass(frozen=True, eq=False)
class Operator:
    """Every callback takes the inputs by position and the attributes by keyword."""

    name: str
    kind: Kind
    infer: Callable[..., Type] | None = None
    """The type rule. None where the file states the type."""
    numpy: Callable[..., Any] | None = None
    c: Callable[[DType], str] | None = None
    """For the inputs' common dtype, a C expression over {0}, {1}, … {t} is that dtype."""
    source_index: Callable[..., Sequence[Any]] | None = None
    """For a MOVE: from the input's shape and a result element's coordinates, the input's coordinates."""
    identity: Callable[[DType], float | int] | None = None
    """For a REDUCE: the result over no elements."""
    expand: Callable[..., Expr | tuple[Expr, ...]] | None = None
    commutative: bool = False
    writes: tuple[int, ...] = ()
    """The inputs that are parameters written in place. Its last results are their new values, in this order."""
    sealed: bool = False
    """Its expansion stays one kernel of its own."""

    deterministic: bool = True
    """Whether its result depends on its inputs alone. If not, it is never folded or merged."""

    def __post_init__(self) -> None:
        OPERATORS.setdefault(self.name, self)

    @cached_property
    def without_writes(self) -> Operator:
        """What it is on a node with `is_ref=False`, which only returns the new values."""
        return replace(self, writes=())

    @cached_property
    def computes(self) -> bool:
        return self.kind not in (Kind.SOURCE, Kind.STRUCTURAL, Kind.VIEW)

    @cached_property
    def may_have_effect(self) -> bool:
        return bool(self.writes) or self.kind in (Kind.OPAQUE, Kind.CONTROL)

    @cached_property
    def fusable(self) -> bool:
        return self.kind in (Kind.ELEMENTWISE, Kind.DATA_MOVEMENT, Kind.REDUCE)

    @cached_property
    def can_join_kernel(self) -> bool:
        """Whether it can be part of a kernel."""
        return self.fusable or self.kind in (Kind.VIEW, Kind.LIBRARY, Kind.COMPOSITE)

    @cached_property
    def _signature(self) -> inspect.Signature | None:
        definition = self.expand or self.infer
        return inspect.signature(definition) if definition else None

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        parameters = self._signature.parameters.values() if self._signature else ()
        return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is not p.empty}

    def complete(self, attrs: Mapping[str, Any]) -> dict[str, Any]:
        """`attrs` with the defaults filled in, and lists as tuples."""
        return self._defaults | ({key: _frozen(value) for key, value in attrs.items()} if attrs else {})

    def result_type(self, inputs: Sequence[Type], attrs: Mapping[str, Any]) -> Type:
        if self.infer is None:
            return UNKNOWN
        try:
            return self.infer(*inputs, **attrs) if attrs else _inferred(self.infer, *inputs)
        except (IllTyped, TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
            if any(map(_has_unknown, inputs)):
                return UNKNOWN
            if isinstance(error, IllTyped):
                raise type(error)(f"{self.name} {error}") from None
            raise IllTyped(f"{self.name} {self._misuse(inputs, attrs)}") from error

    def require_fitting(self, inputs: Sequence[Type], attrs: Mapping[str, Any]) -> None:
        """`result_type` lets even a wrong number of inputs pass if the type of one is unknown."""
        try:
            if self._signature:
                self._signature.bind(*inputs, **attrs)
        except TypeError:
            raise IllTyped(f"{self.name} {self._misuse(inputs, attrs)}") from None

    def _misuse(self, inputs: Sequence[Type], attrs: Mapping[str, Any]) -> str:
        assert self._signature is not None
        try:
            self._signature.bind(*inputs, **attrs)
        except TypeError as error:
            return f"takes ({', '.join(self._signature.parameters)}): {error}"
        given = [*map(str, inputs), *(f"{key}={value!r}" for key, value in attrs.items())]
        return f"cannot take ({', '.join(given)})"

    def __call__(self, *args: Operand, **attrs: Any) -> Expr:
        if any(isinstance(arg, Expr) and arg.is_pattern for arg in args):
            holes = tuple(arg if isinstance(arg, Expr) else constant(arg, DType.F64) for arg in args)
            return Expr(self.name, holes, UNKNOWN, {key: _frozen(value) for key, value in attrs.items()}, True)
        operands = tuple(arg if isinstance(arg, Expr) else Expr.number(arg, args) for arg in args)
        attrs = self.complete(attrs)
        type_of = self._type_if_any if _UNCHECKED.get() else self.result_type
        return Expr(self.name, operands, type_of([operand.type for operand in operands], attrs), attrs)

    def _type_if_any(self, inputs: Sequence[Type], attrs: Mapping[str, Any]) -> Type:
        try:
            with unchecked(False):  # a composite's type rule runs its expansion, and the answer is cached
                return self.result_type(inputs, attrs)
        except IllTyped:
            return UNKNOWN


@lru_cache(maxsize=4096)
def _inferred(infer: Callable[..., Type], *inputs: Type) -> Type:
    """Most nodes have no attributes, and their types come again in every layer."""
    return infer(*inputs)


def _has_unknown(type_: Type) -> bool:
    return any(map(_has_unknown, type_.items)) if isinstance(type_, TupleType) else type_ == UNKNOWN


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def constant(value: Tensor | float, dtype: DType = DType.F32, shape: Shape = ()) -> Expr:
    tensor = value if isinstance(value, Tensor) else Tensor.filled(TensorType(dtype, shape), value)
    return Expr("Const", (), tensor.type, {"value": tensor})


def _binary(name: str, swapped: bool = False) -> Callable[[Expr, Operand], Expr]:
    def method(self: Expr, other: Operand) -> Expr:
        return OPERATORS[name](other, self) if swapped else OPERATORS[name](self, other)

    return method


class Expr:
    """Operators applied to values, outside any graph: a replacement, an expansion or, with holes, a pattern."""

    def __init__(
        self,
        op: str,
        args: tuple[Expr, ...] = (),
        type: Type = UNKNOWN,
        attrs: Mapping[str, Any] | None = None,
        is_pattern: bool = False,
    ) -> None:
        self.op = op
        self.args = args
        self.type = type
        self.attrs = attrs or {}
        self.is_pattern = is_pattern

    @staticmethod
    def number(value: float, siblings: Iterable[Operand]) -> Expr:
        """A bare number takes the dtype of the tensors beside it, where that can hold it."""
        if not isinstance(value, int | float | np.number):
            raise IllTyped(f"needs a number, not {value!r}")
        dtypes = [s.type.dtype for s in siblings if isinstance(s, Expr) and isinstance(s.type, TensorType)]
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            raise IllTyped("an integer must fit 64 bits")
        for dtype in dtypes:
            if dtype.is_float:
                return constant(value, dtype)
        for dtype in dtypes:
            if dtype is not DType.BOOL and isinstance(value, int):
                limits = np.iinfo(dtype.numpy)
                if not limits.min <= value <= limits.max:
                    raise IllTyped(f"{value} does not fit {dtype}")
                return constant(value, dtype)
        return constant(value, DType.BOOL if isinstance(value, bool) else DType.F32)

    @property
    def tensor(self) -> TensorType:
        return as_tensor(self.type)

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def rank(self) -> int:
        return self.tensor.rank

    @property
    def dims(self) -> tuple[int, ...]:
        return self.tensor.dims

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    __add__ = _binary("Add")
    __radd__ = _binary("Add", swapped=True)
    __sub__ = _binary("Sub")
    __rsub__ = _binary("Sub", swapped=True)
    __mul__ = _binary("Mul")
    __rmul__ = _binary("Mul", swapped=True)
    __truediv__ = _binary("Div")
    __rtruediv__ = _binary("Div", swapped=True)

    def __neg__(self) -> Expr:
        return OPERATORS["Neg"](self)


class Ref(Expr):
    """A node that is already in the graph."""

    def __init__(self, node: Node) -> None:
        super().__init__(node.op, (), node.type, node.attrs)
        self.node = node


Operand: TypeAlias = Expr | float


def subexpressions(results: Iterable[Expr]) -> list[Expr]:
    """Each expression once, after its arguments."""
    return post_order(results, lambda expr: expr.args)


def operator_of(node: Node) -> Operator:
    operator = OPERATORS[node.op]
    return operator.without_writes if operator.writes and not node.attrs.get("is_ref", True) else operator


def underlying_operator(node: Node) -> Operator:
    """For a Dynamic node, the operator that it stands for; for any other, its own."""
    return OPERATORS[node.attrs["op"]] if node.op == "Dynamic" else operator_of(node)
