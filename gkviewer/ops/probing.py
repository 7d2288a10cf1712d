"""The type of an operator whose expansion needs sizes, found by trying stand-ins for the sizes that are missing."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations_with_replacement, repeat
from random import Random

from gkviewer.ir.sizes import evaluated, factors_of, product, total
from gkviewer.ir.types import UNKNOWN, Dim, TensorType, TupleType, Type, with_dims
from gkviewer.support.errors import IllTyped

# From 1 to huge, so that a size which is clamped at either end is not taken for a constant or a symbol.
_UNITS = (1, 2, 48, 240, 3 * 2**26)
_TRIALS_FOR_A_FORMULA = len(_UNITS) - 1
_UNNAMED = "_unnamed_size_"


def probed(infer: Callable[..., Type], inputs: Sequence[Type]) -> Type:
    """Calls a type rule with several sets of sizes. A result's size that always equals a simple formula is that."""
    placeholders: list[Dim] = []

    def with_name(dim: Dim) -> Dim:
        if dim is not None:
            return dim
        placeholders.append(f"{_UNNAMED}{len(placeholders)}")
        return placeholders[-1]

    named = [with_dims(type_, with_name) for type_ in inputs]
    given: dict[Dim, None] = {}
    for type_ in named:
        with_dims(type_, lambda dim: given.setdefault(dim) if isinstance(dim, str) else None)
    symbols = list(dict.fromkeys(factor for size in given for factor in factors_of(size)))
    # Two symbols may have to be equal, so where distinct sizes fail, equal ones are tried.
    for spread in (1, 0):
        trials = []
        for trial, unit in enumerate(_UNITS):
            # The ratios follow no pattern, or one formula could pass for another.
            ratios = Random(trial).sample(range(1, 4 * len(symbols) + 2), len(symbols)) if spread else repeat(trial)
            values = {symbol: unit * ratio if trial else 1 for symbol, ratio in zip(symbols, ratios, strict=False)}
            sizes: dict[Dim, int] = {size: evaluated(size, values) for size in given}
            with suppress(IllTyped):
                if min(sizes.values(), default=0) >= 0:
                    trials.append((sizes, infer(*_bound(named, sizes))))
        if len(trials) > 1:
            general = _generalised([sizes for sizes, _ in trials], [result for _, result in trials], bool(spread))
            return with_dims(general, lambda dim: None if isinstance(dim, str) and _UNNAMED in dim else dim)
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
        return (
            next((formula for formula, values in _formulas(trials, sizes) if values == sizes), None)
            if distinct
            else None
        )

    return TensorType(tensors[0].dtype, tuple(map(dimension, zip(*(tensor.shape for tensor in tensors), strict=True))))


def _formulas(trials: Sequence[dict[Dim, int]], wanted: tuple[Dim, ...]) -> Iterator[tuple[Dim, tuple[int, ...]]]:
    """The simplest first, each with its value in each trial."""
    columns = {size: tuple(trial[size] for trial in trials) for size in trials[0]}
    yield from columns.items()
    first, second = wanted[:2]
    if len(trials) < _TRIALS_FOR_A_FORMULA or not (isinstance(first, int) and isinstance(second, int)):
        return
    for (a, left), (b, right) in combinations_with_replacement(columns.items(), 2):
        yield total(a, b), tuple(map(operator.add, left, right))
        yield product(a, b), tuple(map(operator.mul, left, right))
    for size, values in columns.items():
        if values[0] != values[1]:
            slope = (second - first) // (values[1] - values[0])
            offset = first - slope * values[0]
            yield total(product(slope, size), offset), tuple(slope * value + offset for value in values)
