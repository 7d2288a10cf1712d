"""Adam as people write it. Each spelling is Python that runs twice: to write a graph, and on float64 arrays."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import gkviewer
from tests.support import assert_results, assert_sound, guards_refusing, rules_applied, run, trace_of

ADAM = "adam-rearranged"
ADAMW = "adam-weight-decay-rearranged"
EXPORTS = Path(__file__).parents[1] / "data" / "adam_spellings"
FUNCTIONS = {
    "Sqrt": np.sqrt,
    "Square": np.square,
    "Abs": np.abs,
    "Rsqrt": lambda x: x**-0.5,
    "Lerp": lambda start, end, weight: start + weight * (end - start),
    "Addcmul": lambda x, a, b, weight: x + weight * a * b,
    "Addcdiv": lambda x, a, b, weight: x + weight * a / b,
}
STYLES = ("loads", "copies", "aliases")
SETTINGS = {"lr": 0.05, "b1": 0.8, "b2": 0.9, "eps": 0.03, "wd": 0.3, "t": 3.0}


def binary(op, swapped=False):
    return lambda self, other: self.script.call(op, *((other, self) if swapped else (self, other)))


class Value:
    def __init__(self, script, name):
        self.script, self.name = script, name

    def __repr__(self):
        return self.name

    def __neg__(self):
        return self.script.call("Neg", self)

    __add__, __sub__, __mul__, __truediv__, __pow__ = map(binary, ("Add", "Sub", "Mul", "Div", "Pow"))
    __radd__, __rsub__, __rmul__, __rtruediv__, __rpow__ = (
        binary(op, True) for op in ("Add", "Sub", "Mul", "Div", "Pow")
    )


class Script:
    """Writes .gk text for statements, with their reads and writes on one chain of tokens, as MindSpore does.

    In the style "copies" each Load is copied. In "aliases" a parameter is used through its latest write.
    """

    def __init__(self, arrays, style):
        self.style = style
        self.aliases = {}
        self.lines = ["u = Token()"]
        self.token = "u"
        self.loads = {}
        for name, array in arrays.items():
            shape = ", ".join(map(str, array.shape))
            self.lines.append(f"{name}: f32[{shape}] = Parameter({array.tolist()})")

    def call(self, op, *args):
        self.lines.append(f"n{len(self.lines)} = {op}({', '.join(map(str, args))})")
        return Value(self, f"n{len(self.lines) - 1}")

    def __getitem__(self, name):
        if name not in self.loads:
            self.loads[name] = self.call("Load", self.aliases.get(name, name), self.token)
            if self.style == "copies":
                self.loads[name] = self.call("Identity", self.loads[name])
        return self.loads[name]

    def write(self, op, name, value):
        before = self.call("UpdateState", self.token, *self.loads.values(), value)
        done = self.call(op, self.aliases.get(name, name), value, before)
        self.token = self.call("UpdateState", before, done)
        if self.style == "aliases":
            self.aliases[name] = done
        self.loads = {}


def interpret(program, state, write, call):
    """Runs the statements. A name in `state` is read from it, and `store`, `add` and `sub` write to it."""

    class Names(dict):
        def __missing__(self, name):
            if name in ("p", "m", "v", "g", "h") or name in state.tensors:
                return state[name]
            return SETTINGS[name]

    names = Names({name.lower(): partial(call, name) for name in FUNCTIONS})
    for name, op in {"store": "Assign", "add": "AssignAdd", "sub": "AssignSub"}.items():
        names[name] = lambda target, value, op=op: write(op, target, value)
    exec(program, {}, names)
    return names.get("out")


class Arrays(dict):
    def write(self, op, name, value):
        self[name] = {"Assign": value, "AssignAdd": self[name] + value, "AssignSub": self[name] - value}[op]


def written(program, shape=(2, 3), tensors=(), style="loads", **settings):
    """The program as .gk text, and its results in float64. `tensors` are the settings that are not Python numbers."""
    random = np.random.default_rng(0)
    arrays = {name: random.uniform(-1, 1, shape) for name in "pmgh"} | {"v": random.uniform(0.1, 1, shape)}
    arrays |= {name: np.array([(SETTINGS | settings)[name]]) for name in tensors}
    arrays = {name: array.astype(np.float32).astype(np.float64) for name, array in arrays.items()}
    script, exact = Script(arrays, style), Arrays(arrays)
    script.tensors = exact.tensors = tensors
    out = interpret(program, script, script.write, script.call)
    interpret(program, exact, exact.write, lambda op, *args: FUNCTIONS[op](*args))
    text = "\n".join([*script.lines, f"Output({f'{out}, ' if out else ''}{script.token})"])
    return text, {f"state/{name}": exact[name] for name in "pmv"}


def assert_state(graph, expected, device="numpy"):
    results = run(graph, device)
    assert_results({name: results[name] for name in expected}, expected, rtol=2e-6, atol=2e-7)


AVERAGES = "M = b1 * m + (1 - b1) * g; V = b2 * v + (1 - b2) * g ** 2"
STORES = "store('m', M); store('v', V); store('p', P)"
CORRECTED = "(M / (1 - b1 ** t)) / (sqrt(V / (1 - b2 ** t)) + eps)"
IN_PLACE = "store('m', m * b1); add('m', (1 - b1) * g); store('v', v * b2); add('v', (1 - b2) * g * g)"


def with_step(new_p, averages=AVERAGES):
    return f"{averages}; P = {new_p}; {STORES}"


PLAIN = "p - lr * M / (sqrt(V) + eps)"
SPELLINGS = {
    "Python's precedence": (ADAM, with_step(PLAIN)),
    "lr last": (ADAM, with_step("p - M / (eps + V ** 0.5) * lr")),
    "lr over the root": (ADAM, with_step("p - lr / (sqrt(V) + eps) * M")),
    "a negative step": (ADAM, with_step("-lr * M * (1 / (sqrt(V) + eps)) + p")),
    "c2 * g * g": (ADAM, with_step(PLAIN, "M = g * (1 - b1) + m * b1; V = b2 * v + (1 - b2) * g * g")),
    "lerp": (ADAM, with_step(PLAIN, "M = m + (g - m) * (1 - b1); V = v - (1 - b2) * (v - square(g))")),
    "lerp from the gradient": (ADAM, with_step(PLAIN, "M = lerp(g, m, b1); V = lerp(g * g, v, b2)")),
    "a power of -1": (ADAM, with_step("p - lr * M * (sqrt(V) + eps) ** -1.0")),
    "a second eps of 0": (ADAM, with_step("p - lr * M / (sqrt(V / (1 - b2 ** t) + 0.0) + eps)")),
    "a scaled gradient": (ADAM, with_step(PLAIN, "G = g / 8; M = b1 * m + G * 0.2; V = b2 * v + 0.1 * G * G")),
    "the paper": (ADAM, with_step(f"p - lr * {CORRECTED}")),
    "TensorFlow": (ADAM, with_step("p - lr * (1 - b2 ** t) ** 0.5 / (1 - b1 ** t) * M / (sqrt(V) + eps)")),
    "PyTorch": (ADAM, with_step("p - lr / (1 - b1 ** t) * (M / (sqrt(V) / (1 - b2 ** t) ** 0.5 + eps))")),
    "decay in the gradient": (ADAM, with_step(PLAIN, "G = g + wd * p; M = b1 * m + 0.2 * G; V = b2 * v + 0.1 * G * G")),
    "moments read back": (
        ADAM,
        "store('m', b1 * m + 0.2 * g); store('v', b2 * v + 0.1 * g * g); sub('p', lr * m / (sqrt(v) + eps))",
    ),
    "increments": (ADAM, "add('m', (g - m) * 0.2); add('v', (g * g - v) * 0.1); sub('p', m * lr / (sqrt(v) + eps))"),
    "in place": (ADAM, f"{IN_PLACE}; add('p', -lr * m / (sqrt(v) + eps))"),
    "a counted step": (ADAM, f"add('t', 1.0); {with_step(f'p - lr * {CORRECTED}')}"),
    "the square is used elsewhere": (
        ADAM,
        with_step(PLAIN, "out = square(g); M = b1 * m + 0.2 * g; V = b2 * v + 0.1 * out"),
    ),
    "PyTorch's operators": (
        ADAMW,
        with_step(
            "addcdiv(p * (1 - lr * wd), M, sqrt(V) / (1 - b2 ** t) ** 0.5 + eps, -lr / (1 - b1 ** t))",
            "M = lerp(m, g, 1 - b1); V = addcmul(v * b2, g, g, 1 - b2)",
        ),
    ),
    "decay inside": (ADAMW, with_step(f"p - lr * ({CORRECTED} + wd * p)")),
    "decay outside": (ADAMW, with_step(f"p - lr * {CORRECTED} - lr * wd * p")),
    "decay first": (ADAMW, with_step(f"p * (1 - lr * wd) - lr * {CORRECTED}")),
    "decay last": (ADAMW, with_step(f"({PLAIN}) * (1 - lr * wd)")),
    "decay without lr": (ADAMW, with_step(f"{PLAIN} - p * wd")),
    "decay in place": (ADAMW, f"store('p', p * (1 - lr * wd)); {IN_PLACE}; sub('p', lr * m / (sqrt(v) + eps))"),
}


@pytest.mark.parametrize(("shape", "style"), [*(((2, 3), style) for style in STYLES), ((1,), "loads")])
@pytest.mark.parametrize("tensors", [("t",), tuple(SETTINGS)], ids=["numbers", "tensors"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_is_fused_and_agrees_with_float64(spelling, tensors, shape, style):
    rule, program = SPELLINGS[spelling]
    text, expected = written(program, shape, tensors, style)
    trace = trace_of(text)
    record = trace.record_of("adam-fusion")
    assert (trace.rule_counts(record), record.not_applied) == ({rule: 1}, ())
    assert "Assign" not in record.ops
    assert_sound(trace)
    for step in ("adam-fusion", "last"):
        assert_state(trace.graph_at(step), expected)


@pytest.mark.parametrize(
    ("name", "rule"), [("torch_adamw", ADAMW), ("read_back", ADAM), ("augmented", ADAM), ("addcdiv", ADAM)]
)
def test_an_export_of_mindspore_is_fused_and_gives_its_values(name, rule):
    trace = gkviewer.optimize(gkviewer.load(EXPORTS / f"{name}.mindir"))
    assert (rules_applied(trace)[0], trace.problems) == (rule, [])
    expected = dict(np.load(EXPORTS / f"{name}.npz"))
    inputs = {"in/0": expected.pop("in/0")}
    assert_results(run(trace.graph_at(), inputs=inputs), expected)


def test_a_corrected_update_runs_on_each_device(device):
    text, expected = written(SPELLINGS["decay inside"][1], tensors=("t", "lr"))
    assert_state(trace_of(text).graph_at(), expected, device)


@pytest.mark.parametrize("spelling", ["decay inside", "decay first", "decay without lr"])
def test_a_learning_rate_of_zero_is_never_divided_by(spelling):
    text, expected = written(SPELLINGS[spelling][1], tensors=("lr",), lr=0.0)
    trace = trace_of(text)
    assert ADAMW in rules_applied(trace)
    assert_state(trace.graph_at(), expected)


@pytest.mark.parametrize("spelling", ["Python's precedence", "moments read back", "decay in place"])
def test_two_updates_in_a_row_stay_right(spelling):
    rule, program = SPELLINGS[spelling]
    text, expected = written(f"{program}; {program}")
    trace = trace_of(text)
    assert rules_applied(trace).count(rule) == 2
    assert_sound(trace)
    assert_state(trace.graph_at(), expected)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("position", range(1, 6))
@pytest.mark.parametrize(
    "statement", ["out = abs(m) + v + p", "store('h', m + v + p)", "store('m', h)", "add('lr', 1.0)"]
)
def test_whatever_happens_between_the_stages_is_kept(statement, position, style):
    statements = SPELLINGS["decay in place"][1].split("; ")
    statements.insert(position, statement)
    text, expected = written("; ".join(statements), tensors=("lr",), style=style)
    trace = trace_of(text)
    assert_sound(trace)
    assert_state(trace.graph_at(), expected)


def test_a_step_that_is_also_an_output_is_declined_once():
    text, _ = written(with_step("p - out", f"{AVERAGES}; out = lr * M / (sqrt(V) + eps)"))
    assert guards_refusing(trace_of(text, "adam-fusion")) == ["no-outside-users"]


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("new_p", [PLAIN, "p - lr * (M / (eps + sqrt(V)))"])
def test_a_moment_that_is_also_the_gradient_is_declined(new_p, style):
    text, expected = written(with_step(new_p, "M = b1 * m + 0.2 * v; V = b2 * v + 0.1 * square(v)"), style=style)
    trace = trace_of(text)
    assert "separate-state" in guards_refusing(trace)
    assert_sound(trace)
    assert_state(trace.graph_at(), expected)


NOT_ADAM = {
    "eps under the root": (with_step("p - lr * M / sqrt(V + eps)"), "Sqrt", "Adam adds it after the square root"),
    "rsqrt": (with_step("p - lr * M * rsqrt(V + eps)"), "Rsqrt", "Adam adds it after the square root"),
    "a rate for each element": (with_step("p - h * M / (sqrt(V) + eps)"), "Load", "no single number"),
    "the old v": (with_step("p - lr * M / (sqrt(v) + eps)"), "Load", "before its update"),
    "the old m": (with_step("p - lr * m / (sqrt(V) + eps)"), "Load", "the first moment before its update"),
    "Nesterov": (with_step("p - lr * (b1 * M + 0.2 * g) / (sqrt(V) + eps)"), "Add", "takes the first moment itself"),
    "another gradient": (with_step(PLAIN, AVERAGES.replace("g **", "h **")), "Load", "but the second squares"),
    "no square": (with_step(PLAIN, AVERAGES.replace("g ** 2", "abs(g)")), "Abs", "which is not a square"),
}


@pytest.mark.parametrize("case", NOT_ADAM)
def test_a_near_miss_in_another_spelling_blames_the_real_difference(case):
    program, op, words = NOT_ADAM[case]
    trace = trace_of(written(program)[0], "adam-fusion")
    (miss,) = trace.record_of("adam-fusion").not_applied
    assert (trace.steps, miss.guard, trace.graph[miss.culprit].op) == ([], None, op)
    assert words in miss.message


@pytest.mark.parametrize("style", STYLES)
def test_an_update_that_departs_twice_does_not_stop_the_pass(style):
    program = with_step("M - lr * (M / (sqrt(V) + eps) + 0.0 * p)", AVERAGES.replace("b2 * v", "b2 + v"))
    trace = trace_of(written(program, tensors=tuple(SETTINGS), style=style)[0], "adam-fusion")
    assert (trace.steps, trace.problems) == ([], [])


def test_the_fused_update_survives_its_text_form(tmp_path):
    text, expected = written(SPELLINGS["decay first"][1])
    gkviewer.save(trace_of(text, "adam-fusion").graph_at(), tmp_path / "fused.gk")
    assert_state(gkviewer.load(tmp_path / "fused.gk"), expected)
