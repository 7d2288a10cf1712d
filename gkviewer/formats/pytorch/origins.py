"""Where in the user's model a node comes from: its modules, and its line of source."""

import re
from functools import lru_cache
from itertools import pairwise

_FIELD_SEPARATOR = re.compile(r",(?! )")
"""A comma with a space after it lies within a field, as in `slice(None, 2, None)`."""
_FRAME = re.compile(r'^ *File "([^"\n]+)", line (\d+), in [^\n]*\n(?! *File ")([^\n]*)', re.MULTILINE)
_PYTORCH = re.compile(r"(?:^|[/\\])torch[/\\]|^<")


@lru_cache(maxsize=4096)
def scope_of(module_stack: str) -> str:
    """From `key,path,class` for each module, joined by `;`. The scopes are those that an ONNX export gets."""
    entries = (_FIELD_SEPARATOR.split(entry) for entry in module_stack.split(";"))
    paths = [fields[1] for fields in entries if len(fields) > 2 and fields[1] and not fields[1].startswith("_empty_")]
    return "/".join(own.removeprefix(f"{parent}.") for parent, own in pairwise(["", *paths]))


@lru_cache(maxsize=4096)
def source_of(stack_trace: str) -> str:
    """The innermost line outside PyTorch itself. A model from a library is the user's model too."""
    frames = _FRAME.findall(stack_trace)
    outside = [frame for frame in frames if not _PYTORCH.search(frame[0])]
    if not frames:
        return ""
    file, line, code = (outside or frames)[-1]
    return f"{file}:{line}\n{code.strip()}"
