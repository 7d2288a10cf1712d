"""What `layers` found, as plain data, and how it reads."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from gkviewer.comparison.fidelity import Fidelity, cosine_text, json_error
from gkviewer.graph_diff.conversions import Precision
from gkviewer.support.text import count, percent


class Fault(StrEnum):
    """What is wrong with one value."""

    NONE = ""
    OVERFLOW = "overflow"
    NAN = "NaN"
    UNDERFLOW = "underflow"
    CLIPPING = "clipping"
    INEXACT = "inexact"
    """Its operator alone adds more error than the outputs may have."""


@dataclass(frozen=True)
class LayerValue:
    """The figures of one value. Errors are the norm of the difference, as a share of the first graph's norm."""

    name: str
    """That of its node in the first graph."""
    op: str
    node: int
    """The id of that node."""
    other_node: int
    """The id of the node that computes it in the second graph."""
    held_as: str
    """The dtype that the second graph rounds it to."""
    error: float
    """What has built up by this point."""
    own_error: float
    """What its operator adds when it is given the first graph's values."""
    cosine: float | None = None
    largest: float = 0.0
    """The largest finite magnitude in the first graph, outside masks."""
    size: int = 0
    overflow: int = 0
    """How many elements its operator makes infinite."""
    underflow: int = 0
    """How many are too small for the dtype, and lose half their size or more."""
    clipped: int = 0
    """How many lie outside the quantiser's range."""
    masked: int = 0
    """How many are hugely negative in both graphs, on their way to a Softmax. They count in no other figure."""
    fault: Fault = Fault.NONE

    HEADERS = ("Value", "Operator", "Held as", "Error", "Own error", "Cosine", "Largest", "Range")

    @property
    def is_plotted(self) -> bool:
        """Indices and masks that are right would only break up the line of errors."""
        return bool(self.error or self.own_error or (self.cosine is not None and not self.masked))

    @property
    def range_text(self) -> str:
        counts = {"overflow": self.overflow, "underflow": self.underflow, "clipped": self.clipped}
        parts = [f"{number:,} {what}" for what, number in (counts | {"masked": self.masked}).items() if number]
        return ", ".join(["NaN", *parts] if self.fault is Fault.NAN else parts)

    @property
    def cells(self) -> list[str]:
        errors = percent(self.error), percent(self.own_error), cosine_text(self.cosine)
        return [self.name, self.op, self.held_as, *errors, f"{self.largest:.3g}", self.range_text]

    def as_json(self) -> dict[str, Any]:
        figures = {"error": json_error(self.error), "own_error": json_error(self.own_error)}
        facts = {key: value for key, value in asdict(self).items() if key not in ("node", "other_node")}
        return facts | figures | {"fault": self.fault or None}


@dataclass(frozen=True, repr=False)
class Layers:
    """The error of a second graph against a first, value by value, with its cause and its cure."""

    span: tuple[int, int]
    """The two steps."""
    precision: Precision
    values: Sequence[LayerValue]
    """In run order."""
    outputs: Sequence[Fidelity]
    tolerance: str
    """What the outputs are held to, in words."""
    max_error: float
    """The error above which an operator counts as inexact."""
    is_within: bool
    """Whether the outputs are within the tolerance."""
    first_index: int | None = None
    """The position in `values` of the one that first goes wrong."""
    cause: str = ""
    """What happens there or, if no one node is at fault, why the outputs are not good enough."""
    cast: str | None = None
    """The node of the second graph that does it, if that is a Cast between operators in full precision."""
    keep: Sequence[str] = ()
    """The nodes of the first graph to leave in full precision."""
    kept_error: float | None = None
    """The largest error of an output in the run that checked `keep`. None if no set of nodes was enough."""
    runs: int = 0
    """How many mixtures of the two graphs were run to find them."""
    recipe: str = ""
    """Python that converts the first file again, with those nodes kept."""
    seed: int = 0
    made_up: Sequence[str] = ()
    host: str | None = None
    """The machine that ran it, if ssh was used."""
    hardware: str | None = None

    @property
    def first(self) -> str | None:
        """The name of the node where it first goes wrong."""
        return None if self.first_index is None else self.values[self.first_index].name

    @property
    def error(self) -> float:
        """That of the worst output."""
        return max((output.error for output in self.outputs), default=0.0)

    @property
    def is_healthy(self) -> bool:
        """Whether the outputs are good enough, and nothing overflows on the way to them."""
        return self.is_within and self.first_index is None

    @property
    def title(self) -> str:
        if self.first is not None:
            return f"It first goes wrong at {self.first}"
        return "Nothing goes wrong" if self.is_within else "No one node is the cause"

    @property
    def _reason(self) -> str:
        return self.cause or f"the outputs are within {self.tolerance}"

    @property
    def explanation(self) -> str:
        """The sentence that follows the title."""
        return f"{self._reason[:1].upper()}{self._reason[1:]}."

    @property
    def headline(self) -> str:
        return f"{self.title}: {self._reason}."

    @property
    def advice(self) -> str:
        """What keeping does. Empty if there is no need to."""
        if self.is_healthy:
            return ""
        if self.kept_error is None:
            return f"No set of nodes in full precision brings the outputs within {self.tolerance}."
        change = f"{percent(self.kept_error)}, which is within {self.tolerance}"
        return f"With {count(len(self.keep), 'node')} kept in full precision, the outputs' error is {change}."

    @property
    def inputs_note(self) -> str:
        if not self.made_up:
            return ""
        names = ", ".join(self.made_up[:4]) + (" and more" if len(self.made_up) > 4 else "")
        return f"Made-up values (seed {self.seed}): {names}. Ranges depend on the inputs, so give real ones."

    @property
    def host_note(self) -> str:
        return f"It ran at {self.host} ({self.hardware})." if self.host else ""

    def most_telling(self, most: int) -> list[int]:
        """The positions of so many values: those around the first fault, the worst, and an even spread of the rest."""
        everything = range(len(self.values))
        if len(everything) <= most:
            return list(everything)
        around = [] if self.first_index is None else everything[max(self.first_index - 2, 0) : self.first_index + 5]
        worst = sorted(everything, key=lambda index: -self.values[index].own_error)[: most // 2]
        floats = [index for index in everything if self.values[index].cosine is not None] or everything
        spread = floats[:: -max(len(floats) // (most // 2), 1)]
        return sorted(list(dict.fromkeys([*around, everything[-1], *worst, *spread]))[:most])

    def as_json(self) -> dict[str, Any]:
        return {
            "values": [value.as_json() for value in self.values],
            "first": self.first,
            "cause": self.cause or None,
            "cast": self.cast,
            "keep": list(self.keep),
            "kept_error": self.kept_error,
            "recipe": self.recipe or None,
            "precision": self.precision,
            "outputs": [output.as_json() for output in self.outputs],
            "tolerance": self.tolerance,
            "within": self.is_within,
            "runs": self.runs,
            "seed": self.seed,
            "made_up": list(self.made_up),
            "host": self.host,
            "hardware": self.hardware,
        }

    def __repr__(self) -> str:
        return f"<Layers, {count(len(self.values), 'value')}: {self.headline}>"
