"""What lowering a static graph to a Program is on every device."""

import math
from collections.abc import Sequence, Set
from dataclasses import replace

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
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import as_tensor
from gkviewer.ops.operator import Kind, Lowering, operator_of
from gkviewer.runtime.memory_plan import share_buffers
from gkviewer.runtime.program import GemmLaunch, HostLaunch, KernelLaunch, ParallelLaunch, Program, TemplateLaunch
from gkviewer.runtime.steps import Steps, steps_of, without, work_on_weights


class ProgramBuilder:
    """Cuts any group that is too large for one kernel, and adds the launches step by step.

    Each value gets a buffer of its own, and `share_buffers` merges those at the end.
    """

    def __init__(self, original: Graph, decomposed: Graph, origins: dict[int, int]) -> None:
        """The last two are what `decompose` gives."""
        self._original = original
        self._graph = decomposed
        self._origins = origins
        self._flow = Dataflow(self._graph)
        self.program = Program(origins=self._origins)
        self._buffers: dict[Port, int] = {}
        self._last_read: dict[Port, int] = {}
        self._prepared: set[int] = set()
        """The nodes that the setup computes."""
        self._epilogues: dict[int, Candidate] = {}
        """By the library operator whose call applies each."""

    def build(self, prepares_weights: bool = True) -> Program:
        flow = self._flow
        program = self.program
        steps = steps_of(flow)
        setup = work_on_weights(flow, steps) if prepares_weights else []
        for candidate in setup:
            program.setup += self._launches_for(candidate, candidate.plan(flow))
            self._prepared.update(candidate.members)
        self._add_steps(self._with_epilogues(without(steps, setup)))
        program.outputs = [(self._buffer(port), as_tensor(type_)) for port, type_ in flow.results()]
        for variable in flow.versions:
            self._buffer(Port(variable))
            program.written[variable] = as_tensor(self._graph[variable].type)
        _reverse_for_warm_cache(program)
        share_buffers(program)
        return program

    def _with_epilogues(self, steps: Steps) -> Steps:
        """A call that has an epilogue runs when that would have, since that may wait for other inputs."""
        arranged: Steps = []
        places = dict[int, int]()
        recomputed = {id for step in steps for candidate in step for id in candidate.rematerialized}
        for step in steps:
            rest = []
            for candidate in step:
                if (producer := self._producer_to_join(candidate, recomputed)) is None:
                    rest.append(candidate)
                    continue
                self._epilogues[producer] = candidate
                arranged.append([*arranged[places[producer]], candidate])
                arranged[places[producer]] = []
            if rest:
                places[rest[0].members[0]] = len(arranged)
                arranged.append(rest)
        return [step for step in arranged if step]

    def _producer_to_join(self, candidate: Candidate, recomputed: Set[int]) -> int | None:
        """The call whose epilogue this kernel is: one of the same kernel, or of the same operator before lowering.

        Nothing else may read its result, as another kernel would that repeats one of the nodes in `recomputed`.
        """
        flow = self._flow
        nodes = [self._graph[id] for id in candidate.members]
        if any(not operator_of(node).fusable or operator_of(node).writes for node in nodes):
            return None
        own = set(candidate.members) - recomputed
        kernels = {node.kernel for node in nodes} - {None}
        origins = {self._origins.get(node.id, node.id) for node in nodes}
        for port in dict.fromkeys(port for node in nodes for port in flow.ports(node.id)):
            producer = self._graph[port.node]
            belongs = producer.kernel in kernels or origins == {self._origins.get(producer.id)}
            is_call = operator_of(producer).kind is Kind.LIBRARY
            is_private = flow.readers[producer.id] <= own
            if belongs and is_call and is_private and self._can_apply(producer, candidate.plan(flow)):
                return producer.id
        return None

    def _can_apply(self, producer: Node, epilogue: LoopPlan) -> bool:
        """Whether the device's call of this library operator can do that kernel's work too."""
        return False

    def _add_steps(self, steps: Steps) -> None:
        flow = self._flow
        for step, candidates in enumerate(steps):
            computed = (id for candidate in candidates for id in candidate.computed)
            self._last_read |= {port: step for id in computed for port in flow.ports(id)}
        self._last_read |= {port: len(steps) for port, _ in flow.results()}
        for step, candidates in enumerate(steps):
            first = self._graph[candidates[0].members[0]]
            if operator_of(first).kind is Kind.LIBRARY:
                self._add_library_call(first)
            else:
                self._add_kernels(step, candidates)

    def _allocate(self, nbytes: int) -> int:
        self.program.sizes.append(nbytes)
        return len(self.program.sizes) - 1

    def _buffer(self, port: Port) -> int:
        if port not in self._buffers:
            node = self._graph[port.node]
            self._buffers[port] = buffer = self._allocate(as_tensor(node.type).nbytes)
            if node.op == "Const":
                self.program.constants[buffer] = node.attrs["value"]
            elif node.op in VARIABLES:
                self.program.stored[node.id] = buffer
        return self._buffers[port]

    def _describe(self, members: Sequence[int]) -> tuple[str, tuple[int, ...]]:
        """A launch's title, and the nodes of the original graph that it computes."""
        nodes = tuple(dict.fromkeys(self._origins.get(id, id) for id in members))
        first = self._original[nodes[0]]
        return first.kernel or first.shown_name, nodes

    def _add_library_call(self, node: Node) -> None:
        match operator_of(node).lowering:
            case Lowering.GEMM:
                self.program.launches.append(self._gemm(node.id, self._operands_and_result(node.id)))
            case Lowering.SCAN:
                self._add_scan(node.id)
            case Lowering.SCATTER:
                self._add_scatter(node.id)
            case _:
                self._add_host_call(node.id)

    def _operands_and_result(self, id: int) -> list[int]:
        return [self._buffer(port) for port in (*self._flow.ports(id), Port(id))]

    def _add_host_call(self, id: int) -> None:
        node = self._graph[id]
        title, nodes = self._describe([id])
        launch = HostLaunch(
            title=title,
            nodes=nodes,
            buffers=self._operands_and_result(id),
            op=node.op,
            attrs=node.attrs,
            operands=[as_tensor(self._graph[source].type) for source in node.inputs],
            result=as_tensor(node.type),
        )
        self.program.launches.append(launch)

    def _gemm(self, id: int, buffers: list[int]) -> GemmLaunch:
        node = self._graph[id]
        a, b = (as_tensor(self._graph[source].type) for source in node.inputs)
        *batch_dims, m, n = as_tensor(node.type).dims
        k = a.dims[-2 if node.attrs["transpose_a"] else -1]
        batch = math.prod(batch_dims)
        if b.size == k * n and not node.attrs["transpose_a"]:  # one weight for the whole batch: one tall matmul
            m *= batch
            batch = 1
        title, nodes = self._describe([id])
        return GemmLaunch(
            title=title,
            nodes=nodes,
            buffers=buffers,
            dtype=a.dtype,
            m=m,
            n=n,
            k=k,
            transpose_a=bool(node.attrs["transpose_a"]),
            transpose_b=bool(node.attrs["transpose_b"]),
            batch=batch,
            stride_a=m * k if a.size > m * k else 0,
            stride_b=k * n if b.size > k * n else 0,
        )

    def _add_scan(self, id: int) -> None:
        node = self._graph[id]
        type_ = as_tensor(node.type)
        if type_.size:
            (source,) = self._flow.ports(id)
            scan = Scan.along(type_, node.attrs["axis"], bool(node.attrs["exclusive"]), bool(node.attrs["reverse"]))
            self._add_calls(id, scan_calls(scan, self._buffer(source), self._buffer(Port(id)), self._allocate))

    def _add_scatter(self, id: int) -> None:
        node = self._graph[id]
        original, rows, updates = map(self._buffer, self._flow.ports(id))
        table = as_tensor(node.type)
        result = self._buffer(Port(id))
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

    def _add_kernels(self, step: int, candidates: list[Candidate]) -> None:
        plans = [candidate.plan(self._flow) for candidate in candidates]
        buffers = [buffer for plan in plans for buffer in plan.buffers]
        read_apart = {buffer.reads for buffer in buffers if buffer.writes is None}
        for buffer in buffers:
            if buffer.writes is not None and self._graph[buffer.writes].op == "Assign":
                self._claim_parameter(step, buffer, read_apart)
        whole: list[KernelLaunch] = []
        for candidate, plan in zip(candidates, plans, strict=True):
            launches = self._launches_for(candidate, plan)
            if len(launches) == 1:
                whole += launches
            else:  # the stages of one reduction cannot run side by side
                self.program.launches += launches
        for numbers in in_launches(dict(enumerate(launch.schedule for launch in whole))):
            shared = [whole[number] for number in numbers]
            label = str(self._graph[candidates[0].members[0]].launch)
            self.program.launches.append(ParallelLaunch.of(label, shared) if len(shared) > 1 else shared[0])

    def _launches_for(self, candidate: Candidate, plan: LoopPlan) -> list[KernelLaunch]:
        schedules = choose_schedule(plan)
        if not schedules:
            return []
        title, nodes = self._describe([*candidate.members, *sorted(candidate.rematerialized)])
        buffers = [self._buffer_for(buffer) for buffer in schedules[0].plan.buffers]
        launches = []
        for number, schedule in enumerate(schedules, 1):
            shown = f"{title}, stage {number}" if len(schedules) > 1 else title
            launches.append(KernelLaunch(shown, nodes, [buffers[n] for n in schedule.buffers], schedule))
        return launches

    def _buffer_for(self, buffer: Buffer) -> int:
        if buffer.writes is not None:
            return self._buffer(Port(buffer.writes))
        return self._buffer(buffer.reads) if buffer.reads else self._allocate(buffer.nbytes)

    def _claim_parameter(self, step: int, target: Buffer, read_apart: Set[Port | None]) -> None:
        """An Assign writes its parameter's own memory. The old value is copied aside only if it is still needed."""
        assert target.writes is not None
        variable, old = self._flow.previous_version(self._graph[target.writes])
        self._buffers[Port(target.writes)] = own = self._buffer(old)
        if old in read_apart or self._last_read.get(old, step) > step:
            self._buffers[old] = self._allocate(target.nbytes)
            (schedule,) = choose_schedule(copy_plan(target.dtype, target.size))
            title = f"copy of {self._graph[variable].shown_name}"
            self.program.launches.append(KernelLaunch(title, (variable,), [own, self._buffers[old]], schedule))


def _reverse_for_warm_cache(program: Program) -> None:
    """Runs a kernel backwards if the one before it has just left the end of the same large buffer in the cache."""
    warm: set[int] = set()
    for launch in (launch for launch in program.launches if launch.bytes_moved > CACHE_BYTES // 4):
        large = {buffer for buffer in launch.buffers if program.sizes[buffer] > CACHE_BYTES // 2}
        if isinstance(launch, KernelLaunch) and launch.schedule.kind == "flat" and large & warm:
            launch.schedule = replace(launch.schedule, backwards=True)
            large = set()
        warm = large
