"""MindSpore's DecreaseTransferPrecision: fp32 values pass between fused kernels as fp16."""

from collections.abc import Iterator
from typing import NamedTuple

from gkviewer.analysis.dataflow import Dataflow, Port
from gkviewer.fusion.groups import by_label
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType, TensorType, as_tensor
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.passes.cluster import unfusable_nodes
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.guards import NEEDS_SIZES
from gkviewer.rewrite.match_result import subject_of
from gkviewer.rewrite.rules import Guard, Refusal, describe_rule
from gkviewer.support.text import byte_size

MIN_KERNEL_SIZE = Guard("min-kernel-size", "Both kernels have at least two nodes; several outputs count as one more.")
NOT_ATOMIC = Guard("not-atomic", "Neither kernel has a reduction that is marked atomic.")
ALL_USERS_FUSED = Guard("all-users-fused", "Every reader of the value is a fused kernel that can widen it again.")
NOT_REDUCE_OUTPUT = Guard(
    "not-reduce-output", "The value is not a sum, which can outgrow fp16 however small its terms."
)
KNOWN_SIZES = Guard(
    "known-view-sizes", "Where a reader sees the value in another shape, that is known.", fixed=NEEDS_SIZES
)
FITS_FP16 = Guard(
    "survives-fp16",
    "The values stay finite, and those that are not zero stay so. Compare checks it, and names any that do not.",
    fixed="only a run can check it",
    left_to_compare=True,
)
_GUARDS = [MIN_KERNEL_SIZE, NOT_ATOMIC, ALL_USERS_FUSED, NOT_REDUCE_OUTPUT, KNOWN_SIZES, FITS_FP16]
DIRECT = describe_rule("narrow-output", "A kernel's only output → fp16, widened in each reader", "lossy", _GUARDS)
TUPLE = describe_rule("narrow-tuple-item", "One of a kernel's outputs → fp16, widened in each reader", "lossy", _GUARDS)


class _Kernel(NamedTuple):
    members: list[int]
    outputs: list[int]


class _Transfers:
    """Narrows the values that pass between kernels, one at a time.

    Each is judged by the kernels as the pass found them, so that one rewrite never decides another.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._flow = flow = Dataflow(driver.graph)
        self._nodes = dict(driver.graph.nodes)
        self._unfusable = unfusable_nodes(flow)
        self.kernels = [
            _Kernel(members, [id for id in members if flow.readers[id].difference(members)])
            for members in by_label(flow)
        ]
        self._kernel_of = {id: kernel for kernel in self.kernels for id in kernel.members}

    def narrow(self, kernel: _Kernel, value: Node) -> None:
        driver = self._driver
        flow = self._flow
        readers = [self._nodes[id] for id in sorted(flow.readers[value.id].difference(kernel.members))]
        generated = [reader for reader in readers if self._is_generated(reader)]
        is_fp32 = isinstance(value.type, TensorType) and value.type.dtype is DType.F32
        if not (is_fp32 and generated and self._is_generated(value)) or value.op == "Assign":
            return
        info = DIRECT if len(kernel.outputs) == 1 else TUPLE
        subject = subject_of(driver.graph, value)
        fused = [reader for reader in generated if not any(driver.is_on(guard) for guard, _ in self._exempt(reader))]
        objections = [*self._objections(value, readers, fused)]
        matched = [value.id, *(reader.id for reader in generated)]
        for guard, refusal in objections:
            if driver.is_on(guard):
                driver.decline(info, guard, refusal, matched, {"value": value.id}, subject)
                return
        overruled = {guard.name: refusal.message for guard, refusal in objections}.items()
        with driver.step(
            info, subject, matched, {"value": value.id}, _saving(value, readers), _GUARDS, overruled
        ) as editor:
            narrow = _narrowed(editor, value, may_shortcut=info is DIRECT)
            for reader in fused:
                slots = [slot for slot, operand in enumerate(flow.operands[reader.id]) if operand == Port(value.id)]
                _widen(editor, editor.graph[reader.id], slots, value, narrow)
            if len(fused) < len(readers):
                _hand_over(editor, value, narrow)

    def _is_generated(self, node: Node) -> bool:
        return node.id in self._kernel_of and node.id not in self._unfusable

    def _exempt(self, node: Node) -> Iterator[tuple[Guard, Refusal]]:
        """The reasons for which the node's kernel is left out of the pass."""
        members, outputs = self._kernel_of[node.id]
        if len(members) < 2 and len(outputs) < 2:
            yield MIN_KERNEL_SIZE, Refusal(f"{node.shown_name} is alone in its kernel", node)
        for atomic in (self._nodes[id] for id in members if self._nodes[id].attrs.get("atomic")):
            yield NOT_ATOMIC, Refusal(f"{atomic.shown_name} is atomic, so it accumulates in its own output", atomic)

    def _objections(self, value: Node, readers: list[Node], fused: list[Node]) -> Iterator[tuple[Guard, Refusal]]:
        yield from self._exempt(value)
        for reader in filter(self._is_generated, readers):
            # With no candidate to read it, the reader's own exemption is the reason.
            if not fused or reader in fused:
                yield from self._exempt(reader)
        for reader in (reader for reader in readers if reader not in fused):
            what = "an output of the graph" if reader.op == "Output" else f"read by {reader.shown_name}"
            message = f"{value.shown_name} is also {what}, which cannot widen it again"
            yield ALL_USERS_FUSED, Refusal(message, value, reader)
        if value.op == "ReduceSum":
            yield NOT_REDUCE_OUTPUT, Refusal(f"{value.shown_name} is a sum, which may not fit fp16", value)
        for reader in fused:
            for operand, source in zip(self._flow.operands[reader.id], reader.inputs, strict=True):
                seen = self._nodes[source]
                if operand == Port(value.id) and seen.type != value.type and not as_tensor(seen.type).is_static:
                    yield KNOWN_SIZES, Refusal(f"the size of {seen.type} is not known", seen, reader)


def _saving(value: Node, readers: list[Node]) -> str:
    type_ = as_tensor(value.type)
    transfers = 1 + len({reader.kernel or reader.id for reader in readers})
    return f"It saves {byte_size(type_.nbytes // 2 * transfers)} of traffic (counted)." if type_.is_static else ""


def _kernel_for(editor: Editor, node: Node) -> str:
    """A node that was a kernel by itself needs a label, to share with its Cast."""
    if (label := editor.graph[node.id].kernel) is None:
        editor.update(node.id, kernel=(label := editor.graph.new_kernel("Fused", node.id)))
    return label


def _added(editor: Editor, like: Node, op: str, source: int, **attrs: object) -> int:
    id = editor.add(op, [source], like, **attrs)
    editor.update(id, kernel=_kernel_for(editor, like))
    return id


def _narrowed(editor: Editor, value: Node, may_shortcut: bool) -> int:
    if may_shortcut and value.op == "Cast":
        source = editor.graph[editor.graph[value.id].inputs[0]]
        is_own = source.kernel == value.kernel and operator_of(source).fusable and source.op != "Assign"
        if is_own and as_tensor(source.type).dtype is DType.F16:
            return source.id
    return _added(editor, value, "Cast", value.id, to=DType.F16, transfer=True)


def _widen(editor: Editor, reader: Node, slots: list[int], value: Node, narrow: int) -> None:
    graph = editor.graph
    inputs = list(reader.inputs)
    for slot in slots:
        seen = graph[inputs[slot]]
        source = narrow
        if seen.type != value.type:
            source = _added(editor, reader, "Reshape", source, shape=as_tensor(seen.type).dims)
        while operator_of(seen).kind is Kind.VIEW:
            seen = graph[seen.inputs[0]]
        if seen.id != value.id:  # it came through a Depend, whose order must hold
            source = editor.add("Depend", [source, seen.id], reader)
        if reader.op == "Cast" and reader.attrs["to"] == DType.F16:
            editor.replace_uses(reader.id, source)
            editor.retire([reader.id])
            return
        casts = (graph[id] for id in sorted(graph.users(source)) if graph[id].op == "Cast")
        kernel = _kernel_for(editor, reader)
        shared = (cast.id for cast in casts if (cast.kernel, cast.attrs["to"]) == (kernel, DType.F32))
        inputs[slot] = next(shared, None) or _added(editor, reader, "Cast", source, to=DType.F32)
    editor.rewire(reader.id, inputs)


def _hand_over(editor: Editor, value: Node, narrow: int) -> None:
    """With all-users-fused off, the readers that cannot widen the value get it as fp16."""
    graph = editor.graph
    for user in (graph[id] for id in sorted(graph.users(value.id))):
        if user.kernel != graph[value.id].kernel:
            editor.rewire(user.id, (narrow if source == value.id else source for source in user.inputs))


def _run(driver: Driver) -> None:
    transfers = _Transfers(driver)
    for kernel in transfers.kernels:
        for id in kernel.outputs:
            if id in driver.graph:
                transfers.narrow(kernel, driver.graph[id])


PASS = Pass(
    "decrease-transfer-precision",
    "Passes fp32 values between fused kernels as fp16, which halves their traffic and costs precision.",
    _run,
    (DIRECT, TUPLE),
    default=False,
)
