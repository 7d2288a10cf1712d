"""Measuring the figures that the cost model needs to estimate times on this card."""

from collections.abc import Sequence
from dataclasses import replace

from gkviewer.codegen.cost import DeviceRates, instruction_count, reference_rates
from gkviewer.formats.gk.reader import parse
from gkviewer.ir.types import DType
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.program import KernelLaunch, Launch
from gkviewer.runtime.program_backend import ProgramBackend
from gkviewer.runtime.run import build
from gkviewer.runtime.timing import median_us
from gkviewer.selftest.cases import FLOATS, matmul_case
from gkviewer.selftest.results import Check

_TINY_LAUNCHES = 64
_ROUNDS_OF_ARITHMETIC = 16


def fit_rates(device: ProgramBackend, elements: int, copy_bytes_per_s: float, checks: Sequence[Check]) -> DeviceRates:
    """Measures each rate on work that it alone limits. The matmuls have been timed already, among `checks`."""
    flops_per_s = {check.name: check.flops_per_s for check in checks if check.flops_per_s}
    matmul_rates = {dtype: flops_per_s[matmul_case(dtype, elements).name] / 1e6 for dtype in FLOATS}
    unaligned = flops_per_s[matmul_case(DType.F16, elements, odd=True).name] / 1e6
    return replace(
        reference_rates(),
        launch_us=_launch_us(device),
        bytes_per_us=copy_bytes_per_s / 1e6,
        instructions_per_us=_instructions_per_us(device, elements),
        product_flops_per_us=matmul_rates,
        unaligned_slowdown=max(1, matmul_rates[DType.F16] / unaligned),
    )


def _launch_us(device: ProgramBackend) -> float:
    lines = ["x0: f32[256] = Input()"]
    lines += [f"x{number + 1} = Neg(x{number})" for number in range(_TINY_LAUNCHES)]
    time_us, launches = _timed([*lines, f"Output(x{_TINY_LAUNCHES})"], device)
    return time_us / len(launches)


def _instructions_per_us(device: ProgramBackend, elements: int) -> float:
    lines = [f"x0: f32[{elements // 4}] = Input()"]
    for number in range(_ROUNDS_OF_ARITHMETIC):
        lines.append(f"y{number} = Mul(x{number}, 1.5, kernel='all')")
        lines.append(f"x{number + 1} = Tanh(y{number}, kernel='all')")
    time_us, launches = _timed([*lines, f"Output(x{_ROUNDS_OF_ARITHMETIC})"], device)
    return sum(instruction_count(launch.schedule) for launch in launches if isinstance(launch, KernelLaunch)) / time_us


def _timed(lines: list[str], device: ProgramBackend) -> tuple[float, list[Launch]]:
    graph = parse("\n".join(lines))
    built = build(graph, prepare_feeds(graph), device)
    ((program, _),) = built.programs
    return median_us(built.executable), program.launches
