"""MindSpore's primitives in terms of our operators.

A setting is an attribute of the primitive in MindSpore 1, and a trailing constant input in MindSpore 2.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gkviewer.ir.types import DType, as_tensor
from gkviewer.support.errors import IllTyped

Settings = Mapping[str, Any]
MAJOR_VERSION = "MindSpore's major version"
"""A key of the settings."""
STATED_TYPE = "the result's type, as the file states it"
"""A key of the settings."""
OTHER_OP = "the operator to use"
"""A key of the attributes, where the settings choose between two operators."""

_TYPE_IDS = {
    30: DType.BOOL,
    32: DType.I8,
    33: DType.I16,
    34: DType.I32,
    35: DType.I64,
    37: DType.U8,
    38: DType.U16,
    39: DType.U32,
    40: DType.U64,
    42: DType.F16,
    43: DType.F32,
    44: DType.F64,
    45: DType.BF16,
}


@dataclass(frozen=True)
class Primitive:
    """How one MindSpore primitive maps onto one of our operators. For several, define a composite operator."""

    op: str
    operands: int | None = None
    """How many leading inputs are values. None: all of them."""
    settings: tuple[str, ...] = ()
    """The inputs that may follow those."""
    attrs: Callable[[Settings], dict[str, Any]] = lambda settings: {}
    """The operator's attributes, from the primitive's settings."""
    scalar_operand: bool = False
    """Its last operand is a plain number, which takes the first one's dtype."""
    tuple_operand: bool = False
    """Its operands come as one tuple."""
    setting_second: bool = False
    """Its first setting stands after the first operand, and not after the last."""
    shape_only: tuple[int, ...] = ()
    """Inputs that are dropped, since they only give a shape that the file states too."""


def _tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _reduction(settings: Settings) -> dict[str, Any]:
    axes = () if settings.get("axis") is None else _tuple(settings["axis"])
    return {"axes": axes if axes or settings.get("skip_mode") else None, "keepdims": bool(settings.get("keep_dims"))}


def _transposes(settings: Settings) -> dict[str, Any]:
    return {key: bool(settings.get(key)) for key in ("transpose_a", "transpose_b")}


def channels_last(settings: Settings) -> bool:
    return settings.get("format", settings.get("data_format")) in (1, "NHWC")


def _channel_axis(settings: Settings) -> dict[str, Any]:
    return {"axis": -1 if channels_last(settings) else 1}


def _cast(settings: Settings) -> dict[str, Any]:
    target = settings.get("dst_type")
    if target is None or (isinstance(target, str) and not isinstance(target, DType)):  # as the back end leaves it
        return {"to": as_tensor(settings[STATED_TYPE]).dtype}
    return {"to": target if isinstance(target, DType) else _TYPE_IDS[target]}


def _reshape(settings: Settings) -> dict[str, Any]:
    return {"shape": _tuple(settings["shape"]) if "shape" in settings else as_tensor(settings[STATED_TYPE]).dims}


def _layer_norm(settings: Settings) -> dict[str, Any]:
    return {"axis": settings.get("begin_norm_axis", 1), "epsilon": settings.get("epsilon", 1e-7)}


def _softmax(settings: Settings) -> dict[str, Any]:
    axes = _tuple(settings.get("axis", -1))
    if len(axes) != 1:
        raise IllTyped("over several axes is not supported")
    return {"axes": axes}


def _padding(settings: Settings) -> str:
    mode = settings.get("pad_mode", "valid")
    return {"same": "SAME_UPPER", "valid": "VALID", "pad": "NOTSET"}[
        ("pad", "same", "valid")[mode] if isinstance(mode, int) else mode.lower()
    ]


def _planar(settings: Settings) -> None:
    if channels_last(settings):
        raise IllTyped("in NHWC is not supported")


def _convolution(settings: Settings) -> dict[str, Any]:
    _planar(settings)
    top, bottom, left, right = settings.get("pad_list") or settings.get("pad") or (0,) * 4
    return {
        "strides": settings["stride"][-2:],
        "dilations": settings["dilation"][-2:],
        "pads": (top, left, bottom, right),
        "auto_pad": _padding(settings),
        "groups": settings.get("group", 1),
    }


def _convolution_gradient(settings: Settings) -> dict[str, Any]:
    return _convolution(settings) | {"shape": settings["shape"]}


def _pooling(settings: Settings) -> dict[str, Any]:
    _planar(settings)
    return {
        "kernel_shape": settings["kernel_size"][-2:],
        "strides": settings["strides"][-2:],
        "auto_pad": _padding(settings),
    }


def _result_shape(settings: Settings) -> dict[str, Any]:
    return {"shape": as_tensor(settings[STATED_TYPE]).dims}


def _average_gradient(settings: Settings) -> dict[str, Any]:
    return _pooling(settings) | _result_shape(settings)


def _average_3d(settings: Settings) -> dict[str, Any]:
    """A padded nn.AvgPool2d is exported as this, on a depth of 1."""
    if settings.get("divisor_override"):
        raise IllTyped("with divisor_override is not supported")
    pads = settings.get("pad_list") or (0,) * 6
    return {
        "kernel_shape": settings["kernel_size"][-3:],
        "strides": settings["strides"][-3:],
        "pads": (*pads[0::2], *pads[1::2]),
        "auto_pad": _padding(settings),
        "ceil_mode": bool(settings.get("ceil_mode")),
        "count_include_pad": bool(settings.get("count_include_pad")),
    }


def _average_3d_gradient(settings: Settings) -> dict[str, Any]:
    return _average_3d(settings) | _result_shape(settings)


def _maximum_3d(settings: Settings) -> dict[str, Any]:
    """A padded nn.MaxPool2d is exported as this, on a depth of 1."""
    return {
        "kernel_shape": settings["ksize"][-3:],
        "strides": settings["strides"][-3:],
        "dilations": settings["dilation"][-3:],
        "pads": settings["pads"][-3:] * 2,
        "ceil_mode": bool(settings.get("ceil_mode")),
    }


def _result_plane(settings: Settings) -> dict[str, Any]:
    return {"sizes": as_tensor(settings[STATED_TYPE]).shape[-2:]}


def _batch_norm(settings: Settings) -> dict[str, Any]:
    common = {"epsilon": settings.get("epsilon", 1e-5)} | _channel_axis(settings)
    # MindSpore 1 moves the variance towards the biased estimate, and MindSpore 2 towards the unbiased one.
    moving = {"momentum": settings.get("momentum", 0.1), "unbiased": settings[MAJOR_VERSION] >= 2}
    return common | moving if settings.get("is_training") else common | {OTHER_OP: "BatchNormInfer"}


def _batch_norm_gradient(settings: Settings) -> dict[str, Any]:
    return {"training": bool(settings.get("is_training")), "epsilon": settings.get("epsilon", 1e-5)} | _channel_axis(
        settings
    )


def _layer_norm_gradient(settings: Settings) -> dict[str, Any]:
    # MindSpore 1 does not pass epsilon on, and its kernel uses this one.
    axes = {"axis": settings.get("begin_norm_axis", 1), "params_axis": settings.get("begin_params_axis", 1)}
    return axes | {"epsilon": settings.get("epsilon", 1e-12)}


def _nesterov(settings: Settings) -> dict[str, Any]:
    if settings.get("gradient_scale", 1) != 1:
        raise IllTyped("with a gradient scale is not supported")
    return {"nesterov": bool(settings.get("use_nesterov"))}


def _gather(settings: Settings) -> dict[str, Any]:
    if settings.get("batch_dims"):
        raise IllTyped("with batch_dims is not supported")
    return {"axis": _tuple(settings["axis"])[0]}


def _sparse_loss(settings: Settings) -> dict[str, Any]:
    return {"gradient": bool(settings.get("is_grad")), "sens": settings.get("sens", 1.0)}


def _along_dim(settings: Settings) -> dict[str, Any]:
    return {"axis": _tuple(settings["dim"])[0]}


def _descent(settings: Settings) -> dict[str, Any]:
    return {
        "dampening": settings.get("dampening", 0.0),
        "weight_decay": settings.get("weight_decay", 0.0),
        "nesterov": bool(settings.get("nesterov")),
    }


def _subscript(settings: Settings) -> dict[str, Any]:
    return {key: _tuple(settings[key]) for key in _BOUNDS} | {key: settings.get(key, 0) for key in _MASKS}


def _subscript_gradient(settings: Settings) -> dict[str, Any]:
    return _subscript(settings) | {"shape": _tuple(settings["shapex"])}


def _box(settings: Settings) -> dict[str, Any]:
    """Slice's corner and sizes as a subscript. A size of -1 takes the rest of its axis."""
    begin = _tuple(settings["begin"])
    sizes = _tuple(settings["size"])
    end = [start + size for start, size in zip(begin, sizes, strict=True)]
    open_ended = [axis for axis, size in enumerate(sizes) if size == -1 or begin[axis] < 0 <= end[axis]]
    return {"begin": begin, "end": end, "strides": [1] * len(begin), "end_mask": sum(1 << axis for axis in open_ended)}


def _box_gradient(settings: Settings) -> dict[str, Any]:
    return _box(settings) | _result_shape(settings)


def _one_hot(settings: Settings) -> dict[str, Any]:
    return {"depth": _tuple(settings["depth"])[0], "axis": settings.get("axis", -1)}


def _likelihood(settings: Settings) -> dict[str, Any]:
    reduction = settings.get("reduction", "mean")
    return {
        "reduction": ("sum", "mean", "none")[reduction] if isinstance(reduction, int) else reduction,
        "ignore_index": settings.get("ignore_index", -100),
    }


def _axis(settings: Settings) -> dict[str, Any]:
    return {"axis": settings.get("axis", 0)}


def _sized_split(settings: Settings) -> dict[str, Any]:
    sizes = _tuple(settings["split_size"])
    return {"axis": settings.get("dim", 0), "parts": len(sizes), "sizes": sizes}


def _segment_sum(settings: Settings) -> dict[str, Any]:
    return {"segments": _tuple(settings["num_segments"])[0]}


def _equal_split(settings: Settings) -> dict[str, Any]:
    return {"axis": settings.get("axis", 0), "parts": settings.get("output_num", 1)}


_SAME_NAME = """
    Ceil Cos Expm1 Floor GreaterOrEqual LessOrEqual Log1p ScalarAdd ScalarMul Sign Sin
    Abs Add Assign AssignAdd AssignSub Depend Div Equal Erf Exp GeLU GeLUGrad Greater Identity Less Load Log
    MakeTuple Maximum Minimum Mul Neg OnesLike Partial Pow ReLU Reciprocal ReluGrad Rsqrt Select Sigmoid SigmoidGrad
    Sqrt Square Sub Switch Tanh TanhGrad UpdateState ZerosLike
    NotEqual ReLU6 ReLU6Grad RsqrtGrad SiLU SiLUGrad SqrtGrad
"""
_REDUCTION = ("axis", "keep_dims", "skip_mode")
_TYPED_REDUCTION = ("axis", "keep_dims", "dtype")
"""A dtype that changes the result shows as a type that is not the stated one, and is refused."""
_TRANSPOSES = ("transpose_a", "transpose_b")
_WINDOW = ("kernel_size", "strides", "pad_mode", "format")
_BOUNDS = ("begin", "end", "strides")
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")

_OTHER_NAMES = {
    "Identity": "identity StopGradient stop_gradient TensorMove",
    "MakeTuple": "make_tuple MakeList make_list RealMakeTuple",
    "TupleGetItem": "tuple_getitem ListGetItem list_getitem RealTupleGetItem",
    "Switch": "switch",
    "GeLU": "Gelu",
    "GeLUGrad": "GeluGrad",
    "GreaterOrEqual": "GreaterEqual",
    "LessOrEqual": "LessEqual",
}
"""What early stages, the back end and older releases call the same primitive."""

PRIMITIVES: dict[str, Primitive] = {name: Primitive(name) for name in _SAME_NAME.split()} | {
    "Adam": Primitive("Adam", 10, ("use_locking", "use_nesterov"), _nesterov),
    "AdamWeightDecay": Primitive("AdamWeightDecay", 9, ("use_locking",)),
    "AddN": Primitive("AddN", attrs=lambda s: {"broadcast": False}),
    "AllReduce": Primitive("AllReduce", 1, (), lambda s: {"op": s.get("op", "sum"), "ranks": s.get("rank_size")}),
    "ApplyMomentum": Primitive("ApplyMomentum", 5, ("use_nesterov", "use_locking", "gradient_scale"), _nesterov),
    "AvgPool": Primitive("AveragePool", 1, _WINDOW, _pooling),
    "AvgPoolGrad": Primitive("AveragePoolGrad", 1, _WINDOW, _average_gradient, shape_only=(0, 1)),
    "AvgPool3D": Primitive("AveragePool", 1, (), _average_3d),
    "AvgPool3DGrad": Primitive("AveragePoolGrad", 1, (), _average_3d_gradient, shape_only=(0,)),
    "AdaptiveAvgPool2D": Primitive("AdaptiveAveragePool", 1, (), _result_plane),
    "AdaptiveAvgPool2DGrad": Primitive("AdaptiveAveragePoolGrad", 1, (), _result_plane, shape_only=(1,)),
    "MaxPool3DWithArgmax": Primitive("MaxPool", 1, (), lambda s: _maximum_3d(s) | {"indices": "channel"}),
    "MaxPool3DGradWithArgmax": Primitive("MaxPoolGradByIndex", 3, (), _maximum_3d),
    "BatchNorm": Primitive("BatchNorm", 5, ("is_training", "epsilon", "momentum", "format"), _batch_norm),
    "BatchNormGrad": Primitive("BatchNormGrad", 6, ("is_training", "epsilon", "format"), _batch_norm_gradient),
    "Conv2D": Primitive("Convolution", 2, (), _convolution),
    "Conv2DBackpropFilter": Primitive("ConvWeightGrad", 2, ("shape",), _convolution_gradient),
    "Conv2DBackpropInput": Primitive("ConvInputGrad", 2, ("shape",), _convolution_gradient),
    "Gather": Primitive("Gather", 2, ("axis", "batch_dims"), _gather),
    "GatherD": Primitive("GatherElements", 2, ("dim",), _along_dim, setting_second=True),
    "GatherDGradV2": Primitive("GatherElementsGrad", 3, ("dim",), _along_dim, setting_second=True),
    "MaskedFill": Primitive("MaskedFill", 3),
    "MaskedFillScalar": Primitive("MaskedFill", 3, scalar_operand=True),
    "FillV2": Primitive("BroadcastTo", 1, (), _result_shape, shape_only=(0,)),
    "LogSoftmaxGrad": Primitive("LogSoftmaxGrad", 2, ("axis",), _softmax),
    "NLLLoss": Primitive("NLLLoss", 3, ("reduction", "ignore_index"), _likelihood),
    "NLLLossGrad": Primitive("NLLLossGrad", 5, ("reduction", "ignore_index"), _likelihood),
    "OneHot": Primitive("OneHot", 3, ("depth", "axis"), _one_hot, setting_second=True),
    "Slice": Primitive("StridedSlice", 1, ("begin", "size"), _box),
    "SliceGrad": Primitive("StridedSliceGrad", 1, ("begin", "size"), _box_gradient, shape_only=(1,)),
    "SplitWithSize": Primitive("Split", 1, ("split_size", "dim"), _sized_split),
    "Stack": Primitive("Stack", 1, (), _axis, tuple_operand=True),
    "Unstack": Primitive("Unstack", 1, (), _axis),
    "SGD": Primitive("SGD", 6, (), _descent),
    "Split": Primitive("Split", 1, ("axis", "output_num"), _equal_split),
    "StridedSlice": Primitive("StridedSlice", 1, (*_BOUNDS, *_MASKS), _subscript),
    "StridedSliceGrad": Primitive("StridedSliceGrad", 1, ("shapex", *_BOUNDS, *_MASKS), _subscript_gradient),
    "UnsortedSegmentSum": Primitive("SegmentSum", 2, ("num_segments",), _segment_sum),
    "LayerNormGrad": Primitive("LayerNormGrad", 5, ("begin_norm_axis", "begin_params_axis"), _layer_norm_gradient),
    "LogSoftmax": Primitive("LogSoftmax", 1, ("axis",), _softmax),
    "MaxPool": Primitive("MaxPool", 1, (), _pooling),
    "MaxPoolGrad": Primitive("MaxPoolGrad", 3, (), _pooling),
    "SparseSoftmaxCrossEntropyWithLogits": Primitive("SparseSoftmaxCrossEntropy", 2, (), _sparse_loss),
    "Squeeze": Primitive("Squeeze", 1, ("axis",), lambda s: {"axes": _tuple(s.get("axis", ())) or None}),
    "Concat": Primitive("Concat", 1, ("axis",), _axis, tuple_operand=True),
    "Divs": Primitive("Div", 2, scalar_operand=True),
    "EqScalar": Primitive("Equal", 2, scalar_operand=True),
    "GreaterEqualScalar": Primitive("GreaterOrEqual", 2, scalar_operand=True),
    "LessScalar": Primitive("Less", 2, scalar_operand=True),
    "ClampScalar": Primitive("Clamp", 1, ("min", "max"), lambda s: {"low": s.get("min"), "high": s.get("max")}),
    "ClampTensor": Primitive("Clip", 3),
    "IsInf": Primitive("IsInf"),
    "IsNan": Primitive("IsNaN"),
    "LogicalAnd": Primitive("And"),
    "LogicalNot": Primitive("Not"),
    "LogicalOr": Primitive("Or"),
    "ReduceProd": Primitive("ReduceProd", 1, _REDUCTION, _reduction),
    "MatMulExt": Primitive("MatMul"),
    "MeanExt": Primitive("ReduceMean", 1, _TYPED_REDUCTION, _reduction),
    "SumExt": Primitive("ReduceSum", 1, _TYPED_REDUCTION, _reduction),
    "BatchMatMul": Primitive("MatMul", 2, _TRANSPOSES, _transposes),
    "BiasAdd": Primitive("BiasAdd", 2, ("format",), _channel_axis),
    "BiasAddGrad": Primitive("BiasAddGrad", 1, ("format",), _channel_axis),
    "BroadcastTo": Primitive(
        "BroadcastTo", 1, ("shape",), lambda s: {"shape": [1 if d == -1 else d for d in s["shape"]]}
    ),
    "Cast": Primitive("Cast", 1, ("dst_type",), _cast),
    "ExpandDims": Primitive("ExpandDims", 1, ("axis",), lambda s: {"axes": _tuple(s["axis"])}),
    "Flatten": Primitive("Flatten", 1),
    "LayerNorm": Primitive("LayerNorm", 3, ("begin_norm_axis", "begin_params_axis", "epsilon"), _layer_norm),
    "MatMul": Primitive("MatMul", 2, _TRANSPOSES, _transposes),
    "Muls": Primitive("Mul", 2, scalar_operand=True),
    "PowTensorScalar": Primitive("Pow", 2, scalar_operand=True),
    "RealDiv": Primitive("Div"),
    "ReduceMax": Primitive("ReduceMax", 1, _REDUCTION, _reduction),
    "ReduceMean": Primitive("ReduceMean", 1, _REDUCTION, _reduction),
    "ReduceMin": Primitive("ReduceMin", 1, _REDUCTION, _reduction),
    "ReduceSum": Primitive("ReduceSum", 1, _REDUCTION, _reduction),
    "Reshape": Primitive("Reshape", 1, ("shape",), _reshape),
    "Softmax": Primitive("Softmax", 1, ("axis",), _softmax),
    "SoftmaxBackward": Primitive("SoftmaxGrad", 2, ("axis",), _softmax),
    "SoftmaxCrossEntropyWithLogits": Primitive("SoftmaxCrossEntropy"),
    "TensorAdd": Primitive("Add"),
    "Tile": Primitive("Tile", 1, ("multiples",), lambda s: {"repeats": _tuple(s["multiples"])}),
    "Transpose": Primitive("Transpose", 1, ("perm",), lambda s: {"perm": _tuple(s["perm"])}),
    "TupleGetItem": Primitive("TupleGetItem", 1, ("index",), lambda s: {"index": s["index"]}),
}
PRIMITIVES |= {other: PRIMITIVES[name] for name, others in _OTHER_NAMES.items() for other in others.split()}
