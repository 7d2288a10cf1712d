"""Running totals and combining scatters are shared among many threads, and give NumPy's values on every run."""

import numpy as np
import pytest

from gkviewer.codegen.templates import scan, scatter, sort
from gkviewer.ir.types import DType
from gkviewer.runtime.lowering import lower
from tests.support import assert_results, graph_of, run, trace_of

UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def running_total(x, axis, exclusive, reverse):
    ordered = np.flip(x, axis) if reverse else x
    totals = np.cumsum(ordered, axis) - (ordered if exclusive else 0)
    return np.flip(totals, axis) if reverse else totals


@pytest.mark.parametrize(
    ("dtype", "shape", "axis", "launches"),
    [
        pytest.param("f32", (70, 5), 1, 1, id="a thread for each row"),
        pytest.param("f64", (9, 301), -1, 1, id="a warp for each row"),
        pytest.param("i32", (2, 9001), 1, 3, id="long rows"),
        pytest.param("f16", (2, 300, 3), 1, 3, id="long columns"),
        pytest.param("i8", (2500, 2), 0, 5, id="the sums are cut too, and wrap"),
    ],
)
@pytest.mark.parametrize(("exclusive", "reverse"), [(False, False), (True, True)])
def test_running_totals(dtype, shape, axis, launches, exclusive, reverse, device):
    call = f"CumSum(x, axis={axis}, exclusive={exclusive}, reverse={reverse})"
    graph = graph_of(f"x: {dtype}{list(shape)} = Input()\ny = {call}\nOutput(y)")
    x = np.random.default_rng(0).integers(-3, 5, shape)
    assert len(lower(graph).launches) == launches
    expected = running_total(x, axis, exclusive, reverse).astype(DType(dtype).numpy)
    assert_results(run(graph, device, {"x": x}), {"out/y": expected}, rtol=0, atol=0)


def test_an_infinity_spoils_only_the_totals_after_it(device):
    x = np.ones(5000)
    x[4321] = np.inf
    graph = graph_of("x: f32[5000] = Input()\ny = CumSum(x, axis=0, exclusive=True)\nOutput(y)")
    expected = np.where(np.arange(5000) > 4321, np.inf, np.arange(5000))
    assert_results(run(graph, device, {"x": x}), {"out/y": expected}, rtol=0, atol=0)


def scatter_graph(dtype, height, width, count, reduction="add", index="i64"):
    return graph_of(f"""
        table: {dtype}[{height}, {width}] = Input()
        rows: {index}[{count}] = Input()
        updates: {dtype}[{count}, {width}] = Input()
        y = ScatterRows(table, rows, updates, reduction="{reduction}")
        Output(y)
    """)


@pytest.mark.parametrize(
    ("dtype", "height", "width", "count", "reduction"),
    [
        pytest.param("f32", 5, 300, 40, "add", id="too few to sort"),
        pytest.param("f32", 1, 2, 100, "add", id="one row"),
        pytest.param("i32", 700, 3, 1001, "add", id="two digits"),
        pytest.param("f64", 70000, 1, 600, "max", id="three digits"),
        pytest.param("i64", 9, 2, 300, "mul", id="a product that wraps"),
        pytest.param("u8", 200, 5, 300, "min", id="bytes"),
    ],
)
def test_scatters_that_combine(dtype, height, width, count, reduction, device, monkeypatch):
    monkeypatch.setattr(scatter, "CHUNK", 8)
    numbers = np.random.default_rng(0)
    table = numbers.integers(1, 9, (height, width)).astype(DType(dtype).numpy)
    updates = numbers.integers(1, 9, (count, width)).astype(table.dtype)
    rows = np.where(numbers.random(count) < 0.4, height // 2, numbers.integers(-height, height, count))
    graph = scatter_graph(dtype, height, width, count, reduction)
    result = run(graph, device, {"table": table, "rows": rows, "updates": updates})["out/y"]
    expected = table.copy()
    UFUNCS[reduction].at(expected, rows, updates)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(("dtype", "count"), [("f16", 20), ("bool", 100), ("f32", 3000)])
def test_the_last_update_of_a_row_stays(dtype, count, device):
    numbers = np.random.default_rng(0)
    rows = numbers.integers(0, 7, count)
    updates = numbers.integers(0, 2 if dtype == "bool" else 99, (count, 33))
    expected = np.ones((9, 33))
    inputs = {"table": expected.copy(), "rows": rows, "updates": updates}
    for row, update in zip(rows, updates, strict=True):
        expected[row] = update
    assert_results(run(scatter_graph(dtype, 9, 33, count, "none"), device, inputs), {"out/y": expected}, 0, 0)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_16_bit_updates_are_summed_in_f32(dtype, device):
    inputs = {"table": np.zeros((2, 2)), "rows": np.ones(4096, np.int32), "updates": np.ones((4096, 2))}
    results = run(scatter_graph(dtype, 2, 2, 4096, index="i32"), device, inputs)
    assert_results(results, {"out/y": [[0, 0], [4096, 4096]]}, rtol=0, atol=0)


def test_the_sort_is_stable_across_segments(device, monkeypatch):
    """With one chunk for all, each row's updates are added in their own order, whose rounding is NumPy's."""
    monkeypatch.setattr(scatter, "CHUNK", 4096)
    monkeypatch.setattr(sort, "MAX_DIGIT_BITS", 2)
    numbers = np.random.default_rng(1)
    rows = numbers.integers(0, 13, 1500)
    updates = (numbers.standard_normal((1500, 1)) * 10.0 ** numbers.integers(-4, 4, (1500, 1))).astype(np.float32)
    expected = np.zeros((13, 1), np.float32)
    inputs = {"table": expected.copy(), "rows": rows, "updates": updates}
    np.add.at(expected, rows, updates)
    np.testing.assert_array_equal(run(scatter_graph("f32", 13, 1, 1500), device, inputs)["out/y"], expected)


@pytest.mark.parametrize(
    "text",
    [
        "x: f32[16000000] = Input()\nOutput(CumSum(x, axis=0))",
        "x: f32[1000000, 8] = Input()\nOutput(CumSum(x, axis=0))",
        """
        t: f32[100000, 64] = Input()
        i: i64[500000, 64] = Input()
        u: f32[500000, 64] = Input()
        Output(ScatterElements(t, i, u, reduction="add"))""",
    ],
)
def test_no_thread_of_a_large_job_has_a_long_way_to_go(text):
    launches = [launch for launch in lower(trace_of(text).graph_at()).launches if hasattr(launch, "kernel")]
    assert max(launch.kernel.steps for launch in launches) <= 256
    assert max(launch.kernel.gpu.count for launch in launches) >= scan.ENOUGH_THREADS // 2


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["gpu"], indirect=True)
def test_results_repeat_bit_for_bit(device):
    graph = graph_of("""
        table: f32[300, 16] = Input()
        rows: i64[6000] = Input()
        updates: f32[6000, 16] = Input()
        Output(ScatterRows(table, rows, updates, reduction="add"), CumSum(Reshape(updates, shape=[96000]), axis=0))
    """)
    first = run(graph, device)
    assert_results(first, run(graph), rtol=1e-3, atol=1e-2)
    for _ in range(3):
        assert_results(run(graph, device), first, rtol=0, atol=0)
