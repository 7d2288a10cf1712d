"""Planning a program's memory, so that a value takes the buffer of one that is no longer needed."""

from bisect import bisect_left, insort

from gkviewer.runtime.program import Program

_MOST_WASTE = 4
"""A much larger buffer is left free for a value of its own size."""


def share_buffers(program: Program) -> None:
    """Renumbers the program's buffers in place, by a linear scan.

    Inputs, constants, outputs and what the setup leaves for the runs are never reused.
    """
    given = {*program.stored.values(), *program.constants}
    in_setup, in_runs = ({b for launch in part for b in launch.buffers} for part in (program.setup, program.launches))
    lasting = given | {buffer for buffer, _ in program.outputs} | (in_setup & in_runs)
    launches = [*program.setup, *program.launches]
    last_use = {buffer: position for position, launch in enumerate(launches) for buffer in launch.buffers}
    sizes = program.sizes
    free = list[tuple[int, int]]()
    homes = {buffer: buffer for buffer in given}

    def home_for(buffer: int) -> int:
        """The smallest free one that is large enough, or else the largest, grown."""
        size = sizes[buffer]
        at = bisect_left(free, (size, 0))
        if at == len(free) or free[at][0] > size * _MOST_WASTE:
            if at == 0 or free[at - 1][0] * _MOST_WASTE < size:
                return buffer
            at -= 1
        _, home = free.pop(at)
        sizes[home] = max(sizes[home], size)
        return home

    for position, launch in enumerate(launches):
        own = dict.fromkeys(launch.buffers)
        for buffer in sorted((buffer for buffer in own if buffer not in homes), key=lambda buffer: -sizes[buffer]):
            homes[buffer] = home_for(buffer)
        launch.buffers = [homes[buffer] for buffer in launch.buffers]
        for buffer in (buffer for buffer in own if last_use[buffer] == position and buffer not in lasting):
            insort(free, (sizes[homes[buffer]], homes[buffer]))
    program.outputs = [(homes.setdefault(buffer, buffer), type_) for buffer, type_ in program.outputs]
    kept = set(homes.values())
    program.sizes = [size if buffer in kept else 0 for buffer, size in enumerate(sizes)]
