"""How to run a graph: the one value that the window, the commands and Python all pass down."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

AUTO = "auto"
"""The device name that stands for the fastest that works."""
ORACLE = "numpy"
"""The device whose results the others are held against."""


@dataclass(frozen=True)
class Tolerance:
    """abs(after - before) <= atol + rtol * abs(before), in place of the float64 test."""

    rtol: float = 0.0
    atol: float = 0.0

    @staticmethod
    def of(rtol: float | None, atol: float | None) -> Tolerance | None:
        """None if the user gave neither."""
        return None if rtol is None and atol is None else Tolerance(rtol or 0, atol or 0)


@dataclass(frozen=True)
class RunConfig:
    """Where a graph runs, on what values, and how its results are judged."""

    device: str = AUTO
    inputs: Mapping[str, ArrayLike] | Path | None = None
    """The user's arrays by name, or the .npz or .npy file that has them."""
    seed: int = 0
    """For the values that are not given, and so are made up."""
    tolerance: Tolerance | None = None

    @cached_property
    def arrays(self) -> Mapping[str, ArrayLike] | None:
        """The user's arrays. A file is read once."""
        if not isinstance(self.inputs, Path):
            return self.inputs
        from gkviewer.runtime.inputs.files import read_npz

        return read_npz(self.inputs)

    def on(self, device: str) -> RunConfig:
        """The same run on another device."""
        return replace(self, device=device, inputs=self.arrays)

    def with_seed(self, seed: int) -> RunConfig:
        """The same run on other made-up values."""
        return replace(self, seed=seed, inputs=self.arrays)


DEFAULT_CONFIG = RunConfig()
