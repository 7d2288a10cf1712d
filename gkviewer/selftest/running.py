"""Running the self-test's cases, and judging their values."""

import time
from collections.abc import Mapping

import numpy as np

from gkviewer.backends.registry import open_device, why_passed_over
from gkviewer.formats.gk.reader import parse
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array, DType, as_tensor
from gkviewer.passes.pipeline import choose_passes, run_pipeline
from gkviewer.runtime.backend import DeviceUnavailable
from gkviewer.runtime.bandwidth import copy_bandwidth
from gkviewer.runtime.calibration import Calibration, save_calibration
from gkviewer.runtime.config import AUTO
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.program import GemmLaunch, RoutineLaunch
from gkviewer.runtime.program_backend import ProgramBackend
from gkviewer.runtime.run import build, interpreted
from gkviewer.runtime.timing import median_us
from gkviewer.selftest.calibration import fit_rates
from gkviewer.selftest.cases import Case, all_cases
from gkviewer.selftest.results import Check, SelfTest, SelfTestReport
from gkviewer.support.errors import GkError
from gkviewer.support.version import now
from gkviewer.trace.trace import Options

MIN_ELEMENTS = 2**16
MAX_ELEMENTS = 2**23
_ULPS_IN_16_BITS = 4
_ULPS = 256
"""Above what summing thousands of terms in another order costs, and far below the error of TF32."""


def run_selftest(report: SelfTestReport, device_name: str = AUTO) -> SelfTest:
    """Runs every case on a device. On a GPU that passes, it also fits the cost model's rates, and saves them."""
    start = time.monotonic()
    device = open_device(device_name)
    if not isinstance(device, ProgramBackend):
        raise GkError(f"the self-test checks gkviewer's own kernels, which the {device.name} device does not run")
    passed_over = why_passed_over(device) if device_name == AUTO else ""
    notes = [passed_over] if passed_over else []
    report("Measuring a copy")
    try:
        bandwidth = copy_bandwidth(device)
        checks = []
    except GkError as error:
        bandwidth = None
        checks = [Check("copy", "Memory", ok=False, problem=str(error))]
    elements = _large_size(device)
    cases = [(group, case) for group, members in all_cases(elements).items() for case in members]
    for number, (group, case) in enumerate(cases, 1):
        if not _still_works(device.name):
            notes.append(f"The last {len(cases) - number + 1} checks were not run, since the device works no more.")
            break
        report(f"Check {number} of {len(cases)}: {case.name}")
        try:
            checks.append(_check(case, group, device, bandwidth))
        except GkError as error:
            checks.append(Check(case.name, group, ok=False, problem=str(error)))
        report(checks[-1])
    calibration = None
    if device.name == "gpu" and bandwidth and all(check.ok for check in checks):
        report("Fitting the cost model")
        try:
            fitted = Calibration(device.hardware, now(), fit_rates(device, elements, bandwidth, checks))
            save_calibration(fitted)
        except GkError as error:
            notes.append(f"The cost model was not fitted: {error}.")
        else:
            calibration = fitted
    return SelfTest(device.name, device.hardware, bandwidth, checks, calibration, notes, time.monotonic() - start)


def _still_works(device_name: str) -> bool:
    """After a kernel's fault, CUDA refuses all work in this process."""
    try:
        open_device(device_name)
    except DeviceUnavailable:
        return False
    return True


def _large_size(device: ProgramBackend) -> int:
    """Elements: enough that a kernel's time is not its launch, and few enough that NumPy soon has the answer."""
    power_of_two = 1 << (device.beyond_cache_bytes // 32 - 1).bit_length()
    return min(max(power_of_two, MIN_ELEMENTS), MAX_ELEMENTS)


def _check(case: Case, group: str, device: ProgramBackend, bandwidth: float | None) -> Check:
    graph = parse(case.text)
    inputs = _inputs(case, graph)
    feeds = prepare_feeds(graph, inputs)
    fused = run_pipeline(graph, Options(choose_passes(None, (), case.without))).graph_at()
    built = build(fused, feeds, device)
    results = built.run()
    # Each of the small cases' results is one operator's, and a Cast's rounding is part of its meaning.
    problem = _first_problem(results, interpreted(graph, feeds).interpret(float64=case.bound_by is not None))
    launches = [launch for program, _ in built.programs for launch in program.launches]
    if problem or case.bound_by is None:
        return Check(case.name, group, not problem, problem, len(launches))
    time_us = median_us(built.executable)
    if case.bound_by == "arithmetic":
        flops = sum(launch.flops for launch in launches if isinstance(launch, GemmLaunch | RoutineLaunch))
        return Check(case.name, group, True, "", len(launches), time_us, flops_per_s=flops / time_us * 1e6)
    nbytes = sum(array.nbytes for array in (*inputs.values(), *results.values()))
    share = nbytes / time_us * 1e6 / bandwidth if bandwidth else None
    return Check(case.name, group, True, "", len(launches), time_us, bandwidth_share=share)


def _inputs(case: Case, graph: Graph) -> dict[str, Array]:
    numbers = np.random.default_rng(0)
    inputs = dict(case.given)
    for node in (*graph.of_op("Input"), *graph.of_op("Parameter")):
        type_ = as_tensor(node.type)
        if node.name in inputs:
            continue
        values: Array
        if case.whole_numbers:
            values = numbers.integers(-4, 5, type_.dims, np.int8)
        elif type_.dtype.is_float:
            values = numbers.standard_normal(type_.dims, np.float32)
        elif type_.dtype is DType.BOOL:
            values = numbers.integers(0, 2, type_.dims, np.uint8)
        else:
            values = np.frombuffer(numbers.bytes(type_.nbytes), type_.dtype.numpy).reshape(type_.dims)
        inputs[node.name] = values.astype(type_.dtype.numpy, copy=False)
    return inputs


def _first_problem(results: Mapping[str, Array], expected: Mapping[str, Array]) -> str:
    for (name, actual), wanted in zip(results.items(), expected.values(), strict=True):
        if actual.shape != wanted.shape:
            return f"{name} has the shape {list(actual.shape)}, and NumPy's has {list(wanted.shape)}"
        wrong = np.flatnonzero(~_agrees(actual, wanted))
        if wrong.size:
            at = wrong[0]
            return (
                f"{wrong.size:,} of the {actual.size:,} values of {name} are wrong: "
                f"number {at:,} is {actual.flat[at]}, and NumPy gives {wanted.flat[at]}"
            )
    return ""


def _agrees(actual: Array, wanted: Array) -> Array:
    """Whether each element is right. A float may be some ulps off: its own or, as sums cancel, a typical one's."""
    dtype = DType.of(actual.dtype)
    if not dtype.is_float:
        return np.asarray(actual == wanted)
    with np.errstate(all="ignore"):
        actual = actual.astype(np.float64)
        wanted = wanted.astype(np.float64, copy=False)
        sample = np.abs(wanted.reshape(-1)[:4096])
        typical = np.median(sample[np.isfinite(sample)]) if np.isfinite(sample).any() else 0
        tolerance = dtype.epsilon * (_ULPS_IN_16_BITS if dtype.itemsize == 2 else _ULPS)
        spacing = dtype.normal_range[0] * dtype.epsilon
        return np.isclose(actual, wanted, tolerance, max(tolerance * typical, spacing), equal_nan=True)
