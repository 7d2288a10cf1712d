"""Choosing, from the call stack that a dump quotes under a node, the one line to show."""

import re

_PLACE = re.compile(r"In file (.+?)(?::([0-9]++)(?:~[0-9]++)?(?:, [0-9~]++)?|\(([0-9]++)\))/(.*)")
_LIBRARY = re.compile(
    r"(?:site|dist)-packages[/\\]|(?:^|[/\\])mindspore[/\\]"
    r"(?:_extends|boost|common|graph|mint|nn|numpy|ops|parallel|scipy|train)[/\\]"
)
_FORWARD = "Corresponding forward node candidate"
_HINT = "<~~This line of code"


def is_in_library(source: str) -> bool:
    """Whether a node's source is in MindSpore or another installed package."""
    return bool(_LIBRARY.search(source.partition("\n")[0]))


def source_in(comments: str, innermost_first: bool) -> str:
    """The innermost line of the user's code, or else of any. A gradient falls back on its forward node's lines."""
    fallback = ""
    for stack in comments.split(_FORWARD):
        lines = stack.split("\n")
        for line in lines if innermost_first else reversed(lines):
            if (start := line.find("In file ")) >= 0 and (place := _PLACE.match(line, start)):
                code = place[4].partition(_HINT)[0].rstrip().removesuffix("/").strip()
                source = f"{place[1]}:{place[2] or place[3]}\n{code}"
                if not _LIBRARY.search(place[1]):
                    return source
                fallback = fallback or source
    return fallback
