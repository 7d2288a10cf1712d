"""The `xp` that workloads are written for: on arrays, and as recorders of a .gk or an ONNX graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from kernel_benchmark.workloads import EPSILON, Workload, softmax


class Arrays:
    """For NumPy, JAX and PyTorch, which agree on these names."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self.sqrt = module.sqrt
        self.exp = module.exp
        self.tanh = module.tanh
        self.reshape = module.reshape

    def enter(self, scope: str) -> None:
        """Arrays have no names to give a scope to."""

    def sum(self, x: Any, axis: int) -> Any:
        return x.sum(axis=axis, keepdims=True)

    def mean(self, x: Any, axis: int | tuple[int, ...]) -> Any:
        return x.mean(axis=axis, keepdims=True)

    def max(self, x: Any, axis: int) -> Any:
        return self._module.amax(x, axis=axis, keepdims=True)

    def softmax(self, x: Any) -> Any:
        return x.softmax(-1) if hasattr(x, "softmax") else softmax(self, x)

    def rotate_half(self, x: Any, width: int) -> Any:
        return self._module.concatenate([-x[..., width // 2 :], x[..., : width // 2]], axis=-1)

    def swap_middle(self, x: Any) -> Any:
        return x.swapaxes(1, 2)

    def matmul(self, a: Any, b: Any, flip_a: bool = False, flip_b: bool = False) -> Any:
        return (a.mT if flip_a else a) @ (b.mT if flip_b else b)

    def batch_norm(self, x: Any, scale: Any, offset: Any) -> Any:
        wide = x.astype(scale.dtype)
        centred = wide - self.mean(wide, (0, 2, 3))
        unit = centred / self.sqrt(self.mean(centred * centred, (0, 2, 3)) + EPSILON)
        return (unit * scale[:, None, None] + offset[:, None, None]).astype(x.dtype)


def _binary(op: str, swapped: bool = False) -> Callable[["Symbol", Any], "Symbol"]:
    return lambda self, other: self.recorder.call(op, *((other, self) if swapped else (self, other)))


class Symbol:
    """Stands for an array while a graph is recorded."""

    def __init__(self, recorder: "Recorder", name: str, dtype: str, rank: int = 0) -> None:
        self.recorder = recorder
        self.name = name
        self.dtype = dtype
        self.rank = rank

    __add__ = _binary("Add")
    __radd__ = _binary("Add", swapped=True)
    __sub__ = _binary("Sub")
    __rsub__ = _binary("Sub", swapped=True)
    __mul__ = _binary("Mul")
    __rmul__ = _binary("Mul", swapped=True)
    __truediv__ = _binary("Div")


class Recorder:
    """Writes down each operation as a node, in place of computing it."""

    scope = ""

    def enter(self, scope: str) -> None:
        """Names the part of the model that the next nodes belong to."""
        self.scope = scope

    def call(self, op: str, *inputs: Any, **attrs: Any) -> Symbol:
        raise NotImplementedError

    def reduce(self, op: str, x: Symbol, axis: int) -> Symbol:
        raise NotImplementedError

    def sqrt(self, x: Symbol) -> Symbol:
        return self.call("Sqrt", x)

    def exp(self, x: Symbol) -> Symbol:
        return self.call("Exp", x)

    def tanh(self, x: Symbol) -> Symbol:
        return self.call("Tanh", x)

    def softmax(self, x: Symbol) -> Symbol:
        return self.call("Softmax", x)

    def sum(self, x: Symbol, axis: int) -> Symbol:
        return self.reduce("ReduceSum", x, axis)

    def mean(self, x: Symbol, axis: int) -> Symbol:
        return self.reduce("ReduceMean", x, axis)

    def max(self, x: Symbol, axis: int) -> Symbol:
        return self.reduce("ReduceMax", x, axis)


class GkRecorder(Recorder):
    """Records `.gk` text, with the workload's state as parameters that are written in place."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self.lines = ["start = Token()"]
        given = {}
        for name, (shape, dtype) in workload.inputs.items():
            is_state = name in workload.state
            self.lines.append(f"{name}: f{dtype[-2:]}{list(shape)} = {'Parameter' if is_state else 'Input'}()")
            given[name] = Symbol(self, name, dtype)
            if is_state:
                given[name] = self.call("Load", given[name], "start")
        results = workload.compute(self, given)
        outputs = {name: value.name for name, value in results.items() if name not in workload.state}
        if workload.state:
            # As MindSpore exports it: one chain of writes, after the gradients, each after its own update's reads.
            token = self.call("UpdateState", "start", *(results[name] for name in outputs))
            for name in workload.state:
                token = self.call("UpdateState", token, given[name], results[name])
                token = self.call("UpdateState", token, self.call("Assign", name, results[name], token))
            outputs["written"] = token.name
        self.lines.append(f"Output({', '.join(outputs.values())}, names={list(outputs)})")

    def call(self, op: str, *inputs: Any, **attrs: Any) -> Symbol:
        written = [*(getattr(each, "name", str(each)) for each in inputs), *(f"{k}={v}" for k, v in attrs.items())]
        self.lines.append(f"n{len(self.lines)} = {op}({', '.join(written)})")
        return Symbol(self, f"n{len(self.lines) - 1}", "")

    def reduce(self, op: str, x: Symbol, axis: int) -> Symbol:
        return self.call(op, x, axes=[axis], keepdims=True)

    def reshape(self, x: Symbol, shape: Sequence[int]) -> Symbol:
        return self.call("Reshape", x, shape=shape)

    def rotate_half(self, x: Symbol, width: int) -> Symbol:
        low, high = (self.call("Slice", x, starts=[at], ends=[at + width // 2], axes=[-1]) for at in (0, width // 2))
        return self.call("Concat", self.call("Neg", high), low, axis=-1)

    def swap_middle(self, x: Symbol) -> Symbol:
        return self.call("Transpose", x, perm=[0, 2, 1, 3])

    def matmul(self, a: Symbol, b: Symbol, flip_a: bool = False, flip_b: bool = False) -> Symbol:
        return self.call("MatMul", a, b, transpose_a=flip_a, transpose_b=flip_b)

    def batch_norm(self, x: Symbol, scale: Symbol, offset: Symbol) -> Symbol:
        self.lines += [f"{name}: f32{list(self._workload.inputs['scale'][0])} = Parameter(1)" for name in ("mm", "mv")]
        return self.call("TupleGetItem", self.call("BatchNorm", x, scale, offset, "mm", "mv", "start"), index=0)


class OnnxRecorder(Recorder):
    """`compute` may take the place of the workload's own, to use the runtime's fused operators."""

    def __init__(self, workload: Workload, compute: Callable[..., Any] | None = None) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        given = {name: Symbol(self, name, dtype, len(shape)) for name, (shape, dtype) in workload.inputs.items()}
        self.results = (compute or workload.compute)(self, given)
        inputs = [_described(name, dtype, shape) for name, (shape, dtype) in workload.inputs.items()]
        outputs = [_described(value.name, value.dtype, None) for value in self.results.values()]
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self._nodes, "workload", inputs, outputs, self._constants)
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def call(self, op: str, *inputs: Any, results: int = 1, **attrs: Any) -> Symbol:
        dtype = next(each.dtype for each in inputs if isinstance(each, Symbol))
        names = [each.name if isinstance(each, Symbol) else self._constant(each, dtype) for each in inputs]
        outputs = [f"n{len(self._nodes)}_{number}" for number in range(results)]
        self._nodes.append(helper.make_node(op, names, outputs, f"{self.scope}/{op}_{len(self._nodes)}", **attrs))
        return Symbol(self, outputs[0], dtype, max(each.rank for each in inputs if isinstance(each, Symbol)))

    def _constant(self, value: Any, dtype: str) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(value, getattr(value, "dtype", dtype)), name))
        return name

    def reduce(self, op: str, x: Symbol, axis: int) -> Symbol:
        return self.call(op, x, np.array([axis]))

    def reshape(self, x: Symbol, shape: Sequence[int]) -> Symbol:
        reshaped = self.call("Reshape", x, np.array(shape))
        reshaped.rank = len(shape)
        return reshaped

    def swap_middle(self, x: Symbol) -> Symbol:
        return self.call("Transpose", x, perm=[0, 2, 1, 3])

    def matmul(self, a: Symbol, b: Symbol, flip_a: bool = False, flip_b: bool = False) -> Symbol:
        return self.call("MatMul", self._flipped(a) if flip_a else a, self._flipped(b) if flip_b else b)

    def _flipped(self, x: Symbol) -> Symbol:
        return self.call("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])

    def batch_norm(self, x: Symbol, scale: Symbol, offset: Symbol) -> Symbol:
        moving = self.call("Neg", scale), self.call("Abs", scale)
        return self.call("BatchNormalization", x, scale, offset, *moving, results=3, training_mode=1)


def _described(name: str, dtype: str, shape: Sequence[int] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
