"""The recipes for adding an operator and its converters. Each fixture holds all that a newcomer writes."""

import numpy as np
import pytest

from gkviewer import GkError, compare, load, ops, optimize
from gkviewer.export.cupy.contents import Contents
from gkviewer.formats.mindspore.converters import CONVERTERS as PRIMITIVES
from gkviewer.formats.mindspore.converters.registry import same_as
from gkviewer.formats.onnx.converters.registry import CONVERTERS, converter, directly
from gkviewer.ir.types import TensorType, as_tensor
from gkviewer.ops.composite import composite
from gkviewer.ops.elementwise import elementwise
from gkviewer.ops.operator import OPERATORS, Kind, Operator
from gkviewer.ops.shapes import axis_in
from gkviewer.runtime.listing import list_kernels
from tests.formats.test_dump_syntax import dump, subgraph
from tests.support import assert_results, graph_of, run
from tests.support_onnx import saved

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((4, 5)).astype(np.float32)
Y = RANDOM.standard_normal((4, 5)).astype(np.float32)
HEAD = "x: f32[4, 5] = Input()\ny: f32[4, 5] = Input()\n"


@pytest.fixture(autouse=True)
def forget_new_definitions():
    tables = [(table, set(table)) for table in (OPERATORS, CONVERTERS, PRIMITIVES)]
    yield
    for table, known in tables:
        for key in table.keys() - known:
            del table[key]


@pytest.fixture
def hypot():
    elementwise("Distance", np.hypot, "hypot({0}, {1})", accepts="floats")

    converter("Distance", domain="my")(directly(ops.Distance))


@pytest.fixture
def centre():
    @composite("Centre")
    def Centre(x, *, axis=-1):
        return x - ops.ReduceMean(x, axes=[axis], keepdims=True)

    converter("Centre", domain="my")(directly(ops.Centre, "axis"))


@pytest.fixture
def midpoint():
    def midpoint_type(x, *, axis=-1):
        tensor = as_tensor(x)
        gone = axis_in(axis, tensor.rank)
        return TensorType(tensor.dtype, tensor.shape[:gone] + tensor.shape[gone + 1 :])

    Operator("Midpoint", Kind.LIBRARY, midpoint_type, np.median)

    @converter("Midpoint", domain="my")
    def convert(node):
        return ops.Midpoint(node.input(0), axis=node.attrs.get("dim", -1))


def assert_gives(graph, device, expected):
    """As loaded, and after all the passes."""
    for step in (graph, optimize(graph).graph_at()):
        assert_results(run(step, device, {"x": X, "y": Y}), {"out/z": expected})


def onnx_graph(call, result, folder):
    return load(saved(f"g (float[4, 5] x, float[4, 5] y) => (float{result} z) {{ z = {call} }}", folder))


def launches_of(graph):
    return list_kernels(optimize(graph).graph_at())


def test_an_elementwise_operator_runs_and_fuses_with_its_neighbours(hypot, device, tmp_path):
    graph = graph_of(f"{HEAD}z = Tanh(Distance(Neg(x), y))\nOutput(z)")
    assert_gives(graph, device, np.tanh(np.sqrt(X * X + Y * Y)))
    (kernel,) = launches_of(graph)
    assert "hypot(" in kernel.source
    assert_gives(onnx_graph("my.Distance(x, y)", [4, 5], tmp_path), device, np.sqrt(X * X + Y * Y))


def test_a_composite_runs_and_fuses_as_its_primitives(centre, device, tmp_path):
    graph = graph_of(f"{HEAD}z = Mul(Centre(x), y)\nOutput(z)")
    assert_gives(graph, device, (X - X.mean(1, keepdims=True)) * Y)
    assert len(launches_of(graph)) == 1
    assert_gives(onnx_graph("my.Centre<axis = 0>(x)", [4, 5], tmp_path), device, X - X.mean(0))


def test_a_mindspore_primitive_is_one_entry_in_a_table(centre, tmp_path):
    same_as(OPERATORS["Centre"], "Demean", axis="dim")

    path = tmp_path / "graph.ir"
    path.write_text(dump(subgraph("main()", "PrimFunc_Demean(%para1_x, I64(0))")))
    assert_results(run(load(path), inputs={"x": np.float32([1, 2, 3, 6])}), {"out/0": [-2, -1, 0, 3]})


def test_a_primitive_with_only_a_numpy_meaning_runs_on_the_host_between_kernels(midpoint, device, tmp_path):
    graph = graph_of(f"{HEAD}z = Exp(Midpoint(Reshape(Add(x, y), shape=[2, 2, 5])))\nOutput(z)")
    assert_gives(graph, device, np.exp(np.sort(X + Y)[:, 2]).reshape(2, 2))
    _, on_host, _ = launches_of(graph)
    assert on_host.summary == "Midpoint, by NumPy on the host"
    assert_gives(onnx_graph("my.Midpoint<dim = 0>(x)", [5], tmp_path), device, np.sort(X, 0)[1:3].mean(0))


def test_a_host_launch_is_compared_and_timed_in_half_precision_too(midpoint, device):
    graph = graph_of("x: f16[4, 5] = Input()\nOutput(Neg(Midpoint(Mul(Abs(x), 1.0))))")
    comparison = compare(optimize(graph), device=device)
    assert comparison.verdict == "identical"
    assert (comparison.before.kernels, comparison.after.kernels) == (4, 3)
    assert comparison.after.timing.median_us > 0


def test_a_host_launch_cannot_be_exported_as_a_python_file(midpoint):
    with pytest.raises(GkError, match="Midpoint runs on the host"):
        Contents(graph_of(f"{HEAD}Output(Midpoint(x))"), {})


def test_a_name_cannot_be_defined_twice():
    with pytest.raises(GkError, match="Tanh is defined twice"):
        elementwise("Tanh", np.sinh, "sinh({0})")
    assert OPERATORS["Tanh"].numpy is np.tanh


@pytest.mark.parametrize(
    ("kind", "numpy", "message"),
    [(Kind.ELEMENTWISE, np.sinh, "needs `c` to be fused"), (Kind.LIBRARY, None, "needs a type rule, `infer`, and a")],
)
def test_an_incomplete_definition_says_what_it_lacks(kind, numpy, message):
    with pytest.raises(GkError, match=message):
        Operator("Incomplete", kind, lambda x: x, numpy)
    assert "Incomplete" not in OPERATORS
