from dataclasses import replace

import pytest

from gkviewer.analysis.bind_dims import bind_dims
from gkviewer.analysis.verify import check_structure, verify
from gkviewer.formats.gk.reader import parse
from gkviewer.support.errors import GkError
from tests.support import graph_of

HEAD = "p: f32[2] = Parameter()\nu = Token()\n"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("Output(Neg(Exp(Abs(p, kernel='k')), kernel='k'))", "depends on its own result"),
        ("Output(Load(p, u, kernel='k'))", "a Load cannot be part of a kernel"),
        ("Output(Assign(Neg(p), 1, u))", "writes to something that is not a parameter"),
    ],
)
def test_faults(text, fault):
    assert fault in verify(parse(HEAD + text))[0]


def test_a_wrong_type_and_a_cycle():
    graph = graph_of(f"{HEAD}Output(Neg(p))")
    (node,) = graph.of_op("Neg")
    graph.put(node.id, replace(node, op="ReduceSum"))
    assert "typed f32[2], but ReduceSum gives f32[]" in verify(graph)[0]
    graph.put(node.id, replace(node, inputs=(node.id,)))
    assert "depends on its own result" in verify(graph)[0]


@pytest.mark.parametrize(("token", "hazards"), [("u", 1), ("UpdateState(u, old)", 1), ("UpdateState(u, y)", 0)])
def test_a_write_must_wait_for_those_who_read_a_load(token, hazards):
    graph = graph_of(f"{HEAD}old = Load(p, u)\ny = Neg(old)\nOutput(y, Assign(p, 1, {token}))")
    assert len(check_structure(graph).hazards) == hazards


def test_symbols_pass_through_types_and_can_be_bound():
    graph = graph_of("x: f32[n, 6] = Input()\nOutput(Reshape(x, shape=[-1, 3, 2]), Reshape(x, shape=[-1, 4]))")
    assert str(graph.output.type) == "(f32[n, 3, 2], f32[(3*n)//2, 4])"
    assert str(bind_dims(graph, {"n": 2}).output.type) == "(f32[2, 3, 2], f32[3, 4])"


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [({"n": 3}, "with n=3, .* fails"), ({"m": 2}, "no symbolic dimension 'm'"), ({"n": -2}, "size of n must be")],
)
def test_sizes_that_do_not_fit_are_refused(sizes, cause):
    with pytest.raises(GkError, match=cause):
        bind_dims(graph_of("x: f32[n, 6] = Input()\nOutput(Reshape(x, shape=[-1, 4]))"), sizes)
