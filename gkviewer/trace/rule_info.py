"""What a trace keeps of a rule, as plain data that can be shown, sent and saved without the rule itself."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Numerics: TypeAlias = Literal["exact", "rounding", "fast-math", "lossy"]


class PreviewNode(NamedTuple):
    op: str
    """Empty for a value that stands alone."""
    operands: tuple[str, ...]
    """The holes and constants that it takes."""
    inputs: tuple[int, ...]
    """The positions of the other parts that it takes."""
    name: str = ""


PatternPreview: TypeAlias = tuple[PreviewNode, ...]


@dataclass(frozen=True)
class RuleInfo:
    """All that is shown of a rule, as plain data."""

    name: str
    about: str
    numerics: Numerics
    pattern: str = ""
    guards: tuple[tuple[str, str], ...] = ()
    """Each guard's name, and what it requires."""
    fixed_guards: tuple[tuple[str, str], ...] = ()
    """Those that cannot be switched off, and why."""
    left_to_compare: tuple[str, ...] = ()
    """Those that only a run can check."""
    preview: PatternPreview = ()
    is_rewrite: bool = True
    """False for a step that only sets attributes which change nothing that runs."""
    source: str = ""
    """For a rule from a user's file: that file and its line."""
