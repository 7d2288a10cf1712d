"""What a backend is: anything that can run a graph. Users choose one by its name, as a device."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from gkviewer.support.errors import GkError

if TYPE_CHECKING:
    from gkviewer.codegen.syntax import Dialect
    from gkviewer.ir.graph import Graph
    from gkviewer.ir.node import Node
    from gkviewer.ir.types import Array
    from gkviewer.runtime.listing import KernelListing
    from gkviewer.runtime.program import Program

Progress: TypeAlias = Callable[[str], None]
"""Is told, in a few words, what a long job is doing now."""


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
    """What one run gives."""

    outputs: list[Array]
    """In the order of the Output node's inputs, with tuples flattened and ordering tokens left out."""
    state: dict[int, Array]
    """The parameters that were written, by node id."""


class Executable(ABC):
    """A graph that is ready to run, with the values that it was compiled with."""

    programs: Sequence[tuple[Program, int]] | None = None
    """The launches of one run, each program with how often it runs. None if the backend's kernels are its own."""

    @abstractmethod
    def run(self, stored: Mapping[int, Array] | None = None) -> RunValues:
        """Runs once, from these inputs and parameters, or else from the last that it was given."""

    def time(self, repeats: int) -> float:
        """Microseconds for one run, averaged over `repeats`. A backend with a better clock than the host's uses it."""
        start = time.perf_counter()
        for _ in range(repeats):
            self.run()
        return (time.perf_counter() - start) * 1e6 / repeats

    def time_launches(self) -> list[float]:
        """Microseconds for each launch of `programs`. Empty where it does not run them as such."""
        return []

    def profile(self) -> list[KernelListing]:
        """The measured time of each kernel, from a backend whose kernels are its own and that can tell."""
        return []


class Backend(ABC):
    """Compiles graphs in its own way. Its constructor raises DeviceUnavailable if this machine cannot run it."""

    name: str
    """What `--device` calls it."""
    hardware: str
    """What it runs on, for people to read."""
    fuses = True
    """Whether its timing shows what fusion bought. An interpreter's does not."""
    dialect: Dialect | None = None
    """The language in which its launches are shown, if they are ours."""

    def with_settings(self, choices: str) -> Backend:
        """The same device, set up by the text that follows a colon in its name."""
        raise GkError(f"the {self.name} device takes no settings, so leave out :{choices}")

    def supports(self, node: Node) -> bool:
        """Whether it can run this node. An operator that gkviewer lacks is `Opaque`, with its name in `file_op`."""
        return node.op != "Opaque"

    @abstractmethod
    def compile(self, graph: Graph, stored: Mapping[int, Array], progress: Progress) -> Executable:
        """Prepares a valid graph whose inputs have known sizes and whose nodes it supports.

        `stored` has the arrays of the Input and Parameter nodes, by id. They must never be written.
        """

    def check_usable(self) -> None:  # noqa: B027
        """Raises DeviceUnavailable if a fault has put the device out of use since it was opened."""
