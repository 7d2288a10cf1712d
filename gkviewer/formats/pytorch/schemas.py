"""PyTorch's own declarations of its operators, which give the defaults that a file leaves out and say what aliases.

`schemas.txt` quotes those that matter here. `scripts/pytorch_schemas.py` writes it.
"""

import ast
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

_ARGUMENT = re.compile(r"(?:^|, )(?P<type>[A-Za-z]+(?:\([^)]*\))?\S*) (?P<name>\w+)(?:=(?P<default>\[.*?\]|[^,]+))?")
_FIXED_LENGTH = re.compile(r"\[(\d+)\]")
REQUIRED: Any = object()


@dataclass(frozen=True)
class Argument:
    name: str
    default: Any
    length: int | None
    """For a list such as `int[2]`, how many times one number is repeated to fill it."""
    is_written: bool
    is_list: bool


@dataclass(frozen=True)
class Schema:
    arguments: tuple[Argument, ...]
    may_be_view: bool
    """Whether its results may share the storage of its first argument, which it does not write."""


@cache
def _declarations() -> dict[str, str]:
    lines = files(__package__).joinpath("schemas.txt").read_text(encoding="utf-8").splitlines()
    return {f"aten.{line.partition('(')[0]}": line for line in lines}


def declared_targets() -> list[str]:
    """Every overload that has a schema here, as a file names it."""
    return [name if name.count(".") > 1 else f"{name}.default" for name in _declarations()]


@cache
def schema_of(target: str) -> Schema | None:
    """`target` is as a file has it, such as `aten.add.Tensor` or `aten.relu.default`."""
    declaration = _declarations().get(target.removesuffix(".default"))
    if declaration is None:
        return None
    listed, _, results = declaration.partition("(")[2].rpartition(") -> ")
    arguments = tuple(map(_argument, _ARGUMENT.finditer(listed)))
    return Schema(arguments, may_be_view=results.startswith("Tensor(a)"))


def _argument(found: re.Match[str]) -> Argument:
    length = _FIXED_LENGTH.search(found["type"])
    return Argument(
        name=found["name"],
        default=REQUIRED if found["default"] is None else ast.literal_eval(found["default"]),
        length=int(length[1]) if length else None,
        is_written="!" in found["type"],
        is_list="[" in found["type"],
    )
