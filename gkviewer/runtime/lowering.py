"""Lowering a static graph to a GPU's Program. Nothing here needs a GPU."""

from dataclasses import replace

from gkviewer.analysis.dataflow import Port
from gkviewer.codegen.index import Index
from gkviewer.codegen.plan import ROW, LoopPlan
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType
from gkviewer.runtime.gpu_forms import decompose_for_gpu
from gkviewer.runtime.program import GemmEpilogue, GemmLaunch, Program
from gkviewer.runtime.program_builder import ProgramBuilder
from gkviewer.support.gc import collector_paused


@collector_paused()
def lower(graph: Graph, prepares_weights: bool = True, uses_cublaslt: bool = False) -> Program:
    """With `prepares_weights`, work on weights alone goes to the program's setup."""
    builder = _CublasLtProgramBuilder if uses_cublaslt else ProgramBuilder
    return builder(graph, *decompose_for_gpu(graph)).build(prepares_weights)


class _CublasLtProgramBuilder(ProgramBuilder):
    """Leaves to cuBLASLt the epilogues that it has. Any other is a kernel after the product."""

    def _can_apply(self, producer: Node, epilogue: LoopPlan) -> bool:
        if producer.op != "MatMul":
            return False
        return _library_epilogue(epilogue, Port(producer.id), self._gemm(producer.id, [])) is not None

    def _add_library_call(self, node: Node) -> None:
        candidate = self._epilogues.get(node.id)
        if candidate is None:
            super()._add_library_call(node)
            return
        plan = candidate.plan(self._flow)
        gemm = self._gemm(node.id, [])
        found = _library_epilogue(plan, Port(node.id), gemm)
        assert found
        epilogue, bias = found
        operands = map(self._buffer, self._flow.ports(node.id))
        result, bias_buffer = (self._buffer_for(plan.buffers[number]) for number in (plan.stores[0].buffer, bias))
        title, nodes = self._describe([node.id, *candidate.members])
        buffers = [*operands, result, bias_buffer]
        self.program.launches.append(replace(gemm, title=title, nodes=nodes, buffers=buffers, epilogue=epilogue))


def _library_epilogue(plan: LoopPlan, product: Port, gemm: GemmLaunch) -> tuple[GemmEpilogue, int] | None:
    """If a kernel only adds a bias to each row, perhaps before a ReLU: which of those, and the bias's buffer."""
    dtypes = {plan.instructions[number].dtype for number in plan.needed}
    is_one_product = gemm.batch == 1 and (plan.rows, plan.columns) == (gemm.m * gemm.n, 1)
    own = Index.over(ROW, plan.rows)
    if not is_one_product or [store.offset for store in plan.stores] != [own]:
        return None
    if dtypes != {gemm.dtype} or gemm.dtype is DType.F64:
        return None
    last = plan.instructions[plan.stores[0].value]
    has_relu = last.op == "ReLU"
    total = plan.instructions[last.args[0]] if has_relu else last
    terms = [plan.instructions[arg] for arg in total.args]
    if total.op != "Add" or any(term.op != "Load" for term in terms):
        return None
    bias, sums = sorted(terms, key=lambda term: plan.buffers[term.buffer].reads == product)
    reads_product = [plan.buffers[term.buffer].reads == product for term in (bias, sums)]
    if reads_product != [False, True] or (bias.offset, sums.offset) != (own % gemm.n, own):
        return None
    return ("bias and ReLU" if has_relu else "bias"), bias.buffer
