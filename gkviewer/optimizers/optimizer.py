"""What an outside optimiser is: something that takes an ONNX model, and can be stopped after each of its passes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gkviewer.support.errors import GkError


class Stage(NamedTuple):
    """One pass, and what it left."""

    name: str
    model: Path | None = None
    """In the store. None if the pass changed nothing, or is off."""
    enabled: bool = True


@dataclass(frozen=True)
class Switches:
    """Which passes are on."""

    only: frozenset[str] | None = None
    skipped: frozenset[str] = frozenset()

    def is_on(self, name: str) -> bool:
        return name not in self.skipped and (self.only is None or name in self.only)


class Optimizer(ABC):
    """Drives one library. The methods that take a model, and `bundles`, are called in a child process."""

    package: str
    """Its name for `--optimizer`, for pip and for import."""

    def __init__(self, choices: str = "") -> None:
        """`choices` is the text after a colon in its name."""
        if choices:
            raise GkError(f"{self.package} has no levels, so leave out :{choices}")

    @abstractmethod
    def stages(self, model: Path, switches: Switches) -> Iterator[Stage]:
        """Every pass, with those that change the model in the order of their work. `model` is in the store."""

    def result(self, model: Path, switches: Switches) -> Path:
        """The model after all the passes that are on."""
        return [model, *(stage.model for stage in self.stages(model, switches) if stage.model)][-1]

    def bundles(self) -> dict[str, Sequence[str]]:
        """The passes that are made of rules, each with those of them that can be switched off by name."""
        return {}

    def call_without(self, names: Set[str]) -> str:
        """The library's own call, in Python, that leaves these passes and rules out. Empty if it has none."""
        return ""
