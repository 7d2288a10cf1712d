"""Short ways to make, trace and run graphs."""

from pathlib import Path
from textwrap import dedent

import numpy as np

from gkviewer.analysis.verify import verify
from gkviewer.api import optimize
from gkviewer.backends.registry import open_device
from gkviewer.comparison.compare import compare_graphs
from gkviewer.formats.gk.reader import parse
from gkviewer.runtime.config import RunConfig
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.run import build

CORPUS = Path(__file__).parent / "data" / "mindspore"


def model(case):
    """The path of one of MindSpore's exports, such as "mlp_train_adam"."""
    return CORPUS / case / "model.mindir"


def graph_of(text):
    """From .gk text, which may be indented."""
    graph = parse(dedent(text))
    assert verify(graph) == []
    return graph


def trace_of(text, *passes, **options):
    """Runs these passes, or the default ones, with the options of `gkviewer.optimize`."""
    return optimize(graph_of(text), passes=passes or None, **options)


def run(graph, device="numpy", inputs=None):
    """The results by `out/<name>` and `state/<parameter>`."""
    return build(graph, prepare_feeds(graph, inputs), open_device(device)).run()


def rules_applied(trace):
    return [step.rule.name for step in trace.steps]


def guards_refusing(trace):
    return [decline.guard for record in trace.passes for decline in record.declines]


def assert_results(results, expected, rtol=1e-5, atol=1e-6):
    """The same names and shapes, and close values. NaN must be where it is expected."""
    assert sorted(results) == sorted(expected)
    for name, wanted in expected.items():
        assert results[name].shape == np.shape(wanted), name
        actual = results[name].astype(np.float64)
        np.testing.assert_allclose(actual, np.asarray(wanted, np.float64), rtol, atol, err_msg=name)


def assert_sound(trace, inputs=None):
    """The verifier is content, and the last step gives what the first does."""
    assert trace.problems == []
    feeds, device = prepare_feeds(trace.graph, inputs), open_device("numpy")
    assert_results(*(build(trace.graph_at(step), feeds, device).run() for step in ("last", 0)))


def gk_text(lines, outputs):
    """From a mapping of names to calls, where a call may start with its type, as in "f32[3] = Input()"."""
    written = (f"{name}{':' if ' = ' in call else ' ='} {call}" for name, call in lines.items())
    return "\n".join([*written, f"Output({outputs})"])


def compared(trace, device="numpy", inputs=None):
    return compare_graphs(trace.graph, trace.graph_at(), RunConfig(device, inputs=inputs), timed=False)


def nodes_of(trace, op, step="last"):
    return [node for node in trace.graph_at(step) if node.op == op]


def layers_text(layers, scoped=True):
    """Like layers as .gk text. Each has a needless product with 1, and reads the input again."""
    lines = ["x: f32[4, 8] = Input()", "y0 = Neg(x)"]
    for n in range(layers):
        act, mix = (f", scope='net/layers.{n}/{part}'" * scoped for part in ("act", "mix"))
        lines += [
            f"w{n}: f32[8, 8] = Parameter()",
            f"p{n} = MatMul(y{n}, w{n}{act})",
            f"q{n} = Mul(p{n}, 1.0{act})",
            f"r{n} = Tanh(q{n}{act})",
            f"s{n} = Cast(r{n}, to='f16'{mix})",
            f"t{n} = Exp(s{n}{mix})",
            f"u{n} = Cast(t{n}, to='f32'{mix})",
            f"y{n + 1} = Add(u{n}, x{mix})",
        ]
    return "\n".join([*lines, f"Output(y{layers})"])
