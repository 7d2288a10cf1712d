"""Small dumps for the spellings of other releases and back ends, and for damage."""

import os
import random
import re
from contextlib import suppress

import numpy as np
import pytest

from gkviewer.api import GkError, load, optimize
from gkviewer.formats.gk.writer import to_text
from gkviewer.formats.loading import read
from gkviewer.formats.mindspore.dump.locations import source_in
from gkviewer.formats.mindspore.dump.values import type_of, value_of
from gkviewer.ir.types import DType
from gkviewer.runtime import control_flow
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.support.errors import NotAGraph
from tests.support import CORPUS, assert_sound, rules_applied, run

DUMPS = CORPUS.parent / "mindspore_dumps"
SEEDS = int(os.environ.get("GKVIEWER_TEST_SEEDS", 10))
VECTOR = "<Tensor[Float32], (4)>"
X = np.array([1, -2, 3, 4], np.float32)


def subgraph(signature, *statements, kernel=None, type_=VECTOR):
    """Statements are numbered in order, the last is returned, and every operand and result has one type."""
    lines = ["subgraph attr:", *[f"graph_kernel: {kernel}"] * bool(kernel), f"subgraph @{signature} {{"]
    for number, statement in enumerate(statements):
        operands = ", ".join([type_] * max(1, len(re.findall(r"%|\$\(|Tensor\(", statement))))
        lines += [f"  %{number}(y) = {statement}", f"      : ({operands}) -> ({type_})"]
    return "\n".join([*lines, f"  Return(%{len(statements) - 1})", "}", ""])


def dump(*subgraphs, type_=VECTOR):
    return "\n".join([f"# IR entry: @main\n# Total subgraphs: {len(subgraphs)}\n\n%para1_x: {type_}\n", *subgraphs])


@pytest.fixture
def opened(tmp_path):
    def open_text(text):
        (path := tmp_path / "graph.ir").write_text(text, "utf-8")
        return load(path)

    return open_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<Tensor[Float32], (5)>", "f32[5]"),
        ("<Tensor[BFloat16], (-1, 2), value=...>", "bf16[?, 2]"),
        ("<Tensor[Float32], (-2)>", "unknown"),
        ("<Tensor[UInt8]x(2, 3)>", "u8[2, 3]"),
        ("<Ref[Tensor(I32)]x[const vector][]>", "i32[]"),
        ("<Ref[Tensor(F16)]x[const vector][6, 1]>", "f16[6, 1]"),
        ("<Tensor[Float32], {shape:(-1, 6)|min shape:(1, 6)|max shape:(9, 6)}>", "f32[?, 6]"),
        ("<Tensor[Complex64], (2)>", "complex64[2]"),
        ("<List[Tensor[Bool]*2,Int64], ListShape((1), (), NoShape)>", "(bool[1], bool[], i64[])"),
        ("<Tuple[Tuple[Tensor[Int8]]], TupleShape(TupleShape((3))), sequence_nodes={node={)>", "((i8[3]))"),
        ("<Tuple[Int64*999999999], TupleShape(NoShape)>", "unknown"),
        ("<IOMonad>", "token"),
    ],
)
def test_types(text, expected):
    assert str(type_of(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(I64(-1), (Bool(1), F32(0.5)), [])", (-1, (True, 0.5), ())),
        ("(F16, Float16, None, false)", (DType.F16, DType.F16, None, False)),
        ('("a, (b", NCHW)', ("a, (b", "NCHW")),
        ("ClassMember: 'Namespace:net..<Net::140698948826912>'", "ClassMember: 'Namespace:net..<Net>'"),
        ("<function f at 0x7f3a12345678>", "<function f>"),
    ],
)
def test_values(text, expected):
    assert value_of(text) == expected


def test_tensors():
    assert value_of("Tensor(shape=[2], dtype=Bool, value=[ True False])").array().tolist() == [True, False]
    assert value_of("Tensor(shape=[2, 1], dtype=Float16, value=\n[[-inf]\n [ 2.5e+00]])").array().tolist() == [
        [-np.inf],
        [2.5],
    ]
    assert value_of("Tensor(shape=[], dtype=Int64, value= 9007199254740993)").uniform == 2**53 + 1


def test_the_source_is_the_innermost_line_of_the_users_code():
    outer = "# In file /a/net.py:9, 8~20/        y = self.block(x)/"
    inner = "# In file /a/block.py:3~4, 4~9/    return x / 2/<~~This line of code can be shared./"
    library = "# In file /env/site-packages/mindspore/ops/div.py:70/    return div(a, b)/"
    assert source_in(f"{outer}\n{inner}\n{library}", innermost_first=False) == "/a/block.py:3\nreturn x / 2"
    assert source_in(library, innermost_first=False) == "/env/site-packages/mindspore/ops/div.py:70\nreturn div(a, b)"
    gradient = f"{library}\n# Corresponding forward node candidate:\n{outer}"
    assert source_in(gradient, innermost_first=False) == "/a/net.py:9\ny = self.block(x)"


def test_the_spelling_of_early_releases(opened):
    old = "<Tensor[Float32]x[const vector][4]>"
    graph = opened(
        f"""#IR entry      : @main.1
#attrs         :
%para1_x : {old}
%para2_fc.bias : <Ref[Tensor(F32)]x[const vector][4]>  :  <Float32xDefaultFormat[const vector][4]>  :  IsWeight:true

#Total subgraph : 1

subgraph attr:
subgraph @main.1() {{
  %0([CNode]8) = TensorAdd(%para1_x, %para2_fc.bias) primitive_attrs: {{input_names: [x, y]}}
      : ({old}, {old}) -> ({old})
      : (Default/fc-Dense/TensorAdd-op3)
      # In file /src/mindspore/ops/composite/add_impl.py(129)/    return F.add(x, y)/
      # In file layer.py(5)/        return x + self.bias/
      # In file demo.py(14)/        x = self.fc(x)/
  %1([CNode]9) = make_tuple(%0)
      : ({old}) -> (<Tuple[Tensor[Float32]]>)
  return(%1)
      : (<Tuple[Tensor[Float32]]>)
}}
"""
    )
    (add,) = graph.of_op("Add")
    assert (add.scope, add.name, add.source) == (
        "Default/fc-Dense",
        "TensorAdd-op3",
        "layer.py:5\nreturn x + self.bias",
    )
    assert [node.name for node in graph.of_op("Parameter")] == ["fc.bias"]
    assert run(graph, inputs={"x": X, "fc.bias": X})["out/0"].tolist() == (2 * X).tolist()


def test_an_unknown_operator_keeps_its_name_attributes_and_edges(opened):
    attrs = 'z: I64(2), IsFeatureMapOutput: Bool(1), code: "f() {\n# one\n}\n", mode: a, b'
    statement = f'PrimFunc_Custom(%para1_x, "text") primitive_attrs: {{{attrs}}} cnode_attrs: {{unique_id: "7"}}'
    graph = opened(dump(subgraph("main()", statement)))
    (node,) = graph.of_op("Opaque")
    assert (node.file_op, str(node.type)) == ("Custom", "f32[4]")
    assert list(node.attrs.items()) == [("code", "f() {\n# one\n}\n"), ("mode", "a, b"), ("z", 2)]
    assert [graph[id].op for id in node.inputs] == ["Input", "Literal"]


@pytest.mark.parametrize("value", ["[...]", "\n[ 1.0e+00 ...  1.0e+00]", "<uninitialized>"])
def test_elided_constants_are_made_up_and_never_taken_for_known(opened, value):
    elided = f"Tensor(shape=[4], dtype=Float32, value={value})"
    inner = subgraph("f(%para2_a)", f"Mul(%para2_a, {elided})", f"Sqrt({elided})", "Add(%0, %1)")
    graph = opened(dump(inner, subgraph("main()", "call @f(%para1_x)")))
    trace = optimize(graph, passes=["inline", "constant-fold", "arithmetic-simplify", "cse"], fast_math=True)
    assert rules_applied(trace) == ["inline-call"]
    assert prepare_feeds(graph).made_up == ["elided_f32_4", "elided_f32_4_2", "x"]
    assert np.isfinite(run(graph)["out/0"]).all()
    assert_sound(trace)


def test_each_call_of_a_kernel_has_its_own_label_and_an_opaque_node_parts_it(opened):
    kernel = subgraph("k(%para2_a)", "Neg(%para2_a)", "Abs(%0)", "Mystery(%1)", "Add(%2, %0)", kernel="fused")
    graph = opened(dump(kernel, subgraph("main()", "call @k(%para1_x)", "call @k(%0)")))
    labels = [node.kernel for node in graph if node.op not in ("Input", "Output")]
    assert labels == ["fused_1", "fused_1", None, "fused_2", "fused_3", "fused_3", None, "fused_4"]


def test_the_back_ends_forms_of_operators(opened):
    kernel = subgraph(
        "k(%para2_a)",
        "Cast(%para2_a) primitive_attrs: {dst_type: float32}",
        "Reshape(%0)",
        "AddN(%1, %1, %0)",
        "Concat(%2) primitive_attrs: {axis: 0}",
        kernel="fused",
    )
    graph = opened(dump(kernel, subgraph("main()", "call @k(%para1_x)")))
    assert run(graph, inputs={"x": X})["out/0"].tolist() == (3 * X).tolist()


def test_a_known_operator_with_too_few_inputs_is_opaque(opened):
    graph = opened(dump(subgraph("main()", 'Mul("text")')))
    assert [node.file_op for node in graph.of_op("Opaque")] == ["Mul"]


def test_an_outer_name_means_its_latest_value_before_the_use(opened):
    inner = subgraph("inner parent: [subgraph @main]()", "Add($(@main:y), $(@main:para1_x))")
    middle = subgraph("middle(%para2_f)", "f[@inner]()")
    main = subgraph("main()", "Neg(%para1_x)", "Mul(%0, %0)", "call @middle(@inner)", "Neg(%2)")
    graph = opened(dump(inner, middle, main))
    assert run(graph, inputs={"x": X})["out/0"].tolist() == (-(X * X + X)).tolist()


def test_subgraphs_nest_deeper_than_pythons_stack(opened):
    depth = 1500
    chain = [subgraph(f"f{level}()", f"call @f{level + 1}()") for level in range(depth)]
    graph = opened(dump(*chain, subgraph(f"f{depth}()", "Neg($(@main:para1_x))"), subgraph("main()", "call @f0()")))
    assert sum(node.op == "Input" for node in graph) == depth + 2


def test_a_file_that_is_no_graph_can_be_told_from_a_damaged_one(tmp_path):
    (path := tmp_path / "actor_set.ir").write_text("[Device tensor stores:3]\n\tgraph_id:0\n")
    with pytest.raises(NotAGraph, match=r"actor_set\.ir: this is not a dump of a MindSpore graph"):
        read(path)
    path.write_bytes(dump(subgraph("main()", "Neg(%para1_x)")).encode().replace(b"Neg", b"N\xffg"))
    with pytest.raises(GkError, match="line 8: this is not UTF-8 text") as caught:
        read(path)
    assert not isinstance(caught.value, NotAGraph)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("# IR entry: @main", "", "line 1: the line that names the entry graph is missing"),
        ("subgraphs: 1", "subgraphs: 2", "line 13: the file ends after 1 of its 2 subgraphs"),
        ("\n}", "", "line 12: the subgraph of line 7 does not end"),
        ("Abs(%0)", "Abs(%5)", "line 10: %5 is used before it is defined"),
        ("Abs(%0)", "Abs(%0", "line 10: a bracket is not closed"),
        ("Abs(%0)", "Abs(%para9_z)", "line 10: %para9 is used but not defined"),
        ("Abs(%0)", "call @gone(%0)", "line 10: the subgraph gone is not in the file"),
        ("Abs(%0)", "Abs(Tensor(shape=[3], dtype=Int8, value=[1 2]))", "line 10: a constant is i8[3], but has 2"),
        ("Abs(%0)", "Abs(Tensor(shape=[], dtype=Int8, value=300))", "line 10: a constant has an element that does not"),
        ("Abs(%0)", f"Abs({'(' * 5000}{')' * 5000})", "line 10: its tuples are nested more than 32 deep"),
        ("%1(y)", "%0(y)", "line 10: %0 is defined twice"),
        ("  Return", "junk\n  Return", "line 12: this is not part of any statement"),
        (")>)\n  Return", "\n  Return", "line 11: the types of a statement are incomplete"),
    ],
    ids=lambda text: text[:30],
)
def test_damage_is_named_with_its_line(opened, old, new, message):
    with pytest.raises(GkError, match=re.escape(message)):
        opened(dump(subgraph("main()", "Neg(%para1_x)", "Abs(%0)")).replace(old, new))


def test_a_dump_that_is_cut_anywhere_is_refused(opened):
    text = (DUMPS / "control_flow_v1_validate.ir").read_text("utf-8")
    for end in range(20, text.rindex("}"), 251):
        with pytest.raises(GkError, match=r"line \d+: "):
            opened(text[:end])


def damaged(text, pick):
    """Comments are left out first, so that most changes fall on the graph."""
    text = re.sub(r"(?m)^ +#.*\n", "", text)
    parts = text.splitlines(keepends=True) if pick.random() < 0.2 else re.findall(r"%?\w+|\W", text)
    values = [at for at, part in enumerate(parts) if part[0] in "%0123456789"]
    for _ in range(pick.randint(1, 3)):
        at, other = pick.choices(values if pick.random() < 0.5 else range(len(parts)), k=2)
        extreme = pick.choice(["-1", "-2", "0", "9" * 30, "1e999", "()", "U", "...", '"', "null", "\0"])
        parts[at] = pick.choice([parts[other], parts[other], parts[at] * 2, "", extreme])
    return "".join(parts)


@pytest.mark.parametrize("path", sorted(DUMPS.glob("*.ir")), ids=lambda path: path.stem)
def test_a_damaged_dump_gives_a_result_or_a_message(path, opened, monkeypatch):
    monkeypatch.setenv("GKVIEWER_MEMORY_GB", "1")
    monkeypatch.setattr(control_flow, "MAX_CALLS", 200)
    text, refused = path.read_text("utf-8"), 0
    for seed in range(SEEDS):
        try:
            graph = opened(damaged(text, random.Random(seed)))
        except GkError:
            refused += 1
            continue
        trace = optimize(graph)
        assert [record.failure for record in trace.passes if "Error" in (record.failure or "")] == [], seed
        assert to_text(graph)
        with suppress(GkError):
            run(trace.graph_at())
    assert 0 < refused < SEEDS


@pytest.mark.parametrize(
    ("kernel", "attributes", "is_atomic"),
    [
        ("Exp_ReduceSum_split", "", False),
        ("Exp_ReduceSum_split_atomic_add", "", True),
        ("Exp_ReduceSum_split", " primitive_attrs: {enable_atomic_add: true}", True),
        ("Exp_ReduceSum_split", " cnode_attrs: {enable_atomic_add: Bool(1)}", True),
    ],
)
def test_an_atomic_sum_keeps_its_kernel_from_fp16_transfers(opened, kernel, attributes, is_atomic):
    one = "<Tensor[Float32], (1)>"
    first = subgraph("first(%para2_a)", "Tanh(%para2_a)", "Neg(%0)", kernel="Tanh_Neg_split", type_=one)
    total = f"ReduceSum(%0, (I64(0)), Bool(1)){attributes}"
    second = subgraph("second(%para3_b)", "Exp(%para3_b)", total, kernel=kernel, type_=one)
    main = subgraph("main()", "call @first(%para1_x)", "call @second(%0)", type_=one)
    graph = opened(dump(first, second, main, type_=one))
    assert [bool(node.attrs["atomic"]) for node in graph.of_op("ReduceSum")] == [is_atomic]
    (record,) = (each for each in optimize(graph, passes=["decrease-transfer-precision"]).passes if each.enabled)
    assert ("not-atomic" in {decline.guard for decline in record.declines}) == is_atomic


@pytest.mark.parametrize("place", ["primitive_attrs", "cnode_attrs"])
def test_an_operator_takes_its_attributes_from_the_primitive_or_the_node(opened, place):
    main = f"""subgraph attr:
subgraph @main() {{
  %0(y) = PadAkg(%para1_x) {place}: {{head: (I64(1)), tail: (I64(2)), pad_val: I32(0)}}
      : ({VECTOR}) -> (<Tensor[Float32], (7)>)
  Return(%0)
}}
"""
    (padded,) = run(opened(dump(main)), inputs={"x": X}).values()
    assert padded.tolist() == [0, 1, -2, 3, 4, 0, 0]
