"""Small models, onnxruntime's converter and quantisers to lower their precision, and onnx's evaluator to run fp16."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from tests.support_onnx import model_of


def named_model(text, named=True, **weights):
    """Each node is called `/<its result>/<its operator>`. A shape stands for a random weight."""
    model, random = model_of(text), np.random.default_rng(0)
    for name, value in weights.items():
        array = random.normal(size=value) / np.sqrt(value[0]) if isinstance(value, tuple) else value
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array, np.float32), name))
    for node in model.graph.node if named else ():
        node.name = f"/{node.output[0]}/{node.op_type}"
    return model


def normal(*shape, scale=1.0):
    return (np.random.default_rng(1).normal(size=shape) * scale).astype(np.float32)


def rms_norms(gain=1.0, eps=1e-6, named=True):
    """Two normalisations, each after a product that is `gain` times as large as usual."""
    norm = """h{n} = MatMul({x}, w{n})  s{n} = Mul(h{n}, h{n})  m{n} = ReduceMean(s{n}, last)
              e{n} = Add(m{n}, eps)  r{n} = Sqrt(e{n})  {y} = Div(h{n}, r{n})"""
    body = norm.format(n=0, x="x", y="u") + "\n" + norm.format(n=1, x="u", y="y")
    text = f"g (float[batch, 16] x) => (float[batch, 16] y) <int64[1] last = {{-1}}> {{ {body} }}"
    return named_model(text, named, w0=normal(16, 16, scale=gain / 4), w1=normal(16, 16, scale=gain / 4).T, eps=eps)


def attention(masked):
    text = """g (float[8, 16] x, int64[8] mask) => (float[8, 16] y) <int64 zero = {0}> {
        q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)  kt = Transpose(k)  raw = MatMul(q, kt)
        scores = Mul(raw, quarter)  hidden = Equal(mask, zero)  bias = Where(hidden, masked, nothing)
        biased = Add(scores, bias)  p = Softmax(biased)  y = MatMul(p, v) }"""
    model = named_model(text, wq=(16, 16), wk=(16, 16), wv=(16, 16), quarter=0.25, masked=masked, nothing=0.0)
    return model, {"x": normal(8, 16), "mask": np.array([1] * 5 + [0] * 3)}


def convnet():
    text = """g (float[4, 3, 8, 8] x) => (float[4, 10] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, wa, ba)  ra = Relu(a)  pool = MaxPool<kernel_shape = [2, 2]>(ra)
        b = Conv<pads = [1, 1, 1, 1]>(pool, wb)  sum = Add(pool, b)  rb = Relu(sum)  mean = GlobalAveragePool(rb)
        flat = Flatten(mean)  hidden = Gemm(flat, wh, bh)  rh = Relu(hidden)  y = Gemm(rh, wy, by) }"""
    weights = {"wa": (8, 3, 3, 3), "ba": (8,), "wb": (8, 8, 3, 3), "wh": (8, 12), "bh": (12,), "wy": (12, 10)}
    return named_model(text, **weights, by=(10,)), {"x": normal(4, 3, 8, 8)}


def written(model, path):
    onnx.save(model, path)
    return path


def in_fp16(path, **options):
    return written(convert_float_to_float16(onnx.load(path), **options), path.with_name("fp16.onnx"))


def cast_to(path, dtype):
    """As PyTorch's `.half()` does it: every constant is rounded, even to 0 or Inf."""
    model, code = onnx.load(path), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            with np.errstate(over="ignore"):
                tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(dtype), tensor.name))
    for value in (*model.graph.input, *model.graph.output):
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            value.type.tensor_type.elem_type = code
    return written(model, path.with_name("cast.onnx"))


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.batches = iter([inputs])

    def get_next(self):
        return next(self.batches, None)


def quantised(path, kind, inputs, **options):
    target = path.with_name(f"{kind}.onnx")
    if kind == "dynamic":
        quantization.quantize_dynamic(path, target, weight_type=quantization.QuantType.QUInt8, **options)
    else:
        options |= {"quant_format": quantization.QuantFormat[kind], "activation_type": quantization.QuantType.QUInt8}
        options |= {"weight_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(path, target, Calibration(inputs), **options)
    return target


def strictly(path, inputs, names=None):
    """Rounds after every operator. onnxruntime's CPU provider computes most fp16 operators in fp32."""
    model = onnx.load(path)
    OnnxModel.graph_topological_sort(model.graph)
    types = {
        value.name: helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type) for value in model.graph.input
    }
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(names, {name: x.astype(types[name]) for name, x in inputs.items()})


def error_of(values, original):
    original = original.astype(np.float64)
    return np.linalg.norm(values.astype(np.float64) - original) / np.linalg.norm(original)
