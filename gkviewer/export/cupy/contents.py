"""What the file holds: a program, with a name for each of its buffers and kernels."""

from collections.abc import Mapping
from dataclasses import dataclass

from gkviewer.codegen.source import KernelSource
from gkviewer.export.cupy.spelling import IdentifierPool
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TensorType, as_tensor, is_sized
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.runtime.inputs.feeds import Feeds
from gkviewer.runtime.inputs.generator import InputGenerator, Recipe
from gkviewer.runtime.inputs.picked_sizes import pick_sizes
from gkviewer.runtime.legalize import is_static, live_nodes, require_runnable
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.program import GemmLaunch, HostLaunch, Launch, RoutineLaunch
from gkviewer.runtime.ranks import output_names
from gkviewer.runtime.rng import is_random
from gkviewer.support.errors import GkError

MOST_INLINE = 2**14
"""Elements. If the weights have more in all, only the small ones are written out."""
SMALL = 64


@dataclass(frozen=True)
class Value:
    """An input, weight or output of the exported program."""

    name: str
    buffer: int
    type: TensorType
    tensor: Tensor | None = None
    """What the model's file has for it."""
    recipe: Recipe | None = None
    is_updated: bool = False

    @property
    def written_size(self) -> int:
        """How many numbers it takes to write it out."""
        if self.tensor is None:
            return 0
        return self.type.size if self.tensor.uniform is None else 1


@dataclass(frozen=True)
class Kernel:
    """One generated kernel, and every launch of it."""

    name: str
    launches: list[Launch]


class Contents:
    """Lowers a graph, and names its values, buffers and kernels. The file's template reads these attributes."""

    def __init__(self, graph: Graph, bound: Mapping[str, int]) -> None:
        require_runnable(graph, needs_weights=False)
        if any(node.op == "AllReduce" and node.attrs["ranks"] != 1 for node in live_nodes(graph)):
            raise GkError("a Python file runs on one GPU, but it has an AllReduce; with --ranks 1, that does nothing")
        self.picked_sizes = pick_sizes(graph, bound)
        self.sizes = {**bound, **self.picked_sizes}
        self.graph = graph = Feeds(sizes=self.sizes, picked_sizes=self.picked_sizes).sized(graph)
        require_runnable(graph, needs_weights=False)
        _require_static(graph)
        self.program = lower(graph, prepares_weights=False)
        self.draws = any(node.op != "AllReduce" and is_random(node) for node in live_nodes(graph))
        self._generator = InputGenerator(graph, 0)
        self._names = set[str]()
        self.input_order = sorted(graph.of_op("Input"), key=lambda node: node.attrs["position"])
        self.inputs = self._stored(self.input_order)
        self.weights = self._stored(graph.of_op("Parameter")) + self._constants()
        self.unused = [
            n.shown_name for n in graph if n.op in ("Input", "Parameter") and n.shown_name not in self._names
        ]
        self.outputs = self._outputs()
        self.buffers = self._buffers()
        self.kernels = self._kernels()
        valued = [value for value in (*self.inputs, *self.weights) if value.tensor is not None]
        most = MOST_INLINE if sum(value.written_size for value in valued) <= MOST_INLINE else SMALL
        self.inline = [v for v in valued if v.tensor and v.tensor.is_available and v.written_size <= most]
        inline = {value.buffer for value in self.inline}
        self.large = [value for value in valued if value.buffer not in inline]

    def _distinct(self, name: str, number: int) -> str:
        while name in self._names:
            name = f"{name}#{number}"
        self._names.add(name)
        return name

    def _stored(self, nodes: list[Node]) -> list[Value]:
        return [
            Value(
                self._distinct(node.shown_name, node.id),
                self.program.stored[node.id],
                as_tensor(node.type),
                node.attrs.get("value"),
                self._generator.recipe_for(node),
                node.id in self.program.written,
            )
            for node in nodes
            if node.id in self.program.stored
        ]

    def _constants(self) -> list[Value]:
        """The program's constants. Some are made by lowering, and so have no node."""
        nodes = {id(node.attrs["value"]): node for node in self.graph.of_op("Const")}
        values = []
        for buffer, tensor in self.program.constants.items():
            node = nodes.get(id(tensor))
            name = self._distinct(node.shown_name if node else "constant", buffer)
            recipe = self._generator.recipe_for(node) if node and tensor.type.size > SMALL else None
            values.append(Value(name, buffer, tensor.type, tensor, recipe))
        return values

    def _outputs(self) -> list[Value]:
        outputs: dict[str, Value] = {}
        names = output_names(self.graph.output, 1, len(self.program.outputs))
        for position, (name, (buffer, type_)) in enumerate(zip(names, self.program.outputs, strict=True)):
            name = f"{name}#{position}" if name in outputs else name
            outputs[name] = Value(name, buffer, type_)
        return list(outputs.values())

    def _buffers(self) -> dict[int, str]:
        """An identifier for each buffer. A value may be passed under that too, so it is never another's name."""
        namer = IdentifierPool([*self._names, *self.unused])
        names = {value.buffer: namer.word_for(value.name, is_own=True) for value in (*self.inputs, *self.weights)}
        for value in self.outputs:
            if value.buffer not in names:
                names[value.buffer] = namer.word_for(f"out_{value.name}")
        used = dict.fromkeys(buffer for launch in self.program.launches for buffer in launch.buffers)
        temporary = [buffer for buffer in used if buffer not in names]
        return names | {buffer: namer.word_for(f"temp_{number}") for number, buffer in enumerate(temporary)}

    def _kernels(self) -> dict[KernelSource, Kernel]:
        kernels = dict[KernelSource, Kernel]()
        namer = IdentifierPool()
        for launch in self.program.launches:
            if isinstance(launch, GemmLaunch | RoutineLaunch):
                continue
            if isinstance(launch, HostLaunch):
                raise GkError(f"a Python file holds only kernels and cuBLAS calls, but {launch.op} runs on the host")
            if launch.cuda not in kernels:
                operators = launch.cuda.name.removeprefix("kernel").strip("_")
                kernels[launch.cuda] = Kernel(namer.word_for(operators or "copy"), [])
            kernels[launch.cuda].launches.append(launch)
        return kernels


def _require_static(graph: Graph) -> None:
    if is_static(graph):
        return
    nodes = graph.order([graph.output.id])
    if control := [node for node in nodes if operator_of(node).kind is Kind.CONTROL]:
        cause = f"{control[-1].shown_name} is a loop, a branch or a call"
    else:
        first = next(node for node in nodes if operator_of(node).kind is Kind.DYNAMIC or not is_sized(node.type))
        cause = f"the size of {first.shown_name} is known only in a run"
    raise GkError(f"a Python file holds one fixed list of launches, but {cause}")
