"""Several independent kernels in one launch, each on blocks of its own."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import TypeVar

from gkviewer.analysis.dataflow import Dataflow
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.codegen.cuda.emit import cuda_function
from gkviewer.codegen.plan import Unschedulable, plan_kernel
from gkviewer.codegen.schedule import Schedule, choose_schedule
from gkviewer.codegen.source import KernelSource, SourceLine

MAX_ARGUMENTS = 500
"""A kernel's parameters may take 4 KB on every CUDA version and GPU."""
Key = TypeVar("Key")


def sole_schedule(flow: Dataflow, members: Sequence[int]) -> Schedule | None:
    """The schedule of a group that runs as exactly one launch, and otherwise None."""
    try:
        schedules = choose_schedule(plan_kernel(flow, set(members)))
    except Unschedulable:
        return None
    return schedules[0] if len(schedules) == 1 else None


def in_launches(schedules: Mapping[Key, Schedule]) -> list[list[Key]]:
    """Independent schedules, in sets that one launch each can hold.

    Block sizes do not mix, because of barriers. Tiles stay alone, since the parts' shared memory would add up.
    """
    launches: list[list[Key]] = []
    filling: dict[int, tuple[list[Key], int]] = {}
    for key, schedule in schedules.items():
        if schedule.tiles:
            launches.append([key])
            continue
        launch, arguments = filling.get(schedule.threads, ([], 0))
        if not launch or arguments + len(schedule.buffers) > MAX_ARGUMENTS:
            launch = []
            arguments = 0
            launches.append(launch)
        launch.append(key)
        filling[schedule.threads] = launch, arguments + len(schedule.buffers)
    return launches


def parallel_source(parts: Sequence[tuple[Schedule, Sequence[int]]]) -> KernelSource:
    """One kernel that runs several schedules. Each comes with the positions of its buffers among the arguments."""
    functions, names = shared_code([cuda_function(schedule) for schedule, _ in parts])
    starts = [0, *accumulate(schedule.grid[0] for schedule, _ in parts)]
    types: dict[int, str] = {}
    calls: list[SourceLine] = []
    for (schedule, positions), name, start in zip(parts, names, starts, strict=False):
        for position, buffer in zip(positions, schedule.buffers, strict=True):
            types[position] = CUDA.stored_as(schedule.plan.buffers[buffer].dtype)
        arguments = [f"blockIdx.x - {start}" if start else "blockIdx.x", *(f"b{n}" for n in positions)]
        written = (schedule.plan.buffers[store.buffer].writes for store in schedule.plan.stores)
        calls.append(SourceLine(f"{name}({', '.join(arguments)});", tuple(id for id in written if id is not None)))
    parameters = [f"{types[position]}* b{position}" for position in range(len(types))]
    rows = ",\n    ".join(", ".join(parameters[start : start + 6]) for start in range(0, len(parameters), 6))
    head = f'extern "C" __global__ void __launch_bounds__({parts[0][0].threads}) kernel_parallel(\n    {rows}) {{'
    title = f"// {len(parts)} independent kernels in one launch, each on blocks of its own"
    lines = [
        *functions,
        *map(SourceLine, [title, *head.splitlines()]),
        *_dispatch(calls, starts, "  "),
        SourceLine("}"),
    ]
    return KernelSource.of("kernel_parallel", lines, CUDA)


def shared_code(functions: Sequence[Sequence[SourceLine]]) -> tuple[list[SourceLine], list[str]]:
    """Each distinct function once, with the nodes of all its uses, and the name that each of `functions` now has.

    Schedules of one shape share their code, so that hundreds of identical updates compile as one.
    """
    uses: dict[tuple[str, ...], list[Sequence[SourceLine]]] = {}
    texts = [tuple(line.text for line in function) for function in functions]
    for text, function in zip(texts, functions, strict=True):
        uses.setdefault(text, []).append(function)
    names = {text: f"part{number}" for number, text in enumerate(uses)}
    lines: list[SourceLine] = []
    for text, alike in uses.items():
        for same in zip(*alike, strict=True):
            renamed = re.sub(r"(?<=void )\w+(?=\()", names[text], same[0].text)
            lines.append(SourceLine(renamed, tuple(id for line in same for id in line.nodes)))
        lines.append(SourceLine(""))
    return lines, [names[text] for text in texts]


def _dispatch(calls: Sequence[SourceLine], starts: Sequence[int], indent: str) -> Iterator[SourceLine]:
    """A binary search, so that a block finds its part among hundreds in a few tests."""
    if len(calls) <= 4:
        for number, call in enumerate(calls, 1):
            test = f"if (blockIdx.x < {starts[number]}) " if number < len(calls) else ""
            otherwise = "else " if number > 1 else ""
            yield SourceLine(f"{indent}{otherwise}{test}{call.text}", call.nodes)
        return
    half = len(calls) // 2
    yield SourceLine(f"{indent}if (blockIdx.x < {starts[half]}) {{")
    yield from _dispatch(calls[:half], starts, f"{indent}  ")
    yield SourceLine(f"{indent}}} else {{")
    yield from _dispatch(calls[half:], starts[half:], f"{indent}  ")
    yield SourceLine(f"{indent}}}")
