"""Where in a trace a value of `layers` is to be seen."""

from gkviewer.debug.layers.result import Layers, LayerValue
from gkviewer.trace.trace import Trace


def step_that_converts(trace: Trace, found: Layers, value: LayerValue) -> int:
    """The step that puts the second graph's operator for this value in its place. Failing that, the last one."""
    first, last = found.span
    for step in reversed(trace.steps[first:last]):
        old, new = step.edit.get(value.other_node, (None, None))
        if new and (old is None or value.other_node in step.matched):
            return step.number
    return last
