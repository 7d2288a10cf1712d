"""Names and numbers as Python source. A name from the user's file goes through `quoted` or `IdentifierPool`."""

import re
from collections.abc import Iterable, Sequence

from gkviewer.ir.tensor import Tensor, number_text
from gkviewer.ir.types import DType

WIDTH = 120
_LONGEST_WORD = 40
_LONGEST_MENTION = 80
_MOST_MENTIONS = 12


def quoted(name: str) -> str:
    """A string literal that is just as inert in a comment, in a raw docstring, and in a comment of the CUDA.

    It is one line, it never has three quotes in a row, and it does not end in a backslash.
    """
    spelt = (char if char.isprintable() and char != "\\" else char.encode("unicode_escape").decode() for char in name)
    return '"' + "".join(spelt).replace('"', '\\"') + '"'


def mentioned(name: str) -> str:
    """A name quoted for a comment, and so cut if it is long."""
    half = _LONGEST_MENTION // 2
    return quoted(name if len(name) <= _LONGEST_MENTION else f"{name[:half]}…{name[-half:]}")


def mentions(names: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - _MOST_MENTIONS
    shown = [mentioned(name) for name in distinct[:_MOST_MENTIONS]]
    return [*shown, f"and {rest:,} more"] if rest > 0 else shown


def wrapped(items: Sequence[str], margin: str) -> str:
    """Separated by commas, on lines that each start with `margin`."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) + 3 <= WIDTH:
            lines[-1] += f", {item}"
        else:
            lines.append(margin + item)
    return ",\n".join(lines)


def listed(items: Sequence[str], room: int, indent: str = "    ") -> str:
    """A list, on one line if it fits in `room`."""
    line = f"[{', '.join(items)}]"
    return line if len(line) <= room else f"[\n{wrapped(items, indent + '    ')},\n{indent}]"


def dtype_name(dtype: DType) -> str:
    return "bfloat16" if dtype is DType.BF16 else dtype.numpy.name


def elements(tensor: Tensor) -> str:
    """One number if all are equal, and otherwise a flat list."""
    dtype = tensor.type.dtype
    if tensor.uniform is not None:
        return number_text(tensor.uniform, dtype)
    flat = tensor.array().astype(dtype.widened.numpy).reshape(-1)
    return listed([number_text(value, dtype) for value in flat.tolist()], WIDTH - _LONGEST_WORD - 16)


class IdentifierPool:
    """Gives out distinct, short ASCII words."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        """A reserved name is only ever given for itself."""
        self._reserved = set(reserved)
        self._taken: set[str] = set()
        self._counts: dict[str, int] = {}

    def word_for(self, name: str, is_own: bool = False) -> str:
        word = stem = re.sub(r"\W+", "_", name, flags=re.ASCII)[-_LONGEST_WORD:].strip("_") or "value"
        while word in self._taken or (word in self._reserved and not (is_own and word == name)):
            self._counts[stem] = self._counts.get(stem, 1) + 1
            word = f"{stem}_{self._counts[stem]}"
        self._taken.add(word)
        return word
