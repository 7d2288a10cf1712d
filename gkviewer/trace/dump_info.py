"""Where a pass of a dump folder stands in MindSpore's pipeline."""

from dataclasses import dataclass
from enum import StrEnum


class Phase(StrEnum):
    """The stretches of MindSpore's pipeline, in order. Saved files hold the values."""

    INFERENCE = "inference"
    FRONT_END = "front-end"
    BACK_END = "back-end"
    FUSION = "fusion"
    BUILD = "build"
    LAUNCH = "launch"
    """`task_emit` and `execute`, which follow the back end but dump the front end's graph again."""
    FAILURE = "failure"
    """`analyze_fail.ir`."""

    @property
    def heading(self) -> str:
        return _HEADINGS[self]

    @property
    def is_back_end(self) -> bool:
        return self in (Phase.BACK_END, Phase.FUSION, Phase.BUILD)


_HEADINGS = {
    Phase.INFERENCE: "Type inference",
    Phase.FRONT_END: "Front end",
    Phase.BACK_END: "Back end",
    Phase.FUSION: "Graph kernel fusion",
    Phase.BUILD: "Kernel build",
    Phase.LAUNCH: "Front end's graph again",
    Phase.FAILURE: "Failure",
}


@dataclass(frozen=True)
class DumpInfo:
    """One dump's file, and which graph it holds at which phase."""

    file: str
    """Within the folder."""
    phase: Phase
    compilation: int = 1
    """A program compiles each of its networks in turn, such as one for training and one for evaluation."""
    part: int | None = None
    """The back end cuts a graph with control flow into parts. If the dump holds only one: which, counted from 1."""

    @property
    def heading(self) -> str:
        """What the passes next to it with the same heading are listed under."""
        phase = f"Back end, part {self.part}" if self.part else self.phase.heading
        return phase if self.compilation == 1 else f"Graph {self.compilation}: {phase}"

    @property
    def is_whole_graph(self) -> bool:
        """Whether it is a stage of the whole graph on its way to being run."""
        return self.part is None and self.phase not in (Phase.LAUNCH, Phase.FAILURE)
