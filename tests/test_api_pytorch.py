"""PyTorch's own objects in the Python API. These need PyTorch, which the project does not install."""

import numpy as np
import pytest

import gkviewer

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(6, 8), torch.nn.ReLU(), torch.nn.Linear(8, 8), torch.nn.GELU())


@pytest.fixture(scope="module")
def x():
    return torch.randn(4, 6, requires_grad=True)


def test_a_module_loads_and_runs_on_tensors(model, x):
    for example, inputs in (((x,), {"input": x}), (x, (x,)), ({"input": x}, (x,))):
        (result,) = gkviewer.run(gkviewer.load(model, example), device="numpy", inputs=inputs).values()
        np.testing.assert_allclose(result, model(x).detach(), rtol=1e-5, atol=1e-6)


def test_bfloat16_tensors_are_inputs_too(x):
    narrow = x.bfloat16()
    (result,) = gkviewer.run(gkviewer.load(torch.nn.ReLU(), narrow), device="numpy", inputs=(narrow,)).values()
    np.testing.assert_array_equal(result.astype("f4"), narrow.detach().relu().float())


def test_an_fx_pass_is_bisected_to_its_faulty_rewrite(model, x):
    before = torch.export.export(model, (x,))
    after = torch.export.export(model, (x,))
    for node in after.graph.nodes:
        if node.target is torch.ops.aten.relu.default:
            node.target = torch.ops.aten.clamp_min.default
            node.args = (*node.args, 0)
        elif node.target is torch.ops.aten.gelu.default:
            node.target = torch.ops.aten.silu.default
    assert gkviewer.bisect(gkviewer.open(before, after), device="numpy").node_name == "gelu"
    passes = gkviewer.open({"exported": before, "decomposed": before.run_decompositions(), "mine": after})
    assert gkviewer.bisect(passes, device="numpy").pass_name == "mine"
    assert before.example_inputs is not None


def _with_relu_replaced(model, x, replacement):
    """As most passes are written: with no types on the new nodes."""
    program = torch.export.export(model, (x,))
    relu = next(node for node in program.graph.nodes if node.name == "relu")
    with program.graph.inserting_before(relu):
        relu.replace_all_uses_with(replacement(program.graph, relu.args[0]))
    program.graph.erase_node(relu)
    program.graph_module.recompile()
    return program


def _rounded(graph, x):
    half = graph.call_function(torch.ops.aten._to_copy.default, (x,), {"dtype": torch.bfloat16})
    half.meta.update(x.meta)  # which still says float32
    return graph.call_function(torch.ops.aten._to_copy.default, (half,), {"dtype": torch.float32})


def _with_constant(graph, x):
    graph.owning_module.register_buffer("floor", torch.full((8,), 0.25))
    return graph.call_function(torch.maximum, (x, graph.get_attr("floor")))


@pytest.mark.parametrize("replacement", [_rounded, _with_constant, lambda graph, x: graph.call_method("tanh", (x,))])
def test_an_edited_program_is_read_as_pytorch_runs_it(model, x, replacement):
    program = _with_relu_replaced(model, x, replacement)
    (result,) = gkviewer.run(gkviewer.load(program), device="numpy", inputs=x).values()
    np.testing.assert_allclose(result, program.module()(x).detach(), rtol=1e-5, atol=1e-6)


def test_a_pass_may_replace_an_output(model, x):
    program = torch.export.export(model, (x,))
    *_, last, output = program.graph.nodes
    with program.graph.inserting_before(output):
        output.args = ((program.graph.call_function(torch.ops.aten.neg.default, (last,)),),)
    (result,) = gkviewer.run(gkviewer.load(program), device="numpy", inputs=x).values()
    np.testing.assert_allclose(result, -model(x).detach(), rtol=1e-5, atol=1e-6)
    assert program.graph_signature.user_outputs == (last.name,)


def test_inputs_are_given_as_to_the_module(x):
    class Scaled(torch.nn.Module):
        def forward(self, batch, mask=None, scale=1.0):
            return batch["a"] * scale - batch["b"][0]

    batch = {"a": x, "b": [x + 1]}
    for given in ((batch, None, 3.0), {"scale": 3.0, "batch": batch}):
        (result,) = gkviewer.run(gkviewer.load(Scaled(), given), device="numpy", inputs=given).values()
        np.testing.assert_allclose(result, x.detach() * 2 - 1, atol=1e-6)


def test_wrong_arguments_are_named(model, x):
    with pytest.raises(gkviewer.GkError, match="example inputs"):
        gkviewer.load(model)
    with pytest.raises(gkviewer.GkError, match="cannot export the Sequential"):
        gkviewer.load(model, (x.t(),))
    with pytest.raises(gkviewer.GkError, match="only with a torch"):
        gkviewer.load("model.pt2", (x,))
