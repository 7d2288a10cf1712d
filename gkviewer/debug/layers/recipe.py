"""Python that has onnxruntime's tools convert a model again, with some of its nodes left in full precision.

Names come from files, so they are only ever written as literals.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from textwrap import dedent

from gkviewer.graph_diff.conversions import FLOAT_FORMS, WITH_WEIGHTS, Precision, dtype_of, is_quantised_op
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import DType, as_tensor

_QUANT_TYPES = {
    DType.U8: "QUInt8",
    DType.I8: "QInt8",
    DType.U16: "QUInt16",
    DType.I16: "QInt16",
    DType.U4: "QUInt4",
    DType.I4: "QInt4",
    DType.F8E4M3: "QFLOAT8E4M3FN",
}
_WEIGHT_SLOTS = {"QLinearConv": 3, "QLinearMatMul": 3, "QLinearGemm": 3, "MatMulInteger": 1, "ConvInteger": 1}

_LOAD = """
    model = onnx.load({source})
    for node in model.graph.node:  # a node with no name goes by that of its first output
        node.name = node.name or node.output[0]
"""
_LEND_INPUTS = """

    def outer_reads(node):
        # Each place in the node's subgraphs that reads a value from outside them.
        for body in (attribute.g for attribute in node.attribute):
            own = {{value.name for value in (*body.input, *body.initializer)}}
            own.update(name for inner in body.node for name in inner.output)
            for inner in body.node:
                places = [(inner, slot) for slot in range(len(inner.input))] + list(outer_reads(inner))
                yield from ((reader, slot) for reader, slot in places if reader.input[slot] not in own)


    # The converter casts only a kept node's inputs, so what a kept branch or loop reads is an input for a while.
    model = onnx.shape_inference.infer_shapes(model)
    lent = [(node, *place) for node in model.graph.node if node.name in keep for place in outer_reads(node)]
    for node, reader, slot in lent:
        node.input.append(reader.input[slot])
"""
_TAKE_INPUTS_BACK = """\
    for node, reader, slot in reversed(lent):
        reader.input[slot] = node.input.pop()
"""
_TO_FP16 = """
    # The converter rounds a constant unless it is an initializer that only kept nodes read, so they get copies.
    constants = {{tensor.name: tensor for tensor in model.graph.initializer}}
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
        elif node.name in keep:
            for slot, name in enumerate(node.input):
                if name in constants and constants[name].data_type == onnx.TensorProto.FLOAT:
                    node.input[slot] = f"{{node.name}}/constant_{{slot}}"
                    values = onnx.numpy_helper.to_array(constants[name])
                    model.graph.initializer.append(onnx.numpy_helper.from_array(values, node.input[slot]))
    own_names = {{node.name for node in model.graph.node}}
    model = convert_float_to_float16(model, {options}, node_block_list=keep)
"""
_SKIP_TRIPS = """
    # It also casts to fp16 and back between two kept nodes, which overflows all the same. Skip those trips.
    casts = [node for node in model.graph.node if node.name not in own_names]
    narrowed = {{cast.output[0]: cast.input[0] for cast in casts if cast.attribute[0].i == onnx.TensorProto.FLOAT16}}
    for cast in casts:
        cast.input[0] = narrowed.get(cast.input[0], cast.input[0])
    onnx.save(model, {target})
"""
_NAME_INNER_NODES = """\
    bodies = [attribute.g for node in model.graph.node for attribute in node.attribute]
    while bodies:
        for node in bodies.pop().node:
            node.name = node.name or node.output[0]
            bodies += [attribute.g for attribute in node.attribute]
            if node.op_type == "Gemm" and node.name in keep:
                keep.append(node.name + "_MatMul")
"""
_DYNAMIC = """
    # The quantiser first turns a Gemm into a MatMul, with a longer name.
    keep += [node.name + "_MatMul" for node in model.graph.node if node.op_type == "Gemm" and node.name in keep]
    quantize_dynamic(
        model, {target}, nodes_to_exclude=keep,
        {options},
    )
"""
_STATIC = """

    class Calibration(CalibrationDataReader):
        def __init__(self, batches):
            self.batches = iter(batches)

        def get_next(self):
            return next(self.batches, None)


    # Use the calibration data, and any other options, that you quantised with before.
    reader = Calibration([dict(numpy.load("calibration.npz"))])
    quantize_static(
        model, {target}, reader, nodes_to_exclude=keep,
        {options},
    )
"""
_N_BITS = """
    quantiser = MatMulNBitsQuantizer(model, nodes_to_exclude=keep, {options})
    quantiser.process()
    onnx.save(quantiser.model.model, {target})
"""


def recipe_for(first: Graph, second: Graph, precision: Precision, keep: Sequence[str], ops: Sequence[str]) -> str:
    """`ops` are the kinds of operator that were quantised. Empty where no tool of onnxruntime makes such a model."""
    if first.format != "onnx" or precision not in (Precision.F16, Precision.QUANTISED):
        return ""
    source = first.path or Path("model.onnx")
    imports, body, fields = _fp16(first, second, keep) if precision is Precision.F16 else _quantiser(second, ops)
    if precision is Precision.QUANTISED and _has_quantised_bodies(second):
        body = _NAME_INNER_NODES + body
    fields |= {"source": ascii(str(source)), "target": ascii(f"{source.stem}-mended.onnx")}
    names = "".join(f"    {name!a},\n" for name in keep)
    return f"{imports}\n\nkeep = [\n{names}]{dedent(_LOAD + body).format(**fields)}"


def _fp16(first: Graph, second: Graph, keep: Sequence[str]) -> tuple[str, str, dict[str, str]]:
    ends = [*second.of_op("Input"), *(second[id] for id in second.output.inputs)]
    keeps_io_types = all(dtype_of(node) is not DType.F16 for node in ends)
    imports = "import onnx\nfrom onnxruntime.transformers.float16 import convert_float_to_float16"
    options = f"keep_io_types={keeps_io_types}"
    with_bodies = {node.name for op in ("If", "Loop", "Scan") for node in first.of_op(op)}
    if with_bodies.isdisjoint(keep):
        return imports, _TO_FP16 + _SKIP_TRIPS, {"options": options}
    body = _LEND_INPUTS + _TO_FP16 + _TAKE_INPUTS_BACK + _SKIP_TRIPS
    return imports, body, {"options": f"{options}, disable_shape_infer=True"}


def _has_quantised_bodies(graph: Graph) -> bool:
    return any(is_quantised_op(node) and node.function != MAIN for node in graph)


def _quantiser(second: Graph, ops: Sequence[str]) -> tuple[str, str, dict[str, str]]:
    """Which quantiser made the second graph, with the options that can be read from it."""
    if packed := [node for node in second if node.op == "DequantizeNBits"]:
        attrs = packed[0].attrs
        options = (
            f"bits={attrs['bits']:d}, block_size={attrs['block_size']:d}, is_symmetric={len(packed[0].inputs) < 3}"
        )
        imports = "import onnx\nfrom onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer"
        return imports, _N_BITS, {"options": options}
    weights = list(_weights(second))
    lstm_scales = (second[node.inputs[3]] for node in second if node.op == "DynamicQuantizeLSTM")
    per_channel = any(as_tensor(zero.type).size > 1 for _, zero in weights)
    per_channel |= any(as_tensor(scale.type).rank > 1 for scale in lstm_scales)
    options = f"per_channel={per_channel}, weight_type={_quant_type(weight for weight, _ in weights)}"
    activations = [node for node in second.of_op("QuantizeLinear") if second[node.inputs[0]].op != "Const"]
    if _has_quantised_bodies(second):
        options += ", extra_options={'EnableSubgraph': True}"
    if not activations and any(node.op in ("DynamicQuantizeLinear", "DynamicQuantizeLSTM") for node in second):
        imports = "import onnx\nfrom onnxruntime.quantization import QuantType, quantize_dynamic"
        kinds = sorted({"MatMul" if op == "Gemm" else op for op in ops})
        return imports, _DYNAMIC, {"options": f"{options},\n    op_types_to_quantize={kinds!a}"}
    options += f", activation_type={_quant_type(activations)}"
    is_qdq = not any("QLinear" in node.shown_op or node.op in FLOAT_FORMS for node in second)
    options += f",\n    quant_format=QuantFormat.{'QDQ' if is_qdq else 'QOperator'}"
    options += f",\n    op_types_to_quantize={list(ops)!a}"
    names = "CalibrationDataReader, QuantFormat, QuantType, quantize_static"
    return f"import numpy\nimport onnx\nfrom onnxruntime.quantization import {names}", _STATIC, {"options": options}


def _weights(graph: Graph) -> Iterable[tuple[Node, Node]]:
    """The quantised weights of products and convolutions, each with its zero point or else its scale."""
    for node in graph:
        if node.op in _WEIGHT_SLOTS:
            slot = _WEIGHT_SLOTS[node.op]
            weight, zero = graph[node.inputs[slot]], graph[node.inputs[slot + 2]]
        elif node.op == "DequantizeLinear" and any(graph[id].op in WITH_WEIGHTS for id in graph.users(node.id)):
            weight, zero = graph[node.inputs[0]], graph[node.inputs[-1]]
        else:
            continue
        if weight.op == "Const" and as_tensor(weight.type).rank > 1:
            yield weight, zero


def _quant_type(nodes: Iterable[Node]) -> str:
    names = (_QUANT_TYPES[dtype] for node in nodes if (dtype := dtype_of(node)) and dtype in _QUANT_TYPES)
    return f"QuantType.{next(names, 'QInt8')}"
