import pytest

import gkviewer
from gkviewer.drawing.diagram.collapse import group_in
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.type_text import short_type, type_lines
from gkviewer.ir.types import DType, TensorType
from gkviewer.support.text import time_unit
from tests.drawing.support import drawn
from tests.support import layers_text, model, trace_of


@pytest.mark.parametrize(
    ("shape", "lines"),
    [
        ((), ["i64[]"]),
        (("batch_size", None), ["i64[batch_size, ?]"]),
        (("batch_size", 1, 1, "sequence_length"), ["i64[batch, 1, 1, sequence]"]),
        (("history_size", "history_length", 1024), ["i64[history_size, history_length,", "  1024]"]),
        (("batch_size", 12, "past_sequence_length + 1", 64), ["i64[batch, 12, past_sequence + 1,", "  64]"]),
    ],
)
def test_a_long_shape_is_shortened_and_wrapped_between_its_sizes(shape, lines):
    assert list(type_lines(TensorType(DType.I64, shape))) == lines


def test_on_one_line_a_shape_loses_only_whole_sizes():
    assert short_type(TensorType(DType.F32, (1000,) * 9)) == "f32[1000, 1000, 1000, 1000, 1000, …]"


def test_only_a_range_of_groups_is_marked_as_repeated():
    index = TraceIndex.of(trace_of(layers_text(60), "cse"))
    (scope,) = (box for box in drawn(index, 0, opened=()).boxes if group_in(box.key))
    ranges = [box for box in drawn(index, 0, opened=(group_in(scope.key),)).boxes if box.is_stack]
    assert (scope.tag, scope.is_stack) == ("", False)
    assert sum(int(box.tag.removeprefix("×")) for box in ranges) == 60


def test_the_whole_of_a_fused_training_step_is_a_box_for_each_kernel():
    trace = gkviewer.optimize(gkviewer.load(model("mlp_train_adam")))
    index = TraceIndex.of(trace)
    labels = [box.after for box in drawn(index, len(trace.steps), whole=True).boxes]
    assert len(labels) < 25
    assert "Load" not in [label.title for label in labels]
    assert sum(label.lines[0].startswith("updates ") for label in labels if label.lines) == 6
    assert any(label.title == "matmul_bias_relu" and "weight" in label.lines[0] for label in labels)
    assert "Load" in [box.after.title for box in drawn(index, len(trace.steps), whole=True, kernels_closed=False).boxes]


def test_a_column_has_one_unit():
    times = [0.001, 4.25, 30, 12_500]
    assert list(map(time_unit(times).text, times)) == ["<0.01 µs", "4.25 µs", "30.00 µs", "12,500.00 µs"]
