"""An operator's documentation, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Port(NamedTuple):
    """An input or an output of an operator."""

    name: str
    about: str
    is_variadic: bool = False


class Setting(NamedTuple):
    """An attribute of an operator."""

    about: str
    default: str


@dataclass(frozen=True)
class OperatorDoc:
    since_version: int
    text: str
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    attributes: Mapping[str, Setting]


def port_at(ports: Sequence[Port], position: int) -> Port:
    """The port of a node's input or output. The last may stand for any number of them."""
    last = len(ports) - 1
    if ports and position >= last and ports[last].is_variadic:
        return ports[last]._replace(name=f"{ports[last].name}[{position - last}]")
    return ports[position] if position <= last else Port(str(position), "")
