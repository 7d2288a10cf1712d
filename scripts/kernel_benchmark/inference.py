"""BERT's encoder and a Llama block in f16, written out as their exports are."""

import math
from functools import partial
from typing import Any

from kernel_benchmark.workloads import EPSILON, F16, Values, Workload, gelu_tanh, normalised


def bert(batch: int, length: int, width: int, heads: int, layers: int) -> Workload:
    matrices = dict.fromkeys("qkvo", (width, width)) | {"up": (width, 4 * width), "down": (4 * width, width)}
    shapes = {**matrices, **{f"{name}_bias": shape[1:] for name, shape in matrices.items()}}
    shapes |= {f"{norm}_{part}": (width,) for norm in ("norm1", "norm2") for part in ("scale", "bias")}
    inputs = {"x": ((batch, length, width), F16), "mask": ((batch, 1, 1, length), F16)}
    inputs |= {f"w_{layer}_{name}": (shape, F16) for layer in range(layers) for name, shape in shapes.items()}

    def compute(xp: Any, given: Values) -> Values:
        x = given["x"]
        for layer in range(layers):
            weights = {name: given[f"w_{layer}_{name}"] for name in shapes}
            x = _bert_layer(xp, x, given["mask"], weights, [batch, length, heads, width // heads])
        return {"y": x}

    return Workload("BERT", f"{layers} layers of {width}, {batch}×{length} tokens", inputs, compute)


def _bert_layer(xp: Any, x: Any, mask: Any, weights: Values, by_head: list[int]) -> Any:
    def linear(value: Any, name: str) -> Any:
        return xp.matmul(value, weights[name]) + weights[f"{name}_bias"]

    def norm(value: Any, name: str) -> Any:
        return normalised(xp, value)[0] * weights[f"{name}_scale"] + weights[f"{name}_bias"]

    q, k, v = (_heads(xp, by_head, linear(x, name)) for name in "qkv")
    x = norm(x + linear(_attention(xp, q, k, v, mask, by_head), "o"), "norm1")
    hidden = linear(x, "up")
    return norm(x + linear(0.5 * hidden * (1 + gelu_tanh(xp, hidden)), "down"), "norm2")


def llama_block(length: int, width: int, heads: int, hidden: int) -> Workload:
    features = width // heads
    by_head = [1, length, heads, features]
    shapes = dict.fromkeys("qkvo", (width, width)) | dict.fromkeys(("gate", "up"), (width, hidden))
    shapes |= {"down": (hidden, width), "norm1": (width,), "norm2": (width,)}
    inputs = {"x": ((1, length, width), F16), "mask": ((length, length), F16)}
    inputs |= dict.fromkeys(("cos", "sin"), ((length, features), F16))
    inputs |= {f"w_{name}": (shape, F16) for name, shape in shapes.items()}

    def compute(xp: Any, given: Values) -> Values:
        def linear(value: Any, name: str) -> Any:
            return xp.matmul(value, given[f"w_{name}"])

        def norm(value: Any, name: str) -> Any:
            return value / xp.sqrt(xp.mean(value * value, -1) + EPSILON) * given[f"w_{name}"]

        def rotated(value: Any) -> Any:
            return value * given["cos"] + xp.rotate_half(value, features) * given["sin"]

        normed = norm(given["x"], "norm1")
        q, k, v = map(partial(_heads, xp, by_head), (linear(normed, name) for name in "qkv"))
        x = given["x"] + linear(_attention(xp, rotated(q), rotated(k), v, given["mask"], by_head), "o")
        normed = norm(x, "norm2")
        gate = linear(normed, "gate")
        return {"y": x + linear(gate / (1 + xp.exp(0 - gate)) * linear(normed, "up"), "down")}

    return Workload("Llama block", f"width {width}, {length} tokens", inputs, compute)


def _heads(xp: Any, by_head: list[int], x: Any) -> Any:
    return xp.swap_middle(xp.reshape(x, by_head))


def _attention(xp: Any, q: Any, k: Any, v: Any, mask: Any, by_head: list[int]) -> Any:
    batch, length, heads, features = by_head
    weights = xp.softmax(xp.matmul(q, k, flip_b=True) * (1 / math.sqrt(features)) + mask)
    return xp.reshape(xp.swap_middle(xp.matmul(weights, v)), [batch, length, heads * features])
