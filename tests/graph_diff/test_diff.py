from pathlib import Path

import numpy as np
import pytest

from gkviewer.comparison.compare import compare_steps
from gkviewer.formats.loading import load
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, TensorType, TupleType
from gkviewer.runtime.config import RunConfig
from gkviewer.support.errors import GkError
from gkviewer.trace.provenance import origins_after
from tests.support import assert_results, graph_of, model, run
from tests.support_diff import assert_well_formed, checked_diff, counts, disguised
from tests.support_onnx import model_of, saved

DATA = Path(__file__).parents[1] / "data"
CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
X = "x: f32[2, 3] = Input(); "


def graph(text):
    return graph_of(text.replace("; ", "\n"))


def diff_of(a, b):
    return checked_diff(graph(a), graph(b))


def subjects(diff):
    return [step.subject for step in diff.trace.steps]


def verdict(a, b, **options):
    return compare_steps(diff_graphs(a, b).trace, config=RunConfig("numpy", **options)).verdict


def from_onnx(folder, *text):
    folder.mkdir()
    return load(saved(model_of(*text), folder))


def test_a_removed_node_is_one_step_and_its_reader_is_only_rewired():
    diff = diff_of(X + "s = Add(x, 0.0); y = Tanh(s); Output(y)", X + "y = Tanh(x); Output(y)")
    (step,) = diff.trace.steps
    assert diff.as_json() == {"same": 1, "changed": 0, "removed": 1, "added": 0}
    assert (step.subject, step.note) == ("Add → nothing at s", "Removed Add(x, 0.0). Its readers now take x.")
    assert [diff.trace.graph[id].name for id in step.matched] == ["s"]
    assert [(record.name, list(record.steps)) for record in diff.trace.passes] == [("diff", [1])]


@pytest.mark.parametrize(
    ("before", "after", "note"),
    [
        ("Softmax(x, axes=[0])", "Softmax(x, axes=[1])", "y: axes (0,) → (1,)."),
        ("Mul(x, 2.0)", "Mul(x, 3.0)", "y: the constant 2.0 is now 3.0."),
        ("Mul(x, 0.0)", "Mul(x, -0.0)", "y: the constant 0.0 is now -0.0."),
        ("Sub(x, 2.0)", "Sub(2.0, x)", "y: its operands are in another order."),
        ("Cast(x, to='f16')", "Cast(x, to='f64')", "y: f16[2, 3] → f64[2, 3], to f16 → f64."),
    ],
)
def test_a_changed_node_says_what_differs(before, after, note):
    diff = diff_of(*(f"{X}y = {call}; Output(y)" for call in (before, after)))
    assert (counts(diff), [step.note for step in diff.trace.steps]) == ((1, 0, 0), [note])


def test_whether_a_constant_is_shared_is_no_change():
    body = "p = Mul(x, {}); q = Add(p, {}); Output(q)"
    shared = X + "c: f32[] = Const(2.0); " + body.format("c", "c")
    assert counts(diff_of(shared, X + body.format(2.0, 2.0))) == (0, 0, 0)


def test_a_new_value_for_a_shared_constant_is_one_step():
    text = X + "c: f32[] = Const({}); p = Mul(x, c); t = Tanh(p); q = Add(t, c); Output(q)"
    diff = diff_of(text.format(2.0), text.format(3.0))
    assert (counts(diff), len(diff.trace.steps)) == ((2, 0, 0), 1)


def test_a_shared_input_constant_or_output_does_not_join_regions():
    start = X + "c: f32[] = Const(2.0); "
    diff = diff_of(
        start + "p = Mul(x, c); q = Add(x, c); Output(p, q)", start + "p = Div(x, c); q = Sub(x, c); Output(p, q)"
    )
    assert subjects(diff) == ["Mul → Div at p", "Add → Sub at q"]


def test_a_new_type_reaches_all_its_readers_in_one_step():
    text = "x: f32[2, {0}] = Input(); w: f32[{0}, 4] = Input(); p = MatMul(x, w); y = Tanh(p); Output(y)"
    diff = diff_of(text.format(3), text.format(5))
    assert (diff.same, diff.changed, len(diff.trace.steps)) == (2, 2, 1)


def test_kernels_count_by_their_members_and_not_their_labels():
    text = X + "p = Neg(x, kernel={!r}); q = Exp(p, kernel={!r}); y = Tanh(q, kernel={!r}); Output(y)"
    assert counts(diff_of(text.format(*"kkk"), text.format(*"mmm"))) == (0, 0, 0)
    diff = diff_of(text.format(*"kkk"), text.format(*"mmn"))
    assert (counts(diff), subjects(diff), diff.trace.steps[0].kernels) == ((1, 0, 0), ["k → 2 kernels"], 2)


def test_outputs_come_and_go_by_name():
    body = X + "p = Neg(x); q = Exp(x); r = Tanh(x); "
    a, b = graph(body + "Output(p, q)"), graph(body + "Output(q, p)")
    assert counts(diff_graphs(a, b)) == (0, 0, 0)
    diff = diff_graphs(a, graph(body + "Output(r, q, p)"))
    assert (counts(diff), diff.trace.graph_at().output.attrs["names"]) == ((1, 0, 0), ("p", "q", "r"))
    assert diff_graphs(a, graph(body + "Output(q)")).trace.graph_at().output.attrs["names"] == ("q",)


def test_an_unused_input_that_goes_is_a_step():
    diff = diff_of(X + "spare: f32[1] = Input(); y = Neg(x); Output(y)", X + "y = Neg(x); Output(y)")
    assert (counts(diff), diff.trace.steps[0].note) == ((0, 1, 0), "Removed the input spare.")


def test_a_change_inside_one_of_several_like_functions_stays_there(tmp_path):
    main = "g (float[3] x) => (float[3] y) { p = my.F(x)  q = my.%s(p)  y = my.F(q) }"
    functions = "F (a) => (b) { t = Tanh(a)  b = Neg(t) }", "G (a) => (b) { t = Tanh(a)  b = Abs(t) }"
    a, b = (from_onnx(tmp_path / name, main % name, *functions) for name in "FG")
    diff = checked_diff(a, b)
    assert (counts(diff), subjects(diff)) == ((0, 1, 1), ["Neg → Abs at b"])
    assert_results(run(diff.trace.graph_at()), run(b))


def test_a_call_that_is_gone_is_inlined_before_its_body_is_compared(tmp_path):
    function = "F (a) => (b) { t = Tanh(a)  i = Identity(t)  b = Neg(i) }"
    a = from_onnx(tmp_path / "a", "g (float[3] x) => (float[3] y) { y = my.F(x) }", function)
    b = from_onnx(tmp_path / "b", "g (float[3] x) => (float[3] y) { t = Tanh(x)  y = Neg(t) }")
    diff = checked_diff(a, b)
    assert (diff.same, counts(diff), subjects(diff)) == (2, (0, 2, 0), ["inline F", "Identity → nothing at i"])
    assert counts(checked_diff(b, a)) == (0, 2, 4)


@pytest.mark.parametrize("path", [model("control_flow"), DATA / "onnx" / "rnn_if_loop" / "model.onnx"])
def test_loops_and_branches_survive_a_disguise(path):
    assert counts(diff_graphs(load(path), disguised(load(path), 0))) == (0, 0, 0)


def test_the_order_in_which_a_branch_mentions_outer_values_is_no_change(tmp_path):
    def model_with(name, *lines):
        inner = f"then_branch = t () => (float[3] r) {{ {'  '.join(lines)}  r = Sub(p, q) }}"
        other = "else_branch = e () => (float[3] s) { s = Neg(x) }"
        text = f"g (float[3] x, float[3] z, bool c) => (float[3] y) {{ y = If(c) <{inner}, {other}> }}"
        return from_onnx(tmp_path / name, text)

    a = model_with("a", "p = Tanh(x)", "q = Exp(z)")
    assert counts(diff_graphs(a, model_with("moved", "q = Exp(z)", "p = Tanh(x)"))) == (0, 0, 0)
    swapped = model_with("swapped", "p = Tanh(z)", "q = Exp(x)")
    assert verdict(a, swapped, inputs={"c": True}) == "different"


def test_random_nodes_that_only_moved_in_the_file_draw_the_same(tmp_path):
    lines = ["r = RandomUniformLike(x)", "n = Neg(x)"]
    text = "g (float[3] x) => (float[3] y) { %s  y = Add(r, n) }"
    a, b = (from_onnx(tmp_path / str(way), text % "  ".join(lines[::way])) for way in (1, -1))
    assert (counts(diff_graphs(a, b)), verdict(a, b)) == ((0, 0, 0), "identical")


def test_weights_that_stay_in_their_files_are_compared_by_content(tmp_path):
    def with_weight(name, last):
        numbers = ", ".join(map(str, [*range(1999), last]))
        text = f"g (float[2000] x) => (float[2000] y) <float[2000] w = {{{numbers}}}> {{ y = Mul(x, w) }}"
        proto = model_of(text)
        (weight,) = proto.graph.initializer
        weight.raw_data = np.array(weight.float_data, np.float32).tobytes()
        weight.ClearField("float_data")
        (tmp_path / name).mkdir()
        return load(saved(proto, tmp_path / name))

    a, same, other = with_weight("a", 5), with_weight("same", 5), with_weight("other", 6)
    assert all(node.attrs["value"].in_file for node in a.of_op("Const"))
    assert counts(diff_graphs(a, same)) == (0, 0, 0)
    assert [step.note for step in diff_graphs(a, other).trace.steps] == ["y: the weight w has other values."]


def test_a_chain_too_deep_for_recursion_with_one_huge_region():
    def chain(op):
        type_, length = TensorType(DType.F32, (2,)), 3000
        links = [Node(id, op, (id - 1,), type_) for id in range(1, length)]
        ends = Node(0, "Input", (), type_, {"position": 0}), Node(length, "Output", (length - 1,), TupleType((type_,)))
        return Graph([*links, *ends])

    diff = diff_graphs(chain("Neg"), chain("Abs"))
    assert (counts(diff), subjects(diff)) == ((0, 2999, 2999), ["2999 Neg → 2999 Abs"])
    assert set(origins_after(diff.trace.steps).values()) == {frozenset(range(1, 3000))}


def test_each_side_runs_with_its_own_parameters():
    text = X + "{0}: f32[3] = Parameter({1}); y = Mul(x, {0}); Output(y)"
    a, other = graph(text.format("w", [1.0, 2.0, 3.0])), graph(text.format("v", [1.0, 2.0, 4.0]))
    assert (counts(diff_graphs(a, other)), verdict(a, other)) == ((1, 0, 0), "different")
    assert verdict(a, other, inputs={"w": np.ones(3)}) == "identical"
    (kept,) = diff_graphs(a, other).trace.graph_at().of_op("Parameter")
    assert (kept.name, kept.attrs["value"]) == ("w", Tensor.of(np.array([1, 2, 4], np.float32)))
    valueless = graph(text.format("w", ""))
    assert verdict(a, valueless) == verdict(valueless, a) == "identical"


def test_inputs_are_paired_by_name_and_else_by_position():
    text = "{}: f32[3] = Input(); {}: f32[3] = Input(); y = Sub({}, {}); Output(y)"
    a = graph(text.format(*"pqpq"))
    assert [verdict(a, graph(text.format(*names))) for names in ("qppq", "rsrs", "rssr")] == [
        "identical",
        "identical",
        "different",
    ]


@pytest.mark.parametrize(("ours", "theirs"), [("batch", "n"), ("batch", 5), (5, "n")])
def test_symbolic_sizes_follow_the_other_side(tmp_path, ours, theirs):
    text = "g (float[{0}, 3] {1}) => (float[{0}, 3] y) {{ y = Tanh({1}) }}"
    a, b = from_onnx(tmp_path / "a", text.format(ours, "x")), from_onnx(tmp_path / "b", text.format(theirs, "z"))
    assert verdict(a, b) == "identical"
    assert any(counts(diff_graphs(a, b))) == (5 in (ours, theirs))


def test_several_outputs_face_one_tuple_across_formats(tmp_path):
    text = "g (float[3] x) => (float[3] y, float[3] z) <float[3] w = {1, 2, 3}> { y = Mul(x, w)  z = Neg(x) }"
    a = from_onnx(tmp_path / "a", text)
    sources = "i: f32[3] = Input(); k: f32[3] = Parameter([1.0, 2.0, 3.0]); "
    b = graph(sources + "p = Mul(i, k); q = Neg(i); t = MakeTuple(p, q); Output(t)")
    for first, second in ((a, b), (b, a)):
        diff = diff_graphs(first, second)
        assert_well_formed(diff.trace)
        assert (len(diff.trace.steps), verdict(first, second)) == (1, "identical")
        assert list(run(diff.trace.graph_at())) == list(run(first))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("x: f32[7] = Input(); y = Neg(x); Output(y)", r"x is f32\[2, 3\] in the first and f32\[7\] in the second"),
        (X + "z: f32[3] = Input(); y = Add(x, z); Output(y)", "only the second has the input z"),
    ],
)
def test_inputs_that_cannot_be_matched_stop_the_comparison_but_not_the_diff(other, cause):
    diff = diff_of(X + "y = Neg(x); Output(y)", other)
    with pytest.raises(GkError, match=f"cannot be given the same inputs: {cause}"):
        compare_steps(diff.trace, config=RunConfig("numpy"))


def test_the_two_versions_of_mindspore_export_the_same_training_step():
    a, b = load(model("adam_update")), load(model("adam_update_v1"))
    assert verdict(a, b) == "identical"


def test_batch_norm_folded_in_training_mode_is_different_at_each_of_its_three_places():
    a = load(DATA / "onnx" / "resnet_block_training" / "model.onnx")
    b = load(DATA / "diff" / "resnet_block_by_onnxscript.onnx")
    diff = checked_diff(a, b)
    assert diff.as_json() == {"same": 3, "changed": 3, "removed": 3, "added": 0}
    assert [subject.partition(" at ")[0] for subject in subjects(diff)] == ["Conv, BatchNormalization → Conv"] * 3
    assert verdict(a, b) == "different"


@pytest.mark.thorough
@pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus")
@pytest.mark.parametrize("case", ["bert", "resnet"])
def test_what_onnxslim_makes_computes_the_same_at_every_step(case):
    a, b = (load(CORPUS / "onnx" / case / name) for name in ("model.onnx", "by_onnxslim.onnx"))
    diff, expected = checked_diff(a, b), run(a)
    assert verdict(a, b) != "different"
    for step in diff.trace.steps:
        assert_results(run(diff.trace.graph_at(step.number)), expected, rtol=1e-3, atol=1e-4)


def dense_layers(is_fused, keeps_names):
    """Four layers, each with its own weights. Only their activations are the same in both forms."""
    prefix = "v" if keeps_names or not is_fused else "renamed"
    lines = [f"{prefix}0: f32[2, 3] = Input()"]
    for n in range(4):
        x = f"{prefix}{n}"
        dense = f"Gemm({x}, w{n}, b{n})" if is_fused else f"Add(MatMul({x}, w{n}), b{n})"
        lines += [f"w{n}: f32[3, 3] = Parameter()", f"b{n}: f32[3] = Parameter()", f"{prefix}{n + 1} = Tanh({dense})"]
    return "; ".join([*lines, f"Output({prefix}4)"])


@pytest.mark.parametrize("keeps_names", [True, False])
def test_a_fusion_in_every_layer_is_a_step_for_each(keeps_names):
    diff = diff_of(dense_layers(False, keeps_names), dense_layers(True, keeps_names))
    assert (diff.same, diff.removed, diff.added, len(diff.trace.steps)) == (4, 8, 4, 4)
