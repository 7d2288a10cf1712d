"""Defining an operator by its expansion into primitives, which gives it types, a meaning and kernels."""

from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import Any, TypeAlias

from gkviewer.ir.types import UNKNOWN, DType, Shape, TensorType, TupleType, Type, refined
from gkviewer.ops.elementwise import Cast
from gkviewer.ops.operator import Expr, Kind, Operator
from gkviewer.ops.probing import probed
from gkviewer.support.errors import NeedsSizes

Expansion: TypeAlias = Callable[..., Expr | tuple[Expr, ...]]


def composite(
    name: str, kind: Kind = Kind.COMPOSITE, open_shape: Callable[..., Shape] | None = None, **traits: Any
) -> Callable[[Expansion], Operator]:
    """An expansion that writes ends its results with its Assigns. `traits` are fields of Operator.

    `open_shape` gives the results' shape from the inputs' types and the attributes, where symbols keep the expansion
    from telling it and its formula is none that `probed` finds.

    A LIBRARY operator stays whole through the passes, and is expanded only to be run.
    """

    def define(expand: Expansion) -> Operator:
        def of_expansion(*inputs: Type, **attrs: Any) -> Type:
            result = expand(*(Expr("Input", type=type_) for type_ in inputs), **attrs)
            return TupleType(tuple(item.type for item in result)) if isinstance(result, tuple) else result.type

        @lru_cache(maxsize=1024)
        def infer(*inputs: Type, **attrs: Any) -> Type:
            try:
                return of_expansion(*inputs, **attrs)
            except NeedsSizes:
                found = probed(partial(of_expansion, **attrs), inputs)
            return _with_shape(found, open_shape(*inputs, **attrs)) if open_shape and found is not UNKNOWN else found

        fields: dict[str, Any] = {"infer": infer, **traits}
        return Operator(name, kind, expand=expand, **fields)

    return define


def _with_shape(type_: Type, shape: Shape) -> Type:
    """Each tensor, with its unknown sizes taken from `shape`."""
    if isinstance(type_, TupleType):
        return TupleType(tuple(_with_shape(item, shape) for item in type_.items))
    return refined(type_, TensorType(type_.dtype, shape)) if isinstance(type_, TensorType) else type_


def converted(x: Expr, dtype: DType) -> Expr:
    return x if x.dtype == dtype else Cast(x, to=dtype)


def in_full_precision(expand: Expansion) -> Expansion:
    """Works on 16-bit floats in f32, and rounds the results once, to the first input's dtype."""

    @wraps(expand)
    def widened(*inputs: Expr, **attrs: Any) -> Expr | tuple[Expr, ...]:
        wide = [converted(x, x.dtype.widened) if isinstance(x.type, TensorType) else x for x in inputs]
        result = expand(*wide, **attrs)
        items = result if isinstance(result, tuple) else (result,)
        narrow = tuple(converted(item, inputs[0].dtype) if item.dtype.is_float else item for item in items)
        return narrow if isinstance(result, tuple) else narrow[0]

    return widened
