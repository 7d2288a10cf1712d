"""Several independent kernels in one launch, each on blocks of its own."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import TypeVar

from gkviewer.kernels.c_syntax import STORED_AS
from gkviewer.kernels.cuda import Source, cuda_function
from gkviewer.kernels.cuda_support import with_support
from gkviewer.kernels.plan import Misfit, plan_kernel
from gkviewer.kernels.schedule import Stage, schedule
from gkviewer.ops.dataflow import Dataflow

MAX_ARGUMENTS = 500
"""A kernel's parameters may take 4 KB on every CUDA version and card."""
Key = TypeVar("Key")


def sole_stage(flow: Dataflow, members: Sequence[int]) -> Stage | None:
    """None for a group that takes several launches, or none."""
    try:
        stages = schedule(plan_kernel(flow, set(members)))
    except Misfit:
        return None
    return stages[0] if len(stages) == 1 else None


def in_launches(stages: Mapping[Key, Stage]) -> list[list[Key]]:
    """Independent stages, in sets that one launch each can hold. Block sizes do not mix, because of barriers."""
    launches: list[list[Key]] = []
    filling: dict[int, tuple[list[Key], int]] = {}
    for key, stage in stages.items():
        launch, arguments = filling.get(stage.threads, ([], 0))
        if not launch or arguments + len(stage.buffers) > MAX_ARGUMENTS:
            launch, arguments = [], 0
            launches.append(launch)
        launch.append(key)
        filling[stage.threads] = launch, arguments + len(stage.buffers)
    return launches


def parallel_source(parts: Sequence[tuple[Stage, Sequence[int]]]) -> Source:
    """Each stage comes with the positions of its buffers among the launch's arguments."""
    functions: dict[str, str] = {}
    types: dict[int, str] = {}
    calls: list[str] = []
    for (stage, positions), end in zip(parts, accumulate(stage.grid[0] for stage, _ in parts), strict=True):
        # Stages of one shape share their code, so that hundreds of like updates compile as one.
        name = functions.setdefault(cuda_function(stage), f"part{len(functions)}")
        for position, buffer in zip(positions, stage.buffers, strict=True):
            types[position] = STORED_AS[stage.plan.buffers[buffer].dtype]
        block = f"blockIdx.x - {end - stage.grid[0]}" if calls else "blockIdx.x"
        calls.append(f"  if (blockIdx.x < {end}) return {name}({block}, {', '.join(f'b{n}' for n in positions)});")
    parameters = [f"{types[position]}* b{position}" for position in range(len(types))]
    rows = ",\n    ".join(", ".join(parameters[start : start + 6]) for start in range(0, len(parameters), 6))
    kernel = [
        f"// {len(parts)} independent kernels in one launch, each on blocks of its own",
        f'extern "C" __global__ void __launch_bounds__({parts[0][0].threads}) kernel_parallel(\n    {rows}) {{',
        *calls,
        "}",
    ]
    bodies = [text.replace(" part(", f" {name}(", 1) for text, name in functions.items()]
    return Source("kernel_parallel", with_support("\n\n".join([*bodies, "\n".join(kernel)])))
