"""The bundled graphs and other resources."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gkviewer.trace.trace import Options, Place, Trace


def resource(name: str) -> Path:
    return Path(str(files("gkviewer.resources") / name))


@dataclass(frozen=True)
class Example:
    """A bundled graph, with the options and the few sentences that show off one pass or one miscompile."""

    folder: str
    file: str
    pass_name: str
    title: str
    story: Sequence[str]
    guard: str = ""
    """For a miscompile: the guard that prevents it."""
    fast_math: bool = False
    dims: Mapping[str, int] = field(default_factory=dict)
    ranks: int | None = None
    replicated: Sequence[str] = ()

    @property
    def path(self) -> Path:
        return resource(f"{self.folder}/{self.file}")

    @property
    def options(self) -> "Options":
        from gkviewer.passes.pipeline import choose_passes
        from gkviewer.trace.trace import Options

        passes = choose_passes([] if self.guard else None, added=[self.pass_name])
        unguard = frozenset([self.guard] if self.guard else [])
        return Options(passes, self.fast_math, unguard, self.dims, self.ranks, frozenset(self.replicated))

    def place_in(self, trace: "Trace") -> "Place":
        """Where in its trace to open it: at its pass's largest rewrite, or else at what that pass did not apply."""
        record = trace.record_of(self.pass_name)
        steps = [trace.steps[number - 1] for number in record.steps]
        if step := max(steps, key=lambda step: (bool(step.overruled), len(step.matched)), default=None):
            return step.number, None
        return record.last_step, next(iter(record.not_applied), None)


def _catalogue(folder: str) -> tuple[Example, ...]:
    entries = tomllib.loads(resource(f"{folder}/catalogue.toml").read_text(encoding="utf-8"))["example"]
    return tuple(Example(folder, **entry) for entry in entries)


EXAMPLES = _catalogue("examples")
MISCOMPILES = _catalogue("miscompiles")


def first_example_if_at(source: object) -> Example | None:
    """The example that opens with no path, if `source` is its file. It is opened like any file, but has a story."""
    return EXAMPLES[0] if source == EXAMPLES[0].path else None
