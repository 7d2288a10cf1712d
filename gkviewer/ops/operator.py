"""What an operator is, and the expressions that calling one builds."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import KW_ONLY, InitVar, dataclass, replace
from enum import Enum, auto
from functools import cached_property, lru_cache
from types import NoneType
from typing import Any, NamedTuple, TypeAlias, get_args

import numpy as np

from gkviewer.ir.graph import post_order
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import UNKNOWN, Dim, DType, Shape, TensorType, TupleType, Type, as_tensor
from gkviewer.support.errors import GkError, IllTyped


class Kind(Enum):
    """How an operator runs, which also decides whether it can be fused."""

    SOURCE = auto()  # inputs, parameters, constants, the first token
    STRUCTURAL = auto()  # tuples, ordering, Load, Output
    VIEW = auto()  # the same elements under another shape, which costs nothing
    ELEMENTWISE = auto()
    DATA_MOVEMENT = auto()  # each result element is one input element
    REDUCE = auto()
    LIBRARY = auto()  # is never fused: it has launches of its own, or runs on the host
    COMPOSITE = auto()  # defined by its expansion
    DYNAMIC = auto()  # waits for sizes, or for attributes that are computed
    CONTROL = auto()  # calls, branches and loops
    OPAQUE = auto()  # has no meaning here: drawn, worked around, and refused by a run


class Lowering(Enum):
    """The hand-written code generators. They live in higher layers, so a definition can only name one."""

    # For LIBRARY primitives, in runtime/lowering.py.
    GEMM = auto()
    SCAN = auto()
    SCATTER = auto()
    # For DATA_MOVEMENT primitives that no `source_index` can describe, in codegen/plan.py.
    IOTA = auto()
    GATHER = auto()
    PAD = auto()


class Indices(NamedTuple):
    """Says that one input of an operator holds indices, so that generated inputs can be kept in range."""

    axis_sizes: Callable[..., Sequence[Dim]]
    """From the input types and the attributes: the sizes of the axes that they index."""
    slot: int = 1
    counts_from_end: bool = True
    """Whether a negative index is valid."""
    is_lookup: bool = True
    """Whether they are ids or labels, for which generated values should span the whole axis."""


FIRST_INPUT = slice(1)
ALL_INPUTS = slice(None)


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
    """The one definition of an operator: its type rule, its meaning, and all that passes and backends ask about it.

    Creating one adds it to OPERATORS. A primitive needs `infer` and `numpy`, and gives one tensor. With only those its
    kind must be LIBRARY, and every device runs it on the host. Every other field is optional, with a safe default.
    Callbacks take the inputs by position and the attributes by keyword.
    """

    name: str
    kind: Kind
    infer: Callable[..., Type] | None = None
    """The type rule. Its keyword-only parameters declare the attributes. None where the file states the type."""
    numpy: Callable[..., Any] | None = None
    """Its meaning. Results are converted and broadcast to the types that `infer` gives."""
    _: KW_ONLY
    expand: Callable[..., Expr | tuple[Expr, ...]] | None = None
    """The same computation in terms of other operators. `@composite` sets it."""

    # Shape inference
    partial_type: Callable[..., Type] | None = None
    """A type rule for a Dynamic node, whose attributes may hold symbols and None. Without one, its type is unknown."""
    min_inputs: int = 0
    """Checked by the verifier, for an operator with no type rule."""

    # Rewriting
    commutative: bool = False
    deterministic: bool = True
    """Whether its result depends on its inputs alone. If not, it is never folded or merged."""
    writes: tuple[int, ...] = ()
    """The inputs that are parameters written in place. Its last results are their new values, in this order."""
    sealed: bool = False
    """Whether its expansion stays one kernel, which fuses with nothing else."""
    is_no_op: Callable[..., bool] | None = None
    """Whether it returns its only input unchanged. Asked only when the result has the type of that input."""

    # Code generation
    c: Callable[[DType], str] | None = None
    """For ELEMENTWISE and REDUCE: from the inputs' common dtype, an expression over {0}, {1}, … in C and CUDA.

    In it, {t} is that dtype's name, {T} its C type, and {U} an unsigned type at least as wide.
    """
    source_index: Callable[..., Sequence[Any]] | None = None
    """For DATA_MOVEMENT: from the input's shape and a result element's coordinates, the input's coordinates."""
    identity: Callable[[DType], float | int] | None = None
    """For REDUCE: the result over no elements."""
    lowering: Lowering | None = None
    instructions: int = 1
    """About how many GPU instructions one element takes, for the cost model."""
    smooth: bool = False
    """Whether a small error in an operand stays a small error. Floor, Sqrt, Exp or a comparison can make it large."""
    exact: bool = False
    """Whether its float result never needs rounding, as for Neg or Maximum. The verdict allows it no error."""

    # Generating inputs
    positive_inputs: tuple[int, ...] = ()
    """The inputs that should be between 0 and 1, such as a variance or a decay rate."""
    keeps_sign: bool = False
    """Whether positive inputs give a positive result."""
    copied_inputs: slice | None = None
    """The inputs whose elements may appear unchanged in the result. For VIEW and DATA_MOVEMENT the first is implied."""
    indices: Indices | None = None

    is_variant: InitVar[bool] = False
    """True for a changed copy of a registered operator."""

    def __post_init__(self, is_variant: bool) -> None:
        if is_variant:
            return
        if self.name in OPERATORS:
            raise GkError(f"the operator {self.name} is defined twice")
        is_primitive = self.fusable or (self.kind is Kind.LIBRARY and self.expand is None)
        if is_primitive and not (self.infer and self.numpy):
            raise GkError(f"the primitive {self.name} needs a type rule, `infer`, and a meaning, `numpy`")
        if self.fusable and not (self.c or self.source_index or self.lowering):
            needed = "source_index" if self.kind is Kind.DATA_MOVEMENT else "c"
            raise GkError(f"{self.name} needs `{needed}` to be fused; as Kind.LIBRARY it would run on the host")
        OPERATORS[self.name] = self

    @cached_property
    def without_writes(self) -> Operator:
        """The operator of a node with `is_ref=False`, which only returns the new values."""
        return replace(self, writes=(), is_variant=True)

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
        """Whether a node of it may carry a kernel label."""
        return self.fusable or self.kind in (Kind.VIEW, Kind.LIBRARY, Kind.COMPOSITE)

    @cached_property
    def signature(self) -> inspect.Signature | None:
        definition = self.expand or self.infer
        return inspect.signature(definition, eval_str=True) if definition else None

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        parameters = self.signature.parameters.values() if self.signature else ()
        return {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is not p.empty}

    @cached_property
    def scalar_attrs(self) -> frozenset[str]:
        """The attributes that are annotated as one number. A tensor that gives any other is read as a tuple."""
        parameters = self.signature.parameters.values() if self.signature else ()
        scalars = (int, float, bool, NoneType)
        return frozenset(
            parameter.name
            for parameter in parameters
            if parameter.annotation in scalars
            or (NoneType in get_args(parameter.annotation) and set(get_args(parameter.annotation)) <= set(scalars))
        )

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
        """Checks the number of inputs and the attributes' names, which `result_type` skips if a type is unknown."""
        try:
            if self.signature:
                self.signature.bind(*inputs, **attrs)
        except TypeError:
            raise IllTyped(f"{self.name} {self._misuse(inputs, attrs)}") from None

    def require_matchable(self, inputs: int, attrs: Mapping[str, Any], more_inputs: bool) -> None:
        """As `require_fitting`, for a pattern. It may leave out any attribute and, with `more_inputs`, any input."""
        if self.signature is None:
            return
        parameters = self.signature.parameters.values()
        omitted = {p.name: None for p in parameters if p.kind is p.KEYWORD_ONLY}
        bind = self.signature.bind_partial if more_inputs else self.signature.bind
        try:
            bind(*[UNKNOWN] * inputs, **{**omitted, **attrs})
        except TypeError as error:
            raise IllTyped(f"{self.name} takes ({', '.join(self.signature.parameters)}): {error}") from None

    def _misuse(self, inputs: Sequence[Type], attrs: Mapping[str, Any]) -> str:
        assert self.signature is not None
        try:
            self.signature.bind(*inputs, **attrs)
        except TypeError as error:
            return f"takes ({', '.join(self.signature.parameters)}): {error}"
        given = [*map(str, inputs), *(f"{key}={value!r}" for key, value in attrs.items())]
        return f"cannot take ({', '.join(given)})"

    def __call__(self, /, *args: Operand, **attrs: Any) -> Expr:
        if any(isinstance(arg, Expr) and arg.is_pattern for arg in args):
            holes = tuple(arg if isinstance(arg, Expr) else constant(_checked_number(arg), DType.F64) for arg in args)
            wanted = {key: _frozen(value) for key, value in attrs.items()}
            return Expr(self.name, holes, UNKNOWN, wanted, is_pattern=True)
        return self.apply(tuple(arg if isinstance(arg, Expr) else Expr.number(arg, args) for arg in args), attrs)

    def apply(self, operands: tuple[Expr, ...], attrs: Mapping[str, Any]) -> Expr:
        """As a call, and quicker, where no operand is a number or a pattern."""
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
    """A cached type rule. Most nodes have no attributes, and their types repeat in every layer."""
    return infer(*inputs)


def _has_unknown(type_: Type) -> bool:
    return any(map(_has_unknown, type_.items)) if isinstance(type_, TupleType) else type_ == UNKNOWN


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _checked_number(value: float) -> float:
    if not isinstance(value, int | float | np.number):
        raise IllTyped(f"needs a number, not {value!r}")
    return value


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
        """A Python number as a constant. It takes the dtype of the tensors beside it, where that can hold it."""
        _checked_number(value)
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
    """An expression that stands for a node which is already in the graph."""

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
