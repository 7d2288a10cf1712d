"""Corners of the operators of training that the exports in tests/data do not reach."""

import numpy as np
import pytest

from gkviewer.support.errors import GkError
from tests.support import assert_results, graph_of, run

X = np.arange(1, 61, dtype=np.float32).reshape(3, 4, 5)
SUBSCRIPTS = [
    (np.s_[::-1], "begin=[0], end=[0], strides=[-1], begin_mask=1, end_mask=1"),
    (np.s_[2:0:-1, -1::-2], "begin=[2, -1], end=[0, 0], strides=[-1, -2], end_mask=2"),
    (np.s_[-9:9:2], "begin=[-9], end=[9], strides=[2]"),
    (np.s_[-9::-1], "begin=[-9], end=[0], strides=[-1], end_mask=1"),
    (np.s_[..., -4:], "begin=[0, -4], end=[0, 0], strides=[1, 1], ellipsis_mask=1, end_mask=2"),
    (np.s_[None, :], "begin=[0, 0], end=[0, 3], strides=[1, 1], new_axis_mask=1"),
    (np.s_[:], "begin=[0], end=[3], strides=[1]"),
    (
        np.s_[-1, ..., None, 1::3],
        "begin=[-1, 0, 0, 1], end=[0, 0, 0, 5], strides=[1, 1, 1, 3], "
        "shrink_axis_mask=1, ellipsis_mask=2, new_axis_mask=4",
    ),
]


@pytest.mark.parametrize(("subscript", "settings"), SUBSCRIPTS, ids=range(len(SUBSCRIPTS)))
def test_a_strided_slice_and_its_gradient_are_numpys_subscript(subscript, settings, device):
    graph = graph_of(f"""
        x: f32[3, 4, 5] = Input()
        y = StridedSlice(x, {settings})
        dx = StridedSliceGrad(y, shape=[3, 4, 5], {settings})
        Output(y, dx)
    """)
    placed = np.zeros_like(X)
    placed[subscript] = X[subscript]
    assert_results(run(graph, device, {"x": X}), {"out/y": X[subscript], "out/dx": placed})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("begin=[3], end=[4], strides=[1], shrink_axis_mask=1", "cannot take element 3 of 3"),
        ("begin=[0], end=[3], strides=[0]", "a stride that is not 0"),
        ("begin=[0, 0], end=[1, 1], strides=[1, 1]", "too many entries"),
    ],
)
def test_a_subscript_that_does_not_fit_is_refused(settings, cause):
    with pytest.raises(GkError, match=cause):
        graph_of(f"x: f32[3] = Input()\nOutput(StridedSlice(x, {settings}))")


@pytest.mark.parametrize(("dtype", "id_dtype"), [("f32", "i32"), ("f16", "i64"), ("i32", "i8")])
def test_a_segment_sum_drops_the_rows_whose_ids_are_out_of_range(dtype, id_dtype, device):
    graph = graph_of(f"""
        x: {dtype}[5] = Input()
        ids: {id_dtype}[5] = Input()
        y = SegmentSum(x, ids, segments=3)
        Output(y)
    """)
    assert_results(run(graph, device, {"x": [1, 2, 4, 8, 16], "ids": [2, -1, 2, 3, 0]}), {"out/y": [16, 0, 5]})


@pytest.mark.parametrize(
    ("momentum", "w", "accumulator", "stat"),
    [(0, [-4, -4], [8, 8], [1, 0]), (0.5, [-4, -5.5], [6, 7.5], [0, 0])],
)
def test_sgd_starts_its_accumulator_where_stat_is_set_and_needs_momentum_to_touch_it(
    momentum, w, accumulator, stat, device
):
    graph = graph_of(f"""
        w: f16[2] = Parameter([2, 2])
        accumulator: f16[2] = Parameter([8, 8])
        stat: f16[2] = Parameter([1, 0])
        g: f16[2] = Const(5)
        lr: f32[] = Const(1)
        momentum: f32[1] = Const({momentum})
        step = SGD(w, g, lr, accumulator, momentum, stat, Token(), dampening={5 / 12}, weight_decay=0.5)
        Output(Depend(g, step))
    """)
    state = {name: value for name, value in run(graph, device).items() if name.startswith("state/")}
    assert_results(state, {"state/w": w, "state/accumulator": accumulator, "state/stat": stat}, rtol=1e-3)
