"""Against onnxruntime: its own operators, the quantised ones, recurrent layers and selections."""

import ml_dtypes
import numpy as np
import pytest
from onnx.numpy_helper import from_array

from tests.ops.onnx_calls import Dice
from tests.ops.onnx_models import Call, assert_gives, by_onnxruntime

DICE = Dice(0)
floats = DICE.array
f32 = np.float32
u8 = np.uint8


def own(op, *operands, **attrs):
    return Call(op, *operands, domain="com.microsoft", **attrs)


def codes(*shape, dtype=u8, high=None):
    limits = np.iinfo(dtype)
    return DICE.random.integers(0 if high else limits.min, high or limits.max, shape).astype(dtype)


def scales(*shape):
    return DICE.random.uniform(0.01, 0.05, shape).astype(f32)


def i32(values):
    return np.array(values, np.int32)


def fused_layers():
    x = floats(2, 5, 8)
    yield own("Gelu", x)
    yield own("BiasGelu", x, floats(8))
    yield own("FastGelu", x)
    yield own("FastGelu", x, floats(8))
    yield own("QuickGelu", x)
    yield own("QuickGelu", x, alpha=1.0)
    image = floats(2, 4, 6, 5)
    yield own("FusedConv", image, floats(3, 4, 3, 3), floats(3), activation="Relu", pads=[1, 0, 1, 0])
    yield own(
        "FusedConv", image, floats(4, 1, 1, 1), None, image, group=4, activation="Clip", activation_params=[0.0, 0.5]
    )
    yield own("FusedConv", image, floats(3, 4, 1, 1), activation="HardSigmoid", activation_params=[0.3, 0.4])
    yield own(
        "FusedGemm", floats(3, 4), floats(5, 4), floats(5), transB=1, activation="LeakyRelu", activation_alpha=0.2
    )
    yield own("FusedGemm", floats(4, 3), floats(4, 5), transA=1, alpha=0.5, activation="Tanh")
    yield own("FusedMatMul", x, floats(2, 3, 8), transB=1, alpha=0.25)
    yield own("FusedMatMul", floats(5, 2, 8), floats(3, 2, 8), transBatchA=1, transBatchB=1, transB=1)
    yield own("SkipLayerNormalization", x, floats(2, 5, 8), floats(8), floats(8), floats(8), epsilon=1e-3)
    yield own("SkipLayerNormalization", x, floats(5, 8), floats(8))
    yield own("SkipSimplifiedLayerNormalization", x, floats(2, 5, 8), floats(8), floats(8))
    yield Call("SimplifiedLayerNormalization", x, floats(8), epsilon=1e-3, outputs=2)
    ids = codes(2, 5, dtype=np.int32, high=7)
    tables = floats(7, 8), floats(6, 8), floats(2, 8), floats(8), floats(8)
    yield own("EmbedLayerNormalization", ids, ids % 2, *tables, i32([[1, 1, 1, 0, 0], [1] * 5]), outputs=3)
    yield own("EmbedLayerNormalization", ids, None, *tables[:2], None, *tables[3:], None, ids % 6, outputs=2)


def attention():
    x = floats(2, 3, 8)
    weights = floats(8, 24) / 3, floats(24)
    mask = i32([[1, 1, 0], [0, 1, 1]])
    yield own("Attention", x, *weights, num_heads=2)
    yield own("Attention", x, *weights, mask, None, floats(1, 2, 3, 3), num_heads=2, scale=0.3)
    yield own("Attention", x, *weights, i32([2, 3]), num_heads=4)
    yield own("Attention", x, *weights, i32([2, 3, 0, 1]), num_heads=2)
    yield own("Attention", x, floats(8, 20) / 3, floats(20), num_heads=2, qkv_hidden_sizes=[8, 8, 4])
    past = floats(2, 2, 2, 4, 4)
    yield own("Attention", x, *weights, i32([[1] * 7, [0] + [1] * 6]), past, num_heads=2, unidirectional=1, outputs=2)
    keys = floats(2, 5, 8)
    yield own("MultiHeadAttention", x, keys, floats(2, 5, 6), floats(22), i32([[1] * 5, [1, 1, 0, 0, 0]]), num_heads=2)
    yield own("MultiHeadAttention", x, floats(2, 2, 5, 4), floats(2, 2, 5, 4), num_heads=2)
    yield own("MultiHeadAttention", x, x * 2, x * 3, None, None, None, *past, num_heads=2, unidirectional=1, outputs=3)
    angles = floats(16, 8)
    turns = np.cos(angles), np.sin(angles)
    places = np.array([[0, 1, 2], [5, 3, 9]])
    yield own("RotaryEmbedding", floats(2, 3, 32), places, *turns)
    yield own("RotaryEmbedding", floats(2, 2, 3, 16), np.array([4]), *turns, interleaved=1)
    yield own("RotaryEmbedding", floats(2, 3, 48), places, *turns, num_heads=2, rotary_embedding_dim=16)
    heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    prompt = floats(2, 3, 64), floats(2, 3, 32), floats(2, 3, 32)
    yield own("GroupQueryAttention", *prompt, None, None, i32([2, 2]), i32(3), **heads)
    yield own(
        "GroupQueryAttention",
        floats(2, 3, 128),
        None,
        None,
        None,
        None,
        i32([2, 2]),
        i32(3),
        *turns,
        do_rotary=1,
        **heads,
    )
    token = floats(2, 1, 64), floats(2, 1, 32), floats(2, 1, 32), floats(2, 2, 5, 16), floats(2, 2, 5, 16)
    yield own("GroupQueryAttention", *token, i32([5, 3]), i32(6), *turns, do_rotary=1, rotary_interleaved=1, **heads)
    yield own("GroupQueryAttention", *token, i32([5, 5]), i32(6), local_window_size=3, softcap=2.0, scale=0.5, **heads)


def quantised():
    a = codes(2, 3, 32)
    b = codes(32, 5, dtype=np.int8) // 2  # larger products saturate in onnxruntime on some processors
    x = floats(2, 3, 32)
    yield Call("DynamicQuantizeLinear", x, outputs=3)
    yield Call("QuantizeLinear", x, scales(3), codes(3, dtype=np.int8) // 8)
    yield Call("QuantizeLinear", x, scales(2, 3, 4), codes(2, 3, 4), axis=2, block_size=8)
    yield Call("DequantizeLinear", from_array(codes(4, 6, high=16).astype(ml_dtypes.uint4)), scales(4, 2), block_size=4)
    yield Call("DequantizeLinear", from_array(floats(4, 5).astype(ml_dtypes.float8_e4m3fn)), scales(4), axis=0)
    yield Call("MatMulInteger", a, b, u8(100), np.int8(3))
    yield Call("ConvInteger", codes(1, 2, 5, 5), codes(3, 2, 3, 3), u8(7), u8(120), pads=[1, 1, 1, 1])
    yield Call("QLinearMatMul", a, f32(0.02), u8(128), b, f32(0.01), np.int8(0), f32(0.3), u8(100))
    filters = codes(3, 2, 3, 3, dtype=np.int8) // 2, scales(3), np.zeros(3, np.int8)
    result = f32(0.7), u8(128), i32([100, -500, 0])
    yield Call("QLinearConv", codes(1, 2, 5, 5), f32(0.1), u8(120), *filters, *result)
    yield own("QLinearConv", codes(1, 5, 5, 2), f32(0.1), u8(120), *filters, *result, channels_last=1)
    yield own("MatMulIntegerToFloat", a, b, f32(0.02), scales(5), u8(100), np.zeros(5, np.int8), floats(5))
    yield own("DynamicQuantizeMatMul", x, b, f32(0.02), np.int8(1), floats(5))
    product = a[0], f32(0.02), u8(128), b.T.copy(), scales(5), np.zeros(5, np.int8), i32([1, 2, 3, 4, 500])
    yield own("QGemm", *product, transB=1)
    yield own("QGemm", *product, f32(0.3), u8(100), transB=1, alpha=0.5)
    real = a, f32(0.0213), u8(120)
    output = f32(0.0371), u8(100)
    yield own("QLinearAdd", *real, codes(32), f32(0.0117), u8(3), *output)
    yield own("QLinearMul", *real, codes(32), f32(0.0117), u8(3), *output)
    yield own("QLinearSigmoid", *real, f32(1 / 256), u8(0))
    yield own("QLinearLeakyRelu", *real, *output, alpha=0.1)
    yield own("QLinearSoftmax", *real, f32(1 / 256), u8(0), axis=-1, **{"opset ": 13})
    yield own("QLinearConcat", *output, *real, codes(2, 1, 32), f32(0.0117), u8(3), axis=1)
    yield own("QLinearWhere", x > 0, *real, codes(2, 3, 32), f32(0.0117), u8(3), *output)
    image = codes(1, 4, 6, 6), f32(0.0213), u8(120)
    yield own("QLinearAveragePool", *image, *output, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    yield own("QLinearGlobalAveragePool", *image, *output, channels_last=1)
    yield own("NhwcMaxPool", image[0], kernel_shape=[2, 2])
    packed = {"K": 40, "N": 3, "block_size": 16}
    yield own("MatMulNBits", floats(2, 40), from_array(codes(3, 3, 8)), scales(9), bits=4, **packed)
    yield own(
        "MatMulNBits",
        floats(2, 40),
        from_array(codes(3, 3, 8)),
        scales(3, 3),
        codes(3, 2),
        None,
        floats(3),
        bits=4,
        **packed,
    )
    yield own("MatMulNBits", floats(2, 40), from_array(codes(3, 3, 8)), scales(3, 3), floats(3, 3), bits=4, **packed)
    table = from_array(codes(4, 32, high=16).astype(ml_dtypes.int4))
    yield own("GatherBlockQuantized", table, np.array([[3, 0]]), scales(4, 2), block_size=16)
    yield own("GatherBlockQuantized", from_array(codes(4, 16)), np.array([3, 0]), scales(4, 2), block_size=16)
    projection = codes(2, 3, 8), codes(8, 24, dtype=np.int8) // 2, floats(24), f32(0.01), f32(0.01)
    yield own("QAttention", *projection, i32([2, 3]), u8(128), np.int8(0), num_heads=2)


def recurrent():
    x = floats(4, 3, 5)
    for kind, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        for direction, ways in (("forward", 1), ("reverse", 1), ("bidirectional", 2)):
            weights = floats(ways, gates * 2, 5), floats(ways, gates * 2, 2), floats(ways, gates * 4)
            state = [floats(ways, 3, 2)] + [floats(ways, 3, 2), floats(ways, 6)] * (kind == "LSTM")
            attrs = {"hidden_size": 2, "direction": direction, "outputs": 2 + (kind == "LSTM")}
            yield Call(kind, x, *weights, i32([4, 1, 3]), *state, **attrs)
    yield Call("GRU", x, floats(1, 6, 5), floats(1, 6, 2), floats(1, 12), hidden_size=2, linear_before_reset=1)
    yield Call("LSTM", x, floats(1, 8, 5), floats(1, 8, 2), hidden_size=2, input_forget=1, clip=0.7)
    activations = {"activations": ["HardSigmoid", "Softsign"], "activation_alpha": [0.3], "activation_beta": [0.4]}
    yield Call("GRU", x, floats(1, 6, 5), floats(1, 6, 2), hidden_size=2, **activations)
    packed = codes(2, 5, 8, dtype=np.int8) // 2, codes(2, 2, 8, dtype=np.int8) // 2, floats(2, 16), *[None] * 4
    steps = scales(2, 8), np.zeros((2, 8), np.int8), scales(2), np.zeros(2, np.int8)
    yield own("DynamicQuantizeLSTM", x, *packed, *steps, hidden_size=2, direction="bidirectional", outputs=3)


def selections():
    x = floats(3, 6)
    yield Call("NonZero", x > 0)
    yield Call("NonZero", x * 0)
    yield Call("TopK", x, [4], outputs=2, largest=0)
    yield Call("TopK", x, np.array([2]), outputs=2, axis=0)
    yield Call("Compress", x, np.array([True, False, True, True]), axis=1)
    yield Call("Unique", codes(12, high=4).astype(f32), outputs=4, sorted=0)
    yield Call("Unique", codes(6, 2, high=2).astype(f32), outputs=4, axis=0)
    corners = abs(floats(2, 20, 2))
    boxes = np.concatenate([corners, corners + 1 + abs(floats(2, 20, 2))], 2)
    yield Call("NonMaxSuppression", boxes, floats(2, 3, 20), [5], [0.3], [-0.5])
    yield Call(
        "RoiAlign", floats(2, 3, 6, 7), boxes[0, :4] * 2, np.array([0, 1, 1, 0]), output_height=2, output_width=3
    )
    for mode in ("linear", "nearest", "cubic"):
        for padding in ("zeros", "border", "reflection"):
            yield Call("GridSample", floats(1, 2, 4, 5), floats(1, 3, 3, 2), mode=mode, padding_mode=padding)
    yield Call("STFT", floats(2, 40, 1), np.int64(4), floats(16))
    yield Call("DFT", floats(2, 8, 2), np.int64(16), inverse=1)
    yield Call("OneHot", np.array([[0, -1, 9]]), np.int64(4), [0.5, 2.0], axis=1)
    yield Call("SoftmaxCrossEntropyLoss", x, np.array([5, 0, 2]), abs(floats(6)), ignore_index=2, outputs=2)
    yield Call("MeanVarianceNormalization", floats(2, 3, 4, 5))


CALLS = [call for family in (fused_layers, attention, quantised, recurrent, selections) for call in family()]
each_call = pytest.mark.parametrize("call", CALLS, ids=[f"{call.op}-{number}" for number, call in enumerate(CALLS)])


@each_call
@pytest.mark.parametrize("symbolic", [False, True])
def test_it_gives_onnxruntimes_results(call, symbolic, tmp_path):
    assert_gives([call], by_onnxruntime([call]), tmp_path, symbolic=symbolic)


@pytest.mark.thorough
@each_call
def test_so_does_every_device(call, device, tmp_path):
    assert_gives([call], by_onnxruntime([call]), tmp_path, device)
