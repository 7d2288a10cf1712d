"""Arithmetic on sizes that are not known yet, such as `past + 1` or `12*batch`.

A size is a number, None, or text. The text is a polynomial in one fixed spelling, so two sizes that are spelled alike
are equal. Its *factors* are symbols, and parts that cannot be multiplied out: `(n + 1)//2`, `min(512, n)`, `max(a, b)`.
"""

import ast
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache, reduce
from types import MappingProxyType
from typing import TypeAlias

from gkviewer.ir.types import Dim

_Polynomial: TypeAlias = Mapping[tuple[str, ...], int]
"""Each term's coefficient, by its sorted factors."""
MAX_LENGTH = 120
"""A longer size would tell a reader nothing, and is taken as unknown."""


def _factor(text: str) -> _Polynomial:
    return {(text,): 1}


def _added(a: _Polynomial, b: _Polynomial, sign: int = 1) -> _Polynomial:
    terms = {factors: a.get(factors, 0) + sign * b.get(factors, 0) for factors in (*a, *b)}
    return {factors: times for factors, times in terms.items() if times}


def _multiplied(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    terms = ({tuple(sorted(f + g)): m * n} for f, m in a.items() for g, n in b.items())
    return reduce(_added, terms, dict[tuple[str, ...], int]())


def _from_syntax(node: ast.expr) -> _Polynomial:
    match node:
        case ast.Constant(int(number)):
            return _terms(number)
        case ast.UnaryOp(ast.USub(), operand):
            return _added({}, _from_syntax(operand), -1)
        case ast.BinOp(left, ast.Add() | ast.Sub() as op, right):
            return _added(_from_syntax(left), _from_syntax(right), 1 if isinstance(op, ast.Add) else -1)
        case ast.BinOp(left, ast.Mult(), right):
            return _multiplied(_from_syntax(left), _from_syntax(right))
    return _factor(ast.unparse(node).replace(" // ", "//"))


def _syntax(text: str) -> ast.expr | None:
    try:
        return ast.parse(text, mode="eval").body if len(text) <= MAX_LENGTH else None
    except (SyntaxError, ValueError):
        return None


@lru_cache(maxsize=4096)
def _terms(size: int | str) -> _Polynomial:
    if isinstance(size, int):
        return MappingProxyType({(): size} if size else {})
    syntax = None if size.isidentifier() else _syntax(size)
    if syntax is None:  # a file may call a size anything, and quotes keep that one factor
        return MappingProxyType(_factor(size if size.isidentifier() else repr(size)))
    return MappingProxyType(_from_syntax(syntax))


def _spelled(terms: _Polynomial) -> Dim:
    if not any(terms):
        return terms.get((), 0)
    if len(terms) == 1 and set(terms.values()) == {1} and len(factors := next(iter(terms))) == 1:
        return str(ast.literal_eval(factors[0])) if factors[0][0] in "'\"" and "//" not in factors[0] else factors[0]
    text = ""
    for factors in sorted(terms, key=lambda each: (not each, terms[each] < 0, each)):
        times = terms[factors]
        parts = [str(abs(times))] if abs(times) != 1 or not factors else []
        is_alone = not parts and len(factors) == 1 and (times > 0 or text)
        parts += [f"({each})" if "//" in each and not is_alone else each for each in factors]
        text += (" - " if times < 0 else " + ") + "*".join(parts)
    text = text[3:] if text[1] == "+" else f"-{text[3:]}"
    return text if len(text) <= MAX_LENGTH else None


def total(*sizes: Dim) -> Dim:
    known = [size for size in sizes if size is not None]
    if len(known) < len(sizes):
        return None
    changing = [size for size in known if size != 0]
    return changing[0] if len(changing) == 1 else _spelled(reduce(_added, map(_terms, known), _terms(0)))


def difference(a: Dim, b: Dim) -> Dim:
    return total(a, product(-1, b))


def product(*sizes: Dim) -> Dim:
    numbers = [size for size in sizes if isinstance(size, int)]
    if len(numbers) == len(sizes):
        return math.prod(numbers)
    known = [size for size in sizes if size is not None]
    if len(known) < len(sizes):
        return None
    changing = [size for size in known if size != 1]
    return changing[0] if len(changing) == 1 else _spelled(reduce(_multiplied, map(_terms, known), _terms(1)))


def floor_quotient(a: Dim, b: Dim) -> Dim:
    if a is None or b is None or b == 0:
        return None
    if b == 1 or a == b:
        return a if b == 1 else 1
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    if (exact := _exact_quotient(_terms(a), _terms(b))) is not None:
        return _spelled(exact)
    text = "//".join(
        str(size) if isinstance(size, int) or size.isidentifier() else f"({_inner(size)})" for size in (a, b)
    )
    return text if len(text) <= MAX_LENGTH else None


def _inner(size: int | str) -> str:
    """As it stands within a longer size."""
    return repr(size) if isinstance(size, str) and _syntax(size) is None else str(size)


def _exact_quotient(a: _Polynomial, b: _Polynomial) -> _Polynomial | None:
    """By long division. None if something is left over."""
    if not b:
        return None

    def leading(terms: _Polynomial) -> tuple[str, ...]:
        return min(terms, key=lambda factors: (-len(factors), factors))

    divisor = leading(b)
    result: _Polynomial = {}
    while a:
        factors = leading(a)
        if Counter(divisor) - Counter(factors) or a[factors] % b[divisor]:
            return None
        term = {tuple(sorted((Counter(factors) - Counter(divisor)).elements())): a[factors] // b[divisor]}
        result = _added(result, term)
        a = _added(a, _multiplied(term, b), -1)
    return result


def is_never_negative(size: Dim) -> bool:
    """True only where that is plain to see, since no symbol is negative."""
    if size is None:
        return False
    return all(times > 0 and not any("-" in each for each in factors) for factors, times in _terms(size).items())


def is_at_least(a: Dim, b: Dim) -> bool:
    """True only where that is plain to see."""
    if is_never_negative(difference(a, b)) or (a is not None and a == b):
        return True
    return any(is_at_least(a, each) for each in _arguments(b, "min")) or any(
        is_at_least(each, b) for each in _arguments(a, "max")
    )


def _arguments(size: Dim, function: str) -> list[Dim]:
    if not (isinstance(size, str) and size.startswith(function)):
        return []
    match _syntax(size):
        case ast.Call(ast.Name(name), arguments) if name == function:
            return [_spelled(_from_syntax(each)) for each in arguments]
    return []


def _extreme(function: str, sizes: Iterable[Dim]) -> Dim:
    text = f"{function}({', '.join(sorted(_inner(size) for size in sizes if size is not None))})"
    return text if None not in sizes and len(text) <= MAX_LENGTH else None


def larger(a: Dim, b: Dim) -> Dim:
    if is_at_least(a, b):
        return a
    return b if is_at_least(b, a) else _extreme("max", (a, b))


def smaller(a: Dim, b: Dim) -> Dim:
    if is_at_least(a, b):
        return b
    return a if is_at_least(b, a) else _extreme("min", (a, b))


def factors_of(size: Dim) -> list[str]:
    return [] if size is None else [factor for term in _terms(size) for factor in term]


def evaluated(size: Dim, values: Mapping[str, int]) -> int:
    """From a value for each of its factors."""
    assert size is not None
    return sum(times * math.prod(values[factor] for factor in term) for term, times in _terms(size).items())


def substituted(size: Dim, symbols: Mapping[str, int]) -> Dim:
    """The size with these symbols bound. It is unknown if one of them lies within a part that is not multiplied out."""
    if not isinstance(size, str):
        return size
    if size in symbols:
        return symbols[size]
    factors = set(factors_of(size))
    if any(symbol in each for each in factors if not each.isidentifier() for symbol in symbols):
        return None
    if factors.isdisjoint(symbols):
        return size
    return total(*(product(times, *(symbols.get(each, each) for each in term)) for term, times in _terms(size).items()))
