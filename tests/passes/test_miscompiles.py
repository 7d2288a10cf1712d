"""Each of MindSpore's miscompiles: right with its guard on, and with it off, the fault that was worked out by hand."""

from dataclasses import replace
from math import inf, nan

import numpy as np
import pytest

from gkviewer.api import load
from gkviewer.comparison.compare import compare_steps
from gkviewer.passes.pipeline import PIPELINE, run_pipeline
from gkviewer.runtime import timing
from gkviewer.runtime.config import RunConfig
from gkviewer.workspace.examples import EXAMPLES, MISCOMPILES
from tests.support import assert_sound, run

GALLERY = {example.path.stem: example for example in MISCOMPILES}
RANKS = {"x": [1, 1], "x@1": [3, 3], "z": [10, 10]}
INPUTS = {
    **dict.fromkeys(["allreduce_takes_max", "allreduce_not_averaged", "allreduce_mean_is_output"], RANKS),
    "allreduce_local_addend": RANKS | {"z@1": [20, 20]},
}
# A value, or its first elements, before and after.
VALUES = {
    "adam_lost_write": ("state/q", 7, 0),
    "adam_rate_per_element": ("state/p", [0.0997121, 0.2950133, 0.4356214], [0.0997121, 0.2995013, 0.4993562]),
    "bn_swapped_statistics": ("state/mm", 0.466667, 0.3),
    "bn_inference": ("out/y", 2.49999, -1.638087),
    "bn_two_factors": ("state/mv", 2.833333, 1.366667),
    "bn_channels_last": ("state/mm", [0.3, 3], [0.825, 2.475]),
    "bn_integer_casts": ("state/mm", 0, 0.3),
    "bn_read_after_update": ("out/twice", 0.6, 0),
    "bn_lost_write": ("state/q", 7, 0),
    "joined_factors_lose_shape": ("out/y", [2, 2, 2], [2, 4, 6]),
    "epsilon_is_not_zero": ("out/y", 1e-8, 0),
    "nan_is_not_one": ("out/y", nan, 2),
    "infinity_times_zero": ("out/y", [nan, nan, 0], [0, 0, 0]),
    "joined_factors_overflow": ("out/y", 1e30, inf),
    "momentum_keeps_moving": ("out/new_weight", 0.91, 1),
    "allreduce_takes_max": ("out/y", 11.5, 6.5),
    "allreduce_not_averaged": ("out/y", 14, 24),
    "allreduce_local_addend": ("out/y@1", 22, 17),
    "allreduce_mean_is_output": ("out/mul", 2, 24),
    "transfer_of_a_sum": ("out/y", 264.575, inf),
}
VERIFIER = {
    "adam_moment_is_read": "uses m, but nothing orders it",
    "adam_second_state": "uses p, but nothing orders it",
    "adam_broadcast_gradient": "needs p, m, v and g of one shape",
    "bn_read_after_update": "twice uses mm, but nothing orders it",
    "bn_update_is_output": "uses mm, but nothing orders it",
    "add_zero_broadcasts": "was f32[2, 3], and is now f32[3]",
    "times_zero_loses_shape": "was f32[2, 3], and is now f32[]",
    "joined_factors_lose_shape": "was f32[3, 3], and is now f32[3]",
    "add_zero_promotes": "was f32[3], and is now f16[3]",
    "scalar_zero_is_an_integer": "was f32[], and is now i32[]",
    "constants_rotate": "keep rewriting their own results",
    "copy_becomes_alias": "output uses p, but nothing orders it",
    "allreduce_broadcasts": "AddN needs terms of one shape",
    "allreduce_cycle": "depends on its own result",
    "transfer_to_an_output": "t was f32[3], and is now f16[3]",
    "pad_broadcast_batch": "was f16[4, 3, 7], and is now f16[1, 3, 7]",
    "pad_only_b_has_a_batch": "needs one amount for each axis of f16[4, 5, 7]",
    "pad_with_a_bias": "cannot broadcast [32, 32] with [7]",
}


def test_every_miscompile_has_a_fault_to_look_for():
    assert GALLERY.keys() == VALUES.keys() | VERIFIER.keys()
    assert {path.stem for path in MISCOMPILES[0].path.parent.glob("*.gk")} == GALLERY.keys()


@pytest.mark.parametrize("passes", ["its own", "all"])
@pytest.mark.parametrize("case", GALLERY)
def test_with_its_guard_on_it_is_right(case, passes):
    example = GALLERY[case]
    options = replace(example.options, unguard=frozenset())
    trace = run_pipeline(load(example.path), options if passes == "its own" else replace(options, passes=None))
    if case.startswith("transfer") and passes == "its own":
        assert example.guard in [decline.guard for decline in trace.record_of(example.pass_name).declines]
    assert_sound(trace, INPUTS.get(case))


@pytest.mark.parametrize("case", GALLERY)
def test_with_its_guard_off_the_fault_shows_at_its_step(case, monkeypatch):
    monkeypatch.setattr(timing, "MAX_ROUNDS", 1)
    example, inputs = GALLERY[case], INPUTS.get(case)
    trace = run_pipeline(load(example.path), example.options)
    if case in VERIFIER:
        assert VERIFIER[case] in trace.problems[0]
    if case in VALUES:
        key, *wanted = VALUES[case]
        for step, values in zip((0, "last"), wanted, strict=True):
            graph = trace.graph_at(step)
            untouched = {f"state/{node.name}": node.attrs["value"].array() for node in graph.of_op("Parameter")}
            actual = (untouched | run(graph, inputs=inputs))[key]
            np.testing.assert_allclose(actual.flat[: np.size(values)], values, 1e-5)
    if case != "constants_rotate":
        comparison = compare_steps(trace, config=RunConfig("numpy", inputs=inputs))
        assert (comparison.verdict, comparison.blame.step, comparison.blame.guards) == (
            "different",
            1,
            (example.guard,),
        )


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.title)
def test_each_example_opens_on_something_of_its_pass(example):
    trace = run_pipeline(load(example.path), example.options)
    number, decline = example.place_in(trace)
    assert ((decline or trace.steps[number - 1]).pass_name, trace.problems) == (example.pass_name, [])


def test_each_pass_has_an_example_and_each_story_two_lines():
    assert {example.pass_name for example in EXAMPLES} == {pass_.name for pass_ in PIPELINE}
    assert {len(example.story) for example in (*EXAMPLES, *MISCOMPILES)} == {2}
