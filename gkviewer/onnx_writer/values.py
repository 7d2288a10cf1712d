"""What a node of our graph stands for while the graph is written."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from gkviewer.onnx_writer.expressions import Written


class Variable(NamedTuple):
    """A parameter or an input that has not been read yet, so that its version is still open."""

    id: int


class Closure(NamedTuple):
    function: str
    arguments: tuple["Value", ...] = ()


class Choice(NamedTuple):
    """One of two functions, by a condition."""

    condition: Written
    then: "Value"
    otherwise: "Value"


@dataclass(frozen=True)
class Again:
    """The result of a function that ends by calling itself, within the loop that it is written as."""

    function: str
    goes_on: Written
    """Whether it does, since a branch may have returned instead."""
    arguments: list[Written]


@dataclass(frozen=True)
class Never:
    """The result of a branch that is known not to be taken."""


Value: TypeAlias = "Written | Variable | Closure | Choice | Again | Never | list[Value] | None"
"""A list is a tuple or a sequence, and None a token."""
State: TypeAlias = dict[int, Written]
"""The present value of each variable."""
