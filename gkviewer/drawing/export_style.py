"""What an exported picture has besides its scene."""

from dataclasses import dataclass
from typing import NamedTuple


class Caption(NamedTuple):
    """The words above a picture."""

    title: str
    detail: str


@dataclass(frozen=True)
class ExportStyle:
    """How an exported picture looks, besides what it shows."""

    scale: float | None = None
    """Pixels for each of the screen's. None: two for a PNG, and one for the rest."""
    transparent: bool = False
    caption: str | None = None
    """None: the step's own. Empty: no caption."""
    legend: bool = True
