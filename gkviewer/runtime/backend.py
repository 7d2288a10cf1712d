"""What every device offers."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, TypeAlias

from gkviewer.codegen.syntax import Dialect
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.runtime.program import Program
from gkviewer.support.errors import GkError

Progress: TypeAlias = Callable[[str], None]


def silently(message: str) -> None:
    """The Progress of those who do not want any."""


class DeviceUnavailable(GkError):
    """A device cannot work on this machine as it is."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy
        self.device = ""
        """Its name, which `open_device` fills in."""

    def __str__(self) -> str:
        problem = f"the {self.device} device cannot be used: {self.cause}" if self.device else self.cause
        return f"{problem}; {self.remedy}" if self.remedy else problem


class DeviceAbsent(DeviceUnavailable):
    """The machine has no such hardware, so there is nothing to fix, and `auto` passes over it in silence."""


class RunValues(NamedTuple):
    outputs: list[Array]
    state: dict[int, Array]
    """The parameters that were written, by node id."""


class Executable(Protocol):
    def run(self, stored: Mapping[int, Array] | None = None) -> RunValues:
        """One run, from these inputs and parameters, or else from the last that it was given."""

    def time(self, repeats: int) -> float:
        """Microseconds for one run, averaged over `repeats`."""

    def time_launches(self) -> list[float]:
        """Microseconds for each of its program's launches. Empty where it does not run them as such."""


class Device(Protocol):
    name: str
    hardware: str
    fuses: bool
    """Whether it runs a fused kernel as one, so that its timing shows what fusion bought."""
    dialect: Dialect
    """That of the source which it runs, or would best be shown with."""
    beyond_cache_bytes: int
    """The size of a copy that measures its memory and not its caches."""

    def __hash__(self) -> int: ...

    def build(self, graph: Graph, program: Program, stored: Mapping[int, Array], progress: Progress) -> Executable:
        """`stored` has the inputs and parameters by node id, and is never written."""
