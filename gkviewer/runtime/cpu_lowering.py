"""Lowering for the CPU, whose routines run attention whole, and a product or a convolution with its epilogue."""

from gkviewer.analysis.dataflow import Port
from gkviewer.codegen.plan import LoopPlan
from gkviewer.codegen.routines import blocking
from gkviewer.codegen.routines.epilogue import Epilogue, obstacle_to_epilogue
from gkviewer.codegen.routines.library import Routine
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType
from gkviewer.runtime.cpu_routines import CpuForms, routine_for, suits_routine
from gkviewer.runtime.legalize import decompose
from gkviewer.runtime.program import GemmLaunch, Program, RoutineLaunch
from gkviewer.runtime.program_builder import ProgramBuilder
from gkviewer.runtime.steps import is_weight
from gkviewer.support.gc import collector_paused


@collector_paused()
def lower_for_cpu(graph: Graph, threads: int = 1) -> Program:
    """`threads` only decides how finely the work is cut."""
    forms = CpuForms()
    program = _CpuProgramBuilder(graph, forms, threads).build()
    program.unpadded_products = forms.unpadded_products
    return program


class _CpuProgramBuilder(ProgramBuilder):
    def __init__(self, original: Graph, forms: CpuForms, threads: int) -> None:
        super().__init__(original, *decompose(original, forms))
        self._threads = threads
        self._packed_weights: dict[tuple[Port, Routine], int] = {}

    def _is_fixed(self, port: Port) -> bool:
        return port.node in self._prepared or is_weight(self._flow, port)

    def _routine_of(self, node: Node) -> Routine | None:
        if node.op != "MatMul":
            return routine_for(self._graph, node, self._threads)
        gemm = self._gemm(node.id, [])
        if not suits_routine(gemm, self._is_fixed(self._flow.ports(node.id)[1])):
            return None
        batched = bool(gemm.stride_a), bool(gemm.stride_b)
        return blocking.product(gemm.batch, gemm.m, gemm.k, gemm.n, gemm.transpose_a, batched)

    def _can_apply(self, producer: Node, epilogue: LoopPlan) -> bool:
        routine = self._routine_of(producer)
        port = Port(producer.id)
        takes_one = routine is not None and routine.row_length > 0
        return takes_one and not obstacle_to_epilogue(epilogue, port, self._flow.type_of(port).size)

    def _add_library_call(self, node: Node) -> None:
        routine = self._routine_of(node)
        if routine is None:
            super()._add_library_call(node)
            return
        ports = self._flow.ports(node.id)
        buffers = list(map(self._buffer, ports))
        bytes_moved = sum(self._flow.type_of(port).nbytes for port in ports)
        members = [node.id]
        epilogue = None
        if candidate := self._epilogues.get(node.id):
            plan = candidate.plan(self._flow)
            sums = next(number for number, buffer in enumerate(plan.buffers) if buffer.reads == Port(node.id))
            epilogue = Epilogue(plan, sums, routine.row_length)
            buffers += [self._buffer_for(plan.buffers[number]) for number in epilogue.buffers]
            bytes_moved += epilogue.schedule.bytes_moved - plan.buffers[sums].nbytes
            members += candidate.members
        else:
            buffers.append(self._buffer(Port(node.id)))
            bytes_moved += self._flow.type_of(Port(node.id)).nbytes
        title, nodes = self._describe(members)
        launch = RoutineLaunch(title, nodes, buffers, routine, bytes_moved, epilogue)
        if node.op == "MatMul":
            self._pack_right(launch, self._gemm(node.id, []), ports[1])
        self.program.launches.append(launch)

    def _pack_right(self, launch: RoutineLaunch, gemm: GemmLaunch, right: Port) -> None:
        """Gives a product its right-hand matrix in panels. A weight is packed once, in the setup."""
        matrices = gemm.batch if gemm.stride_b else 1
        packing = blocking.packing(matrices, gemm.k, gemm.n, gemm.transpose_b)
        nbytes = matrices * blocking.packed_floats(gemm.k, gemm.n) * DType.F32.itemsize
        source = launch.buffers[1]
        if not self._is_fixed(right):
            launch.buffers[1] = self._allocate(nbytes)
            launch.buffers.append(source)
            launch.packing = packing
            return
        if (right, packing) not in self._packed_weights:
            self._packed_weights[right, packing] = packed = self._allocate(nbytes)
            title = f"{launch.title}, packing"
            self.program.setup.append(RoutineLaunch(title, launch.nodes, [source, packed], packing, 2 * nbytes))
        launch.buffers[1] = self._packed_weights[right, packing]
