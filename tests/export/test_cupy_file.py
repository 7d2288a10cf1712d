"""Exported Python, executed where it can import only the standard library, NumPy and CuPy.

The tests that run it are marked `gpu`. The others only read it, and need no CuPy.
"""

import ast
import builtins
import io
import sys
import tokenize
from dataclasses import replace
from types import ModuleType
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gkviewer.api import load, optimize
from gkviewer.backends.registry import open_device
from gkviewer.export.cupy.spelling import quoted
from gkviewer.export.registry import ExportRequest, export
from gkviewer.ir.tensor import Tensor
from gkviewer.runtime.inputs.feeds import match_inputs, prepare_feeds
from gkviewer.runtime.legalize import is_static
from gkviewer.runtime.lowering import lower
from gkviewer.support.errors import GkError
from gkviewer.workspace.workspace import Workspace
from tests.runtime.test_corpus import ALL, OWN, facts_of
from tests.support import assert_results, graph_of, run, trace_of

COUNTER = """
x: f32[3] = Input()
total: f32[3] = Parameter([1, 2, 3])
u = Token()
s = Add(Load(total, u), x)
Output(Depend(s, Assign(total, s, u)))"""

TWO_LAYERS = "x: f32[4, 4] = Input()\nOutput(Tanh(MatMul(Tanh(MatMul(x, x)), x)))"

SIZED_BY_A_VALUE = """
x: f32[6] = Input()
s: i64[2] = Input()
y = Dynamic(x, s, op="Reshape", settings=["shape"])
Output(y)"""


def written(trace, folder, with_weights=False, title="model"):
    path = folder / "kernels.py"
    return path, export(ExportRequest(Workspace(trace, title), path, len(trace.steps), with_weights))


def imported(path, with_cupy=True):
    """Without CuPy, its tables can be read, but nothing can run."""

    def confined_import(name, *rest):
        if name == "cupy" and not with_cupy:
            return ModuleType("cupy")
        is_cupys_own = name == "cuda.pathfinder"
        if name.partition(".")[0] not in {*sys.stdlib_module_names, "numpy", "cupy"} and not is_cupys_own:
            raise ModuleNotFoundError(name)
        return builtins.__import__(name, *rest)

    module = ModuleType("kernels")
    vars(module).update(__file__=str(path), __builtins__=vars(builtins) | {"__import__": confined_import})
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def results_of(path, *arguments):
    imported(path).main([*map(str, arguments), "-o", str(path.with_name("results.npz")), "--repeats", "1"])
    with np.load(path.with_name("results.npz")) as results:
        return dict(results)


def check_case(model, folder):
    graph, facts, arrays = load(model), facts_of(model), dict(np.load(model.with_name("expected.npz")))
    path, _ = written(optimize(graph, dims=match_inputs(graph, arrays).sizes), folder, with_weights=True)
    parameters = [] if graph.format == "onnx" else graph.of_op("Parameter")
    unchanged = {f"state/{node.name}": node.attrs["value"].array() for node in parameters}
    expected = unchanged | {name: array for name, array in arrays.items() if not name.startswith("in/")}
    actual = unchanged | results_of(path, "--inputs", model.with_name("expected.npz"))
    assert sorted(actual) == sorted(expected)
    for name, wanted in expected.items():
        np.testing.assert_allclose(actual[name], wanted, facts["rtol"], facts["atol"], err_msg=name, strict=True)


@pytest.mark.gpu
@pytest.mark.parametrize("case", ["traps/odd_names", "mindspore/adam_single", "mindspore/matmul_odd_batch_fp16"])
def test_results_are_the_frameworks(case, tmp_path):
    check_case(OWN[case], tmp_path)


@pytest.mark.thorough
@pytest.mark.gpu
@pytest.mark.parametrize("case", ALL)
def test_every_case_gives_its_frameworks_results_or_is_refused(case, tmp_path):
    trace = optimize(load(ALL[case]))
    has_ranks = any(node.op == "AllReduce" for node in trace.graph)
    if has_ranks or not is_static(prepare_feeds(trace.graph).sized(trace.graph_at())):
        with pytest.raises(GkError, match="a Python file"):
            written(trace, tmp_path)
    elif ALL[case].with_name("expected.npz").exists():
        check_case(ALL[case], tmp_path)
    else:
        results = results_of(written(trace, tmp_path, with_weights=True)[0])
        assert_results(results, run(trace.graph), facts_of(ALL[case])["rtol"], facts_of(ALL[case])["atol"])


def test_odd_names_are_text_in_strings_comments_the_docstring_and_the_cuda(tmp_path):
    graph, title = load(OWN["traps/odd_names"]), '"""\nraise SystemExit \\N{'
    path, _ = written(optimize(graph, passes=["cse"]), tmp_path, title=title)
    module = imported(path, with_cupy=False)
    text = path.read_text(encoding="utf-8")
    comments = "\n".join(
        t.string for t in tokenize.generate_tokens(io.StringIO(text).readline) if t.type == tokenize.COMMENT
    )
    cuda = [line for _, source in module.KERNELS.values() for line in source.splitlines()]
    assert (list(module.INPUTS), list(module.WEIGHTS)) == (['in "quoted" <b>&amp;'], ["w\\n\\"])
    assert list(module.OUTPUTS) == ["résultat 输出 🙂"]
    assert quoted(title) in module.__doc__
    assert all(line.isprintable() for line in text.split("\n"))
    computed = [graph[id].shown_name for launch in lower(graph).launches for id in launch.nodes]
    assert "two\nlines\tand a tab\r" in computed
    for name in (name for name in computed if len(name) < 80):
        assert quoted(name) in comments
        assert {line[:3] for line in cuda if quoted(name) in line} == {"// "}


@settings(max_examples=50)
@given(st.text(st.sampled_from("\"'\\\n\r\0N{u*/\u2028\u202e\ud800é🙂")))
@example('"""')
def test_a_quoted_name_reads_back_and_stays_inside_a_raw_string(name):
    assert ast.literal_eval(quoted(name)) == name
    assert ast.literal_eval(f'r"""{quoted(name)}\n"""') == f"{quoted(name)}\n"
    assert quoted(name).isprintable()


@pytest.mark.gpu
def test_parameters_carry_over_from_call_to_call_and_bad_inputs_are_named(tmp_path):
    module = imported(written(trace_of(COUNTER), tmp_path)[0])
    model = module.Model()
    sums = [value.tolist() for _ in range(2) for value in model({"x": [1, 1, 1]}).values()]
    assert sums == [[2, 3, 4], [3, 4, 5]]
    assert model.state()["total"].tolist() == [3, 4, 5]
    for inputs, message in [
        ({}, "'x' must be passed"),
        ({"x": [1]}, r"be float32\[3\]"),
        ({"y": 1}, "no 'y' among 'x'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model(inputs)


@pytest.mark.gpu
def test_made_up_values_are_gkviewers_and_bf16_needs_no_library(tmp_path, capsys):
    trace = trace_of("""
ids: i64[n] = Input()
table: bf16[7, 4] = Parameter()
scale: bf16[] = Input()
w: bf16[4, 2] = Const([[1, 0.1], [2, -3], [0.7, 5], [1e-3, 9]])
rows = Gather(table, ids, axis=0)
Output(rows, scale, MatMul(rows, w))""")
    path, message = written(trace, tmp_path)
    assert "for n=8" in message
    assert_results(results_of(path), run(trace.graph_at(), "gpu"), rtol=0, atol=0)
    printed = capsys.readouterr().out
    assert "Made-up values: 'ids', 'scale', 'table'" in printed
    assert "us a run" in printed
    assert list(imported(path).made_up_weights()) == ["table"]


def test_like_kernels_are_written_once(tmp_path):
    trace = trace_of(TWO_LAYERS)
    module = imported(written(trace, tmp_path)[0], with_cupy=False)
    ((_, source),) = module.KERNELS.values()
    launches = lower(trace.graph_at()).launches[1::2]
    assert source.endswith(launches[0].cuda.text)
    assert [(each.grid, each.threads) for each in module.LAUNCHES[1::2]] == [(e.grid, e.threads) for e in launches]


@pytest.mark.gpu
def test_kernels_and_products_are_set_up_as_the_gpu_device_sets_them_up(nvrtc, tmp_path):
    module = imported(written(trace_of(TWO_LAYERS), tmp_path)[0])
    cuda = module.cupy.cuda
    with (
        mock.patch.object(cuda.nvrtc, "compileProgram", wraps=cuda.nvrtc.compileProgram) as compile_program,
        mock.patch.object(cuda.cublas, "setMathMode", wraps=cuda.cublas.setMathMode) as set_math_mode,
    ):
        module.Model()
    options = [f"--gpu-architecture={open_device('gpu').architecture}", *nvrtc.OPTIONS]
    compile_program.assert_called_once_with(mock.ANY, options)
    set_math_mode.assert_called_once_with(mock.ANY, 16)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
def test_inline_numbers_are_exact(dtype, tmp_path):
    graph = graph_of(f"c: {dtype}[7] = Const([0.1, -0.0, 1e-7, 1e-40, inf, -inf, nan])\nOutput(c)")
    module = imported(written(optimize(graph), tmp_path)[0])
    (value,) = module.Model().weights.values()
    assert value.get().tobytes() == graph.of_op("Const")[0].attrs["value"].array().tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_large_weights_lie_beside_the_file_or_are_asked_for(dtype, tmp_path):
    graph = graph_of(f"w: {dtype}[200, 100] = Parameter()\nOutput(w)")
    (node,) = graph.of_op("Parameter")
    values = np.arange(20_000).reshape(200, 100) % 251
    graph.put(node.id, replace(node, attrs={"value": Tensor.of(values.astype(node.type.dtype.numpy))}))
    path, message = written(optimize(graph), tmp_path, with_weights=True)
    assert "to kernels.weights.npz" in message
    assert np.array_equal(imported(path).Model()()["w"], values)
    (tmp_path / "kernels.weights.npz").rename(tmp_path / "moved.npz")
    with pytest.raises(SystemExit, match=r"should be in .*kernels\.weights\.npz"):
        imported(path).main([])
    path, message = written(optimize(graph), tmp_path)
    assert "without 1 large weight" in message
    with pytest.raises(SystemExit, match="export again with --weights"):
        imported(path).main([])
    assert np.array_equal(results_of(path, "--weights", tmp_path / "moved.npz")["out/w"], values)
    assert results_of(path, "--made-up-weights")["out/w"].std() == pytest.approx(1, abs=0.05)


def test_the_file_says_if_its_random_values_repeat(tmp_path):
    traces = optimize(load(OWN["traps/random_twins"])), trace_of(COUNTER)
    docstrings = [imported(written(trace, tmp_path)[0], with_cupy=False).__doc__ for trace in traces]
    assert ["draw the same values" in docstring for docstring in docstrings] == [True, False]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (OWN["onnx/rnn_if_loop"], "is a loop, a branch or a call"),
        ("x: f32[2] = Input()\nOutput(AllReduce(x, ranks=4))", "runs on one GPU"),
        ("x: f32[2] = Input()\nOutput(AllReduce(x))", "runs on one GPU"),
        ("x: f32[2] = Input()\ny: f32[2] = Opaque(x)\nOutput(y)", "no implementation"),
        (SIZED_BY_A_VALUE, "size of y is known only in a run"),
    ],
)
def test_what_cannot_be_written_is_refused_and_leaves_no_file(source, message, tmp_path):
    with pytest.raises(GkError, match=message):
        written(trace_of(source) if isinstance(source, str) else optimize(load(source)), tmp_path)
    assert list(tmp_path.iterdir()) == []
