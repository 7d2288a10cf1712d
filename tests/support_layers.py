"""Convolution, pooling and attention by their definitions in float64, and random graphs that are made of them."""

import itertools

import numpy as np

from tests.support_random import RandomGraph, Value, softmax


def taps_of(x, kernel, strides, dilations, pads, fill=0.0):
    """For each tap of a window: its place, and what it sees at every position."""
    rank = len(kernel)
    padding = [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)]
    padded = np.pad(np.asarray(x, np.float64), padding, constant_values=fill)
    for tap in itertools.product(*map(range, kernel)):
        axes = zip(padded.shape[2:], tap, kernel, strides, dilations, strict=True)
        seen = [slice(at * gap, size - (taps - 1 - at) * gap, step) for size, at, taps, step, gap in axes]
        yield tap, padded[(..., *seen)]


def convolved(x, weight, strides, dilations, pads, groups):
    total = 0
    for tap, seen in taps_of(x, weight.shape[2:], strides, dilations, pads):
        filters = np.asarray(weight[(..., *tap)], np.float64).reshape(groups, -1, weight.shape[1])
        total = total + filters @ seen.reshape(len(x), groups, weight.shape[1], -1)
    return total.reshape(len(x), len(weight), *seen.shape[2:])


def spread(x, weight, strides, dilations, pads, groups, output_padding):
    """A transposed convolution: each pixel adds its multiple of the filters to the result, which is then cropped."""
    rank = x.ndim - 2
    axes = zip(x.shape[2:], weight.shape[2:], strides, dilations, output_padding, strict=True)
    sizes = [(size - 1) * step + (taps - 1) * gap + 1 + more for size, taps, step, gap, more in axes]
    total = np.zeros([len(x), groups * weight.shape[1], *sizes])
    for tap in itertools.product(*map(range, weight.shape[2:])):
        filters = np.asarray(weight[(..., *tap)], np.float64).reshape(groups, -1, weight.shape[1])
        terms = filters.mT @ x.reshape(len(x), groups, filters.shape[1], -1)
        axes = zip(x.shape[2:], tap, strides, dilations, strict=True)
        places = [slice(at * gap, at * gap + (size - 1) * step + 1, step) for size, at, step, gap in axes]
        total[(..., *places)] += terms.reshape(len(x), -1, *x.shape[2:])
    return total[(..., *(slice(pads[axis], size - pads[rank + axis]) for axis, size in enumerate(sizes)))]


def max_pooled(x, kernel_shape, strides, dilations, pads):
    return np.max([seen for _, seen in taps_of(x, kernel_shape, strides, dilations, pads, -np.inf)], axis=0)


class RandomNetwork(RandomGraph):
    """Has layers as exporters write them, whose inner values other operators and writes may use too."""

    def __init__(self, seed, actions=10):
        super().__init__(seed, actions)

    def _kinds(self):
        layers = [self._convolution, self._convolution, self._linear, self._linear, self._attention, self._pool_layer]
        return [*layers, self._unary, self._binary, self._move, self._reduce, self._read, self._write]

    def _inner(self, op, args, array, **attrs):
        """A value within a layer, which is seldom offered to others."""
        value = self._call(op, args, array, pooled=False, **attrs)
        if self._random.random() < 0.06 and np.abs(array).max() < 16:
            self._pool.append(value)
        return value

    def _weight(self, shape, low=-0.5):
        if self._random.random() < 0.12 and low < 0:
            return self._load(self._parameter(shape)) if self._random.random() < 0.5 else self._input(shape)
        values = self._numbers.uniform(low, low + 1, shape).round(2)
        return Value(self._line(f"Const({values.tolist()})", shape), values)

    def _of_rank(self, rank):
        fitting = [value for value in self._pool if value.array.ndim == rank and value.array.size < 600]
        if fitting and self._random.random() < 0.7:
            return self._random.choice(fitting[-3:])
        return self._input(tuple(self._random.choices([1, 2, 3, 4, 5], k=rank)))

    def _window(self, x):
        pick, rank = self._random, x.array.ndim - 2
        kernel = [pick.randint(1, min(3, size)) for size in x.shape[2:]]
        pads = [pick.randrange(taps) for taps in kernel * 2]
        return kernel, {"strides": pick.choices([1, 1, 2], k=rank), "dilations": [1] * rank, "pads": pads}

    def _convolution(self):
        pick = self._random
        x = self._of_rank(pick.choice([3, 4, 4]))
        if pick.random() < 0.4:
            pads = [(0, 0), (0, 0), *((pick.randint(0, 2), pick.randint(0, 1)) for _ in x.shape[2:])]
            mode = pick.choice(["constant", "constant", "edge"])
            flat = [size for side in zip(*pads, strict=True) for size in side]
            x = self._inner("Pad", [x], np.pad(x.array, pads, mode), pads=flat, mode=repr(mode))
        kernel, attrs = self._window(x)
        groups = attrs["groups"] = pick.choice([1, x.shape[1]])
        weight = self._weight((groups * pick.randint(1, 3), x.shape[1] // groups, *kernel))
        y = convolved(x.array, weight.array, **attrs)
        if pick.random() < 0.5:
            self._after_layer(self._inner("Convolution", [x, weight], y, **attrs), axis=1)
            return
        bias = self._weight(weight.shape[:1])
        biased = y + bias.array.reshape(-1, *[1] * len(kernel))
        self._after_layer(self._inner("Conv", [x, weight, bias], biased, **attrs), axis=1)

    def _linear(self):
        pick = self._random
        x = self._of_rank(pick.choice([2, 2, 3]))
        shape = x.shape[-1], pick.randint(1, 5)
        if pick.random() < 0.5:
            weight = self._weight(shape)
        else:
            stored = self._weight(shape[::-1]) if pick.random() < 0.5 else self._shaped(shape[::-1])
            weight = self._inner("Transpose", [stored], stored.array.T, perm=[1, 0])
        self._after_layer(self._inner("MatMul", [x, weight], x.array @ weight.array), axis=x.array.ndim - 1)

    def _after_layer(self, y, axis):
        """BatchNorm, scales and shifts, mostly along the layer's channels, and then an activation or a residual."""
        pick = self._random
        for kind in pick.sample(["BatchNormalization", "Mul", "Div", "Add"], pick.randint(0, 3)):
            along = 1 if kind == "BatchNormalization" else pick.choice([axis, axis, pick.randrange(y.array.ndim)])
            shape = (y.shape[along], *[1] * (y.array.ndim - 1 - along))
            if kind == "BatchNormalization":
                statistics = [self._weight(shape[:1], low) for low in (0.5, -0.5, -0.5, 0.5)]
                scale, offset, mean, variance = (each.array.reshape(shape) for each in statistics)
                normal = (y.array - mean) / np.sqrt(variance + 0.25) * scale + offset
                y = self._inner(kind, [y, *statistics], normal, epsilon=0.25)
                continue
            operand = self._weight(pick.choice([shape, shape, ()]), low=0.5)
            function = {"Mul": np.multiply, "Div": np.divide, "Add": np.add}[kind]
            y = self._inner(kind, [y, operand], function(y.array, operand.array))
        if pick.random() < 0.5:
            self._call("Tanh", [y], np.tanh(y.array))
        else:
            self._apply("Add", y, self._shaped(y.shape))

    def _pool_layer(self):
        x = self._of_rank(4)
        kernel, attrs = self._window(x)
        self._call("MaxPool", [x], max_pooled(x.array, kernel, **attrs), kernel_shape=kernel, **attrs)

    def _heads(self, shape, sharing=1):
        """[batch, heads, positions, features], perhaps transposed from another order, or with its heads repeated."""
        batch, heads, *rest = shape
        if sharing > 1:
            x = self._heads((batch, heads // sharing, *rest))
            spread = self._inner("Reshape", [x], x.array[:, :, None], shape=[batch, heads // sharing, 1, *rest])
            wide = [batch, heads // sharing, sharing, *rest]
            repeated = self._inner("BroadcastTo", [spread], np.broadcast_to(spread.array, wide), shape=wide)
            return self._inner("Reshape", [repeated], repeated.array.reshape(shape), shape=list(shape))
        perm = self._random.choice([[0, 1, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2], [1, 2, 0, 3]])
        x = self._shaped(tuple(shape[perm.index(axis)] for axis in range(4)))
        return x if perm == sorted(perm) else self._inner("Transpose", [x], x.array.transpose(perm), perm=perm)

    def _scaled(self, x):
        if self._random.random() < 0.5:
            return self._inner("Mul", [x, self._constant(0.25)], x.array / 4)
        return self._inner("Div", [x, self._constant(3.0)], x.array / 3)

    def _masked(self, scores):
        pick = self._random
        shape = tuple(pick.choice([size, size, 1]) for size in scores.shape[pick.randint(0, 3) :])
        mask = self._input(shape)
        if pick.random() < 0.5:
            return self._inner("Add", [scores, mask], scores.array + mask.array)
        flags = self._call("Greater", [mask, self._constant(0)], mask.array > 0, pooled=False)
        choices = pick.sample([scores, self._constant(-10.0)], 2)
        return self._inner("Select", [flags, *choices], np.where(flags.array, *(each.array for each in choices)))

    def _attention(self):
        pick = self._random
        batch, groups, sharing, queries, keys, features = (pick.randint(1, most) for most in (2, 2, 3, 5, 5, 4))
        query = self._heads((batch, groups * sharing, queries, features))
        key, value = (self._heads((batch, groups * sharing, keys, features), sharing) for _ in range(2))
        if pick.random() < 0.3:
            query = self._scaled(query)
        if pick.random() < 0.5:
            scores = self._inner("MatMul", [query, key], query.array @ key.array.mT, transpose_b=True)
        else:
            key = self._inner("Transpose", [key], key.array.mT, perm=[0, 1, 3, 2])
            scores = self._inner("MatMul", [query, key], query.array @ key.array)
        for step in pick.choices([self._scaled, self._masked], k=pick.randint(0, 3)):
            scores = step(scores)
        axis = pick.choice([-1, -1, -1, 3, 3, 2])
        weights = self._inner("Softmax", [scores], softmax(scores.array, axis), axes=[axis])
        if pick.random() < 0.5:
            self._call("MatMul", [weights, value], weights.array @ value.array)
            return
        mixed = self._inner("MatMul", [weights, value], weights.array @ value.array)
        perm = pick.sample(range(4), 4)
        self._call("Transpose", [mixed], mixed.array.transpose(perm), perm=perm)
