"""ONNX's sequences, where only a run can tell their length or the position in them. The host works on these.

A sequence is a tuple here. One whose length is not known has an unknown type.
"""

from gkviewer.ops.operator import Kind, Operator

SplitToSequence = Operator("SplitToSequence", Kind.CONTROL, min_inputs=1)  # a tensor, and perhaps the parts' sizes
ConcatFromSequence = Operator("ConcatFromSequence", Kind.CONTROL, min_inputs=1)
SequenceAt = Operator("SequenceAt", Kind.CONTROL, min_inputs=2)  # a sequence, a position
SequenceInsert = Operator("SequenceInsert", Kind.CONTROL, min_inputs=2)  # a sequence, a tensor, perhaps a position
SequenceErase = Operator("SequenceErase", Kind.CONTROL, min_inputs=1)  # a sequence, perhaps a position
SequenceLength = Operator("SequenceLength", Kind.CONTROL, min_inputs=1)
Scan = Operator("Scan", Kind.CONTROL, min_inputs=2)  # a body, the first state, the tensors to step through, as in ONNX
