import pickle

import gkviewer
from gkviewer.formats.onnx.documentation import documentation_of
from gkviewer.formats.operator_doc import port_at
from gkviewer.ir.file_facts import SchemaKey
from tests.support import model
from tests.support_onnx import saved

MODEL = """g (float[2, 4] x, float[4] scale) => (float[2, 4] y) {
    normed = LayerNormalization <epsilon = 1e-3> (x, scale)
    top = Constant <value_float = 6.0> ()
    y = Clip (normed, , top)
}"""


def written(graph, op):
    return next(graph.facts.nodes[node.id] for node in graph if node.shown_op == op)


def test_an_onnx_node_keeps_the_files_own_words_on_its_way_to_the_window(tmp_path):
    graph = pickle.loads(pickle.dumps(gkviewer.optimize(gkviewer.load(saved(MODEL, tmp_path))).graph))
    norm = written(graph, "LayerNormalization")
    assert (norm.inputs, norm.outputs, norm.attributes) == (["x", "scale"], ["normed"], {"epsilon": "0.001"})
    clip = written(graph, "Clip")
    assert (clip.inputs, clip.sources[1]) == (["normed", "", "top"], None)
    assert graph.facts.metadata["Opsets"].startswith("ai.onnx ")


def test_a_mindspore_primitive_has_named_inputs_and_its_settings_as_values():
    graph = gkviewer.load(model("mlp_train_adam"))
    product = written(graph, "MatMul")
    assert len(product.roles) == len(product.sources) == 4
    assert product.inputs[2:] == ["False", "True"]
    assert graph.facts.metadata["Producer"].startswith("MindSpore 2")


def test_documentation_is_that_of_the_files_opset():
    old, new = (documentation_of(SchemaKey("", "Clip", opset)) for opset in (6, 13))
    assert ([port.name for port in old.inputs], "max" in old.attributes) == (["input"], True)
    assert [port.name for port in new.inputs] == ["input", "min", "max"]
    assert port_at(documentation_of(SchemaKey("", "Concat", 13)).inputs, 2).name == "inputs[2]"
    assert documentation_of(SchemaKey("my.domain", "Mine", 1)) is None
    assert documentation_of(SchemaKey("my.domain", "Mine", 2**40)) is None
