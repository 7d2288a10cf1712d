"""Each way of sharing work among threads is chosen where it should be, and gives NumPy's values."""

import itertools
import os

import numpy as np
import pytest

from gkviewer.backends.cpu import thread_pool
from gkviewer.codegen import axes, cost, schedule
from gkviewer.codegen.c import emit as c
from gkviewer.codegen.c import loops
from gkviewer.codegen.cuda import emit as cuda
from gkviewer.fusion import recompute
from gkviewer.ir.types import DType
from gkviewer.runtime import program_builder
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.program import KernelLaunch
from tests.support import assert_results, graph_of, rules_applied, run, trace_of
from tests.support_random import AWKWARD, RandomGraph, softmax


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@pytest.fixture
def small_card(monkeypatch):
    """One block fills it, so that the cost model leaves a test's few rows in one kernel."""
    monkeypatch.setattr(cost, "MULTIPROCESSORS", 1)


def schedules_of(graph):
    return [launch.schedule for launch in lower(graph).launches]


@pytest.mark.parametrize(("size", "lanes"), [(1, 1), (3, 2), (1024, 4), (1027, 4)])
def test_elementwise_work_goes_in_packs_with_a_tail(size, lanes, device):
    graph, x = trace_of(f"x: f32[{size}] = Input()\ny = Tanh(Mul(x, 3.0))\nOutput(y)").graph_at(), normal(size)
    assert [(schedule.kind, schedule.lanes) for schedule in schedules_of(graph)] == [("flat", lanes)]
    assert_results(run(graph, device, {"x": x}), {"out/y": np.tanh(3.0 * x.astype(float))})


@pytest.mark.parametrize(
    ("shape", "axis", "chosen"),
    [
        pytest.param((37, 9), 1, ("row", 1, True), id="one thread"),
        pytest.param((37, 6), 1, ("row", 4, True), id="part of a warp"),
        pytest.param((7, 128), 1, ("row", 32, True), id="one warp"),
        pytest.param((3, 1001), 1, ("row", 512, True), id="several warps, odd length"),
        pytest.param((2, 20000), 1, ("row", 512, False), id="looping"),
        pytest.param((5, 132), 0, ("column", 1, True), id="short column"),
        pytest.param((50, 132), 0, ("column", 32, True), id="column"),
        pytest.param((2, 1100, 17), 1, ("column", 32, False), id="middle axis, looping"),
    ],
)
@pytest.mark.usefixtures("small_card")
def test_softmax_is_one_kernel(shape, axis, chosen, device):
    graph = trace_of(f"x: f32{list(shape)} = Input()\ny = Softmax(x, axes=[{axis}])\nOutput(y)").graph_at()
    assert [(schedule.kind, schedule.threads_per_row, schedule.holds_row) for schedule in schedules_of(graph)] == [
        chosen
    ]
    x = normal(*shape)
    assert_results(run(graph, device, {"x": x}), {"out/y": softmax(x.astype(float), axis)}, atol=0)


@pytest.mark.parametrize(("shape", "axis", "kind"), [((2, 70001), 1, "row"), ((3000, 36), 0, "column")])
def test_few_long_rows_are_reduced_in_two_stages(shape, axis, kind, device):
    graph = trace_of(f"""
        x: f32{list(shape)} = Input()
        y = Square(x)
        mean = ReduceMean(y, axes=[{axis}])
        top = ReduceMax(y, axes=[{axis}])
        Output(y, mean, top)
    """).graph_at()
    first, second = schedules_of(graph)
    assert (first.kind, first.slices > 1, second.slices) == (kind, True, 1)
    x = normal(*shape)
    y = x.astype(float) ** 2
    assert_results(run(graph, device, {"x": x}), {"out/y": y, "out/mean": y.mean(axis), "out/top": y.max(axis)})


@pytest.mark.parametrize(
    ("shape", "new", "oracle", "copies"),
    [
        ((5, 9), "Mul(old, 2.0)", lambda p: p * 2, 0),
        ((2, 20000), "Softmax(old)", lambda p: softmax(p, 1), 0),
        ((3,), "ReduceSum(Mul(ExpandDims(old, axes=[1]), ones), axes=[1])", lambda p: p * 300, 0),
        ((40, 40), "Transpose(old, perm=[1, 0])", lambda p: p.T, 1),
        ((600,), "Sub(old, Slice(old, starts=[0], ends=[1]))", lambda p: p - p[0], 1),
    ],
)
@pytest.mark.usefixtures("small_card")
def test_a_parameter_is_updated_in_place_unless_other_threads_read_it(shape, new, oracle, copies, device):
    graph = trace_of(f"""
        p: f32{list(shape)} = Parameter()
        ones: f32[300] = Const(1.0)
        u = Token()
        old = Load(p, u)
        Output(UpdateState(u, Assign(p, {new}, UpdateState(u, old))))
    """).graph_at()
    assert [launch.title.startswith("copy of p") for launch in lower(graph).launches] == [True] * copies + [False]
    p = normal(*shape)
    assert_results(run(graph, device, {"p": p}), {"state/p": oracle(p.astype(float))})


@pytest.mark.parametrize("step", [0, "last"])
def test_an_old_value_is_copied_aside_for_those_who_read_it_late(step, device):
    graph = trace_of("""
        p: f32[2] = Parameter([1, 2])
        q: f32[2] = Parameter([3, 4])
        u = Token()
        old_p = Load(p, u)
        old_q = Load(q, u)
        read = UpdateState(u, old_p, old_q)
        swapped = UpdateState(read, Assign(p, old_q, read), Assign(q, old_p, read))
        change = Sub(Load(p, swapped), old_p)
        Output(old_p, change)
    """).graph_at(step)
    expected = {"out/old_p": [1, 2], "out/change": [2, 2], "state/p": [3, 4], "state/q": [1, 2]}
    assert_results(run(graph, device), expected)


@pytest.mark.parametrize("step", [0, "last"])
def test_empty_tensors(step, device):
    graph = trace_of("""
        x: f32[0, 3] = Input()
        w: f32[3, 2] = Input()
        p: f32[0, 3] = Parameter()
        u = Token()
        soft = Softmax(Tile(Transpose(Exp(x), perm=[1, 0]), repeats=[2, 2]))
        total = Add(ReduceSum(x, axes=[0]), 1.0)
        top = ReduceMax(x, axes=[0])
        mean = ReduceMean(x)
        rows = MatMul(x, w)
        gram = MatMul(x, x, transpose_a=True)
        none = Mul(Slice(w, starts=[2], ends=[2]), ReduceSum(w, axes=[0]))
        Output(soft, total, top, mean, rows, gram, none, UpdateState(u, AssignAdd(p, x, u)))
    """).graph_at(step)
    shapes = {"out/soft": (6, 0), "out/rows": (0, 2), "out/gram": (3, 3), "out/none": (0, 2), "state/p": (0, 3)}
    expected = {"out/total": [1] * 3, "out/top": [-np.inf] * 3, "out/mean": np.nan}
    assert_results(run(graph, device), expected | {name: np.zeros(shape) for name, shape in shapes.items()})


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16, DType.F32, DType.F64, DType.I32])
def test_matrix_products_batched_broadcast_and_transposed(dtype, device):
    batches = [((), ()), ((2,), (2,)), ((2,), ()), ((1,), (3,)), ((2, 1), (3,))]
    cases = [(*batch, flips >> 1 & 1, flips & 1) for batch in batches for flips in range(4)]
    numbers, lines, inputs, expected = np.random.default_rng(0), [], {}, {}
    for n, (batch_a, batch_b, flip_a, flip_b) in enumerate(cases if dtype.is_float else cases[::3]):
        a, b = numbers.integers(-4, 5, (*batch_a, 3, 5)), numbers.integers(-4, 5, (*batch_b, 5, 7))
        expected[f"out/c{n}"] = a @ b
        for name, x in ((f"a{n}", a.mT if flip_a else a), (f"b{n}", b.mT if flip_b else b)):
            inputs[name] = x
            lines.append(f"{name}: {dtype}{list(x.shape)} = Input()")
        lines.append(f"c{n} = MatMul(a{n}, b{n}, transpose_a={bool(flip_a)}, transpose_b={bool(flip_b)})")
    lines.append(f"Output({', '.join(name.removeprefix('out/') for name in expected)})")
    assert_results(run(graph_of("\n".join(lines)), device, inputs), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("dtype", "shape", "perm", "lanes"),
    [
        ("f32", (128, 160), (1, 0), 4),
        ("f32", (131, 133), (1, 0), 1),
        pytest.param("f32", (67, 256), (1, 0), 1, id="rows that conflict in the cache"),
        pytest.param("f16", (40, 2, 512), (1, 2, 0), 8, id="narrow rows that conflict in the cache"),
        ("f16", (3, 72, 104), (0, 2, 1), 8),
        ("f64", (34, 5, 3, 38), (3, 1, 2, 0), 2),
        ("u8", (2, 100, 99), (2, 0, 1), 1),
    ],
)
def test_a_transpose_goes_in_tiles_with_its_neighbours(dtype, shape, perm, lanes, device):
    turned = [shape[axis] for axis in perm]
    graph = trace_of(f"""
        x: {dtype}{list(shape)} = Input()
        y: {dtype}{turned} = Input()
        z = Add(Transpose(Square(x), perm={list(perm)}), y)
        Output(z)
    """).graph_at()
    assert [(schedule.kind, schedule.lanes) for schedule in schedules_of(graph)] == [("tile", lanes)]
    x, y = (np.random.default_rng(0).integers(0, 11, dims) for dims in (shape, turned))
    assert_results(run(graph, device, {"x": x, "y": y}), {"out/z": (x**2).transpose(perm) + y}, rtol=0, atol=0)


def test_heads_that_are_transposed_and_repeated_need_no_division_for_each_element():
    graph = trace_of("""
        x: f32[3, 7, 2, 32] = Input()
        z = BroadcastTo(Reshape(Transpose(x, perm=[0, 2, 1, 3]), shape=[3, 2, 1, 7, 32]), shape=[3, 2, 2, 7, 32])
        Output(z)
    """).graph_at()
    (chosen,) = schedules_of(graph)
    assert [axis.size for axis in loops.loop_nest_of(chosen).rows] == [3, 2, 2, 7, 32]
    x = normal(3, 7, 2, 32)
    assert_results(run(graph, "cpu", {"x": x}), {"out/z": x.transpose(0, 2, 1, 3)[:, :, None].repeat(2, 2)}, 0, 0)


def test_a_transposed_part_of_a_concat_is_read_only_for_its_own_rows():
    graph = trace_of("""
        x: f32[5, 70] = Input()
        y: f32[70, 9] = Input()
        z = Abs(Concat(x, Transpose(y, perm=[1, 0]), Neg(x), Transpose(Neg(y), perm=[1, 0]), axis=0))
        Output(z)
    """).graph_at()
    (chosen,) = schedules_of(graph)
    assert "if (less_" in c.c_source(chosen).code
    x, y = normal(5, 70), normal(70, 9)
    assert_results(run(graph, "cpu", {"x": x, "y": y}), {"out/z": np.abs(np.concatenate([x, y.T, x, y.T]))}, 0, 0)


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16])
@pytest.mark.parametrize("axis", [0, 1])
def test_narrow_floats_accumulate_in_f32(dtype, axis, device):
    shape = [6000, 6000]
    shape[1 - axis] = 2
    graph = graph_of(f"x: {dtype}{shape} = Input()\ny = ReduceSum(x, axes=[{axis}])\nOutput(y)")
    assert_results(run(graph, device, {"x": np.ones(shape)}), {"out/y": [6000, 6000]}, rtol=2**-8)


def test_odd_rows_with_broadcasts_and_unaligned_views(device, monkeypatch):
    monkeypatch.setattr(schedule, "ENOUGH_BLOCKS", 1)
    graph = trace_of(
        """
        x: f16[19, 301] = Input()
        wide: f16[20, 304] = Input()
        bias: f16[301] = Input()
        gain: f16[19, 1] = Input()
        y = Mul(Add(x, bias), gain)
        z = Neg(Slice(wide, starts=[1, 3], ends=[20, 304]))
        Output(y, z)
    """,
        without=["parallel-fusion"],
    ).graph_at()
    assert [schedule.packs_per_thread for schedule in schedules_of(graph)] == [2, 2]
    shapes = {"x": (19, 301), "wide": (20, 304), "bias": (301,), "gain": (19, 1)}
    given = {name: np.random.default_rng(1).integers(-9, 9, shape) for name, shape in shapes.items()}
    expected = {"out/y": (given["x"] + given["bias"]) * given["gain"], "out/z": -given["wide"][1:, 3:]}
    assert_results(run(graph, device, given), expected, rtol=0, atol=0)


TUNINGS = {
    "as shipped": {},
    "never cut": {(cost, "MULTIPROCESSORS"): 1, (cost, "BYTES_PER_US"): 1e12, (cost, "INSTRUCTIONS_PER_US"): 1e12},
    "as if large": {
        (schedule, "ENOUGH_BLOCKS"): 2,
        (schedule, "MIN_TILED_ELEMENTS"): 4,
        (axes, "MIN_TILE_EDGE"): 2,
        (cuda, "_LEAST_ODD_ROW"): 9,
        (program_builder, "CACHE_BYTES"): 0,
        (loops, "TASK_ELEMENTS"): 24,
        (thread_pool, "MIN_SHARED_BYTES"): 1,
        (cost, "BYTES_PER_US"): 1,
        (cost, "MULTIPROCESSORS"): 1,
        (recompute, "MIN_BYTES"): 0,
    },
    "long rows": {
        (schedule, "MIN_ITERATIONS"): 1,
        (schedule, "REGISTER_ELEMENTS"): 2,
        (schedule, "MAX_ROW_THREADS"): 32,
        (schedule, "BLOCK_THREADS"): 64,
        (cost, "MULTIPROCESSORS"): 1,
        (c, "HELD_BYTES"): 0,
        (c, "MAX_TERMS_IN_F32"): 2,
    },
}
"""The thresholds moved, so that graphs small enough to emulate meet every schedule."""
SEEDS = range(int(os.environ.get("GKVIEWER_TEST_SEEDS", 6)))


def tune(monkeypatch, tuning):
    for (module, name), value in TUNINGS[tuning].items():
        monkeypatch.setattr(module, name, value)


class ReducingGraph(RandomGraph):
    _trivial = _depend = _duplicate = RandomGraph._reduce


def random_case(seed, tuning):
    seed = seed * len(TUNINGS) + list(TUNINGS).index(tuning)
    return ReducingGraph(seed, sizes=(5, 8, 33, 132)) if tuning == "long rows" else RandomGraph(seed, sizes=AWKWARD)


@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_fused_groups(seed, tuning, device, monkeypatch):
    tune(monkeypatch, tuning)
    case = random_case(seed, tuning)
    trace = trace_of(case.text)
    assert trace.problems == []
    assert_results(run(trace.graph_at(), device, case.inputs), case.expected, 1e-3, 1e-3)


def test_the_random_groups_meet_every_schedule(monkeypatch):
    met = set()
    for tuning, seed in itertools.product(TUNINGS, SEEDS):
        with monkeypatch.context() as patched:
            tune(patched, tuning)
            trace = trace_of(random_case(seed, tuning).text)
            met |= set(rules_applied(trace))
            launches = [part for one in lower(trace.graph_at()).launches for part in getattr(one, "parts", [one])]
            for chosen in (launch.schedule for launch in launches if isinstance(launch, KernelLaunch)):
                met |= {
                    (chosen.kind, "whole" if chosen.holds_row else "looping"),
                    (chosen.kind, chosen.slices > 1),
                }
                met |= {("packs_per_thread", chosen.packs_per_thread), ("backwards", chosen.backwards)}
    reducing = {(kind, form) for kind in ("row", "column") for form in ("whole", "looping", True)}
    assert met >= {
        *reducing,
        ("tile", "whole"),
        ("packs_per_thread", 2),
        ("backwards", True),
        "recompute-producer",
        "share-launch",
    }
