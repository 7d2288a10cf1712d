"""Arithmetic on sizes that are not known yet, such as `past + 1` or `12*batch`.

A size is a number, None, or text. The text is a polynomial in one fixed spelling, so two sizes that are spelled alike
are equal. Its *factors* are symbols, and parts that cannot be multiplied out: `(n + 1)//2`, `min(512, n)`, `max(a, b)`.
A file may call a size anything, such as `batch size` or `seq-len`. That is one symbol, and has quotes within a formula.
"""

import ast
import keyword
import math
import re
import warnings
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
_HYPHEN = re.compile(r"\w-[^\W\d]")
"""It joins the words of a name, where a minus would have spaces."""


def _factor(text: str) -> _Polynomial:
    return {(text,): 1}


def _added(a: _Polynomial, b: _Polynomial, sign: int = 1) -> _Polynomial:
    terms = {factors: a.get(factors, 0) + sign * b.get(factors, 0) for factors in (*a, *b)}
    return {factors: times for factors, times in terms.items() if times}


def _multiplied(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    terms = ({tuple(sorted(f + g)): m * n} for f, m in a.items() for g, n in b.items())
    return reduce(_added, terms, dict[tuple[str, ...], int]())


def _is_formula(node: ast.expr) -> bool:
    """Whether it is made only of what this module writes."""
    match node:
        case ast.Name():
            return True
        case ast.Constant(value):
            return type(value) in (int, str)
        case ast.UnaryOp(ast.USub(), operand):
            return _is_formula(operand)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv(), right):
            return _is_formula(left) and _is_formula(right)
        case ast.Call(ast.Name("min" | "max"), [first, second], []):
            return _is_formula(first) and _is_formula(second)
    return False


@lru_cache(maxsize=4096)
def _syntax(text: str) -> ast.expr | None:
    """The parsed text, or None if it is a symbol that would need quotes."""
    if len(text) > MAX_LENGTH or (_HYPHEN.search(text) and not {"'", '"'} & set(text)):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            node = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):
        return None
    return node if _is_formula(node) else None


def _from_syntax(node: ast.expr) -> _Polynomial:
    match node:
        case ast.Constant(int(number)):
            return _terms(number)
        case ast.UnaryOp(_, operand):
            return _added({}, _from_syntax(operand), -1)
        case ast.BinOp(left, ast.Add() | ast.Sub() as op, right):
            return _added(_from_syntax(left), _from_syntax(right), 1 if isinstance(op, ast.Add) else -1)
        case ast.BinOp(left, ast.Mult(), right):
            return _multiplied(_from_syntax(left), _from_syntax(right))
        case ast.BinOp(left, ast.FloorDiv(), right):
            return _rounded_down(_from_syntax(left), _from_syntax(right))
        case ast.Call(ast.Name(function), arguments):
            return _call(function, map(_from_syntax, arguments))
    return _factor(ast.unparse(node))


@lru_cache(maxsize=4096)
def _terms(size: int | str) -> _Polynomial:
    if isinstance(size, int):
        return MappingProxyType({(): size} if size else {})
    if size.isidentifier() and not keyword.iskeyword(size):
        return MappingProxyType(_factor(size))
    syntax = _syntax(size)
    # A symbol that is called "1" is not the number.
    if syntax is None or isinstance(syntax, ast.Constant):
        return MappingProxyType(_factor(repr(size)))
    return MappingProxyType(_from_syntax(syntax))


def _lone_factor(terms: _Polynomial) -> str | None:
    """The one factor that a size consists of, if it does."""
    match list(terms.items()):
        case [((factor,), 1)]:
            return factor
    return None


def _symbol(factor: str) -> str | None:
    """The name of a factor that is a symbol."""
    if factor.isidentifier():
        return factor
    syntax = _syntax(factor)
    return str(syntax.value) if isinstance(syntax, ast.Constant) else None


def _operands(size: Dim, operation: str) -> list[_Polynomial]:
    """What a size applies `operation` to, if it is one `min`, `max` or `//`."""
    match _syntax(size) if isinstance(size, str) and operation in size else None:
        case ast.Call(ast.Name(name), arguments) if name == operation:
            return list(map(_from_syntax, arguments))
        case ast.BinOp(left, ast.FloorDiv(), right) if operation == "//":
            return [_from_syntax(left), _from_syntax(right)]
    return []


def _text(terms: _Polynomial) -> str:
    """The one spelling of a polynomial, as it stands within a longer size."""
    text = ""
    for factors in sorted(terms, key=lambda each: (not each, terms[each] < 0, each)):
        times = terms[factors]
        parts = [str(abs(times))] if abs(times) != 1 or not factors else []
        is_alone = not parts and len(factors) == 1 and (times > 0 or text)
        parts += [f"({each})" if not is_alone and _operands(each, "//") else each for each in factors]
        text += (" - " if times < 0 else " + ") + "*".join(parts)
    return f"-{text[3:]}" if text.startswith(" - ") else text[3:] or "0"


def _spelled(terms: _Polynomial) -> Dim:
    """A polynomial as a size."""
    if not any(terms):
        return terms.get((), 0)
    text = _text(terms)
    if len(text) > MAX_LENGTH:
        return None
    return _symbol(text) or text


def _call(function: str, arguments: Iterable[_Polynomial]) -> _Polynomial:
    return _factor(f"{function}({', '.join(sorted(map(_text, arguments)))})")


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
    return _spelled(_rounded_down(_terms(a), _terms(b)))


def _rounded_down(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    """a//b, in its simplest form."""
    if (exact := _exact_quotient(a, b)) is not None:
        return exact
    if not any(b) and b.get((), 0) > 0:
        return _by_number(a, b[()])
    return _quotient_factor(a, b)


def _by_number(a: _Polynomial, divisor: int) -> _Polynomial:
    """As one quotient, so that the size after five strided layers is `(h + 31)//32`."""
    offset = a.get((), 0)
    varying = {factors: times for factors, times in a.items() if factors}
    common = math.gcd(divisor, *varying.values())
    varying = {factors: times // common for factors, times in varying.items()}
    divisor //= common
    whole, offset = divmod(offset // common, divisor)
    if divisor == 1:
        return _added(varying, _terms(whole))
    match _operands(_lone_factor(varying), "//"):
        case [inner, by] if not any(by) and by.get((), 0) > 0:
            quotient = _by_number(_added(inner, _terms(offset * by[()])), divisor * by[()])
        case _:
            quotient = _quotient_factor(_added(varying, _terms(offset)), _terms(divisor))
    return _added(quotient, _terms(whole))


def _quotient_factor(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    def operand(terms: _Polynomial) -> str:
        text = _text(terms)
        is_whole = text.isdecimal() or (_lone_factor(terms) and not _operands(text, "//"))
        return text if is_whole else f"({text})"

    return _factor(f"{operand(a)}//{operand(b)}")


def _exact_quotient(a: _Polynomial, b: _Polynomial) -> _Polynomial | None:
    """a/b, by long division. None if something is left over."""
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
    return size is not None and _is_never_negative(_terms(size))


def _is_never_negative(terms: _Polynomial) -> bool:
    def holds(factor: str) -> bool:
        if _symbol(factor) or any(map(_is_never_negative, _operands(factor, "max"))):
            return True
        operands = _operands(factor, "min") or _operands(factor, "//")
        return bool(operands) and all(map(_is_never_negative, operands))

    return all(times > 0 and all(map(holds, factors)) for factors, times in terms.items())


def is_at_least(a: Dim, b: Dim) -> bool:
    """True only where that is plain to see."""
    if is_never_negative(difference(a, b)) or (a is not None and a == b):
        return True
    return any(is_at_least(a, _spelled(each)) for each in _operands(b, "min")) or any(
        is_at_least(_spelled(each), b) for each in _operands(a, "max")
    )


def _extreme(function: str, a: Dim, b: Dim) -> Dim:
    return None if a is None or b is None else _spelled(_call(function, (_terms(a), _terms(b))))


def larger(a: Dim, b: Dim) -> Dim:
    if is_at_least(a, b):
        return a
    return b if is_at_least(b, a) else _extreme("max", a, b)


def smaller(a: Dim, b: Dim) -> Dim:
    if is_at_least(a, b):
        return b
    return a if is_at_least(b, a) else _extreme("min", a, b)


def factors_of(size: Dim) -> list[str]:
    """Its symbols, and its parts that cannot be multiplied out."""
    return [] if size is None else [factor for term in _terms(size) for factor in term]


def evaluated(size: Dim, values: Mapping[str, int]) -> int:
    """The number that a size comes to, given one for each of its factors."""
    assert size is not None
    return sum(times * math.prod(values[factor] for factor in term) for term, times in _terms(size).items())


def substituted(size: Dim, symbols: Mapping[str, int]) -> Dim:
    """The size with these symbols bound."""
    if not isinstance(size, str):
        return size
    if size in symbols:
        return symbols[size]
    return _substituted(_terms(size), symbols) if any(symbol in size for symbol in symbols) else size


def _substituted(terms: _Polynomial, symbols: Mapping[str, int]) -> Dim:
    def bound(factor: str) -> Dim:
        for operation, apply in (("//", floor_quotient), ("min", smaller), ("max", larger)):
            if operands := _operands(factor, operation):
                return apply(*(_substituted(each, symbols) for each in operands))
        name = _symbol(factor)
        return name and symbols.get(name, name)

    return total(*(product(times, *map(bound, factors)) for factors, times in terms.items()))
