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


def test_wrong_arguments_are_named(model, x):
    with pytest.raises(gkviewer.GkError, match="example inputs"):
        gkviewer.load(model)
    with pytest.raises(gkviewer.GkError, match="cannot export the Sequential"):
        gkviewer.load(model, (x.t(),))
    with pytest.raises(gkviewer.GkError, match="only with a torch"):
        gkviewer.load("model.pt2", (x,))
