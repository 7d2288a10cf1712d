from pathlib import Path

import numpy as np
import pytest

import gkviewer
from gkviewer import GkError
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.inputs.picked_sizes import pick_sizes
from gkviewer.runtime.run import interpreted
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


def decoder(past, new, total):
    """Only the product's inner size ties the three lengths together."""
    return graph_of(f"""
        cache: f32[b, {past!r}] = Input()
        x: f32[b, {new!r}] = Input()
        mask: f32[b, {total!r}] = Input()
        Output(MatMul(Concat(cache, x, axis=1), mask, transpose_b=True))
    """)


@pytest.mark.parametrize(
    "names",
    [
        ("past_sequence_length", "sequence_length", "total_sequence_length"),
        ("past_seq_len", "seq_len", "past_and_present_len"),
        ("cache_len", "q_len", "kv_len"),
        ("s33", "s70", "s53"),
        ("unk__4", 1, "unk__9"),
    ],
)
def test_the_lengths_of_a_cache_add_up_whatever_they_are_called(names):
    sizes = pick_sizes(decoder(*names), {})
    past, new, total = (sizes.get(name, name) for name in names)
    assert past + new == total
    assert past > 1


@pytest.mark.parametrize("bound", [{"p": 5}, {"n": 3}, {"t": 20}, {"t": 4}, {"p": 5, "t": 7}, {"n": 2, "t": 7}])
def test_the_lengths_of_a_cache_add_up_with_those_that_are_bound(bound):
    picked = pick_sizes(decoder("p", "n", "t"), bound)
    sizes = picked | bound
    assert sizes["p"] + sizes["n"] == sizes["t"]
    assert picked.keys().isdisjoint(bound)


def test_lengths_that_only_positions_tie_together_add_up():
    graph = gkviewer.load(Path(__file__).parents[1] / "data" / "made_up" / "kv_cache.onnx")
    feeds = prepare_feeds(graph)
    past, new, mask = feeds.arrays.values()
    np.testing.assert_array_equal(interpreted(graph, feeds).run()["out/y"], np.concatenate([past, new]) * mask)


def test_a_run_that_fails_on_picked_sizes_names_the_node_and_the_option():
    graph = graph_of("x: f32[n] = Input()\nat: i64[] = Const(500)\nfar = Gather(x, at)\nOutput(far)")
    with pytest.raises(GkError, match=r"far fails: an index is 500.*n=8 were picked, so bind them with --dim"):
        interpreted(graph, prepare_feeds(graph)).run()


def test_where_no_size_fits_the_message_says_that_they_were_picked():
    with pytest.raises(GkError, match="the sizes were picked, so bind them"):
        prepare_feeds(graph_of("x: f32[n] = Input()\ny = Reshape(x, shape=[7, 3])\nOutput(y)"))
