from dataclasses import replace

import numpy as np
import pytest

from gkviewer import Var, rule
from gkviewer.analysis.tensor_stats import BINS, values_of
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.ir.tensor import Tensor
from gkviewer.ops import Square
from gkviewer.ops.operator import Ref
from gkviewer.trace.provenance import Provenance, origins_after
from gkviewer.workspace.workspace import Workspace
from tests.support import nodes_of, trace_of
from tests.workspace.support_saved import reopened

GRAPH = """
    x: f32[4, 8] = Input()
    a = Tanh(x)
    twin = Tanh(x)
    same = Mul(a, 1.0)
    soft = Softmax(same, axes=[-1])
    y = Add(soft, twin)
    Output(y)
"""


@pytest.fixture
def trace():
    return trace_of(GRAPH)


@pytest.fixture
def provenance(trace):
    return Provenance(TraceIndex.of(trace).history, len(trace.steps))


def id_of(trace, name):
    return next(node.id for node in trace.graph if node.name == name)


def test_a_primitive_leads_back_to_its_composite_and_the_composite_on_to_it(trace, provenance):
    (exp,), soft = nodes_of(trace, "Exp"), id_of(trace, "soft")
    assert trace.steps[provenance.made_at(exp.id) - 1].pass_name == "expand"
    assert provenance.origins(exp.id) == [soft]
    assert exp.id in provenance.successors(soft)
    assert provenance.events(soft)[-1].what == "replaced"


@pytest.mark.parametrize("name", ["same", "twin"])
def test_a_node_that_was_dropped_ends_as_what_its_users_read_instead(trace, provenance, name):
    assert provenance.successors(id_of(trace, name)) == [id_of(trace, "a")]


def test_a_node_that_lasts_tells_which_kernel_it_joined(trace, provenance):
    y = id_of(trace, "y")
    assert (provenance.made_at(y), provenance.successors(y)) == (0, [y])
    assert provenance.events(y)[-1].what == f"joined {trace.graph_at()[y].kernel}"


@pytest.mark.parametrize("size", [1000, 3_000_000])
def test_a_weights_figures_are_numpys_and_leave_out_what_is_not_finite(size):
    array = np.random.default_rng(0).normal(3, 2, size).astype(np.float32)
    array[:4] = np.nan, np.inf, 0, 0
    values, finite = values_of(Tensor.of(array)), array[2:].astype(np.float64)
    assert (values.least, values.most, values.zeros, values.not_finite) == (finite.min(), finite.max(), 2, 2)
    assert (values.mean, values.deviation) == pytest.approx((finite.mean(), finite.std()))
    assert values.histogram == np.histogram(finite, BINS)[0].tolist()


@pytest.mark.parametrize("name", ["x", "kept"])
def test_the_name_of_a_pattern_variable_does_not_change_what_a_node_stands_for(name):
    operand = Var(name)
    to_square = rule(operand * operand)(lambda match: Square(Ref(match[name])))
    trace = trace_of("a: f32[4] = Input()\nOutput(Mul(a, a))", "cse", rules=[to_square])
    (product,) = nodes_of(trace, "Mul", 0)
    (square,) = nodes_of(trace, "Square")
    assert origins_after(trace.steps) == {square.id: {product.id}}


def test_a_merged_duplicate_lives_on_in_its_twin_also_in_work_saved_by_0_1_0(tmp_path):
    trace = trace_of(GRAPH, "cse")
    first, twin = (node.id for node in nodes_of(trace, "Tanh", 0))
    assert origins_after(trace.steps) == {first: {first, twin}}
    trace.steps[0] = replace(trace.steps[0], merged_into=None)
    assert reopened(Workspace(trace, "work"), tmp_path).trace.steps[0].merged_into == first
