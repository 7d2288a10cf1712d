"""What the self-test found, as plain data."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

from gkviewer.runtime.calibration import Calibration
from gkviewer.support.files import replacing
from gkviewer.support.text import byte_size, count, device_text, flop_rate


@dataclass(frozen=True)
class Check:
    """The outcome of one case: whether its values were right, and how fast it ran."""

    name: str
    group: str
    ok: bool
    """Whether its values were right. Its speed has no part in this."""
    problem: str = ""
    launches: int = 0
    time_us: float | None = None
    bandwidth_share: float | None = None
    """The bytes of its inputs and results, over those that a copy moves in the same time."""
    flops_per_s: float | None = None

    @property
    def speed_text(self) -> str:
        if self.flops_per_s is not None:
            return flop_rate(self.flops_per_s)
        return "" if self.bandwidth_share is None else f"{self.bandwidth_share:.0%} of a copy's"


SelfTestReport: TypeAlias = Callable[[str | Check], None]
"""Is told what runs next, and each check as it ends."""


def only_words(progress: Callable[[str], None]) -> SelfTestReport:
    """Passes on what runs next, and drops the checks."""
    return lambda event: progress(event) if isinstance(event, str) else None


@dataclass(frozen=True)
class SelfTest:
    """The outcome of the whole self-test on one device."""

    device: str
    hardware: str
    copy_bytes_per_s: float | None
    checks: list[Check]
    calibration: Calibration | None
    """The cost model's figures, if they were fitted and kept."""
    notes: list[str]
    seconds: float
    host: str | None = None

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    @property
    def headline(self) -> str:
        failed = sum(not check.ok for check in self.checks)
        total = count(len(self.checks), "check")
        outcome = f"{failed} of {total} failed" if failed else f"All {total} passed"
        return f"{outcome} on {device_text(self.device, self.host)} ({self.hardware})"

    @property
    def details(self) -> list[str]:
        """Sentences to show under the headline."""
        details = [f"It took {self.seconds:.0f} s."]
        if self.copy_bytes_per_s:
            details.append(f"A large copy moves {byte_size(self.copy_bytes_per_s)}/s.")
        if self.calibration:
            details.append("GPU estimates are now fitted to this card.")
        return [*details, *self.notes]

    def as_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}

    def save(self, path: Path) -> None:
        with replacing(path) as draft:
            draft.write_text(json.dumps(self.as_json(), indent=2) + "\n", encoding="utf-8")
