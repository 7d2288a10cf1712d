import pytest

from gkviewer import GkError
from gkviewer.runtime.feeds import pick_sizes, prepare_feeds
from tests.support import graph_of

DECODER = """
    past: f32[b, past] = Input()
    x: f32[b, s] = Input()
    mask: f32[b, {mask!r}] = Input()
    y = Mul(Concat(past, x, axis=1), mask)
    Output(y)
"""


def test_a_symbol_that_is_named_as_a_sum_gets_that_sum():
    assert pick_sizes(graph_of(DECODER.format(mask="past + s")), {"s": 4}) == {"b": 8, "past": 8, "past + s": 12}


def test_a_mask_over_past_and_present_fits_an_empty_past_where_nothing_else_does():
    graph = graph_of(
        DECODER.format(mask="total").replace("Mul(", "MatMul(").replace("mask)", "mask, transpose_b=True)")
    )
    assert pick_sizes(graph, {}) == {"b": 8, "past": 0, "s": 8, "total": 8}


def test_where_no_size_fits_the_message_says_that_they_were_picked():
    with pytest.raises(GkError, match="the sizes were picked, so bind them"):
        prepare_feeds(graph_of("x: f32[n] = Input()\ny = Reshape(x, shape=[7, 3])\nOutput(y)"))
