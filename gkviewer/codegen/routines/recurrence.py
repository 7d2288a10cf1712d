"""Telling the routine that steps an RNN, a GRU or an LSTM through time its sizes."""

from collections.abc import Mapping, Sequence
from typing import Any

from gkviewer.codegen.routines.blocking import even_blocks, packing
from gkviewer.codegen.routines.library import MOST_RECALLED, MOST_SEQUENCES, Recurring, Routine
from gkviewer.codegen.schedule import ceil_div
from gkviewer.ir.types import DType, TensorType
from gkviewer.ops.nn.recurrence import USUAL_ACTIVATIONS
from gkviewer.support.text import count


def _is_usual(attrs: Mapping[str, Any], directions: int) -> bool:
    kind = attrs["kind"]
    activations = tuple(name.lower() for name in attrs["activations"])
    has_options = attrs["clip"] or attrs["quantised"] or (attrs["variant"] and kind == "LSTM")
    return activations == USUAL_ACTIVATIONS[kind] * directions and not has_options


def recurrence(operands: Sequence[TensorType], attrs: Mapping[str, Any]) -> Routine | None:
    """For the operator Recurrence. None if the routine cannot take such a layer."""
    x, weights, bias, peepholes, hidden, cell, lengths = operands
    steps, directions, batch, columns = x.dims
    width = weights.dims[2]
    has_dtypes = {each.dtype for each in operands[:-1]} == {DType.F32} and lengths.dtype is DType.I32
    has_weights = (bias.dims, peepholes.dims) == ((directions, columns), (directions, 3 * width))
    has_states = {hidden.size, cell.size} <= {1, directions * batch * width} and lengths.size in (1, batch)
    if not (has_dtypes and has_weights and has_states and _is_usual(attrs, directions) and columns <= MOST_RECALLED):
        return None
    sizes = Recurring(
        steps=steps,
        directions=directions,
        batch=batch,
        width=width,
        gates=columns // width,
        is_reversed=attrs["direction"] == "reverse",
        variant=bool(attrs["variant"]),
        hidden_stride=int(hidden.size > 1),
        cell_stride=int(cell.size > 1),
        length_stride=int(lengths.size > 1),
        block_sequences=even_blocks(batch, min(MOST_SEQUENCES, MOST_RECALLED // columns)),
    )
    tasks = directions * ceil_div(batch, sizes.block_sequences)
    summary = f"{attrs['kind']} of width {width}, {count(steps, 'step')}; {count(tasks, 'task')}"
    packed = packing(directions, width, columns, is_transposed=True)
    return Routine("recur", sizes, tasks, summary, 2 * x.size * width, packing=packed)
