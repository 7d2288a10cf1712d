"""Saying which files of a dump folder a comparison is of."""

from dataclasses import dataclass

from gkviewer.comparison.step_range import obstacle_to_running
from gkviewer.trace.dump_info import Phase
from gkviewer.trace.dumps import failed_pass, file_at, main_compilation, main_stages
from gkviewer.trace.trace import Trace


@dataclass(frozen=True)
class ComparedDumps:
    """The two sides' files within the folder. For a step between two dumps, words that place it."""

    before: str
    after: str
    remark: str = ""
    """How the second relates to the graph that MindSpore runs."""

    def __str__(self) -> str:
        other = "itself" if self.after == self.before else self.after
        return f"Compared {self.before} with {other}. {self.remark}".rstrip()


def compared_dumps(trace: Trace, first: int, last: int) -> ComparedDumps | None:
    """None unless the trace is of a folder."""
    if not any(record.dump for record in trace.passes):
        return None
    return ComparedDumps(_place_of(trace, first), _place_of(trace, last), _remark(trace, last))


def _place_of(trace: Trace, step: int) -> str:
    return (
        file_at(trace, step) or f"step {step:,}, on the way to {trace.record_of(trace.steps[step - 1].pass_name).about}"
    )


def _remark(trace: Trace, last: int) -> str:
    final = main_stages(trace)[-1]
    failed = failed_pass(trace)
    if failed and failed.dump and final.dump and failed.dump.compilation == final.dump.compilation:
        return f"MindSpore then failed to compile the graph: see {failed.about}."
    if last < final.last_step and (obstacle := obstacle_to_running(trace.graph_at(final.last_step))):
        return f"MindSpore went on to {final.about}, but {obstacle}."
    if last != final.last_step or not final.dump:
        return ""
    if final.dump.phase is Phase.BUILD:
        return "That is the graph that MindSpore runs."
    if any(record.dump and record.dump.part for record in main_compilation(trace)):
        return "That is the last dump of the whole graph: the back end cuts it into parts, and fuses each by itself."
    return "That is the last stage in the folder, which has no graph_build file of the graph that MindSpore runs."
