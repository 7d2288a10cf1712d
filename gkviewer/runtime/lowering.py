"""From a static graph to a Program. Nothing here needs a GPU."""

import math
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

from gkviewer.analysis.counts import launch_of
from gkviewer.analysis.dataflow import Dataflow, Port
from gkviewer.analysis.uses import VARIABLES
from gkviewer.codegen.cost import CACHE_BYTES
from gkviewer.codegen.cuda.horizontal import in_launches
from gkviewer.codegen.plan import Buffer, LoopPlan, copy_plan
from gkviewer.codegen.schedule import choose_schedule
from gkviewer.codegen.templates.scan import Scan, scan_calls
from gkviewer.codegen.templates.scatter import Scatter, scatter_calls
from gkviewer.codegen.templates.template import KernelCall
from gkviewer.fusion.candidates import Candidate
from gkviewer.fusion.groups import FusionGroups, by_label
from gkviewer.fusion.partition import Partitioner
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import as_tensor
from gkviewer.ops.operator import operator_of
from gkviewer.runtime.legalize import decompose
from gkviewer.runtime.memory_plan import share_buffers
from gkviewer.runtime.program import GemmLaunch, KernelLaunch, ParallelLaunch, Program, TemplateLaunch
from gkviewer.support.gc import collector_paused


@collector_paused()
def lower(graph: Graph) -> Program:
    program = _Lowering(graph).program
    _reuse_the_cache(program)
    share_buffers(program)
    return program


def _turns(flow: Dataflow) -> list[list[Candidate]]:
    """What runs, in order. The pieces of one turn are independent, and may share a launch."""
    graph = flow.graph
    kernels = {members[0]: members for members in by_label(flow)}
    launches: dict[object, list[int]] = defaultdict(list)
    for leader, members in kernels.items():
        launches[launch_of(graph[leader])] += members
    turns: list[list[Candidate]] = []
    partitioner = Partitioner(flow)
    for launch in FusionGroups(flow.deps, launches.values()).in_order():
        cut = [partitioner.candidates(kernels[id]) for id in launch if id in kernels]
        together: list[Candidate] = []
        for candidates in cut:
            if len(candidates) == 1 and operator_of(graph[candidates[0].members[0]]).fusable:
                together += candidates
            else:
                turns += [[candidate] for candidate in candidates]
        turns += [together] if together else []
    return turns


class _Lowering:
    def __init__(self, original: Graph) -> None:
        self._original = original
        self._graph, self._origins = decompose(original)
        self._flow = flow = Dataflow(self._graph)
        self.program = Program(origins=self._origins)
        self._places: dict[Port, int] = {}
        turns = _turns(flow)
        self._last_read = {
            port: turn
            for turn, candidates in enumerate(turns)
            for candidate in candidates
            for id in candidate.computed
            for port in flow.ports(id)
        }
        self._last_read |= {port: len(turns) for port, _ in flow.results()}
        library = {"MatMul": self._add_product, "CumSum": self._add_running_total, "ScatterRows": self._add_scatter}
        for turn, candidates in enumerate(turns):
            if (op := self._graph[candidates[0].members[0]].op) in library:
                library[op](candidates[0].members[0])
            else:
                self._add_kernels(turn, candidates)
        self.program.outputs = [(self._place(port), as_tensor(type_)) for port, type_ in flow.results()]
        for variable in flow.versions:
            self._place(Port(variable))
            self.program.written[variable] = as_tensor(self._graph[variable].type)

    def _allocate(self, nbytes: int) -> int:
        self.program.sizes.append(nbytes)
        return len(self.program.sizes) - 1

    def _place(self, port: Port) -> int:
        if port not in self._places:
            node = self._graph[port.node]
            self._places[port] = buffer = self._allocate(as_tensor(node.type).nbytes)
            if node.op == "Const":
                self.program.constants[buffer] = node.attrs["value"]
            elif node.op in VARIABLES:
                self.program.stored[node.id] = buffer
        return self._places[port]

    def _describe(self, members: Sequence[int]) -> tuple[str, tuple[int, ...]]:
        nodes = tuple(dict.fromkeys(self._origins.get(id, id) for id in members))
        first = self._original[nodes[0]]
        return first.kernel or first.shown_name, nodes

    def _add_product(self, id: int) -> None:
        node = self._graph[id]
        a, b = (as_tensor(self._graph[source].type) for source in node.inputs)
        *batch, m, n = as_tensor(node.type).dims
        k = a.dims[-2 if node.attrs["transpose_a"] else -1]
        if b.size == k * n and not node.attrs["transpose_a"]:  # one weight for the whole batch: one tall product
            batch, m = [], math.prod(batch) * m
        self.program.launches.append(
            GemmLaunch(
                *self._describe([id]),
                [self._place(port) for port in (*self._flow.ports(id), Port(id))],
                a.dtype,
                m,
                n,
                k,
                bool(node.attrs["transpose_a"]),
                bool(node.attrs["transpose_b"]),
                batch=math.prod(batch),
                stride_a=m * k if a.size > m * k else 0,
                stride_b=k * n if b.size > k * n else 0,
            )
        )

    def _add_running_total(self, id: int) -> None:
        node = self._graph[id]
        type_ = as_tensor(node.type)
        if type_.size:
            (source,) = self._flow.ports(id)
            scan = Scan.along(type_, node.attrs["axis"], bool(node.attrs["exclusive"]), bool(node.attrs["reverse"]))
            self._add_calls(id, scan_calls(scan, self._place(source), self._place(Port(id)), self._allocate))

    def _add_scatter(self, id: int) -> None:
        node = self._graph[id]
        original, rows, updates = map(self._place, self._flow.ports(id))
        table = as_tensor(node.type)
        result = self._place(Port(id))
        if not table.size:
            return
        scatter = Scatter(table, as_tensor(self._graph[node.inputs[1]].type), node.attrs["reduction"])
        working = scatter.working_dtype
        copy = result if working is table.dtype else self._allocate(table.size * working.itemsize)
        self._add_copy(id, "copy", copy_plan(table.dtype, table.size, working), [original, copy])
        if scatter.rows.size:
            self._add_calls(id, scatter_calls(scatter, rows, updates, copy, self._allocate))
        if copy != result:
            self._add_copy(id, "rounding", copy_plan(working, table.size, table.dtype), [copy, result])

    def _add_copy(self, id: int, purpose: str, plan: LoopPlan, buffers: list[int]) -> None:
        title, nodes = self._describe([id])
        (schedule,) = choose_schedule(plan)
        self.program.launches.append(KernelLaunch(f"{title}, {purpose}", nodes, buffers, schedule))

    def _add_calls(self, id: int, calls: Sequence[KernelCall]) -> None:
        title, nodes = self._describe([id])
        for number, (kernel, buffers) in enumerate(calls, 1):
            shown = f"{title}, stage {number}" if len(calls) > 1 else title
            self.program.launches.append(TemplateLaunch(shown, nodes, buffers, kernel))

    def _add_kernels(self, turn: int, candidates: list[Candidate]) -> None:
        plans = [candidate.plan(self._flow) for candidate in candidates]
        buffers = [buffer for plan in plans for buffer in plan.buffers]
        read_apart = {buffer.reads for buffer in buffers if buffer.writes is None}
        for buffer in buffers:
            if buffer.writes is not None and self._graph[buffer.writes].op == "Assign":
                self._claim_parameter(turn, buffer, read_apart)
        whole: list[KernelLaunch] = []
        for candidate, stages in zip(candidates, map(choose_schedule, plans), strict=True):
            title, nodes = self._describe([*candidate.members, *sorted(candidate.rematerialized)])
            places = [self._place_of(buffer) for buffer in (stages[0].plan.buffers if stages else ())]
            for number, schedule in enumerate(stages, 1):
                shown = f"{title}, stage {number}" if len(stages) > 1 else title
                launch = KernelLaunch(shown, nodes, [places[n] for n in schedule.buffers], schedule)
                (whole if len(stages) == 1 else self.program.launches).append(launch)
        for numbers in in_launches(dict(enumerate(launch.schedule for launch in whole))):
            shared = [whole[number] for number in numbers]
            label = str(self._graph[candidates[0].members[0]].launch)
            self.program.launches.append(ParallelLaunch.of(label, shared) if len(shared) > 1 else shared[0])

    def _place_of(self, buffer: Buffer) -> int:
        if buffer.writes is not None:
            return self._place(Port(buffer.writes))
        return self._place(buffer.reads) if buffer.reads else self._allocate(buffer.nbytes)

    def _claim_parameter(self, turn: int, target: Buffer, read_apart: Set[Port | None]) -> None:
        """An Assign writes its parameter's own memory. The old value is copied aside only if it is still needed."""
        assert target.writes is not None
        variable, old = self._flow.previous_version(self._graph[target.writes])
        self._places[Port(target.writes)] = home = self._place(old)
        if old in read_apart or self._last_read.get(old, turn) > turn:
            self._places[old] = self._allocate(target.nbytes)
            (schedule,) = choose_schedule(copy_plan(target.dtype, target.size))
            title = f"copy of {self._graph[variable].shown_name}"
            self.program.launches.append(KernelLaunch(title, (variable,), [home, self._places[old]], schedule))


def _reuse_the_cache(program: Program) -> None:
    """A kernel that goes over a large buffer straight after another did starts where that one ended."""
    warm: set[int] = set()
    for launch in (launch for launch in program.launches if launch.bytes_moved > CACHE_BYTES // 4):
        large = {buffer for buffer in launch.buffers if program.sizes[buffer] > CACHE_BYTES // 2}
        if isinstance(launch, KernelLaunch) and launch.schedule.kind == "flat" and large & warm:
            launch.schedule = replace(launch.schedule, backwards=True)
            large = set()
        warm = large
