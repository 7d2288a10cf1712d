import pytest

import gkviewer
from gkviewer.analysis.kernel_names import kernel_name, launch_name, word_for
from gkviewer.trace.history import History
from tests.support import graph_of, model, trace_of

SOURCES = """
x: f32[4, 8] = Input()
r: f32[4, 8] = Input()
image: f32[2, 3, 5] = Input()
g: f32[8] = Const([1, 2, 3, 4, 5, 6, 7, 8])
b: f32[8] = Const([8, 7, 6, 5, 4, 3, 2, 1])
by_channel: f32[3, 1] = Const([[1], [2], [3]])
w: f32[8, 8] = Input()
"""


def normalised(x, axes):
    return f"""
c = Sub({x}, ReduceMean({x}, axes={axes}, keepdims=True))
n = Div(c, Sqrt(Add(ReduceMean(Mul(c, c), axes={axes}, keepdims=True), 1e-5)))
"""


SPELLINGS = [
    ("layer_norm", normalised("x", [1]) + "y = Add(Mul(n, g), b)"),
    ("add_layer_norm", "s = Add(x, r)" + normalised("s", [1]) + "y = Mul(n, g)"),
    ("instance_norm", normalised("image", [2]) + "y = Mul(n, by_channel)"),
    ("batch_norm_relu", normalised("x", [0]) + "y = ReLU(n)"),
    ("norm", normalised("x", [1]) + "y = Identity(n)"),
    ("rms_norm", "y = Mul(Mul(x, Rsqrt(Add(ReduceMean(Square(x), axes=[1], keepdims=True), 1e-6))), g)"),
    ("l2_norm", "y = Div(x, Sqrt(ReduceSum(Square(x), axes=[1], keepdims=True)))"),
    ("softmax", "e = Exp(x)\ny = Div(e, ReduceSum(e, axes=[1], keepdims=True))"),
    ("bias_gelu", "s = Add(x, b)\ny = Mul(Mul(s, Add(Erf(Div(s, 1.4142)), 1)), 0.5)"),
    ("gelu", "y = Mul(Mul(x, 0.5), Add(Tanh(Mul(Add(x, Mul(Pow(x, 3), 0.044715)), 0.7979)), 1))"),
    ("silu_mul", "y = Mul(Mul(x, Sigmoid(x)), r)"),
    ("sigmoid_mul", "y = Mul(r, Sigmoid(x))"),
    ("tanh_mul", "y = Mul(x, Tanh(x))"),
    ("bias_clip", "y = Minimum(Maximum(Add(x, b), 0), 6)"),
    ("matmul_bias_relu", "y = ReLU(Add(MatMul(x, w), b))"),
    ("cos_tanh_sum", "y = ReduceSum(Tanh(Cos(Sin(Add(x, r)))), axes=[1], keepdims=False)"),
]


def names_in(graph):
    labels = {node.kernel for node in graph if node.kernel}
    return sorted(kernel_name(graph, label, (graph[id] for id in graph.members_of(label))) for label in labels)


@pytest.mark.parametrize(("name", "text"), SPELLINGS, ids=[name for name, _ in SPELLINGS])
def test_a_kernel_is_named_for_what_it_does(name, text):
    trace = trace_of(f"{SOURCES}{text}\nOutput(y)", "expand", "cluster", "epilogue-fusion")
    assert names_in(trace.graph_at()) == [name]


def test_a_training_step_keeps_its_labels_and_gains_names():
    graph = gkviewer.optimize(gkviewer.load(model("mlp_train_adam"))).graph_at()
    assert {"adam", "adam_weight_decay", "matmul_bias_relu", "bias_cross_entropy"} <= set(names_in(graph))
    assert any(node.kernel and node.kernel.startswith("Fused_") for node in graph)


def test_a_label_from_a_file_is_its_own_name():
    graph = graph_of('x: f32[2] = Input()\ny = Neg(x, kernel="mine_1")\nz = Exp(y, kernel="mine_1")\nOutput(z)')
    assert History(graph).at(0).kernel_name("mine_1") == "mine_1"


def test_a_launch_keeps_the_rest_of_its_title():
    graph = trace_of("x: f32[2] = Input()\nOutput(Exp(Sin(x)))").graph_at()
    members = [node for node in graph if node.kernel]
    ids = [node.id for node in members]
    assert launch_name(graph, f"{members[0].kernel}, stage 2", ids) == "sin_exp, stage 2"
    assert launch_name(graph, "copy of x", ids) == "copy of x"


def test_operators_are_spelt_as_people_say_them():
    words = [word_for(op) for op in ("LayerNorm", "ReduceMax", "AllReduce", "LeakyReLU", "FusedAdam", "STFT")]
    assert words == ["layer_norm", "max", "all_reduce", "leaky_relu", "adam", "stft"]
