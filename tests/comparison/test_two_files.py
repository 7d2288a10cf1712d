"""Comparing and bisecting two graphs that somebody else made."""

import itertools
import re

import numpy as np
import pytest

import gkviewer
from gkviewer import GkError
from gkviewer.comparison.compare import compare_steps
from gkviewer.comparison.shared_inputs import feeds_for_both
from gkviewer.debug.bisect import bisect_steps
from gkviewer.export.reproducer import save_reproducer
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.runtime.config import RunConfig
from gkviewer.runtime.inputs.sets import set_description
from gkviewer.workspace.gkv import load_work, save_work
from gkviewer.workspace.workspace import Workspace
from tests.support import graph_of


def chain(layers, pair=(), bugs=(), turned=False):
    """Odd functions in a row, so that negating or transposing at both layers of `pair` changes nothing.

    With a pair, each layer is also spelled another way."""
    lines = ["v0: f32[3, 5] = Input()"]
    for n in range(layers):
        half = f"Transpose(v{n}, perm=[1, 0])" if turned else f"Neg(v{n})"
        lines += [
            f"half{n} = {half if n in pair else f'Identity(v{n})'}",
            f"sound{n} = {f'Div(Sin(half{n}), 0.5)' if pair else f'Mul(Sin(half{n}), 2.0)'}",
            f"bug{n} = Mul(Tanh(sound{n}), {0.75 if n in bugs else 1.25})",
            f"v{n + 1} = Erf(bug{n})",
        ]
    return graph_of("\n".join([*lines, f"Output(v{layers})"]))


def bisected(layers, **changes):
    trace = diff_graphs(chain(layers), chain(layers, **changes)).trace
    return trace, bisect_steps(trace, config=RunConfig("numpy"))


def assert_blamed(layers, pair, bug, turned):
    """A stretch whose shapes change is one step, so a fault in it has no step of its own."""
    trace, found = bisected(layers, pair=pair, bugs=[bug], turned=turned)
    assert f"bug{bug}" in {old.name for old, _ in trace.steps[found.step - 1].edit.values() if old}
    assert turned or found.subject == f"Mul: constant at bug{bug}"
    assert (found.rivals, found.untried) == ((), 0)


@pytest.mark.parametrize(
    ("pair", "bug", "turned"),
    [((0, 5), 6, False), ((0, 6), 3, False), ((3, 6), 1, False), ((0, 4), 6, True)],
    ids=["after", "inside", "before", "after transposes"],
)
def test_a_fault_is_blamed_and_not_a_change_that_a_distant_one_undoes(pair, bug, turned):
    assert_blamed(7, pair, bug, turned)


@pytest.mark.thorough
@pytest.mark.parametrize("turned", [False, True])
def test_a_fault_is_blamed_wherever_it_lies_beside_a_pair(turned):
    for pair, bug in itertools.product(itertools.combinations(range(5), 2), range(5)):
        assert_blamed(5, pair, bug, turned)


def test_like_layers_that_all_changed_are_paired_by_the_names_that_they_kept():
    trace = diff_graphs(chain(3), chain(3, pair=(0, 2), bugs=[0])).trace
    places = [step.subject.split()[-1] for step in trace.steps]
    assert places == ["half0", "sound0", "bug0", "sound1", "half2", "sound2"]


def test_of_two_faults_after_a_pair_the_first_is_named_with_a_doubt_that_is_saved(tmp_path):
    trace, found = bisected(6, pair=(0, 3), bugs=[4, 5])
    assert found.subject.endswith("bug4")
    assert [trace.steps[number - 1].subject[-4:] for number in found.rivals] == ["bug5"]
    assert "cannot tell" in found.detail
    save_work(Workspace(trace, "pair", bisection=found), tmp_path / "pair.gkv")
    assert load_work(tmp_path / "pair.gkv").bisection == found


def test_a_fault_that_only_a_searching_set_shows_is_found_and_reproduced_with_its_seed(tmp_path):
    text = "x: f32[64] = Input()\ny = ReduceMax(Tanh(x))\ntop = {}\nOutput(top)"
    trace = diff_graphs(graph_of(text.format("Identity(y)")), graph_of(text.format("ReLU(y)"))).trace
    found = bisect_steps(trace, config=RunConfig("numpy"))
    assert (found.step, set_description(found.seed)) == (1, "all negative")
    assert f"seed {found.seed} (all negative)" in found.detail
    saved = save_reproducer(trace, found, tmp_path / "fault.gk")
    with np.load(saved.files[-1]) as arrays:
        assert [arrays[name].max() < 0 for name in arrays] == [True]


@pytest.mark.parametrize("search", [compare_steps, bisect_steps])
@pytest.mark.parametrize("broken", ["first.gk", "second.gk"])
def test_a_failure_names_the_file_that_it_is_in(search, broken, tmp_path):
    for name in ("first.gk", "second.gk"):
        text = f"x: f32[4] = Input()\nat: i64[] = Const({9 if name == broken else 1})\ny = Gather(x, at)\nOutput(y)"
        (tmp_path / name).write_text(text)
    trace = diff_graphs(gkviewer.load(tmp_path / "first.gk"), gkviewer.load(tmp_path / "second.gk")).trace
    with pytest.raises(GkError, match=f"^{re.escape(str(tmp_path / broken))}: y fails: an index is 9"):
        search(trace, config=RunConfig("numpy"))


@pytest.mark.parametrize("given", [None, {"x": [0.1, -2.7, 1e5]}])
def test_inputs_that_differ_only_in_float_dtype_get_the_same_values_rounded(given):
    wide, narrow = (graph_of(f"x: {dtype}[3] = Input()\nOutput(Tanh(x))") for dtype in ("f32", "f16"))
    trace = diff_graphs(wide, narrow).trace
    first, second = feeds_for_both(wide, trace.graph_at(), given)
    with np.errstate(over="ignore"):
        rounded = first.arrays["Input", "0"].astype(np.float16)
    np.testing.assert_array_equal(second.arrays["Input", "0"], rounded, strict=True)
    assert ["overflows on 1 of the 3" in warning for warning in first.warnings] == ([True] if given else [])


def test_a_float_input_is_not_shared_with_an_integer_one():
    floats, integers = (graph_of(f"x: {dtype}[3] = Input()\nOutput(Neg(x))") for dtype in ("f32", "i32"))
    with pytest.raises(GkError, match=r"x is f32\[3\] in the first and i32\[3\] in the second"):
        feeds_for_both(floats, diff_graphs(floats, integers).trace.graph_at())


def test_a_conversion_is_blamed_for_its_overflow():
    text = "x: {0}[4, 2] = Input()\nw: {0}[2, 2] = Const([[300, 0.1], [0.2, 400]])\nOutput(Square(MatMul(x, w)))"
    trace = diff_graphs(graph_of(text.format("f32")), graph_of(text.format("f16"))).trace
    found = bisect_steps(trace, config=RunConfig("numpy"))
    assert (found.step, "overflow fp16" in found.headline) == (1, True)


def test_saved_work_still_names_the_second_file_and_not_its_folder(tmp_path):
    for name, index in (("first.gk", 1), ("second.gk", 9)):
        (tmp_path / name).write_text(f"x: f32[4] = Input()\nat: i64[] = Const({index})\ny = Gather(x, at)\nOutput(y)")
    gkviewer.save(gkviewer.open(tmp_path / "first.gk", tmp_path / "second.gk"), tmp_path / "pair.gkv")
    gkviewer.save(gkviewer.open(tmp_path / "pair.gkv"), tmp_path / "again.gkv")
    with pytest.raises(GkError, match=r"^second\.gk: y fails: an index is 9"):
        gkviewer.compare(gkviewer.open(tmp_path / "again.gkv"), device="numpy")


def test_bisect_says_when_the_outputs_could_not_have_shown_a_fault(tmp_path):
    first, second = (graph_of(f"x: f32[0, 4] = Input()\ny = {op}(x)\nOutput(y)") for op in ("Exp", "Tanh"))
    work = gkviewer.open(first, second)
    found = gkviewer.bisect(work, device="numpy")
    assert found.headline.endswith("on numpy; this proves little, since the output is empty.")
    assert found.is_unproven
    assert found.as_json()["caveat"] == "this proves little, since the output is empty"
    gkviewer.save(work, tmp_path / "pair.gkv")
    assert gkviewer.open(tmp_path / "pair.gkv").bisection == found
