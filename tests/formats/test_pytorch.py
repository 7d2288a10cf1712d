"""PyTorch's programs against PyTorch's own results. `scripts/make_pytorch_sample.py` packs the cases."""

import json
import zipfile

import numpy as np
import pytest

import gkviewer
from gkviewer.formats.pytorch.call_arguments import inputs_from_call
from gkviewer.formats.pytorch.converters import CONVERTERS, converter_for
from gkviewer.formats.pytorch.origins import scope_of, source_of
from gkviewer.formats.pytorch.schemas import declared_targets, schema_of
from gkviewer.formats.pytorch.symbolic_sizes import parsed_size
from tests.formats.pytorch_cases import Outcome, check_case, first_difference, sample_case, sample_names

AGREE = Outcome("agree")
REFUSED = {
    "programs/unknown": "aten.i0_.default",
    "programs/unknown_core": "aten.i0.default",
    "operators/aten._embedding_bag.default": "with this result",
    "operators/aten.upsample_bilinear2d.vec": "of integers",
}
UNSPECIFIED = ["operators/aten.topk.default"]
"""PyTorch does not say which of several equal elements it takes."""
CASES = [name for name in sample_names() if name not in (*REFUSED, *UNSPECIFIED)]
OPERATORS = [name for name in CASES if name.startswith("operators/")]
PROGRAMS = [name for name in CASES if name.startswith("programs/")]
WHOLE_MODELS = [name for name in CASES if name not in (*OPERATORS, *PROGRAMS)]
QUICK_MODELS = [
    "architectures/llama_dynamic",
    "training/adam_l2_foreach",
    "training/adam_plain_core",
    "training/adamw_convolutional",
    "training/adamw_foreach_capturable",
    "training/adamw_fused",
]


def load(name):
    return gkviewer.load(sample_case(name) / "model.pt2")


def expected_of(name):
    return dict(np.load(sample_case(name) / "expected.npz"))


@pytest.mark.parametrize("name", OPERATORS)
def test_a_core_operator_gives_pytorchs_results(name):
    assert check_case(sample_case(name)) == AGREE


@pytest.mark.parametrize("name", PROGRAMS + QUICK_MODELS)
def test_a_program_gives_pytorchs_results_and_is_fused(name):
    assert check_case(sample_case(name), with_passes=True) == AGREE


@pytest.mark.thorough
@pytest.mark.parametrize("name", CASES)
def test_so_does_every_case_on_every_device(name, device):
    assert check_case(sample_case(name), device, with_passes=True) == AGREE


@pytest.mark.parametrize("name", [name for name in REFUSED if name in sample_names()])
def test_what_cannot_run_is_traced_and_refused_by_name(name):
    assert REFUSED[name] in check_case(sample_case(name)).detail
    trace = gkviewer.optimize(load(name), passes=["constant-fold", "cse"])
    with pytest.raises(gkviewer.GkError, match="aten"):
        gkviewer.run(trace, device="numpy", inputs=expected_of(name))


@pytest.mark.parametrize("suffix", [".gk", ".gkv"])
@pytest.mark.parametrize("name", ["programs/cache", "programs/shared_weights", "programs/open_sizes", "programs/loops"])
def test_it_means_the_same_once_saved(name, suffix, tmp_path):
    path = tmp_path / f"saved{suffix}"
    gkviewer.save(load(name), path, weights=True)
    expected = expected_of(name)
    saved = gkviewer.open(path) if suffix == ".gkv" else gkviewer.load(path)
    assert first_difference(gkviewer.run(saved, device="numpy", inputs=expected), expected) is None


def test_nodes_keep_their_names_scopes_and_source_lines():
    graph = load("architectures/llama_dynamic")
    linear = next(node for node in graph if node.name == "linear")
    assert (linear.shown_op, linear.op) == ("aten.linear.default", "MatMul")
    assert linear.scope == "model/model/layers.0/self_attn/q_proj"
    place, code = linear.source.split("\n")
    assert "modeling_llama.py:" in place
    assert "self.q_proj(" in code
    assert sum(node.op == "Attention" for node in graph) == 2


def test_tied_weights_are_one_node_and_large_ones_stay_in_the_file():
    weights = {node.name: node.attrs["value"] for node in load("programs/shared_weights") if node.op == "Const"}
    assert weights.keys() & {"first.weight", "second.weight"} == {"first.weight"}
    assert sorted(tensor.type.shape for tensor in weights.values() if tensor.in_file) == [(200, 6), (200, 6)]


def test_only_what_is_updated_is_state():
    results = gkviewer.run(load("programs/cache"), device="numpy")
    assert {key for key in results if key.startswith("state/")} == {
        f"state/{name}" for name in ("x", "keys", "calls", "last", "spare")
    }


def test_sizes_that_derive_from_each_other_are_picked_to_fit():
    (result,) = gkviewer.run(load("programs/derived_sizes"), device="numpy").values()
    assert result.shape == (3,)  # as in the example that it was exported with


def test_saved_work_keeps_the_sizes_of_the_example(tmp_path):
    gkviewer.save(gkviewer.optimize(load("programs/derived_sizes")), tmp_path / "work.gkv")
    (result,) = gkviewer.run(gkviewer.open(tmp_path / "work.gkv"), device="numpy").values()
    assert result.shape == (3,)


def test_without_an_example_they_are_still_picked_to_fit():
    graph = load("programs/derived_sizes")
    graph.facts.metadata.clear()
    (result,) = gkviewer.run(graph, device="numpy").values()
    assert result.shape == (8,)


def test_a_modules_own_arguments_become_the_inputs_of_its_graph():
    graph = load("programs/fixed_arguments")
    ids, more, y = np.float32([1, 2, 3]), np.float32([10, 20, 30]), np.arange(9, dtype="f4")
    inputs = inputs_from_call(({"ids": ids, "more": [more]}, None, 2.5, 4, y), graph.facts.metadata)
    (result,) = gkviewer.run(graph, device="numpy", inputs=inputs).values()
    assert result.tolist() == [8.5, 20, 31.5]
    assert inputs_from_call({"mask": None, "scale": 2.5, "start": 1}, graph.facts.metadata) == {"start": 1}
    with pytest.raises(gkviewer.GkError, match=r"fixed scale at 2\.5, so it cannot be 3"):
        inputs_from_call(({"ids": ids, "more": [more]}, None, 3, 4, y), graph.facts.metadata)


def test_a_program_and_its_decomposition_compare():
    pair = gkviewer.open(load("programs/writes_through_views"), load("programs/writes_through_views_core"))
    assert gkviewer.compare(pair, device="numpy").verdict in ("identical", "rounding")


def test_odd_fp16_products_are_padded():
    assert len(gkviewer.optimize(load("programs/odd_halves")).record_of("insert-pad").steps) == 2


def test_a_default_that_the_file_leaves_out_is_pytorchs():
    with zipfile.ZipFile(sample_case("operators/aten.leaky_relu.default") / "model.pt2") as archive:
        nodes = json.loads(archive.read("model/models/model.json"))["graph_module"]["graph"]["nodes"]
    assert any(len(node["inputs"]) == 1 for node in nodes)
    assert check_case(sample_case("operators/aten.leaky_relu.default")) == AGREE


def test_every_converter_has_a_schema_and_every_schema_can_be_read():
    assert all(schema_of(target).arguments for target in declared_targets())
    found = (converter_for(target, is_complex) for target in declared_targets() for is_complex in (False, True))
    reached = {each.function for each in found if each}
    outside_aten = ("_operator.", "torch.", "math.", "quantized_decomposed.")
    unreached = [name for name, each in CONVERTERS.items() if each.function not in reached]
    assert [name for name in unreached if not name.startswith(outside_aten)] == []


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("Mul(Integer(32), Symbol('s27', positive=True, integer=True))", "32*s27"),
        ("Add(FloorDiv(Add(Symbol('s0'), Integer(-1)), Integer(2)), Integer(1))", "(s0 + 1)//2"),
        ("Pow(Symbol('s0'), Integer(2))", "s0*s0"),
        ("Pow(Integer(9), Integer(99999999999))", None),
        ("__import__('os').getcwd()", None),
        ("Add(" * 400, None),
    ],
)
def test_a_symbolic_size_is_parsed_and_never_run(text, size):
    assert parsed_size(text) == size


def test_scopes_and_sources_are_read_from_the_metadata():
    stack = (
        "L__self__,,Net;L['self'].a[slice(None, 2, None)],a.slice(None, 2, None).0,Block;k,a.slice(None, 2, None).0.b,L"
    )
    assert scope_of(stack) == "a.slice(None, 2, None).0/b"
    trace = (
        'File "net.py", line 7, in forward\n  y = self.fc(x)\nFile "lib/torch/nn/linear.py", line 9, in forward\n  f(x)'
    )
    assert source_of(trace) == "net.py:7\ny = self.fc(x)"
