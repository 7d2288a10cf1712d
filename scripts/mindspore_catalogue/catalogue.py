"""The cases, read from cases/*.txt. This needs neither MindSpore nor gkviewer.

A line is the body of a `construct` method: statements with `;` between them, of which the last is the result. The names
in INPUTS that it uses are its inputs. Each gives two cases, the result and its gradient. A prefix changes that:

    train:    the layers are in training mode
    dynamic:  the first axis of each batched input is left open in the export
    step:     the line makes an optimiser or a whole training cell, and the one case is a training step with it
"""

import ast
import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

Maker = Callable[[np.random.Generator], np.ndarray]


def _normal(*shape: int, dtype: type = np.float32) -> Maker:
    return lambda random: random.standard_normal(shape).astype(dtype)


def _between(low: float, high: float) -> Maker:
    return lambda random: random.uniform(low, high, (3, 4)).astype(np.float32)


def _integers(random: np.random.Generator) -> np.ndarray:
    return (random.integers(1, 8, (3, 4)) * random.choice([-1, 1], (3, 4))).astype(np.int32)


def _classes(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    return random.integers(0, 4, shape).astype(np.int32)


def _flags(random: np.random.Generator) -> np.ndarray:
    return random.random((3, 4)) < 0.5


INPUTS: dict[str, Maker] = {
    "x": _normal(3, 4),
    "y": _normal(3, 4),
    "z": _normal(3, 4),
    "h": _normal(3, 4, dtype=np.float16),
    "p": _between(0.3, 2.5),
    "q": _between(0.3, 2.5),
    "u": _between(0.05, 0.95),
    "v": _normal(4),
    "m": _normal(4, 4),
    "x3": _normal(2, 4, 8),
    "x4": _normal(2, 4, 7, 6),
    "x5": _normal(2, 4, 5, 6, 4),
    "i": _integers,
    "j": _integers,
    "b": _flags,
    "c": _flags,
    "labels": partial(_classes, (3,)),
    "ids": partial(_classes, (3, 4)),
    "order": lambda random: random.permutation(4).astype(np.int32),
}
NOT_BATCHED = ("v", "m", "order")

_BACKWARDS = "gives zeros for the gradient of a slice that steps backwards"
DEPARTURES = {
    "ops.isnan(ops.log(x) / (y > 0))": "divides NaN by zero to an infinity",
    "gradient of ops.strided_slice(x, (0, 3), (3, 0), (2, -1))": _BACKWARDS,
    "gradient of x[:, 3:0:-2]": _BACKWARDS,
    "gradient of t = x * 1; t = t * 2 if t.sum() > 0 else t - y; ops.tanh(t) * t": "has a coarse tanh between 4 and 5",
    'gradient of nn.BCEWithLogitsLoss("sum", pos_weight=ops.arange(1.0, 5.0))(h, u.half())': "returns f32 for an f16",
    "step: nn.Adagrad(w, learning_rate=0.1, update_slots=False, weight_decay=0.1)": "ignores update_slots",
    "step: nn.FTRL(w, learning_rate=0.1, l1=0.01, l2=0.1, lr_power=-0.3)": "departs from FTRL's formula",
    "step: nn.Momentum(w, 0.1, 0.9, weight_decay=0.1, use_nesterov=True)": "ignores use_nesterov",
}
"""By title, the cases in which MindSpore's CPU kernel does not do what its manual says. gkviewer follows the manual."""


@dataclass(frozen=True)
class Case:
    """One graph to export and check."""

    group: str
    code: str
    mode: str
    """The line's prefix, or empty."""
    is_gradient: bool = False

    @property
    def title(self) -> str:
        prefix = f"{self.mode}: " if self.mode else ""
        return f"gradient of {prefix}{self.code}" if self.is_gradient else f"{prefix}{self.code}"

    @property
    def folder_name(self) -> str:
        words = re.sub(r"\W+", "_", self.title).strip("_")[:48]
        return f"{words}_{hashlib.sha256(self.title.encode()).hexdigest()[:6]}"

    @property
    def input_names(self) -> list[str]:
        if self.mode == "step":
            return ["x", "y"]
        used = {node.id for node in ast.walk(ast.parse(self.code)) if isinstance(node, ast.Name)}
        return [name for name in INPUTS if name in used]


def all_cases() -> Iterator[Case]:
    for path in sorted((Path(__file__).parent / "cases").glob("*.txt")):
        for line in path.read_text(encoding="utf-8").splitlines():
            if line and not line.startswith("#"):
                yield from _cases_of(path.stem, line)


def _cases_of(group: str, line: str) -> Iterator[Case]:
    prefix = re.match(r"(train|dynamic|step): ", line)
    mode = prefix[1] if prefix else ""
    code = line[prefix.end() :] if prefix else line
    for spelling in dict.fromkeys(code.replace("*.", f"{module}.") for module in ("ops", "mint")):
        yield Case(group, spelling, mode)
        if mode != "step":
            yield Case(group, spelling, mode, is_gradient=True)
