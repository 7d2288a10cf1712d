"""Seeded calls of ONNX operators, with combinations of settings that the standard's tests lack."""

import numpy as np

from tests.ops.onnx_models import Call

HUGE = 2**63 - 1


class Dice:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def ints(self, low, high, count=None):
        return self.random.integers(low, high + 1, count).tolist()

    def array(self, *shape, dtype=np.float32):
        scale = 1 if np.dtype(dtype).kind == "f" else 5
        return np.asarray(self.random.standard_normal(shape) * scale).astype(int if scale > 1 else float).astype(dtype)

    def axes(self, rank, count):
        return [axis - self.pick(0, rank) for axis in self.random.permutation(rank)[:count].tolist()]


def _window(dice, rank, taps):
    settings = {
        "strides": dice.ints(1, 3, rank),
        "auto_pad": dice.pick(None, None, "VALID", "SAME_UPPER", "SAME_LOWER"),
    }
    if settings["auto_pad"] is None:
        settings |= {"pads": [dice.ints(0, size - 1) for size in taps * 2], "dilations": dice.ints(1, 2, rank)}
    return settings


def conv(dice):
    rank, groups, inner, outer = dice.ints(1, 3, 4)
    taps = dice.ints(1, 3, rank)
    x = dice.array(dice.ints(1, 2), groups * inner, *dice.ints(5, 7, rank))
    bias = dice.pick([], [dice.array(groups * outer)])
    return Call("Conv", x, dice.array(groups * outer, inner, *taps), *bias, group=groups, **_window(dice, rank, taps))


def conv_transpose(dice):
    rank, groups, inner, outer = dice.ints(1, 3, 4)
    taps, sizes = dice.ints(1, 4, rank), dice.ints(4, 5, rank)
    settings = _window(dice, rank, taps)
    if settings["auto_pad"] in ("SAME_UPPER", "SAME_LOWER"):  # onnxruntime will not grow a result to fit
        settings["strides"] = list(map(min, settings["strides"], taps))
    settings["output_padding"] = dice.pick(None, [dice.ints(0, stride - 1) for stride in settings["strides"]])
    if dice.pick(True, False, False):
        full = zip(sizes, settings["strides"], taps, strict=True)
        settings |= {"pads": None, "output_shape": [(n - 1) * s + k - dice.ints(0, 3) for n, s, k in full]}
    x, weight = dice.array(2, groups * inner, *sizes), dice.array(groups * inner, outer, *taps)
    return Call("ConvTranspose", x, weight, *dice.pick([], [dice.array(groups * outer)]), group=groups, **settings)


def pool(dice):
    rank = dice.ints(1, 3)
    taps, x = dice.ints(1, 3, rank), dice.array(2, 2, *dice.ints(5, 8, rank))
    settings = _window(dice, rank, taps) | {"kernel_shape": taps}
    if settings["auto_pad"] is None:
        settings["ceil_mode"] = dice.pick(0, 1)
    elif settings["auto_pad"] != "VALID":  # onnxruntime lets the padding go negative
        settings["strides"] = list(map(min, settings["strides"], taps))
    if dice.pick(True, False):
        is_disputed = settings.get("ceil_mode") and max(settings["dilations"]) > 1  # see AveragePool
        return Call("AveragePool", x, count_include_pad=0 if is_disputed else dice.pick(0, 1), opset=22, **settings)
    return Call("MaxPool", x.round(), outputs=dice.pick(1, 2), storage_order=dice.pick(0, 1), opset=22, **settings)


def resize(dice):
    x, mode = dice.array(1, 2, *dice.ints(2, 9, 2)), dice.pick("nearest", "nearest", "linear", "cubic")
    transform = dice.pick("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners", "half_pixel_symmetric")
    settings = {"mode": mode, "coordinate_transformation_mode": transform}
    if mode == "nearest":
        settings["nearest_mode"] = dice.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    if mode == "cubic":
        settings |= {"cubic_coeff_a": dice.pick(-0.5, -0.75), "exclude_outside": dice.pick(0, 1)}
    if dice.pick(True, False):
        return Call("Resize", x, None, None, [1, 2, *dice.ints(1, 12, 2)], **settings)
    scales = [dice.pick(0.5, 0.6, 1.0, 1.5, 1.7, 2.0, 3.0) for _ in range(2)]
    return Call("Resize", x, None, [1.0, 1.0, *scales], **settings)


def pad(dice):
    x, mode = dice.array(*dice.ints(4, 6, dice.ints(1, 3))), dice.pick("constant", "edge", "reflect", "wrap")
    axes = dice.axes(x.ndim, dice.ints(1, x.ndim))
    pads = dice.ints(0 if mode == "wrap" else -1, 2, 2 * len(axes))
    return Call("Pad", x, pads, dice.pick(None, np.float32(1.5)), axes, mode=mode)


def slice_(dice):
    x = dice.array(*dice.ints(1, 6, 3))
    axes = dice.axes(3, dice.ints(1, 3))
    steps = [dice.pick(-3, -2, -1, 1, 1, 2, 9) for _ in axes]
    starts = [dice.pick(0, HUGE, -HUGE, *dice.ints(-8, 8, 5)) for _ in axes]
    ends = [dice.pick(HUGE * np.sign(step).item(), dice.ints(-8, 8)) for step in steps]
    return Call("Slice", x, starts, ends, axes, steps)


def einsum(dice):
    sizes = dict(zip("abcde", dice.ints(1, 4, 5), strict=True))
    terms = ["".join(dice.random.permutation(list(sizes))[: dice.ints(1, 3)]) for _ in range(dice.ints(1, 3))]
    terms[0] += dice.pick("", "", terms[0][0])
    letters, dots = sorted(set("".join(terms))), dice.pick("", "...")
    right = dice.pick("", "->" + dots + "".join(dice.random.permutation(letters)[: dice.ints(0, 3)]))
    operands = [dice.array(*([dice.pick(1, 2), 3] if dots else []), *map(sizes.get, term)) for term in terms]
    return Call("Einsum", *operands, equation=",".join(dots + term for term in terms) + right)


def product(dice):
    (m, n, k), (a, b) = dice.ints(1, 5, 3), dice.ints(0, 1, 2)
    if dice.pick(True, False):
        left, right = dice.pick((), (m,), (2, m), (3, 1, m)), dice.pick((k,), (k, n), (2, k, n), (1, 1, k, n))
        dtype = dice.pick(np.float32, np.float64, np.int32)
        return Call("MatMul", dice.array(*left, k, dtype=dtype), dice.array(*right, dtype=dtype))
    c = dice.pick(None, *(dice.array(*shape) for shape in [(), (n,), (m, 1), (m, n)]))
    settings = {"transA": a, "transB": b, "alpha": dice.pick(1.0, -0.5), "beta": dice.pick(0.0, 1.0, 2.0)}
    return Call("Gemm", dice.array(*(m, k)[:: 1 - 2 * a]), dice.array(*(k, n)[:: 1 - 2 * b]), c, **settings)


def split_or_join(dice):
    sizes, axis = dice.ints(0, 3, dice.ints(1, 5)), dice.pick(1, -2)
    return dice.pick(
        Call("Split", dice.array(2, sum(sizes), 3), sizes, axis=axis, outputs=len(sizes)),
        Call("Split", dice.array(2, dice.ints(7, 12), 3), axis=axis, num_outputs=3, outputs=3),
        Call("Concat", *(dice.array(2, size, 3) for size in sizes), axis=axis),
    )


def reduction(dice):
    x = dice.array(*dice.ints(1, 4, 3), dtype=dice.pick(np.float32, np.float32, np.int32))
    (axis,), (first, second) = dice.axes(3, 1), dice.ints(0, 1, 2)
    name = "Reduce" + dice.pick("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
    return dice.pick(
        *[Call(name, x.clip(-2, 2), dice.axes(3, dice.ints(0, 3)), keepdims=first, noop_with_empty_axes=second)] * 3,
        Call(dice.pick("ArgMax", "ArgMin"), x.round(), axis=axis, keepdims=first, select_last_index=second),
        Call("CumSum", x, np.int64(axis), exclusive=first, reverse=second),
    )


def indexing(dice):
    x, (axis,) = dice.array(*dice.ints(2, 4, 3)), dice.axes(3, 1)
    along = np.array(dice.ints(-x.shape[axis], x.shape[axis] - 1, (2, 1, 2)), dice.pick(np.int32, np.int64))
    depth, reduction = dice.ints(1, 2), dice.pick("add", "mul", "max", "min")
    tuples = np.array(dice.ints(-2, 1, (len(x), 3, depth)))
    return dice.pick(
        Call("Gather", x, along, axis=axis),
        Call("GatherElements", x, along, axis=axis),
        Call("ScatterElements", x, along, dice.array(2, 1, 2), axis=axis, reduction=reduction),
        Call("GatherND", x, tuples, batch_dims=dice.pick(0, 1)),
        Call("ScatterND", x, tuples, dice.array(len(x), 3, *x.shape[depth:]), reduction=reduction),
        Call("Trilu", x, np.int64(dice.ints(-3, 3)), upper=dice.pick(0, 1)),
    )


FAMILIES = [conv, conv_transpose, pool, resize, pad, slice_, einsum, product, split_or_join, reduction, indexing]


def old_opsets():
    dice = Dice(0)
    x, vector = dice.array(2, 3, 4, 5), abs(dice.array(3))
    return [
        *(Call(op, x, axis=a, opset=v) for op in ("Softmax", "LogSoftmax") for v, a in ((9, None), (11, -2), (12, 0))),
        *(Call("Clip", x, min=low, max=high, opset=9) for low in (None, -0.5) for high in (None, 0.0)),
        Call("Clip", x, None, np.float32(0.5), opset=11),
        *(Call("Upsample", x, [1.0, 1.0, 2.0, 1.5], mode=mode, opset=9) for mode in ("nearest", "linear")),
        *(Call("Resize", x, [1.0, 1.0, s, s], mode=m, opset=10) for m in ("nearest", "linear") for s in (0.6, 2.5)),
        Call("Resize", x, np.zeros(0, "f"), np.zeros(0, "f"), [2, 3, 7, 3], opset=11),
        Call("Slice", x, starts=[1, -3], ends=[HUGE, -1], axes=[0, 3], opset=9),
        Call("Slice", x, [1], [2], opset=10),
        Call("Pad", x, pads=[0, 0, 1, 2, 0, 1, 0, -1], value=2.0, opset=9),
        Call("Pad", x, pads=[0, 0, 1, 2, 0, 0, 2, 1], mode="reflect", opset=10),
        Call("Split", x, split=[1, 4], axis=-1, outputs=2, opset=11),
        Call("Split", x, axis=2, outputs=2, opset=9),
        Call("Unsqueeze", x, axes=[-1, 0], opset=11),
        *(Call("Squeeze", x[:1, :, :1], axes=axes, opset=11) for axes in (None, [-2])),
        *(Call("ReduceSum", x, axes=axes, keepdims=0, opset=12) for axes in (None, [1, -1])),
        Call("Dropout", x, ratio=0.3, opset=10),
        Call("BatchNormalization", x, vector, vector, vector, vector, opset=9),
        Call("Flatten", x, axis=0, opset=9),
        Call("Pow", x, np.int64(3), opset=12),
        Call("Reshape", x, [0, -1, 5], opset=9),
    ]


def layers(dtype):
    dice = Dice(1)
    x, y, row = (dice.array(*shape, dtype=dtype) for shape in [(2, 4, 3, 5), (4, 1, 5), (5,)])
    channel = abs(dice.array(4, dtype=dtype)) + 1
    unary = "Elu Gelu GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish LeakyRelu LogSoftmax Softmax Softplus"
    return [
        *(Call(op, x) for op in unary.split()),
        *(Call(op, x, y, row) for op in ("Sum", "Mean", "Max", "Min")),
        Call("PRelu", x, row),
        Call("LayerNormalization", x, row, row, outputs=3),
        Call("InstanceNormalization", x, channel, channel),
        Call("GroupNormalization", x, channel, channel, num_groups=2),
        Call("BatchNormalization", x, channel, channel, channel, channel),
        Call("Conv", x, dice.array(4, 1, 3, 3, dtype=dtype), group=4, pads=[1, 1, 1, 1]),
        Call("Conv", x, dice.array(2, 4, 2, 2, dtype=dtype)),
        Call("AveragePool", x, kernel_shape=[2, 2], pads=[1, 0, 0, 1]),
        Call("Resize", x, None, [1.0, 1.0, 2.0, 2.0], mode="linear"),
        Call("Gemm", x[0, 0], x[0, 1], transB=1, alpha=0.5),
        Call("CumSum", x, np.int64(-1)),
        Call("Range", dtype(1), dtype(3), dtype(0.5)) if dtype is np.float32 else Call("Tile", x, [1, 2, 1, 2]),
    ]


def empty_tensors():
    dice = Dice(2)
    x, weight, vector = dice.array(0, 4, 5, 5), dice.array(4, 4, 3, 3), abs(dice.array(4))
    none = np.zeros(0, np.int64)
    return [
        *(Call(op, x) for op in ("Relu", "Softmax", "Transpose", "Flatten", "Shape", "Size", "Trilu")),
        *(Call(f"Reduce{name}", x, [axis]) for name in ("Sum", "Prod", "Max", "L2") for axis in (0, 1)),
        Call("Conv", x, weight, vector),
        Call("MaxPool", x, kernel_shape=[2, 2], outputs=2),
        Call("AveragePool", x, kernel_shape=[2, 2], pads=[1, 1, 1, 1]),
        Call("BatchNormalization", x, vector, vector, vector, vector),
        Call("Resize", x, None, [1.0, 1.0, 2.0, 2.0]),
        Call("Pad", x, [1, 0, 0, 0, 1, 0, 0, 0]),
        Call("Concat", x, dice.array(2, 4, 5, 5), x, axis=0),
        Call("Slice", x, [-1], [-HUGE], [0], [-1]),
        Call("Tile", x, [2, 1, 2, 1]),
        Call("Tile", weight, [1, 0, 1, 1]),
        Call("Expand", vector, [0, 1]),
        Call("Reshape", x, [-1, 10]),
        Call("CumSum", x, np.int64(0)),
        Call("ArgMax", x, axis=1),
        Call("Gather", weight, none, axis=1),
        Call("GatherND", weight, none.reshape(0, 2)),
        Call("ScatterND", vector, none.reshape(0, 1), dice.array(0)),
        Call("MatMul", dice.array(3, 0), dice.array(0, 2)),
        Call("MatMul", x, dice.array(5, 2)),
        Call("Einsum", dice.array(3, 0), dice.array(0, 2), equation="ij,jk"),
        Call("Range", np.int64(3), np.int64(1), np.int64(1)),
        Call("ConstantOfShape", [2, 0]),
    ]
