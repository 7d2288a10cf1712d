"""Types in the little room that a box has. A size is never cut in the middle."""

import re
from functools import lru_cache

from gkviewer.ir.types import TensorType, TupleType, Type
from gkviewer.support.text import one_line

LINE_LENGTH = 34
_MOST_LINES = 3
_FILLER = re.compile(r"(?<=[A-Za-z0-9])_(?:size|length|len|dim)\b")
"""The ending of batch_size or sequence_length, which says only that it is a size."""


def _sizes(type_: TensorType) -> list[str]:
    """If the type is too long for a line, its symbols lose their filler, unless two would then read alike."""
    full = ["?" if dim is None else one_line(str(dim), 10 * LINE_LENGTH) for dim in type_.shape]
    short = [_FILLER.sub("", size) for size in full]
    sizes = short if len(str(type_)) > LINE_LENGTH and len(set(short)) == len(set(full)) else full
    return [size if len(size) < LINE_LENGTH else f"{size[: LINE_LENGTH - 2]}…" for size in sizes]


@lru_cache(maxsize=1024)
def type_lines(type_: Type) -> tuple[str, ...]:
    """A tensor's type, wrapped between its sizes."""
    if not isinstance(type_, TensorType):
        return (short_type(type_),)
    first, *rest = _sizes(type_) or [""]
    lines = [f"{type_.dtype}[{first}"]
    for size in rest:
        if len(lines[-1]) + len(size) + 3 <= LINE_LENGTH:
            lines[-1] += f", {size}"
        else:
            lines[-1] += ","
            lines.append(f"  {size}")
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"{lines[_MOST_LINES - 1]} …"]
    return (*lines[:-1], f"{lines[-1]}]")


def short_type(type_: Type) -> str:
    """A type on one line."""
    if isinstance(type_, TensorType):
        first, *rest = type_lines(type_)
        return f"{first} …]" if rest else first
    if not isinstance(type_, TupleType):
        return one_line(str(type_), LINE_LENGTH)
    if len(type_.items) > 1 and all(item == type_.items[0] for item in type_.items):
        return f"{len(type_.items)} × {short_type(type_.items[0])}"
    is_short = len(type_.items) < LINE_LENGTH and len(str(type_)) <= LINE_LENGTH and str(type_).isprintable()
    return str(type_) if is_short else f"tuple of {len(type_.items):,}"
