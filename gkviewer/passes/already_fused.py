"""Telling a pass that had nothing to do, since the graph came already fused, from one that found nothing."""

from gkviewer.support.text import count
from gkviewer.trace.trace import Origin, PassRecord

_FUSED_FORMS = {
    "adam-fusion": (
        "Adam",
        "AdamWeightDecay",
        "ApplyAdaMax",
        "ApplyAmsgrad",
        "FusedAdam",
        "FusedAdamWeightDecay",
    ),
    "batch-norm-fusion": ("BNTrainingUpdate",),
}
"""For each pass, the operators that are already what it would make.

The passes go by name, since importing them would delay the window's first picture.
"""


def fused_forms(record: PassRecord) -> tuple[str, ...]:
    """The operators that this pass leaves alone since they are fused. Another tool's pass has none."""
    is_ours = record.origin is Origin.BUILTIN and record.enabled
    return _FUSED_FORMS.get(record.name, ()) if is_ours else ()


def already_fused(record: PassRecord) -> str | None:
    """Says so, if the pass rewrote nothing and the graph has such operators."""
    present = [count(record.ops[op], f"{op} operator") for op in fused_forms(record) if op in record.ops]
    if record.steps or record.failure or not present:
        return None
    what = "nothing else to do" if record.not_applied else "nothing to do"
    return f"{record.name} has {what}, since the graph is already fused: it has {' and '.join(present)}"
