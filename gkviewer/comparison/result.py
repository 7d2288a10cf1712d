"""The result of a comparison, and how it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from gkviewer.comparison.by_pass import PassTime, anchored
from gkviewer.comparison.compared_dumps import ComparedDumps
from gkviewer.comparison.fidelity import MOST_HEALTHY_ERROR, Fidelity
from gkviewer.comparison.fp16_transfer import Fp16Transfer
from gkviewer.comparison.profile import RunProfile
from gkviewer.comparison.verdict import Evidence, OutputResult, Verdict, worst
from gkviewer.runtime.config import Tolerance
from gkviewer.runtime.inputs.sets import set_description
from gkviewer.support.text import byte_size, count, device_text, duration, error_text
from gkviewer.support.version import now, this_version

_WEAKNESSES = {
    Evidence.EMPTY: "empty",
    Evidence.CONSTANT: "constant",
    Evidence.NON_FINITE: "mostly Inf or NaN",
    Evidence.NOISE: "lost in rounding errors",
}


def _a_few(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


@dataclass(frozen=True)
class Blame:
    """The step, with a guard off, at which the results first differ."""

    step: int
    rule: str
    guards: tuple[str, ...]

    def __str__(self) -> str:
        return f"step {self.step} ({self.rule}, without {', '.join(self.guards)}) is the first that differs"


@dataclass(frozen=True)
class RunConditions:
    """How and when a comparison was run."""

    seed: int
    given: tuple[str, ...]
    """The inputs and weights whose values the user gave."""
    tolerance: Tolerance | None
    version: str = field(default_factory=this_version)
    date: str = field(default_factory=now)
    input_sets: int = 1
    """How many sets of made-up inputs gave evidence. The outputs are those of the set that `seed` names."""


@dataclass(frozen=True)
class Comparison:
    """All that running two graphs showed: a verdict on each output, and the time and launches of each side."""

    device: str
    hardware: str
    device_fuses: bool
    outputs: list[OutputResult]
    before: RunProfile
    after: RunProfile
    problems: list[str]
    """What the verifier finds after, and did not before."""
    made_up: list[str]
    picked_sizes: dict[str, int]
    passed_over: str = ""
    """Why a GPU that this machine has was not used."""
    ranks: int = 1
    narrowed: Sequence[Fp16Transfer] = ()
    blame: Blame | None = None
    bandwidth: float | None = None
    """Bytes a second that a plain copy moves on the device. Measured."""
    replaced: Sequence[Mapping[int, float]] = ()
    """For each launch after: those before that it stands for, by position, and its share of each."""
    by_pass: Sequence[PassTime] = ()
    conditions: RunConditions | None = None
    warnings: list[str] = field(default_factory=list)
    """About the inputs that were given."""
    dumps: ComparedDumps | None = None
    """For two steps of a dump folder."""
    fidelity: Sequence[Fidelity] = ()
    """For each output, if the second graph is the first in a lower precision."""
    unpadded_products: int = 0
    """How many products the second graph pads, and the device ran at their own sizes."""
    host: str | None = None
    """The machine that ran it, if ssh was used."""

    def with_passes(self, times: Sequence[PassTime]) -> "Comparison":
        return replace(self, by_pass=anchored(times, self.before.time_us or 0, self.after.time_us or 0))

    @property
    def place(self) -> str:
        """The device, and any host."""
        return device_text(self.device, self.host)

    @property
    def verdict(self) -> Verdict:
        return Verdict.DIFFERENT if self.problems else worst(self.outputs)

    @property
    def evidence(self) -> Literal["strong", "partial", "weak"]:
        """Whether all of the outputs could have shown a fault, some, or none. A fault that was found is strong."""
        if self.problems or any(o.verdict is Verdict.DIFFERENT and not o.evidence.is_weak for o in self.outputs):
            return "strong"
        weak = sum(output.evidence.is_weak for output in self.outputs)
        if weak == len(self.outputs):
            return "weak"
        return "partial" if weak else "strong"

    @property
    def is_unproven(self) -> bool:
        """Whether it passed only on outputs that could not have shown a fault."""
        return self.evidence == "weak" and self.verdict is not Verdict.DIFFERENT

    @property
    def caveat(self) -> str:
        """What belongs beside the verdict where the evidence is not strong."""
        if self.evidence == "strong":
            return ""
        if not self.outputs:
            return "this proves nothing, since there are no outputs"
        kinds = [output.evidence for output in self.outputs if output.evidence.is_weak]
        weakness = " or ".join(text for kind, text in _WEAKNESSES.items() if kind in kinds)
        if self.evidence == "partial":
            verb = "is" if len(kinds) == 1 else "are"
            return f"{len(kinds):,} of the {len(self.outputs):,} outputs {verb} {weakness}"
        subject = "the output" if len(kinds) == 1 else "every output"
        return f"this proves little, since {subject} is {weakness}"

    @property
    def headline(self) -> str:
        return f"{self.verdict}; {self.caveat}" if self.caveat else str(self.verdict)

    @property
    def speedup(self) -> float | None:
        """None where the two cannot be told apart."""
        before = self.before.timing
        after = self.after.timing
        if before and after and after.median_us and before.differs_from(after):
            return before.median_us / after.median_us
        return None

    @property
    def speed_change(self) -> str:
        """As in "1.52× as fast". Empty if it was not timed."""
        if self.before.time_us is None or self.after.time_us is None:
            return ""
        if (speedup := self.speedup) is None:
            return "no measurable difference"
        return f"{speedup:.2f}× as fast" if speedup > 1 else f"{1 / speedup:.2f}× as slow"

    @property
    def speed_text(self) -> str:
        if self.before.time_us is None or self.after.time_us is None:
            return "not timed"
        return f"{duration(self.before.time_us)} → {duration(self.after.time_us)}, {self.speed_change}"

    @property
    def launches_text(self) -> str:
        """As in "119 → 15 kernel launches". Empty on a backend whose kernels are its own."""
        if self.before.kernels is None or self.after.kernels is None:
            return ""
        return f"{self.before.kernels:,} → {count(self.after.kernels, 'kernel launch', 'kernel launches')}"

    @property
    def findings(self) -> list[str]:
        """What went wrong, and where."""
        faults = [each.fault for each in self.narrowed if each.fault]
        if not faults and self.verdict is Verdict.DIFFERENT:
            faults = [each.underflow for each in self.narrowed if each.underflow]
        seed = self.conditions.seed if self.conditions else 0
        if self.verdict is Verdict.DIFFERENT and set_description(seed):
            faults.insert(0, f"it shows on made-up inputs ({set_description(seed)}) that seed {seed} repeats")
        findings = [str(self.blame)] if self.blame else []
        findings += [f"verifier: {problem}" for problem in self.problems]
        return findings + faults[:4]

    @property
    def transfer_text(self) -> str:
        if not (transfers := [each for each in self.narrowed if each.bytes_saved]):
            return ""
        saved = byte_size(sum(each.bytes_saved for each in transfers))
        before = max((output.error_before or 0 for output in self.outputs), default=0)
        after = max((output.error_after or 0 for output in self.outputs), default=0)
        cost = f"the largest error went from {error_text(before)} to {error_text(after)}"
        if any(each.overflowed for each in transfers):
            cost = "some values no longer stay finite"
        elif self.verdict is Verdict.DIFFERENT:
            cost = "the results are now different"
        return f"Passing {count(len(transfers), 'value')} as fp16 saves {saved} of traffic (counted); {cost}."

    @property
    def fidelity_notes(self) -> list[str]:
        """For the worst few outputs."""
        notes = [f"{each}." for each in sorted(self.fidelity, key=lambda each: -each.error)[:4]]
        if self.rounds_too_much:
            notes.append(
                "Rounding explains that error, but it is too large to be healthy; layers finds where it grows."
            )
        return notes

    @property
    def rounds_too_much(self) -> bool:
        """Whether it is of a faithful conversion of a model that cannot bear the lower precision."""
        if self.verdict is not Verdict.ROUNDING or (self.conditions and self.conditions.tolerance):
            return False
        weak = {output.name for output in self.outputs if output.evidence.is_weak}
        return any(each.error > MOST_HEALTHY_ERROR for each in self.fidelity if each.name not in weak)

    @property
    def notes(self) -> list[str]:
        notes = [note for note in (*self.warnings, self.transfer_text, self.passed_over) if note]
        notes = [*self.fidelity_notes, *notes]
        if self.dumps:
            notes.insert(0, str(self.dumps))
        if self.ranks > 1:
            notes.append(f"{self.ranks} ranks share this device, so the kernels and times are those of all together.")
        if any(output.is_partly_untested for output in self.outputs):
            notes.append("Some values are Inf or NaN on both sides, which proves little; try inputs of your own.")
        if self.picked_sizes:
            notes.append(f"Sizes picked: {', '.join(f'{name}={size}' for name, size in self.picked_sizes.items())}.")
        if not self.device_fuses:
            notes.append(f"The {self.device} device runs each operator by itself, so its times do not show fusion.")
        if self.unpadded_products:
            products = count(self.unpadded_products, "product")
            notes.append(f"The padding of {products} was skipped: it is for tensor cores, and only slows a CPU.")
        if not self.before.lists_launches:
            listed = "and each node's is by its profiler" if self.before.listings else "which it does not list"
            notes.append(f"The times are of {self.device.partition(':')[0]}'s own kernels, {listed}.")
        if self.conditions:
            notes += self._notes_on(self.conditions)
        elif self.made_up:
            notes.append(f"Made-up values: {_a_few(self.made_up)}.")
        return notes

    def _notes_on(self, ran: RunConditions) -> list[str]:
        notes = []
        if tolerance := ran.tolerance:
            notes.append(
                f"Judged by rtol {tolerance.rtol:g} and atol {tolerance.atol:g}, in place of the float64 test."
            )
        if ran.given:
            notes.append(f"Given values: {_a_few(ran.given)}.")
        if self.made_up:
            named = f" (seed {ran.seed})" if ran.seed else ""
            notes.append(f"Made-up values{named}: {_a_few(self.made_up)}.")
        if ran.input_sets > 1:
            notes.append(f"{ran.input_sets} sets of inputs were tried.")
        return notes

    def as_json(self) -> dict[str, Any]:
        after = self.after.as_json(self.bandwidth)
        for launch, shares in zip(after["launches"], self.replaced, strict=False):
            launch["replaces"] = list(shares)
        return {
            "device": self.device,
            "hardware": self.hardware,
            "host": self.host,
            "verdict": self.verdict,
            "evidence": self.evidence,
            "caveat": self.caveat or None,
            "warnings": list(self.warnings),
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
            "unpadded_products": self.unpadded_products,
            "narrowed": [asdict(each) for each in self.narrowed],
            "fidelity": [each.as_json() for each in self.fidelity],
            "bytes_saved": sum(each.bytes_saved for each in self.narrowed),
            "blame": asdict(self.blame) if self.blame else None,
            "findings": self.findings,
            **({"dumps": asdict(self.dumps)} if self.dumps else {}),
        }

    def __repr__(self) -> str:
        kernels = f", {self.before.kernels} → {self.after.kernels} kernels" if self.before.has_kernels else ""
        return f"<Comparison on {self.device}: {self.headline}{kernels}, {self.speed_text}>"
