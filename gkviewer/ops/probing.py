"""The type of an operator whose expansion needs sizes, found by trying stand-ins for the sizes that are missing."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from gkviewer.ir.types import UNKNOWN, Dim, TensorType, TupleType, Type, with_dims
from gkviewer.support.errors import IllTyped

# From 1 to huge, so that a size which is clamped at either end is not taken for a constant or a symbol.
_UNITS = (1, 2, 48, 240, 3 * 2**26)


def probed(infer: Callable[..., Type], inputs: Sequence[Type]) -> Type:
    """Calls a type rule with several sets of sizes. A result dimension that always equals one symbol's size is that."""
    placeholders: list[Dim] = []

    def with_name(dim: Dim) -> Dim:
        if dim is not None:
            return dim
        placeholders.append(f"\0{len(placeholders)}")
        return placeholders[-1]

    named = [with_dims(type_, with_name) for type_ in inputs]
    symbols: dict[Dim, None] = {}
    for type_ in named:
        with_dims(type_, lambda dim: symbols.setdefault(dim) if isinstance(dim, str) else None)
    # Two symbols may have to be equal, so where distinct sizes fail, equal ones are tried.
    for spread in (1, 0):
        trials = []
        for trial, unit in enumerate(_UNITS):
            # The ratios differ from trial to trial, or half of one symbol could pass for another.
            sizes: dict[Dim, int] = {s: unit * (trial + spread * n) if trial else 1 for n, s in enumerate(symbols)}
            with suppress(IllTyped):
                trials.append((sizes, infer(*_bound(named, sizes))))
        if len(trials) > 1:
            general = _generalised([sizes for sizes, _ in trials], [result for _, result in trials], bool(spread))
            return with_dims(general, lambda dim: None if dim in placeholders else dim)
    return UNKNOWN


def _bound(types: Sequence[Type], sizes: dict[Dim, int]) -> list[Type]:
    return [with_dims(type_, lambda dim: sizes.get(dim, dim)) for type_ in types]


def _generalised(trials: Sequence[dict[Dim, int]], results: Sequence[Type], distinct: bool) -> Type:
    """One type for the results of all trials. Symbols can be told apart only if their sizes were `distinct`."""
    tuples = [result.items for result in results if isinstance(result, TupleType)]
    if tuples and len(set(map(len, tuples))) == 1:
        return TupleType(tuple(_generalised(trials, items, distinct) for items in zip(*tuples, strict=True)))
    tensors = [result for result in results if isinstance(result, TensorType)]
    if len({tensor.rank for tensor in tensors}) != 1:
        return UNKNOWN

    def dimension(sizes: tuple[Dim, ...]) -> Dim:
        if len(set(sizes)) == 1:
            return sizes[0]
        alike = (symbol for symbol in trials[0] if tuple(trial[symbol] for trial in trials) == sizes)
        return next(alike, None) if distinct else None

    return TensorType(tensors[0].dtype, tuple(map(dimension, zip(*(tensor.shape for tensor in tensors), strict=True))))
