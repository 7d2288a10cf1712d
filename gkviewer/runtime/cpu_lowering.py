"""Lowering for the CPU, whose routines run attention whole, and a product or a convolution with its epilogue."""

import math
from dataclasses import replace

from gkviewer.analysis.dataflow import Port
from gkviewer.codegen.plan import LoopPlan
from gkviewer.codegen.routines import blocking
from gkviewer.codegen.routines.epilogue import Epilogue, obstacle_to_epilogue
from gkviewer.codegen.routines.library import Routine
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType
from gkviewer.runtime.cpu_routines import TRANSPOSED_CONVOLUTIONS, CpuForms, routine_for, suits_routine
from gkviewer.runtime.legalize import decompose
from gkviewer.runtime.program import Program, RoutineLaunch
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
        packing = blocking.packing(gemm.batch if gemm.stride_b else 1, gemm.k, gemm.n, gemm.transpose_b)
        return replace(blocking.product(gemm.batch, gemm.m, gemm.k, gemm.n, gemm.transpose_a, batched), packing=packing)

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
        if routine.function == "convolve_frames":  # the image is its right-hand matrix
            ports = ports[::-1]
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
        if routine.packing:
            self._pack_right(launch, routine.packing, ports[1])
        if node.op in TRANSPOSED_CONVOLUTIONS:
            self._multiply_by_taps(launch, node)
        self.program.launches.append(launch)

    def _packed(self, launch: RoutineLaunch, packing: Routine, operand: Port) -> int:
        """The buffer that `packing` makes of an operand. For a weight that is done once, in the setup."""
        if (operand, packing) in self._packed_weights:
            return self._packed_weights[operand, packing]
        packed = self._allocate_floats(packing.result_floats)
        buffers = [self._buffer(operand), packed]
        nbytes = sum(self.program.sizes[buffer] for buffer in buffers)
        call = RoutineLaunch(f"{launch.title}, packing", launch.nodes, buffers, packing, nbytes)
        if self._is_fixed(operand):
            self._packed_weights[operand, packing] = packed
            self.program.setup.append(call)
        else:
            self.program.launches.append(call)
        return packed

    def _allocate_floats(self, floats: int) -> int:
        return self._allocate(floats * DType.F32.itemsize)

    def _pack_right(self, launch: RoutineLaunch, packing: Routine, right: Port) -> None:
        """Gives a routine its second operand in the form that it reads."""
        if self._is_fixed(right):
            launch.buffers[1] = self._packed(launch, packing, right)
            return
        launch.buffers.append(launch.buffers[1])
        launch.buffers[1] = self._allocate_floats(packing.result_floats)
        launch.packing = packing

    def _multiply_by_taps(self, launch: RoutineLaunch, node: Node) -> None:
        """Starts a transposed convolution: a pointwise one makes a plane for each tap, which `launch` then sums."""
        image, weight = self._flow.ports(node.id)
        images, _, *sizes = self._flow.type_of(image).dims
        all_channels, *others = self._flow.type_of(weight).dims
        groups = node.attrs["groups"]
        channels, planes, pixels = all_channels // groups, math.prod(others), math.prod(sizes)
        routine = blocking.pointwise(images, groups, channels, planes, pixels, self._threads)
        assert routine
        filters = self._packed(launch, blocking.transposing(groups, channels, planes), weight)
        taps = self._allocate_floats(images * groups * planes * pixels)
        buffers = [self._buffer(image), filters, taps]
        operand_bytes = sum(self._flow.type_of(port).nbytes for port in (image, weight))
        bytes_moved = operand_bytes + self.program.sizes[taps]
        title, nodes = self._describe([node.id])
        self.program.launches.append(RoutineLaunch(f"{title}, stage 1", nodes, buffers, routine, bytes_moved))
        launch.title += ", stage 2"
        launch.buffers[:2] = [taps]
        launch.bytes_moved += self.program.sizes[taps] - operand_bytes
