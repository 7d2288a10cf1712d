"""All that is saved together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from gkviewer.comparison.result import Comparison
from gkviewer.debug.bisect import Bisection
from gkviewer.support.version import now, this_version
from gkviewer.trace.trace import Trace

SUFFIX = ".gkv"
JSON: TypeAlias = "bool | int | float | str | Sequence[JSON] | Mapping[str, JSON] | None"


@dataclass
class SavedWorkspace:
    trace: Trace
    title: str
    comparison: Comparison | None = None
    steps: tuple[int, int] = (0, 0)
    """The two that the comparison is of."""
    bisection: Bisection | None = None
    view: Mapping[str, JSON] = field(default_factory=dict)
    """The window's own. It is stored as given, so whoever reads it must not trust its shape."""
    version: str = field(default_factory=this_version)
    """Of the gkviewer that wrote it. Saving states its own, and its own date."""
    date: str = field(default_factory=now)
    rule_files: tuple[str, ...] = ()
    """The names of the files of rules that made a loaded trace. Only ever shown."""
    has_weights: bool = False
    """Whether the file that it came from was saved with its weights."""

    @property
    def origin(self) -> tuple[str, str]:
        """The version and the date of its results, which saving again does not change."""
        conditions = self.comparison.conditions if self.comparison else None
        return (conditions.version, conditions.date) if conditions else (self.version, self.date)

    @property
    def rule_file_names(self) -> tuple[str, ...]:
        return tuple(path.name for path in self.trace.options.rules) or self.rule_files
