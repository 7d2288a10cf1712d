"""Making small ONNX models from calls of operators, and running them here and in onnxruntime."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from gkviewer.api import load, optimize
from tests.support import run


class Call:
    """An array is an input of the graph; a list, a NumPy scalar or a TensorProto is an initializer; None is left out.

    An attribute that shares its name with a parameter is given with a space after it.
    """

    def __init__(self, op, *operands, outputs=1, opset=21, **attrs):
        self.op, self.operands, self.outputs, self.opset = op, operands, outputs, opset
        self.attrs = {key.strip(): value for key, value in attrs.items() if value is not None}

    def __repr__(self):
        operands = [f"{x.dtype}{list(x.shape)}" if isinstance(x, np.ndarray) else x for x in self.operands]
        return f"{self.op}-{self.opset} {operands} {self.attrs}"


def _initializer(value, name):
    if isinstance(value, TensorProto):
        return numpy_helper.from_array(numpy_helper.to_array(value), name)
    is_float = isinstance(value, list) and any(isinstance(item, float) for item in value)
    dtype = None if isinstance(value, np.generic) else np.float32 if is_float else np.int64
    return numpy_helper.from_array(np.array(value, dtype), name)


def model_of(calls, symbolic=False):
    """The model and its inputs. With `symbolic`, the sizes of each call's first input are symbols."""
    nodes, declared, initializers, inputs = [], [], [], {}
    for number, call in enumerate(calls):
        names = ["" if x is None else f"x{number}_{position}" for position, x in enumerate(call.operands)]
        for position, (name, x) in enumerate(zip(names, call.operands, strict=True)):
            if isinstance(x, np.ndarray):
                shape = [f"{name}_{axis}" for axis in range(x.ndim)] if symbolic and not position else x.shape
                declared.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape))
                inputs[name] = x
            elif x is not None:
                initializers.append(_initializer(x, name))
        results = [f"{call.op}{number}_{position}" for position in range(call.outputs)]
        nodes.append(helper.make_node(call.op, names, results, **call.attrs))
    outputs = [helper.make_empty_tensor_value_info(name) for node in nodes for name in node.output]
    graph = helper.make_graph(nodes, "calls", declared, outputs, initializers)
    opsets = [helper.make_opsetid("", calls[0].opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets), inputs


def by_onnxruntime(calls):
    model, inputs = model_of(calls)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, inputs)


def traced(calls, folder, symbolic=False):
    model, inputs = model_of(calls, symbolic)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    trace = optimize(load(folder / "model.onnx"))
    assert trace.problems == []
    return trace, inputs


def assert_gives(calls, expected, folder, device="numpy", symbolic=False, steps=(0, "last")):
    """Also that no inferred size contradicts the real one."""
    trace, inputs = traced(calls, folder, symbolic)
    sizes = {f"{name}_{axis}": size for name, x in inputs.items() for axis, size in enumerate(x.shape)}
    for step in steps:
        graph = trace.graph_at(step)
        results = run(graph, device, inputs)
        for (name, actual), wanted, type_ in zip(results.items(), expected, graph.output.type.items, strict=True):
            assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), name
            inferred = zip(getattr(type_, "shape", wanted.shape), wanted.shape, strict=True)
            assert all(dim is None or eval(str(dim), {}, sizes) == size for dim, size in inferred), (name, str(type_))
            tolerance = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-12}.get(wanted.dtype.name, 0)
            np.testing.assert_allclose(actual.astype(float), wanted.astype(float), tolerance, tolerance, err_msg=name)
