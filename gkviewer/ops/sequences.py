"""ONNX's sequences, where only a run can tell their length or the position in them. The host works on these.

A sequence is a tuple here. One whose length is not known has an unknown type.
"""

from gkviewer.ir.types import DType, TupleType, Type
from gkviewer.ops.operator import Kind, Operator


def _empty_type(*, dtype: str = DType.F32) -> Type:
    """An empty tuple. The dtype is kept for writing ONNX, which needs that of the items to come."""
    return TupleType(())


SequenceEmpty = Operator("SequenceEmpty", Kind.CONTROL, _empty_type)
SplitToSequence = Operator("SplitToSequence", Kind.CONTROL, min_inputs=1)  # a tensor, and perhaps the parts' sizes
ConcatFromSequence = Operator("ConcatFromSequence", Kind.CONTROL, min_inputs=1)
SequenceAt = Operator("SequenceAt", Kind.CONTROL, min_inputs=2)  # a sequence, a position
SequenceInsert = Operator("SequenceInsert", Kind.CONTROL, min_inputs=2)  # a sequence, a tensor, perhaps a position
SequenceErase = Operator("SequenceErase", Kind.CONTROL, min_inputs=1)  # a sequence, perhaps a position
SequenceLength = Operator("SequenceLength", Kind.CONTROL, min_inputs=1)
Scan = Operator("Scan", Kind.CONTROL, min_inputs=2)  # a body, the first state, the tensors to step through, as in ONNX
