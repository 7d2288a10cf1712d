"""Reading a graph's nodes in order, and the higher-order operators, which hold graphs of their own."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gkviewer.formats.pytorch.aliasing import Value
from gkviewer.formats.pytorch.archive import damaged
from gkviewer.formats.pytorch.context import scalar
from gkviewer.formats.pytorch.nodes import NodeReader
from gkviewer.formats.pytorch.program import FileGraph, FileNode, Name
from gkviewer.formats.pytorch.scope import Scope
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import DType, TensorType, TupleType, Type, as_tensor
from gkviewer.support.errors import GkError

MAX_DEPTH = 32
MAX_SUBGRAPHS = 10_000
"""A loop's test is read twice, so loops inside each other's tests double the work at each level."""
_NUMBER_DTYPES = {bool: DType.BOOL, int: DType.I64, float: DType.F64}


class BodyReader:
    """Regions of autocast and no-grad are read in place. Branches and loop bodies become functions."""

    def __init__(self, nodes: NodeReader) -> None:
        self._nodes = nodes
        self._emitter = nodes.emitter
        self._builder = nodes.emitter.builder
        self._depth = 0
        self._subgraphs = 0
        self._titles = Counter([MAIN])
        self.file_ops = Counter[str]()
        """How often the main graph and its regions call each operator."""
        self._readers: dict[str, Callable[..., None]] = {
            "higher_order.wrap_with_set_grad_enabled": self._region,
            "higher_order.wrap_with_autocast": self._region,
            "higher_order.cond": self._cond,
            "higher_order.while_loop": self._while_loop,
            "higher_order.map_impl": self._map,
            "higher_order.scan": self._scan,
        }

    def read(self, scope: Scope) -> None:
        """The graph's inputs are already defined."""
        for node in scope.graph.nodes:
            self._emitter.start(node)
            reader = self._readers.get(node.target)
            if self._builder.function == MAIN and reader != self._region:
                self.file_ops[node.target] += 1
            if reader:
                reader(scope, node, *(value for _, value in node.arguments))
            else:
                self._nodes.read(scope, node)

    def value(self, scope: Scope, argument: Any) -> Value:
        """That of a name, or a constant for a number."""
        if isinstance(argument, Name):
            return scope[argument]
        number = self._emitter.added(scalar(argument, _NUMBER_DTYPES[type(argument)]))
        return Value.of(number.node, Name(""))

    def _current(self, scope: Scope, arguments: Sequence[Any]) -> list[Node]:
        return [self._nodes.memory.read(self.value(scope, argument)) for argument in arguments]

    def _inlined(self, outer: Scope, graph: FileGraph, arguments: Sequence[Value]) -> list[Value | None]:
        """Reads a subgraph into the current function, and returns its outputs."""
        if self._depth == MAX_DEPTH:
            raise GkError(f"its subgraphs are nested more than {MAX_DEPTH} deep, which is the limit")
        self._subgraphs += 1
        if self._subgraphs > MAX_SUBGRAPHS:
            raise GkError(f"it unfolds to more than {MAX_SUBGRAPHS:,} subgraphs, which is the limit")
        if len(arguments) != len(graph.inputs):
            raise damaged(f"a subgraph takes {len(graph.inputs)} inputs, and is given {len(arguments)}")
        scope = Scope(graph, outer.symbols)
        for name, value in zip(graph.inputs, arguments, strict=True):
            if isinstance(name, Name):
                scope[name] = value
        self._depth += 1
        self.read(scope)
        self._depth -= 1
        return [None if output is None else self.value(scope, output) for output in graph.outputs]

    def _results(self, scope: Scope, graph: FileGraph, arguments: Sequence[Node]) -> list[Node]:
        """As `_inlined`, for the graphs of control flow, which PyTorch does not let write to their inputs."""
        pairs = zip(arguments, graph.inputs, strict=False)
        values = [Value.of(node, name if isinstance(name, Name) else Name("")) for node, name in pairs]
        results = self._inlined(scope, graph, values)
        if any(value.storage.contents is not node for value, node in zip(values, arguments, strict=True)):
            raise GkError("a branch or a loop body writes to its inputs; open the result of run_decompositions()")
        return [self._nodes.memory.read(result) for result in results if result]

    def _region(self, scope: Scope, node: FileNode, *arguments: Any) -> None:
        """Its settings come before its graph. The stated types already show what autocast does."""
        start = next(position for position, value in enumerate(arguments) if isinstance(value, FileGraph))
        results = self._inlined(scope, arguments[start], [self.value(scope, each) for each in arguments[start + 1 :]])
        for name, result in zip(node.results, results, strict=False):
            if name and result:
                scope[name] = result

    @contextmanager
    def _function(self, title: str, types: Sequence[Type]) -> Iterator[tuple[str, list[Node]]]:
        """Within the block, nodes go into a new function. It gives the function's name and its inputs."""
        self._titles[title] += 1
        name = title if self._titles[title] == 1 else f"{title}#{self._titles[title]}"
        outer = self._builder.function
        self._builder.function = name
        yield name, [self._builder.add("Input", (), {"position": at}, type_) for at, type_ in enumerate(types)]
        self._builder.function = outer

    def _closure(self, function: str, first_arguments: Sequence[Node]) -> Node:
        reference = self._builder.add("Function", (), {"target": function}, name=function)
        return (
            self._builder.add("Partial", [reference, *first_arguments], name=function) if first_arguments else reference
        )

    def _finish(self, scope: Scope, node: FileNode, op: str, inputs: Sequence[Node], **attrs: Any) -> None:
        """Adds the node that runs the functions. Only an If gives a lone result without a tuple around it."""
        types = tuple(scope.type_of(name) for name in node.results)
        type_ = types[0] if op == "If" and len(types) == 1 else TupleType(types)
        self._emitter.start(node)
        whole = self._emitter.add(op, inputs, attrs, type_, name=node.name, file_op=node.target)
        for name, result in zip(node.results, self._nodes.items(whole, node.results), strict=True):
            if name:
                scope[name] = Value.of(result, name)

    def _cond(
        self, scope: Scope, node: FileNode, test: Any, then: FileGraph, otherwise: FileGraph, operands: list[Any]
    ) -> None:
        inputs = self._current(scope, [test])
        arguments = self._current(scope, operands)
        for title, graph in (("then", then), ("else", otherwise)):
            with self._function(f"{node.name}/{title}", [each.type for each in arguments]) as (function, own):
                self._builder.add("Output", self._results(scope, graph, own))
            inputs.append(self._closure(function, arguments))
        self._finish(scope, node, "If", inputs)

    def _while_loop(
        self, scope: Scope, node: FileNode, test: FileGraph, body: FileGraph, state: list[Any], fixed: list[Any]
    ) -> None:
        """Our loop's body also says whether to go on, so the test is read before the loop and at the body's end."""
        carried = self._current(scope, state)
        shared = self._current(scope, fixed)
        (starts,) = self._results(scope, test, [*carried, *shared])
        types = [*(each.type for each in shared), TensorType(DType.I64, ()), starts.type]
        with self._function(f"{node.name}/body", [*types, *map(scope.type_of, node.results)]) as (function, own):
            own_shared = own[: len(shared)]
            results = self._results(scope, body, [*own[len(types) :], *own_shared])
            (goes_on,) = self._results(scope, test, [*results, *own_shared])
            self._builder.add("Output", [goes_on, *results])
        (no_limit,) = self._current(scope, [2**63 - 1])
        self._finish(scope, node, "Loop", [self._closure(function, shared), no_limit, starts, *carried])

    def _map(self, scope: Scope, node: FileNode, body: FileGraph, stacks: list[Any], fixed: list[Any]) -> None:
        self._scan(scope, node, body, [], stacks, fixed)

    def _scan(
        self, scope: Scope, node: FileNode, body: FileGraph, state: list[Any], stacks: list[Any], fixed: list[Any]
    ) -> None:
        carried = self._current(scope, state)
        scanned = self._current(scope, stacks)
        shared = self._current(scope, fixed)
        rows = [TensorType(type_.dtype, type_.shape[1:]) for type_ in (as_tensor(each.type) for each in scanned)]
        with self._function(f"{node.name}/body", [*(each.type for each in (*shared, *carried)), *rows]) as (name, own):
            self._builder.add("Output", self._results(scope, body, [*own[len(shared) :], *own[: len(shared)]]))
        inputs = [self._closure(name, shared), *carried, *scanned]
        self._finish(scope, node, "Scan", inputs, num_scan_inputs=len(scanned))
