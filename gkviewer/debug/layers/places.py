"""Where in a trace a value of `layers` is to be seen."""

from gkviewer.debug.layers.result import Layers, LayerValue
from gkviewer.trace.trace import Step, Trace


def step_that_converts(trace: Trace, found: Layers, value: LayerValue) -> int:
    """The step that puts the second graph's operator for this value in its place.

    Where the operator stays as it was, it is the step that adds a quantiser or a Cast after it. Failing that, the last.
    """
    first, last = found.span
    steps = trace.steps[first:last]
    for step in reversed(steps):
        old, new = step.edit.get(value.other_node, (None, None))
        if new and (old is None or value.other_node in step.matched):
            return step.number
    return next((step.number for step in steps if _adds_a_reader(step, value.other_node)), last)


def _adds_a_reader(step: Step, id: int) -> bool:
    return any(old is None and new and id in new.inputs for old, new in step.edit.values())
