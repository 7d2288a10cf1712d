"""Figures and lists as people read them."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

_PLAIN_OPENING = re.compile(r"(the|they|its?|all|one|neither|no|nothing|with|earlier|step|several|verifier:) ")


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def a_or_an(noun: str) -> str:
    return f"{'an' if noun[:1].upper() in tuple('AEIOU') else 'a'} {noun}"


def sentence(clause: str) -> str:
    """A clause as a sentence: with a full stop, and a capital unless it starts with a name."""
    return f"{clause[0].upper() + clause[1:] if _PLAIN_OPENING.match(clause) else clause}."


def duration(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3), ("µs", 1)):
        if microseconds >= size:
            return f"{_three_digits(microseconds / size)} {unit}"
    return f"{_three_digits(microseconds * 1000)} ns" if microseconds else "0 µs"


def byte_size(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{_three_digits(size / scale)} {unit}"
    return f"{size:.0f} B"


class Unit(NamedTuple):
    """The one unit in which a column's figures are written, so that they can be compared at a glance."""

    name: str
    size: float
    decimals: int

    def figure(self, value: float) -> str:
        text = f"{value / self.size:,.{self.decimals}f}"
        is_lost = value > 0 and not float(text.replace(",", ""))
        return f"<{10**-self.decimals:.{self.decimals}f}" if is_lost else text

    def text(self, value: float) -> str:
        return f"{self.figure(value)} {self.name}"

    def signed(self, change: float) -> str:
        return f"{'−' if change < 0 else '+'}{self.text(abs(change))}"


def _unit_for(values: Iterable[float], units: Sequence[tuple[str, float]]) -> Unit:
    """The largest unit that the median value fills, with about three digits for that value."""
    ordered = sorted(value for value in values if value > 0)
    median = ordered[(len(ordered) - 1) // 2] if ordered else 0
    name, size = next((unit for unit in units if median >= unit[1]), units[-1])
    return Unit(name, size, 2 if median < 10 * size else int(median < 100 * size))


def time_unit(microseconds: Iterable[float]) -> Unit:
    return _unit_for(microseconds, (("s", 1e6), ("ms", 1e3), ("µs", 1)))


def size_unit(sizes: Iterable[float]) -> Unit:
    return _unit_for(sizes, (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)))


def signed_duration(microseconds: float) -> str:
    return f"{'−' if microseconds < 0 else '+'}{duration(abs(microseconds))}"


def flop_rate(per_second: float) -> str:
    if per_second >= 1e12:
        return f"{_three_digits(per_second / 1e12)} TFLOP/s"
    return f"{_three_digits(per_second / 1e9)} GFLOP/s"


def dtype_text(dtype: str) -> str:
    """A dtype as MindSpore's users say it: fp16, not f16."""
    return f"fp{dtype[1:]}" if dtype.startswith("f") else str(dtype)


def error_text(error: float | None) -> str:
    if error is None:
        return ""
    return f"{error:.1e}" if error else "0"


def relative_error_text(error: float) -> str:
    return "Inf or NaN" if error == float("inf") else error_text(error)


def percent(error: float) -> str:
    """A relative error, for people."""
    if error == float("inf"):
        return "Inf or NaN"
    if error >= 100:
        return f"{error:.1e}×"
    if 0 < error < 1e-6:
        return "<0.0001%"
    return f"{error:.0%}" if error >= 0.1 else f"{100 * error:.2g}%"


def _three_digits(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def one_line(text: str, limit: int) -> str:
    """`text` without control characters, cut in the middle to at most `limit` characters."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    if len(text) <= limit:
        return text
    head = (limit - 1) // 2
    return f"{text[:head]}…{text[head + 1 - limit :]}"


def no_such(what: str, name: str, known: Iterable[str]) -> str:
    """The message for an unknown name, with the closest known one or else the choices."""
    choices = list(known)
    folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(name.casefold(), folded, n=1):
        return f"there is no {what} {name!r}; did you mean {folded[close[0]]!r}?"
    if 0 < len(choices) <= 24:
        return f"there is no {what} {name!r}; choose from {', '.join(choices)}"
    return f"there is no {what} {name!r}"


def device_text(device: str, host: str | None) -> str:
    """As in "gpu at lab", or just "gpu" on this machine."""
    return f"{device} at {host}" if host else device
