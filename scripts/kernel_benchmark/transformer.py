"""One training step of a small pre-norm transformer: forward, backward and Adam, all written out."""

import math
from collections.abc import Callable
from typing import Any

from kernel_benchmark.workloads import F32, Values, Workload, adam_update, gelu_tanh, normalised, softmax

Backward = Callable[[Any], Any]
"""From the gradient of a layer's result to that of its input."""


def training_step(batch: int, length: int, width: int, heads: int, layers: int) -> Workload:
    """With no heads it has no attention, and is a residual MLP."""
    linear = dict.fromkeys("qkvo" if heads else "", (width, width))
    linear |= {"up": (width, 4 * width), "down": (4 * width, width)}
    norms = ("norm1", "norm2") if heads else ("norm2",)
    shapes = {f"{name}_weight": shape for name, shape in linear.items()}
    shapes |= {f"{name}_bias": shape[1:] for name, shape in linear.items()}
    shapes |= {f"{name}_{part}": (width,) for name in norms for part in ("weight", "bias")}
    inputs = dict.fromkeys(("x", "target"), ((batch * length, width), F32))
    inputs |= {f"{role}_{n}_{name}": (shapes[name], F32) for n in range(layers) for name in shapes for role in "pmv"}
    facts = {"batch": batch, "length": length, "width": width, "heads": heads, "layers": layers}
    shape = f"{layers} layers of {width}, {batch}×{length} tokens"
    kind = "transformer step" if heads else "MLP step"
    return Workload(kind, shape, inputs, lambda xp, given: _Step(xp, given, facts).results(), 0, facts)


class _Step:
    """Each layer's method computes its result, and returns it with the function that runs the layer backwards."""

    def __init__(self, xp: Any, given: Values, facts: dict[str, int]) -> None:
        self._xp = xp
        self._given = given
        self._facts = facts
        self._gradients: Values = {}

    def results(self) -> Values:
        xp = self._xp
        x = self._given["x"]
        backwards = []
        parts = [("attention", self._attention, "norm1")] if self._facts["heads"] else []
        parts.append(("mlp", self._feed_forward, "norm2"))
        for layer in range(self._facts["layers"]):
            for part, block, norm in parts:
                scope = f"/layers.{layer}/{part}"
                xp.enter(scope)
                normed, back_norm = self._norm(x, f"{layer}_{norm}")
                change, back_block = block(normed, layer)
                x = x + change
                backwards.append((scope, back_block, back_norm))
        xp.enter("/loss")
        error = x - self._given["target"]
        tokens = self._facts["batch"] * self._facts["length"]
        results = {"loss": xp.mean(xp.mean(error * error, -1), 0)}
        slope = error * (2 / tokens / self._facts["width"])
        for scope, back_block, back_norm in backwards[::-1]:
            xp.enter(f"/backward{scope}")
            slope = slope + back_norm(back_block(slope))
        for name, gradient in self._gradients.items():
            xp.enter("/optimizer/layers." + name.replace("_", "/", 1))
            results |= adam_update(xp, self._given, name, gradient)
        return results

    def _over_tokens(self, x: Any) -> Any:
        return self._xp.reshape(self._xp.sum(x, 0), [-1])

    def _linear(self, x: Any, name: str) -> tuple[Any, Backward]:
        xp = self._xp
        weight = self._given[f"p_{name}_weight"]

        def backward(slope: Any) -> Any:
            self._gradients[f"{name}_weight"] = xp.matmul(x, slope, flip_a=True)
            self._gradients[f"{name}_bias"] = self._over_tokens(slope)
            return xp.matmul(slope, weight, flip_b=True)

        return xp.matmul(x, weight) + self._given[f"p_{name}_bias"], backward

    def _norm(self, x: Any, name: str) -> tuple[Any, Backward]:
        xp = self._xp
        weight = self._given[f"p_{name}_weight"]
        unit, deviation = normalised(self._xp, x)

        def backward(slope: Any) -> Any:
            self._gradients[f"{name}_weight"] = self._over_tokens(slope * unit)
            self._gradients[f"{name}_bias"] = self._over_tokens(slope)
            scaled = slope * weight
            return (scaled - xp.mean(scaled, -1) - unit * xp.mean(scaled * unit, -1)) / deviation

        return unit * weight + self._given[f"p_{name}_bias"], backward

    def _feed_forward(self, x: Any, layer: int) -> tuple[Any, Backward]:
        wide, back_up = self._linear(x, f"{layer}_up")
        t = gelu_tanh(self._xp, wide)
        y, back_down = self._linear(0.5 * wide * (1 + t), f"{layer}_down")

        def backward(slope: Any) -> Any:
            inner = 0.7978845608 * (1 + 3 * 0.044715 * (wide * wide))
            return back_up(back_down(slope) * (0.5 * (1 + t + wide * (1 - t * t) * inner)))

        return y, backward

    def _attention(self, x: Any, layer: int) -> tuple[Any, Backward]:
        xp = self._xp
        batch, length, width, heads, _ = self._facts.values()
        scale = 1 / math.sqrt(width // heads)

        def split(value: Any) -> Any:
            return xp.swap_middle(xp.reshape(value, [batch, length, heads, width // heads]))

        def merged(value: Any) -> Any:
            return xp.reshape(xp.swap_middle(value), [batch * length, width])

        projections = [self._linear(x, f"{layer}_{name}") for name in "qkv"]
        q, k, v = (split(value) for value, _ in projections)
        weights = softmax(xp, xp.matmul(q, k, flip_b=True) * scale)
        y, back_out = self._linear(merged(xp.matmul(weights, v)), f"{layer}_o")

        def backward(slope: Any) -> Any:
            slope = split(back_out(slope))
            of_weights = xp.matmul(slope, v, flip_b=True)
            of_scores = weights * (of_weights - xp.sum(of_weights * weights, -1)) * scale
            slopes = (
                xp.matmul(of_scores, k),
                xp.matmul(of_scores, q, flip_a=True),
                xp.matmul(weights, slope, flip_a=True),
            )
            first, second, third = (back(merged(each)) for (_, back), each in zip(projections, slopes, strict=True))
            return first + second + third

        return y, backward
