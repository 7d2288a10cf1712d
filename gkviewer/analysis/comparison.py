"""The result of a comparison, and how it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from gkviewer.analysis.agreement import Agreement, Tolerance, Verdict, worst
from gkviewer.analysis.by_pass import PassTime, anchored
from gkviewer.analysis.narrowing import Narrowed
from gkviewer.analysis.sides import Side
from gkviewer.release import now, this_version
from gkviewer.wording import byte_size, count, duration, error_text

_ERRORS = ("error_before", "error_after")


def _a_few(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + f" and {len(names) - 4} more" * (len(names) > 4)


@dataclass(frozen=True)
class Blame:
    """The step, with a guard off, at which the results first differ."""

    step: int
    rule: str
    guards: tuple[str, ...]

    def __str__(self) -> str:
        return f"step {self.step} ({self.rule}, without {', '.join(self.guards)}) is the first that differs"


@dataclass(frozen=True)
class Conditions:
    """How and when a comparison was run."""

    seed: int
    given: tuple[str, ...]
    """The inputs and weights whose values the user gave."""
    tolerance: Tolerance | None
    version: str = field(default_factory=this_version)
    date: str = field(default_factory=now)


@dataclass(frozen=True)
class Comparison:
    device: str
    hardware: str
    device_fuses: bool
    outputs: list[Agreement]
    before: Side
    after: Side
    problems: list[str]
    """What the verifier finds after, and did not before."""
    made_up: list[str]
    picked_sizes: dict[str, int]
    passed_over: str = ""
    """Why a GPU that this machine has was not used."""
    ranks: int = 1
    narrowed: Sequence[Narrowed] = ()
    blame: Blame | None = None
    bandwidth: float | None = None
    """Bytes a second that a plain copy moves on the device. Measured."""
    replaced: Sequence[Mapping[int, float]] = ()
    """For each launch after: those before that it stands for, by position, and its share of each."""
    by_pass: Sequence[PassTime] = ()
    conditions: Conditions | None = None

    def with_passes(self, times: Sequence[PassTime]) -> "Comparison":
        return replace(self, by_pass=anchored(times, self.before.time_us or 0, self.after.time_us or 0))

    @property
    def verdict(self) -> Verdict:
        return Verdict.DIFFERENT if self.problems else worst(self.outputs)

    @property
    def speedup(self) -> float | None:
        """None where the two cannot be told apart."""
        before, after = self.before.timing, self.after.timing
        if before and after and after.median_us and before.differs_from(after):
            return before.median_us / after.median_us
        return None

    @property
    def speed_text(self) -> str:
        if self.before.time_us is None or self.after.time_us is None:
            return "not timed"
        change = "no measurable difference"
        if speedup := self.speedup:
            change = f"{speedup:.2f}× as fast" if speedup > 1 else f"{1 / speedup:.2f}× as slow"
        return f"{duration(self.before.time_us)} → {duration(self.after.time_us)}, {change}"

    @property
    def findings(self) -> list[str]:
        """What went wrong, and where."""
        faults = [each.fault for each in self.narrowed if each.fault]
        if not faults and self.verdict is Verdict.DIFFERENT:
            faults = [each.underflow for each in self.narrowed if each.underflow]
        return [*([str(self.blame)] if self.blame else []), *(f"verifier: {p}" for p in self.problems), *faults[:4]]

    @property
    def transfer_text(self) -> str:
        if not (transfers := [each for each in self.narrowed if each.bytes_saved]):
            return ""
        saved = byte_size(sum(each.bytes_saved for each in transfers))
        before, after = (max((getattr(o, key) or 0 for o in self.outputs), default=0) for key in _ERRORS)
        cost = f"the largest error went from {error_text(before)} to {error_text(after)}"
        if any(each.overflowed for each in transfers):
            cost = "some values no longer stay finite"
        elif self.verdict is Verdict.DIFFERENT:
            cost = "the results are now different"
        return f"Passing {count(len(transfers), 'value')} as fp16 saves {saved} of traffic (counted); {cost}."

    @property
    def notes(self) -> list[str]:
        notes = [note for note in (self.transfer_text, self.passed_over) if note]
        if self.ranks > 1:
            notes.append(f"{self.ranks} ranks share this device, so the kernels and times are those of all together.")
        if any(output.is_partly_untested for output in self.outputs):
            notes.append("Some values are Inf or NaN on both sides, which proves little; try inputs of your own.")
        if self.picked_sizes:
            notes.append(f"Sizes picked: {', '.join(f'{name}={size}' for name, size in self.picked_sizes.items())}.")
        if not self.device_fuses:
            notes.append(f"The {self.device} device runs each operator by itself, so its times do not show fusion.")
        seed, given, tolerance = (ran.seed, ran.given, ran.tolerance) if (ran := self.conditions) else (0, (), None)
        if tolerance:
            notes.append(
                f"Judged by rtol {tolerance.rtol:g} and atol {tolerance.atol:g}, in place of the float64 test."
            )
        if given:
            notes.append(f"Given values: {_a_few(given)}.")
        if self.made_up:
            notes.append(f"Made-up values{f' (seed {seed})' * bool(seed)}: {_a_few(self.made_up)}.")
        return notes

    def as_json(self) -> dict[str, Any]:
        after = self.after.as_json(self.bandwidth)
        for launch, shares in zip(after["launches"], self.replaced, strict=False):
            launch["replaces"] = list(shares)
        return {
            "device": self.device,
            "hardware": self.hardware,
            "verdict": self.verdict,
            "speedup": self.speedup,
            "outputs": [asdict(output) for output in self.outputs],
            "before": self.before.as_json(self.bandwidth),
            "after": after,
            "copy_bytes_per_s": self.bandwidth,
            "by_pass": [asdict(each) for each in self.by_pass],
            "problems": self.problems,
            "made_up": self.made_up,
            "conditions": asdict(self.conditions) if self.conditions else None,
            "picked_sizes": self.picked_sizes,
            "ranks": self.ranks,
            "narrowed": [asdict(each) for each in self.narrowed],
            "bytes_saved": sum(each.bytes_saved for each in self.narrowed),
            "blame": asdict(self.blame) if self.blame else None,
            "findings": self.findings,
        }

    def __repr__(self) -> str:
        kernels = f"{self.before.kernels} → {self.after.kernels} kernels"
        return f"<Comparison on {self.device}: {self.verdict}, {kernels}, {self.speed_text}>"
