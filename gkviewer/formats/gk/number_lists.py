"""Reading the long lists of numbers in a `.gk` apart from its syntax tree, which takes a kilobyte for each number."""

import json
import re
from typing import Any

_LONG_LIST = re.compile(
    r"""^([ \t]*\w+(?::[^=#\n]*)?[ ]?=[ ]?(?:Const|Parameter)\()  # a line that defines a weight
        (\[[-+.,\d \[\]eEinfaTruFls]{200,}\])                     # numbers, inf, nan, True and False
        (?=[,)])""",
    re.MULTILINE | re.VERBOSE | re.ASCII,
)
_LINES_ARE_NOT_STATEMENTS = ('"""', "'''", "\\\n", "\r")
_IN_JSON = {"inf": "Infinity", "nan": "NaN", "True": "true", "False": "false"}


def without_long_lists(source: str) -> tuple[str, dict[int, str]]:
    """The text with `...` in place of each long list, and the lists by their line."""
    if any(sign in source for sign in _LINES_ARE_NOT_STATEMENTS):
        return source, {}
    lists: dict[int, str] = {}
    pieces: list[str] = []
    position = 0
    line = 1
    for found in _LONG_LIST.finditer(source):
        numbers = found[2]
        if numbers.count("[") != numbers.count("]"):  # it goes on in the next line
            continue
        line += source.count("\n", position, found.start(2))
        lists[line] = numbers
        pieces += [source[position : found.start(2)], "..."]
        position = found.end(2)
    return "".join([*pieces, source[position:]]), lists


def decoded(numbers: str) -> Any | None:
    """A long list's value. None if it is spelt as only Python allows, such as with a comma at its end."""
    for word, spelling in _IN_JSON.items():
        numbers = numbers.replace(word, spelling)
    try:
        return json.loads(numbers)
    except ValueError:
        return None
