"""The CTC loss and its gradient, unrolled over time.

A row's labels are *extended* with a blank before, between and after them. A *state* is a place in that sequence, and
`alpha` is the log-probability of all the ways to be in each state at a step.
"""

import math
from functools import partial

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import And, Equal, Exp, Fmod, Less, Log, Maximum, Not, Or, Select
from gkviewer.ops.indexing import Gather, GatherElements, clamped, indexed_axis, inside, positions
from gkviewer.ops.joining import Stack
from gkviewer.ops.layout import BroadcastTo, ExpandDims, Reshape, Transpose
from gkviewer.ops.nn.recurrent import MAX_STEPS
from gkviewer.ops.operator import Expr, Indices, constant
from gkviewer.ops.reductions import MatMul, ReduceMax, ReduceSum
from gkviewer.support.errors import IllTyped

_IMPOSSIBLE = -math.inf


class _Lattice:
    """The states of each row, and their log-probabilities at each step. Tensors of states are [batch, states]."""

    def __init__(self, log_p: Expr, labels: Expr, label_counts: Expr, blank: int) -> None:
        self.steps, batch, _ = log_p.dims
        if not 0 < self.steps <= MAX_STEPS:
            raise IllTyped(f"can take 1 to {MAX_STEPS:,} steps, not {self.steps:,}")
        self.size = 2 * labels.dims[1] + 1
        self.state = positions(self.size)
        last = 2 * Reshape(label_counts, shape=[batch, 1])
        self.is_final = Or(Equal(self.state, last), Equal(self.state, last - 1))
        is_label = And(Equal(Fmod(self.state, 2), 1), Less(self.state, last))
        self.classes = Select(is_label, Gather(labels, clamped(self.state / 2, labels.dims[1]), axis=1), blank)
        for_all_steps = BroadcastTo(self.classes, shape=[self.steps, batch, self.size])
        self._emitted = Select(Less(self.state, last + 1), GatherElements(log_p, for_all_steps, axis=2), _IMPOSSIBLE)

    def emitted(self, step: int) -> Expr:
        return Gather(self._emitted, constant(step, DType.I32))

    def advanced(self, scores: Expr, direction: int) -> Expr:
        """One step on, or back: a path stays, moves to the next state, or skips a blank between unequal labels."""

        def from_distance(values: Expr, distance: int) -> Expr:
            return Gather(values, clamped(self.state - distance * direction, self.size), axis=1)

        can_skip = And(
            inside(self.state - 2 * direction, self.size), Not(Equal(self.classes, from_distance(self.classes, 2)))
        )
        moved = Select(inside(self.state - direction, self.size), from_distance(scores, 1), _IMPOSSIBLE)
        skipped = Select(can_skip, from_distance(scores, 2), _IMPOSSIBLE)
        top = _finite(Maximum(Maximum(scores, moved), skipped))
        return Log(Exp(scores - top) + Exp(moved - top) + Exp(skipped - top)) + top


def _finite(top: Expr) -> Expr:
    return Select(Equal(top, _IMPOSSIBLE), 0, top)


@composite("CTCLoss", indices=Indices(partial(indexed_axis, axis=2), counts_from_end=False))
@in_full_precision
def CTCLoss(
    log_p: Expr, labels: Expr, step_counts: Expr, label_counts: Expr, *, blank: int = 0, zero_infinity: bool = False
) -> tuple[Expr, Expr]:
    """Each row's loss, and alpha as [batch, steps, states]. `log_p` is [steps, batch, classes]."""
    lattice = _Lattice(log_p, labels, label_counts, blank)
    alphas = [Select(Less(lattice.state, 2), lattice.emitted(0), _IMPOSSIBLE)]
    for step in range(1, lattice.steps):
        alphas.append(lattice.advanced(alphas[-1], 1) + lattice.emitted(step))
    alpha = Stack(*alphas, axis=1)
    is_last_step = Equal(positions(lattice.steps, 1), Reshape(step_counts, shape=[-1, 1, 1]) - 1)
    endings = Select(And(is_last_step, ExpandDims(lattice.is_final, axes=[1])), alpha, _IMPOSSIBLE)
    top = _finite(ReduceMax(endings, axes=[1, 2]))
    loss = -(Log(ReduceSum(Exp(endings - ExpandDims(top, axes=[1, 2])), axes=[1, 2])) + top)
    return Select(Equal(loss, math.inf), 0, loss) if zero_infinity else loss, alpha


@composite("CTCLossGrad")
@in_full_precision
def CTCLossGrad(
    dy: Expr,
    log_p: Expr,
    labels: Expr,
    step_counts: Expr,
    label_counts: Expr,
    loss: Expr,
    alpha: Expr,
    *,
    blank: int = 0,
    zero_infinity: bool = False,
) -> Expr:
    """As in MindSpore and PyTorch, it is the gradient for the logits that `log_p` is the LogSoftmax of."""
    lattice = _Lattice(log_p, labels, label_counts, blank)
    last_step = Reshape(step_counts, shape=[-1, 1]) - 1
    ending = Select(lattice.is_final, constant(0, log_p.dtype), _IMPOSSIBLE)
    # For each step from the last, the log-probability of all the ways to finish from each state.
    finishes = [ending]
    for step in reversed(range(lattice.steps - 1)):
        onwards = lattice.advanced(finishes[-1] + lattice.emitted(step + 1), -1)
        finishes.append(Select(Equal(last_step, step), ending, onwards))
    is_counted = Less(positions(lattice.steps, 1), Reshape(step_counts, shape=[-1, 1, 1]))
    visits = Exp(alpha + Stack(*reversed(finishes), axis=1) + ExpandDims(loss, axes=[1, 2]))
    class_of_state = Equal(ExpandDims(lattice.classes, axes=[2]), positions(log_p.dims[2]))
    by_class = MatMul(Select(is_counted, visits, 0), converted(class_of_state, log_p.dtype))
    slopes = (Exp(Transpose(log_p, perm=[1, 0, 2])) - by_class) * ExpandDims(dy, axes=[1, 2])
    if zero_infinity:
        is_counted = And(is_counted, Less(0, ReduceMax(Select(is_counted, visits, 0), axes=[1, 2], keepdims=True)))
    return Transpose(Select(is_counted, slopes, 0), perm=[1, 0, 2])
