"""Python does what the commands do, and gets the same answers."""

import builtins
import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import gkviewer
from gkviewer import GkError
from gkviewer.cli.main import main
from tests.support import model

DATA = Path(__file__).parent / "data"
BERT = DATA / "onnx" / "bert_dynamic"
RESOURCES = Path(__file__).parents[1] / "resources"
ADD = "a: f32[4] = Input()\nb: f32[4] = Input()\ny = Exp(Add(a, b))\nOutput(y)\n"


@pytest.fixture
def command(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit):
            main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return call


@pytest.fixture
def pair(tmp_path):
    (tmp_path / "add.gk").write_text(ADD)
    (tmp_path / "sub.gk").write_text(ADD.replace("Add", "Sub"))
    return tmp_path / "add.gk", tmp_path / "sub.gk"


def test_inputs_bind_sizes_before_the_passes_as_they_do_for_the_command(command):
    path, inputs = BERT / "model.onnx", BERT / "expected.npz"
    printed = command("compare", path, "--inputs", inputs, "--device", "numpy")
    unsized = gkviewer.optimize(gkviewer.load(path))
    steps = list(unsized.steps)
    for work in (unsized, gkviewer.open(path), gkviewer.open(path, inputs=inputs)):
        comparison = gkviewer.compare(work, inputs=dict(np.load(inputs)), device="numpy")
        assert comparison.before.kernels == printed["before"]["kernels"]
        assert comparison.after.kernels == printed["after"]["kernels"]
    assert unsized.steps == steps


def test_one_workspace_runs_inputs_of_one_size_after_another(tmp_path):
    (tmp_path / "open.gk").write_text(ADD.replace("[4]", "[n]"))
    work = gkviewer.open(tmp_path / "open.gk")
    traces = []
    for size in (3, 3, 5):
        results = gkviewer.run(work, inputs={"a": np.zeros(size), "b": np.zeros(size)}, device="numpy")
        assert results["out/y"].tolist() == [1] * size
        traces.append(work.trace)
    assert traces[0] is traces[1] is not traces[2]


@pytest.mark.parametrize("function", [gkviewer.run, gkviewer.compare, gkviewer.bisect])
def test_inputs_that_overflow_give_a_warning_at_the_callers_line(pair, function):
    with pytest.warns(RuntimeWarning, match="input a is f32, which overflows") as caught:
        function(gkviewer.open(pair[0]), inputs={"a": np.full(4, 1e300)}, device="numpy")
    assert [warning.filename for warning in caught] == [__file__]


def test_open_takes_a_workspace_and_checks_inputs_that_it_does_not_use(pair):
    work = gkviewer.open(*pair)
    assert gkviewer.open(work) is work
    with pytest.raises(GkError, match="takes nothing else"):
        gkviewer.open(work, inputs={})
    with pytest.raises(GkError, match="inputs takes a mapping"):
        gkviewer.open(*pair, inputs=3)
    with pytest.raises(GkError, match="a step is a number"):
        work.graph_at(None)
    with pytest.raises(GkError, match="NUL in its name"):
        gkviewer.save(work, "a\0.gk")


def test_a_numbered_step_is_that_of_the_trace_that_was_given():
    work = gkviewer.open(BERT / "model.onnx")
    trace = work.trace
    gkviewer.compare(work, after=len(work.steps), inputs=BERT / "expected.npz", device="numpy")
    assert work.trace is trace


def test_rules_in_memory_apply_again_once_sizes_are_bound(tmp_path):
    @gkviewer.rule(gkviewer.ops.Exp(gkviewer.Var("x")))
    def wrong(x):
        return -x

    (tmp_path / "open.gk").write_text(ADD.replace("[4]", "[n]"))
    work = gkviewer.open(tmp_path / "open.gk", rules=[wrong])
    found = gkviewer.bisect(work, inputs={"a": np.ones(3), "b": np.ones(3)}, device="numpy")
    assert work.steps[found.step - 1].rule.name == found.rule == "wrong"
    assert work.graph.of_op("Input")[0].type.shape == (3,)


@pytest.mark.parametrize("read", [gkviewer.load, lambda path: gkviewer.load(onnx.load(path)), gkviewer.open])
def test_run_gives_onnxruntimes_numbers(read):
    arrays = dict(np.load(BERT / "expected.npz"))
    results = gkviewer.run(read(BERT / "model.onnx"), inputs=arrays, device="numpy")
    assert sorted(results) == sorted(name for name in arrays if name.startswith("out/"))
    for name, values in results.items():
        np.testing.assert_allclose(values, arrays[name], 1e-4, 1e-4)


def test_a_model_in_memory_without_its_external_data_says_so(tmp_path):
    onnx.save(onnx.load(BERT / "model.onnx"), tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    with pytest.raises(GkError, match="load the external data too"):
        gkviewer.load(onnx.load(tmp_path / "m.onnx", load_external_data=False))


def test_diff_and_bisect_agree_with_the_commands(pair, command):
    difference = gkviewer.diff(pair[0], gkviewer.load(pair[1]))
    printed = command("diff", *pair)
    assert difference.as_json() == {key: printed[key] for key in ("same", "changed", "removed", "added")}
    assert len(difference.trace.steps) == 1
    found = gkviewer.bisect(gkviewer.open(*pair), device="numpy")
    assert (found.step, found.verdict) == (1, "different")
    assert found.as_json() | {"reproducer": None} == command("bisect", *pair, "--device", "numpy")


def test_why_agrees_with_the_command(command):
    path = RESOURCES / "examples" / "two_normalisations.gk"
    answer = gkviewer.why(gkviewer.open(path), "rows", "y")
    printed = command("why", path, "--node", "rows", "--node", "y")["reasons"]
    assert [(each.guard, each.message) for each in answer.reasons] == [(r["guard"], r["message"]) for r in printed]
    assert printed


def test_saved_work_reopens_with_its_steps_and_results(tmp_path):
    work = gkviewer.open(model("adam_single"))
    comparison = gkviewer.compare(work, device="numpy")
    gkviewer.save(work, tmp_path / "run.gkv", weights=True)
    again = gkviewer.open(tmp_path / "run.gkv")
    assert [step.rule.name for step in again.steps] == [step.rule.name for step in work.steps]
    assert again.comparison.as_json() == comparison.as_json()
    assert gkviewer.compare(again, device="numpy").verdict == comparison.verdict


def test_save_writes_a_step_that_opens_again_but_never_over_the_model(pair, tmp_path):
    work = gkviewer.open(pair[0])
    gkviewer.save(work, tmp_path / "fused.gk")
    assert {node.kernel is None for node in gkviewer.load(tmp_path / "fused.gk") if node.op == "Exp"} == {False}
    with pytest.raises(GkError, match=r"add\.gk"):
        gkviewer.save(work, pair[0])
    assert pair[0].read_text() == ADD


@pytest.mark.parametrize("second_name", ["01_opt_0001.ir", "01_cse_0001.ir"])
def test_a_dump_that_is_named_like_our_pass_is_still_another_tools(second_name, tmp_path):
    dump = (DATA / "mindspore_dumps" / "arith_before_opt_a.ir").read_text(encoding="utf-8")
    (folder := tmp_path / "dumps").mkdir()
    (folder / "00_parse_0000.ir").write_text(dump, encoding="utf-8")
    (folder / second_name).write_text(dump.replace("PrimFunc_Add(", "PrimFunc_Sub(", 1), encoding="utf-8")
    work = gkviewer.open(folder)
    gkviewer.save(work, tmp_path / "work.gkv")
    for steps in (work.steps, gkviewer.open(tmp_path / "work.gkv").steps):
        assert {step.origin for step in steps} == {"imported"}
    gkviewer.save(work, tmp_path / "report.html")
    assert "numbers: " not in (tmp_path / "report.html").read_text(encoding="utf-8").lower()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda work: gkviewer.load(3), "a path or an onnx.ModelProto, not 3"),
        (lambda work: gkviewer.load(onnx.ModelProto()), "the ModelProto"),
        (lambda work: gkviewer.open({3}), "not a set"),
        (lambda work: gkviewer.open(work.graph, passes=3), "passes takes names"),
        (lambda work: gkviewer.open(work.graph, unguard=[None]), "unguard takes names"),
        (lambda work: gkviewer.open(work.graph, dims=[("n", 1)]), "dims takes a mapping"),
        (lambda work: gkviewer.open(work.graph, dims={"n": "8"}), "whole number"),
        (lambda work: gkviewer.open(work.graph, ranks=0), "ranks takes a whole number of at least 1"),
        (lambda work: gkviewer.open(work.graph, rules=[print]), "is not a rule"),
        (lambda work: gkviewer.open(work.trace, fast_math=True), "has its steps already"),
        (lambda work: gkviewer.open(work.graph, work.graph, without="cse"), "steps of its own"),
        (lambda work: gkviewer.open(DATA / "diff" / "arith_dump", passes="cse"), "steps of its own"),
        (lambda work: gkviewer.optimize("model.onnx"), "what gkviewer.load returns"),
        (lambda work: gkviewer.compare(work.graph), "what gkviewer.optimize or gkviewer.open returns"),
        (lambda work: gkviewer.compare(work, seed=-1), "seed takes"),
        (lambda work: gkviewer.compare(work, rtol="1e-3"), "rtol takes"),
        (lambda work: gkviewer.compare(work, atol=float("nan")), "atol takes"),
        (lambda work: gkviewer.compare(work, device=0), "device takes"),
        (lambda work: gkviewer.compare(work, device="tpu"), "there is no device 'tpu'"),
        (lambda work: gkviewer.compare(work, after=1.5), "after takes"),
        (lambda work: gkviewer.bisect(work, inputs=[np.ones(4)]), "inputs takes a mapping"),
        (lambda work: gkviewer.run(work, inputs={0: np.ones(4)}), "the keys of inputs"),
        (lambda work: gkviewer.run(work, inputs="nowhere.npz"), "nowhere.npz"),
        (lambda work: gkviewer.run(work, step=1.5), "step takes"),
        (lambda work: gkviewer.why(work, "nobody"), "there is no node"),
        (lambda work: gkviewer.why(work, 3), "why takes names"),
        (lambda work: gkviewer.diff(work.graph, None), "diff takes"),
        (lambda work: gkviewer.save(work, None), "path takes a path"),
        (lambda work: gkviewer.save(work, "work.txt"), r"\.gkv"),
        (lambda work: gkviewer.save(work, "results.csv"), "no results"),
    ],
)
def test_a_bad_argument_is_a_gk_error_that_names_it(call, cause, pair, monkeypatch):
    monkeypatch.chdir(pair[0].parent)
    with pytest.raises(GkError, match=cause):
        call(gkviewer.open(pair[0]))


def test_importing_everything_leaves_pythons_own_open_alone():
    names = {}
    exec("from gkviewer import *\nfound = open", names)
    assert names["found"] is builtins.open
    assert "open" in dir(gkviewer)


@pytest.mark.parametrize("side", [0, 1])
def test_save_replaces_neither_of_two_graphs(pair, side):
    text = pair[side].read_text()
    with pytest.raises(GkError, match="this file is in use"):
        gkviewer.save(gkviewer.open(*pair), pair[side], step=0)
    assert pair[side].read_text() == text
