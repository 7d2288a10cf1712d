"""Defining an operator by its expansion into primitives, which gives it types, a meaning and kernels."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeAlias

from gkviewer.ir.types import DType, TensorType, TupleType, Type
from gkviewer.ops.elementwise import Cast
from gkviewer.ops.operator import Expr, Kind, Operator

Expansion: TypeAlias = Callable[..., Expr | tuple[Expr, ...]]


def composite(name: str, writes: tuple[int, ...] = (), sealed: bool = False) -> Callable[[Expansion], Operator]:
    """An expansion that writes returns its Assigns, in the order of `writes`."""

    def define(expand: Expansion) -> Operator:
        @lru_cache(maxsize=1024)
        def infer(*inputs: Type, **attrs: Any) -> Type:
            result = expand(*(Expr("Input", type=type_) for type_ in inputs), **attrs)
            return TupleType(tuple(item.type for item in result)) if isinstance(result, tuple) else result.type

        return Operator(name, Kind.COMPOSITE, infer, expand=expand, writes=writes, sealed=sealed)

    return define


def converted(x: Expr, dtype: DType) -> Expr:
    return x if x.dtype == dtype else Cast(x, to=dtype)


def in_full_precision(expand: Expansion) -> Expansion:
    """Works on 16-bit floats in f32, and rounds the results once, to the first input's dtype."""

    @wraps(expand)
    def widened(*inputs: Expr, **attrs: Any) -> Expr | tuple[Expr, ...]:
        wide = [converted(x, x.dtype.widened) if isinstance(x.type, TensorType) else x for x in inputs]
        result = expand(*wide, **attrs)
        if isinstance(result, tuple):
            return tuple(converted(item, inputs[0].dtype) for item in result)
        return converted(result, inputs[0].dtype)

    return widened
