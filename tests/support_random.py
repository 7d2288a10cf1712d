"""Seeded random graphs, with their results worked out alongside in plain float64 NumPy."""

import math
import random
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

SMALL = (1, 2, 3, 4)
AWKWARD = (1, 2, 3, 4, 5, 8, 12, 32, 33, 64, 130, 1100, 4200)
"""Sizes on both sides of a pack, a warp, a block and a row that fits in registers."""
MAX_ELEMENTS = 40_000
LARGEST_VALUE = 16
FACTORS = (0.5, 2.0, -1.5, 0.25)


def softmax(x, axis):
    exponentials = np.exp(x - x.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


UNARY = {
    "Neg": np.negative,
    "Abs": np.abs,
    "Tanh": np.tanh,
    "Square": np.square,
    "Identity": np.copy,
    "ReLU": lambda x: np.maximum(x, 0),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "GeLU": gelu,
    "ZerosLike": np.zeros_like,
}
BINARY = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Maximum": np.maximum, "Minimum": np.minimum}
REDUCTIONS = {"ReduceSum": np.sum, "ReduceMax": np.max, "ReduceMin": np.min, "ReduceMean": np.mean}


@dataclass(eq=False)
class Value:
    name: str
    array: np.ndarray
    alias_of: str | None = None

    @property
    def shape(self):
        return self.array.shape


class RandomGraph:
    """`text` is the graph, `inputs` what to feed it, and `expected` its outputs and updated parameters.

    On odd seeds a loaded value may be read after its parameter is overwritten, as in MindSpore's exports.
    """

    def __init__(self, seed, actions=25, sizes=SMALL):
        self._random = pick = random.Random(seed)
        self._numbers = np.random.default_rng(seed)
        self._sizes, self._racy = sizes, seed % 2 == 1
        self._lines, self._token = ["u = Token()"], "u"
        self._pool, self._used, self._calls = [], set(), []
        self._state, self._written, self._readers = {}, set(), defaultdict(list)
        self._updates = []
        self.inputs = {}
        self._pool.append(self._input(self._shape()))
        kinds = self._kinds()
        for _ in range(actions):
            pick.choice(kinds)()
        while self._updates:
            self._go_on()
        self._finish()

    def _kinds(self):
        """The methods that each add something, as often as each is to be picked."""
        arithmetic = [self._unary, self._binary, self._binary, self._reduce, self._move, self._move, self._composite]
        others = [self._product, self._trivial, self._trivial, self._duplicate, self._depend]
        state = [self._read, self._write, self._start_adam, self._go_on, self._go_on, self._go_on]
        return arithmetic + others + state * self._random.choice([0, 1, 1, 2])

    def _finish(self):
        outputs = [v for v in self._pool if self._random.random() < (0.1 if v.name in self._used else 0.9)]
        outputs = outputs or [self._pick()]
        if self._random.random() < 0.5:
            first = outputs[0]
            outputs[0] = Value(self._line(f"Depend({first.name}, {self._token})"), first.array)
            self._lines.append(f"Output({', '.join(v.name for v in outputs)})")
        else:
            self._lines.append(f"Output({', '.join(v.name for v in outputs)}, {self._token})")
        self.text = "\n".join(self._lines) + "\n"
        self.expected = {f"out/{v.name}": v.array for v in outputs}
        self.expected |= {f"state/{name}": self._state[name] for name in self._written}

    def _line(self, call, shape=None):
        name = f"n{len(self._lines)}"
        self._lines.append(f"{name}{'' if shape is None else f': f32{list(shape)}'} = {call}")
        return name

    def _shape(self):
        while True:
            shape = tuple(self._random.choices(self._sizes, k=self._random.choice([1, 2, 2, 2, 3, 3, 4])))
            if math.prod(shape) <= MAX_ELEMENTS:
                return shape

    def _input(self, shape, op="Input", low=-2):
        name = self._line(f"{op}()", shape)
        self.inputs[name] = self._numbers.uniform(low, 2, shape).astype(np.float32)
        return Value(name, self.inputs[name].astype(np.float64))

    def _parameter(self, shape, low=-2):
        value = self._input(shape, "Parameter", low)
        self._state[value.name] = value.array
        return value.name

    def _constant(self, number, shape=()):
        return Value(self._line(f"Const({number})", shape), np.full(shape, float(number)))

    def _call(self, op, args, array, pooled=True, **attrs):
        written = ", ".join([*(arg.name for arg in args), *(f"{key}={value}" for key, value in attrs.items())])
        value = Value(self._line(f"{op}({written})"), np.asarray(array))
        self._note_reads(value.name, args)
        if op in ("Reshape", "Depend"):
            value.alias_of = args[0].alias_of
        if pooled and np.abs(value.array).max() > LARGEST_VALUE:
            scale = 2.0 ** -math.ceil(math.log2(np.abs(value.array).max()))
            return self._apply("Mul", value, self._constant(scale))
        if pooled:
            self._pool.append(value)
            self._calls.append((op, args, array, attrs))
        return value

    def _note_reads(self, reader, args):
        for arg in args:
            self._used.add(arg.name)
            self._readers[arg.alias_of].append(reader)

    def _apply(self, op, a, b, pooled=True):
        if op in ("Add", "Mul") and self._random.random() < 0.5:
            a, b = b, a
        return self._call(op, [a, b], BINARY[op](a.array, b.array), pooled)

    def _pick(self):
        return self._random.choice(self._pool[-3:] if self._random.random() < 0.6 else self._pool)

    def _partner(self, x):
        """Something that broadcasts with x."""

        def fits(other):
            pairs = list(zip(x.shape[::-1], other.shape[::-1], strict=False))
            if not all(a == b or 1 in (a, b) for a, b in pairs):
                return False
            return math.prod(np.broadcast_shapes(x.shape, other.shape)) <= MAX_ELEMENTS

        if self._random.random() < 0.75:
            return self._random.choice([other for other in self._pool if fits(other)] or [x])
        tail = x.shape[self._random.randint(0, len(x.shape)) :]
        return self._input(tuple(self._random.choice([size, size, 1]) for size in tail))

    def _shaped(self, shape):
        fitting = [value for value in self._pool if value.shape == shape]
        return self._random.choice(fitting) if fitting and self._random.random() < 0.8 else self._input(shape)

    def _unary(self):
        op, x = self._random.choice(list(UNARY)), self._pick()
        self._call(op, [x], UNARY[op](x.array))

    def _binary(self):
        x = self._pick()
        self._apply(self._random.choice(list(BINARY)), x, self._partner(x))

    def _reduce(self):
        op, x = self._random.choice(list(REDUCTIONS)), self._pick()
        axes, keepdims = [a for a in range(x.array.ndim) if self._random.random() < 0.5], self._random.random() < 0.6
        array = REDUCTIONS[op](x.array, tuple(axes), keepdims=keepdims)
        reduced = self._call(op, [x], array, axes=axes, keepdims=keepdims)
        if keepdims and x in self._pool and self._random.random() < 0.5:
            self._apply("Sub", x, reduced)

    def _move(self):
        pick, x = self._random, self._pick()
        kind = pick.choice(["Transpose", "Transpose", "Reshape", "Reshape", "Slice", "Tile", "BroadcastTo"])
        if kind == "Transpose":
            perm = pick.sample(range(x.array.ndim), x.array.ndim)
            self._call(kind, [x], x.array.transpose(perm), perm=perm)
        elif kind == "Reshape":
            shape, left = [], x.array.size
            for _ in range(pick.randint(0, 2)):
                shape.append(pick.choice([size for size in (*self._sizes, 6, left) if left % size == 0]))
                left //= shape[-1]
            self._call(kind, [x], x.array.reshape(*shape, -1), shape=[*shape, -1])
        elif kind == "Slice":
            starts = [pick.choice([0, pick.randrange(size)]) for size in x.shape]
            ends = [pick.choice([size, pick.randint(at + 1, size)]) for at, size in zip(starts, x.shape, strict=True)]
            self._call(kind, [x], x.array[tuple(map(slice, starts, ends))], starts=starts, ends=ends)
        elif kind == "Tile" and x.array.size << x.array.ndim <= MAX_ELEMENTS:
            repeats = pick.choices([1, 2], k=x.array.ndim)
            self._call(kind, [x], np.tile(x.array, repeats), repeats=repeats)
        elif (
            x.array.ndim < 4
            and math.prod(shape := [2, *(max(size, 3) if size == 1 else size for size in x.shape)]) < 999
        ):
            self._call("BroadcastTo", [x], np.broadcast_to(x.array, shape), shape=shape)

    def _composite(self):
        x, kind = self._pick(), self._random.choice(["Softmax", "LayerNorm", "AddN"])
        if kind == "AddN" or not x.shape:
            terms = [x, *(self._shaped(x.shape) for _ in range(self._random.randint(0, 2)))]
            bundle = Value(self._line(f"MakeTuple({', '.join(term.name for term in terms)})"), x.array)
            self._note_reads(self._call("AddN", [bundle], sum(term.array for term in terms)).name, terms)
            self._calls.pop()
        elif kind == "Softmax":
            axis = self._random.randrange(x.array.ndim)
            self._call(kind, [x], softmax(x.array, axis), axes=[axis])
        else:
            gamma, beta = self._shaped(x.shape[-1:]), self._shaped(x.shape[-1:])
            mean, variance = x.array.mean(-1, keepdims=True), x.array.var(-1, keepdims=True)
            items = (x.array - mean) / np.sqrt(variance + 0.5) * gamma.array + beta.array, mean, variance
            whole = self._call(kind, [x, gamma, beta], x.array, pooled=False, epsilon=0.5)
            for index in self._random.sample(range(3), self._random.randint(1, 2)):
                self._call("TupleGetItem", [whole], items[index], index=index)

    def _product(self):
        a, columns = self._pick(), self._random.choice(self._sizes[:7])
        flip_a, flip_b = self._random.choices([False, True], k=2)
        if a.array.ndim >= 2 and a.array.size * columns <= MAX_ELEMENTS:
            left = a.array.mT if flip_a else a.array
            batch = tuple(self._random.choice([size, 1]) for size in left.shape[self._random.randint(0, 2) : -2])
            b = self._shaped(batch + (left.shape[-1], columns)[:: -1 if flip_b else 1])
            product = left @ (b.array.mT if flip_b else b.array)
            self._call("MatMul", [a, b], product, transpose_a=flip_a, transpose_b=flip_b)

    def _trivial(self):
        """What the simplifying passes look for."""
        pick, x = self._random, self._pick()
        shape = pick.choice([(), (), x.shape, (1, *x.shape[-3:])])
        match pick.randrange(6):
            case 0:
                self._apply("Add", x, self._constant(0, shape))
            case 1:
                self._apply("Mul", x, self._constant(pick.choice([1, 1, 0]), shape))
            case 2:
                inner = self._apply("Mul", x, self._constant(pick.choice(FACTORS), shape))
                self._apply("Mul", inner, self._constant(pick.choice(FACTORS)))
            case 3:
                self._apply(pick.choice(list(BINARY)), self._constant(0.5, shape), self._constant(pick.choice(FACTORS)))
            case 4:
                self._call("Cast", [x], x.array, to="f32")
            case 5:
                self._call("Pow", [x, self._constant(1)], x.array)

    def _duplicate(self):
        if calls := [call for call in self._calls if all(arg in self._pool or not arg.alias_of for arg in call[1])]:
            op, args, array, attrs = self._random.choice(calls)
            self._call(op, args, array, **attrs)

    def _depend(self):
        x = self._pick()
        self._call("Depend", [x, self._random.choice([self._pick(), Value(self._token, x.array)])], x.array)

    def _some_parameter(self):
        if self._state and self._random.random() < 0.75:
            return self._random.choice(list(self._state))
        return self._parameter(self._pick().shape)

    def _load(self, parameter):
        value = Value(self._line(f"Load({parameter}, {self._token})"), self._state[parameter], parameter)
        self._readers[parameter].append(value.name)
        return value

    def _read(self):
        self._pool.append(self._load(self._some_parameter()))

    def _write(self):
        parameter = self._some_parameter()
        shape = self._state[parameter].shape
        value = self._shaped(shape) if self._random.random() < 0.9 else self._constant(0.5)
        self._assign([(parameter, value)], self._random.choice(["Assign", "Assign", "AssignAdd", "AssignSub"]))

    def _assign(self, writes, op="Assign"):
        """Writes to several parameters share one token."""
        readers = [name for parameter, _ in writes for name in self._readers.pop(parameter, [])]
        if self._racy:
            readers = [name for name in readers if "Load(" in self._lines[int(name[1:])]]
        if readers:
            self._token = self._line(f"UpdateState({self._token}, MakeTuple({', '.join(dict.fromkeys(readers))}))")
        done = []
        for parameter, value in writes:
            old = self._state[parameter]
            new = {"Assign": 0 * old + value.array, "AssignAdd": old + value.array, "AssignSub": old - value.array}[op]
            done.append(self._line(f"{op}({parameter}, {value.name}, {self._token})"))
            self._note_reads(done[-1], [value])
            self._state[parameter] = new
            self._written.add(parameter)
            if not self._racy:
                self._pool[:] = [value for value in self._pool if value.alias_of != parameter]
            if self._random.random() < 0.2:
                self._pool.append(Value(done[-1], new, parameter))
        self._token = self._line(f"UpdateState({self._token}, {', '.join(done)})")

    def _start_adam(self):
        self._updates.append(self._adam())
        if self._random.random() < 0.3:
            for _ in self._updates.pop():
                pass

    def _go_on(self):
        if self._updates and next(update := self._random.choice(self._updates), "finished"):
            self._updates.remove(update)

    def _adam(self):
        """Yields wherever other work may come in between."""
        pick = self._random

        def apply(op, a, b):
            return self._apply(op, a, self._constant(b) if isinstance(b, float) else b, pooled=pick.random() < 0.04)

        g = self._pick()
        p = pick.choice([self._parameter(g.shape), *(n for n, old in self._state.items() if old.shape == g.shape)])
        m, v = self._parameter(g.shape), self._parameter(g.shape, low=1)
        lr = self._load(self._parameter(())) if pick.random() < 0.4 else 0.125
        old_p, old_m, old_v = self._load(p), self._load(m), self._load(v)
        new_m = apply("Add", apply("Mul", old_m, 0.75), apply("Mul", g, 0.25))
        square = apply("Mul", g, g) if pick.random() < 0.5 else self._call("Square", [g], g.array**2, False)
        new_v = apply("Add", apply("Mul", old_v, 0.875), apply("Mul", square, 2.0**-7))
        if np.abs(new_v.array).max() > LARGEST_VALUE or new_v.array.min() < 0.5:
            return
        divisor = apply("Add", self._call("Sqrt", [new_v], np.sqrt(new_v.array), False), 2.0**-10)
        step = self._call("Div", [new_m, divisor], new_m.array / divisor.array, False)
        if pick.random() < 0.5:
            step = apply("Add", apply("Mul", old_p, 0.0625), step)
        new_p = apply("Sub", old_p, apply("Mul", step, lr))
        self._pool.extend(value for value in (new_p, new_m, new_v, old_m) if pick.random() < 0.2)
        writes = pick.sample([(p, new_p), (m, new_m), (v, new_v)], 3)
        for together in [writes] if pick.random() < 0.2 else [[write] for write in writes]:
            yield
            self._assign(together)
