import math
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gkviewer
from gkviewer import Var, guard, rule
from gkviewer.backends.registry import open_device
from gkviewer.cli.main import main
from gkviewer.codegen.routines.epilogue import Epilogue
from gkviewer.debug.bisect import bisect_steps
from gkviewer.debug.node_errors import ErrorAnalysis
from gkviewer.debug.step_check import check_step
from gkviewer.export.reproducer import save_reproducer
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.ops import Abs, Neg, Sigmoid, Tanh
from gkviewer.passes.pipeline import run_pipeline
from gkviewer.runtime import program
from gkviewer.runtime.backend import DeviceUnavailable
from gkviewer.runtime.config import RunConfig, Tolerance
from gkviewer.trace.trace import Cursor
from gkviewer.workspace.examples import MISCOMPILES, resource
from tests.support import compared, graph_of, layers_text, model, nodes_of, trace_of

x = Var("x")
DATA, CORPUS = Path(__file__).parents[1] / "data", Path(__file__).parents[3] / "shared" / "corpus"
SOME_MISCOMPILES = [
    pytest.param(each, marks=[pytest.mark.thorough] * bool(n % 4)) for n, each in enumerate(MISCOMPILES)
]
SWAPS = {"Add": "Sub", "Sub": "Add", "Mul": "Add", "Div": "Mul", "Exp": "Abs", "Tanh": "Abs"}


def wrong_tanh_in(layer):
    chosen = guard(lambda match: None if match.root.name == f"r{layer}" else "it is another layer's")
    return rule(Tanh(x), [chosen])(lambda x: Sigmoid(x))


def status_of(command):
    with pytest.raises(SystemExit) as stopped:
        main([*shlex.split(command)[1:], "--device", "numpy"])
    return stopped.value.code


def with_fault_at(trace, number):
    """That step also swaps an operator for another, which stays so. None if it has no such node that lasts."""
    cursor = Cursor(trace)
    cursor.seek(number)
    later = trace.steps[number:]
    lasting = (
        node
        for node in (cursor.graph.nodes.get(id) for id in trace.steps[number - 1].edit)
        if node and node.op in SWAPS and all(step.edit.get(node.id, (0, node))[1] for step in later)
        if not any(node.id in step.copies.values() for step in later)
    )
    if (victim := next(lasting, None)) is None:
        return None

    def swapped(node):
        return node.changed(op=SWAPS[victim.op], file_op=None)

    steps = list(trace.steps)
    for step in (step for step in trace.steps[number - 1 :] if victim.id in step.edit):
        old, new = step.edit[victim.id]
        pair = swapped(old) if step.number > number else old, swapped(new)
        steps[step.number - 1] = replace(step, edit={**step.edit, victim.id: pair})
    return replace(trace, steps=steps)


def assert_found_and_reproduced(trace, number, folder):
    found = bisect_steps(trace, config=RunConfig("numpy"))
    assert (found.step, found.pass_name) == (number, trace.steps[number - 1].pass_name)
    assert found.runs <= math.ceil(math.log2(len(trace.steps))) + 1
    saved = save_reproducer(trace, found, folder / "fault.gk")
    assert status_of(saved.command) == 1
    return found, saved


@pytest.fixture(scope="module")
def transformer():
    return gkviewer.optimize(gkviewer.load(resource("examples/transformer_train.mindir")))


@pytest.mark.thorough
@pytest.mark.parametrize("every", [112, 3])
def test_a_fault_planted_in_any_step_of_a_real_training_step_is_found_and_reproduced(transformer, every, tmp_path):
    planted = [(n, each) for n in range(1, len(transformer.steps) + 1) if (each := with_fault_at(transformer, n))]
    assert len({transformer.steps[number - 1].pass_name for number, _ in planted}) >= 3
    # Some swaps do no harm: a softmax is the same whether its maximum is added or taken away.
    harmful = [(number, trace) for number, trace in planted[::every] if compared(trace).verdict == "different"]
    assert len(harmful) > 0.8 * len(planted[::every])
    for number, trace in harmful:
        assert_found_and_reproduced(trace, number, tmp_path)


@pytest.mark.parametrize("layer", [0, 3, 5])
def test_a_wrong_rule_is_named_with_the_value_that_it_made(layer, tmp_path):
    trace = trace_of(layers_text(6), rules=[wrong_tanh_in(layer)])
    found, saved = assert_found_and_reproduced(trace, trace.record_of("user-rules").last_step, tmp_path)
    assert found.node == nodes_of(trace, "Sigmoid", found.step)[0].id
    assert (saved.nodes, saved.is_whole) == (1, False)


def test_a_sound_trace_has_no_step_at_fault(device):
    found = bisect_steps(trace_of(layers_text(2)), config=RunConfig(device))
    assert (found.step, found.kernel, found.runs) == (None, None, 1)
    assert found.verdict != "different"


def test_the_users_inputs_decide_whether_a_rule_is_wrong():
    trace = trace_of("a: f32[3] = Input()\nOutput(Exp(Abs(a)))", rules=[rule(Abs(x))(lambda x: x)])
    steps = [bisect_steps(trace, config=RunConfig("numpy", inputs={"a": a})).step for a in ([1, 2, 3], [1, -2, 3])]
    assert steps == [None, 1]


def test_a_fault_that_shows_only_downstream_is_marked_there_and_saved_with_the_whole_graph(tmp_path):
    text = "a: f32[2] = Input()\nb = Neg(a)\nc = Add(b, a)\nOutput(Mul(c, 1e6))"
    trace = trace_of(text, "cse", rules=[rule(Neg(x))(lambda x: x * -1.0000005)])
    inputs = {"a": [1.0, 2.0]}
    assert check_step(trace, 1, RunConfig("numpy", inputs=inputs), timed=False).comparison.verdict == "rounding"
    found = bisect_steps(trace, config=RunConfig("numpy", inputs=inputs, tolerance=(tolerance := Tolerance(0, 1e-3))))
    assert (found.step, found.node_name) == (1, "c")
    saved = save_reproducer(trace, found, tmp_path / "fault.gk", RunConfig(inputs=inputs, tolerance=tolerance))
    assert saved.is_whole
    assert status_of(saved.command) == 1


@pytest.mark.parametrize("without", [[], ["epilogue-fusion"]])
def test_where_every_step_is_right_the_kernel_that_a_device_gets_wrong_is_named(without, monkeypatch):
    try:
        open_device("cpu")
    except DeviceUnavailable as error:
        pytest.skip(error.cause)
    text = "a: f32[8, 8] = Input()\nb = MatMul(Neg(Exp(a)), a)\nc = Neg(Abs(b))\nOutput(Tanh(Neg(MatMul(c, a))))"
    trace = trace_of(text, without=without)
    kernel_source, epilogue_source = program.c_source, Epilogue.source.func

    def faulty(source):
        is_fused = {"Abs", "Neg"} <= {graph[id].op for ids in source.nodes_by_line.values() for id in ids}
        return replace(source, code=source.code.replace("fabs(", "(")) if is_fused else source

    graph = trace.graph_at()
    monkeypatch.setattr(program, "c_source", lambda schedule: faulty(kernel_source(schedule)))
    monkeypatch.setattr(Epilogue, "source", property(lambda epilogue: faulty(epilogue_source(epilogue))))
    found = bisect_steps(trace, config=RunConfig("cpu"))
    assert (found.step, found.kernel, found.node_name) == (None, nodes_of(trace, "Abs")[0].kernel, "c")
    assert found.verdict == "different"


@pytest.mark.parametrize("example", SOME_MISCOMPILES, ids=lambda example: example.file)
def test_each_miscompile_has_a_reproducer_that_still_fails(example, tmp_path):
    trace = run_pipeline(gkviewer.load(example.path), example.options)
    found = bisect_steps(trace, config=RunConfig("numpy"))
    if found.step is None:  # the one whose rules go round for ever, rightly
        assert "keep rewriting" in trace.problems[0]
    else:
        assert status_of(save_reproducer(trace, found, tmp_path / "fault.gk").command) == 1


def test_a_check_runs_on_the_values_that_reach_the_match():
    text = "a: f32[3] = Input()\nb = Exp(a)\nc = Neg(a)\nOutput(Abs(b), Abs(c))"
    trace = trace_of(text, "cse", rules=[rule(Abs(x))(lambda x: x)])
    checks = [check_step(trace, number, RunConfig("numpy", inputs={"a": [1, 2, 3]})) for number in (1, 2)]
    assert [check.comparison.verdict for check in checks] == ["identical", "different"]
    assert checks[1].first_wrong.note == "at [2], 3.0 became -3.0"
    assert all(check.is_alone and check.comparison.before.kernels == 1 for check in checks)


@pytest.mark.parametrize("case", ["mlp_train_adam", "bn_train_mix0", "control_flow", "dynamic_shape"])
def test_the_first_use_of_each_rule_on_a_real_graph_checks_out(case):
    trace = gkviewer.optimize(gkviewer.load(model(case)))
    for step in {step.rule.name: step for step in reversed(trace.steps)}.values():
        comparison = check_step(trace, step.number, RunConfig("numpy"), timed=False).comparison
        assert comparison.outputs
        assert comparison.verdict != "different", step.rule.name


def assert_each_step_checks_out(trace, numbers=None):
    for number in numbers or range(1, len(trace.steps) + 1):
        assert check_step(trace, number, RunConfig("numpy"), timed=False).comparison.verdict != "different", number


def test_steps_around_control_flow_and_shape_arithmetic_check_out():
    trace = gkviewer.optimize(gkviewer.load(DATA / "onnx" / "rnn_if_loop" / "model.onnx"))
    assert_each_step_checks_out(trace, range(1, 6))


def test_a_region_whose_reader_is_handed_another_shape_checks_out():
    head = "a: f32[2, 3, 4] = Input()\n"
    tail = "\nc = Reshape(b, shape=[24])\nOutput(Neg(c))"
    first, second = (graph_of(head + middle + tail) for middle in ("b = Exp(a)", "b = Exp(Reshape(a, shape=[6, 4]))"))
    assert_each_step_checks_out(diff_graphs(first, second).trace)


@pytest.mark.thorough
@pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is not here")
@pytest.mark.parametrize("case", ["bert", "resnet"])
def test_each_region_that_a_sound_optimiser_changed_checks_out(case):
    graphs = (gkviewer.load(CORPUS / "onnx" / case / name) for name in ("model.onnx", "by_onnxslim.onnx"))
    assert_each_step_checks_out(diff_graphs(*graphs).trace)


def test_two_regions_of_a_diff_that_are_right_together_are_not_blamed():
    def graph(turned, addend):
        turn = "Transpose({}, perm=[1, 0])" if turned else "{}"
        lines = [
            "x: f32[4, 4] = Input()",
            f"b = Neg(Abs(Tanh({turn.format('x')})))",
            f"c = Exp(Sin({turn.format('b')}))",
        ]
        return graph_of("\n".join([*lines, f"Output(Add(c, {addend}))"]))

    trace = diff_graphs(graph(True, 1.0), graph(False, 5.0)).trace
    assert (len(trace.steps), bisect_steps(trace, config=RunConfig("numpy")).step) == (3, 3)
    assert "another may make up for it" in check_step(trace, 1, RunConfig("numpy"), timed=False).extent


def test_no_node_of_a_sound_diff_has_more_than_rounding_error():
    original = gkviewer.load(model("mlp_train_adam"))
    trace = diff_graphs(original, gkviewer.optimize(original).graph_at()).trace
    errors = ErrorAnalysis(trace, 0, len(trace.steps)).errors()
    assert len(errors) > 10
    assert max(error.now for error in errors.values()) < 1e-5


@pytest.mark.parametrize("name", ["file", "state/h", "a b é"])
def test_a_reproducer_keeps_inputs_of_any_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trace = trace_of(f"a: f32[2] = Input(name={name!r})\nOutput(Neg(Abs(a)))", rules=[rule(Abs(x))(lambda x: x)])
    inputs = {"0": [-1, -2]}
    saved = save_reproducer(
        trace,
        bisect_steps(trace, config=RunConfig("numpy", inputs=inputs)),
        Path("-fault.gk"),
        RunConfig(inputs=inputs),
    )
    assert np.load("-fault.npz")[f"in/{name}"].tolist() == [-1, -2]
    assert status_of(saved.command) == 1


def test_a_check_of_an_update_sees_its_parameters_and_counts_its_launches():
    trace = gkviewer.optimize(gkviewer.load(model("mlp_train_adam")))
    comparison = check_step(trace, 1, RunConfig("numpy"), timed=False).comparison
    assert {"state/0.weight", "state/adam_m.0.weight", "state/adam_v.0.weight"} <= {o.name for o in comparison.outputs}
    assert comparison.after.kernels <= 2 < 15 <= comparison.before.kernels


def test_errors_begin_at_the_wrong_value_and_are_measured_against_float64():
    text = "a: f32[64] = Input()\nb = Neg(a)\nc = Tanh(b)\nOutput(Exp(c))"
    trace, a = trace_of(text, "cse", rules=[rule(Tanh(x))(lambda x: Sigmoid(x))]), np.linspace(-2, 2, 64, dtype="f4")
    inspection = ErrorAnalysis(trace, 0, 1, RunConfig(inputs={"a": a}))
    errors = {inspection.graph[id].op: error.now for id, error in inspection.errors().items()}
    right, wrong = np.tanh(-a.astype(float)), 1 / (1 + np.exp(a.astype(float)))
    assert errors["Neg"] == 0
    assert errors["Sigmoid"] == pytest.approx(np.abs(wrong - right).max() / right.max(), rel=1e-5)
    assert errors["Exp"] == pytest.approx(np.abs(np.exp(wrong) - np.exp(right)).max() / np.exp(right).max(), rel=1e-5)
    found = inspection.values(nodes_of(trace, "Sigmoid")[0].id)
    assert (found.values.mean, found.errors.most) == pytest.approx((wrong.mean(), (wrong - right).max()), rel=1e-5)


def test_no_node_of_a_sound_trace_has_more_than_rounding_error(transformer):
    inspection = ErrorAnalysis(transformer, 0, len(transformer.steps))
    errors = inspection.errors()
    assert len(errors) > 150
    assert not [id for id, error in errors.items() if error.now > 16 * max(error.earlier, 1e-6)]
