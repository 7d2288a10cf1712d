"""Running a graph with calls, loops, or sizes that depend on values.

The host follows the control flow. Each segment between its decisions is an ordinary static graph, built for the
device once for each set of sizes that it meets.
"""

from collections import Counter
from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from gkviewer.analysis.uses import handed_on
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TOKEN, UNKNOWN, Array, DType, TensorType, TupleType, Type, as_tensor, compatible
from gkviewer.ops.dynamic import MAX_ATTR_ELEMENTS, specialised
from gkviewer.ops.layout import Slice
from gkviewer.ops.operator import Expr
from gkviewer.ops.structure import BY_VALUE
from gkviewer.runtime.backend import Executable, RunValues
from gkviewer.runtime.host_values import ON_SEQUENCES, Closure, TensorRef, Value, held, on_sequences, tensor_in
from gkviewer.runtime.legalize import is_static, require_supported, specialize_shapes
from gkviewer.runtime.memory import require_memory
from gkviewer.runtime.rng import add_offset, offset_of
from gkviewer.runtime.segments import EMBEDDED, Segment, segments_of
from gkviewer.support.errors import GkError, IllTyped

MAX_CALLS = 50_000
"""Calls and loop iterations, in one run."""
MAX_BUILDS = 1_500
"""Sets of sizes for one segment. A value that grows needs a new one in each iteration."""


_Frame: TypeAlias = Generator[tuple[Value, Sequence[Value]], Value, Value]
Maker: TypeAlias = Callable[[Graph, Mapping[int, Array]], Executable]


@dataclass
class _CompiledSegment:
    types: list[Type]
    """Of the segment's exports."""
    executable: Executable
    runs: int = 0


class ControlFlowExecutor(Executable):
    """Follows calls, branches and loops on the host. `make` compiles each static segment when it is first reached."""

    def __init__(self, graph: Graph, stored: Mapping[int, Array], make: Maker) -> None:
        self._graph = graph
        self._stored = stored
        self._make = make
        self._plans: dict[str, tuple[list[Node], list[Segment], Node]] = {}
        self._compiled: dict[Hashable, _CompiledSegment] = {}
        self._builds: Counter[Segment] = Counter()
        self._parameters: dict[int, TensorRef] = {}
        self._random_calls: dict[Segment, int] = {}
        self._first_free_id = max(graph.nodes) + 1

    @property
    def runs(self) -> list[tuple[Executable, int]]:
        """What the last run ran, and how often."""
        return [(compiled.executable, compiled.runs) for compiled in self._compiled.values() if compiled.runs]

    def time(self, repeats: int) -> float:
        """The device's time alone: the host's decisions and the copies between segments are left out."""
        return sum(executable.time(repeats) * runs for executable, runs in self.runs)

    def time_launches(self) -> list[float]:
        return [each for executable, _ in self.runs for each in executable.time_launches()]

    def run(self, stored: Mapping[int, Array] | None = None) -> RunValues:
        graph = self._graph
        given = stored or self._stored
        for compiled in self._compiled.values():
            compiled.runs = 0
        self._random_calls = {}
        self._parameters = {
            id: TensorRef(array, as_tensor(graph[id].type), writable=True) for id, array in given.items()
        }
        arguments = [self._parameters.get(node.id) for node in self._plan(MAIN)[0]]
        frames = [self._call(Closure(MAIN), arguments)]
        result = None
        calls = 0
        # Frames are generators on a list, since MindSpore's loops are recursion far deeper than Python's stack.
        while frames:
            try:
                request = frames[-1].send(result)
            except StopIteration as finished:
                frames.pop()
                result = finished.value
                continue
            if (calls := calls + 1) > MAX_CALLS:
                raise GkError(f"it made more than {MAX_CALLS:,} calls and loop turns, which is the limit; does it end?")
            frames.append(self._call(*request))
            result = None
        return RunValues(
            _arrays(result), {id: tensor.array for id, tensor in self._parameters.items() if tensor.written}
        )

    def _plan(self, function: str) -> tuple[list[Node], list[Segment], Node]:
        if function not in self._plans:
            inputs = sorted(self._graph.of_op("Input", function), key=lambda node: node.attrs["position"])
            (output,) = self._graph.of_op("Output", function)
            self._plans[function] = inputs, segments_of(self._graph, output), output
        return self._plans[function]

    def _call(self, callee: Value, arguments: Sequence[Value]) -> _Frame:
        if not isinstance(callee, Closure):
            raise GkError("it calls something that is not a function")
        inputs, segments, output = self._plan(callee.function)
        given = [*callee.arguments, *arguments]
        if len(given) != len(inputs):
            raise GkError(f"{callee.function} takes {len(inputs)} arguments, but is given {len(given)}")
        values = {node.id: _as_argument(node, value) for node, value in zip(inputs, given, strict=True)}
        for segment in segments:
            if segment.nodes:
                self._run_segment(segment, values)
            for node in segment.host_nodes:
                values[node.id] = yield from self._run_on_host(node, [self._value(id, values) for id in node.inputs])
        results = [self._value(id, values) for id in output.inputs]
        return results[0] if len(results) == 1 else results

    def _value(self, id: int, values: Mapping[int, Value]) -> Value:
        if id in values:
            return values[id]
        node = self._graph[id]
        if node.op == "Const":
            require_memory(as_tensor(node.type).nbytes, f"the values of {node.shown_name}")
            return TensorRef(node.attrs["value"].array(), as_tensor(node.type))
        if node.op == "Function":
            return Closure(node.attrs["target"])
        if node.op != "Token" and id not in self._parameters:
            raise GkError(f"{node.shown_name} is used outside its own function")
        return self._parameters.get(id)

    def _run_on_host(self, node: Node, operands: list[Value]) -> _Frame:
        """Runs a node of control flow. It yields each call that it makes, and is sent the result."""
        if node.op in ON_SEQUENCES:
            return on_sequences(node, operands)
        first, *rest = operands
        if node.op == "Scan":
            return (yield from _scan(node, first, rest))
        if node.op == "Partial" and isinstance(first, Closure):
            return Closure(first.function, (*first.arguments, *rest))
        if node.op in ("Switch", "If"):
            chosen = rest[0] if _scalar(node, first) else rest[1]
            return chosen if node.op == "Switch" else (yield chosen, [])
        if node.op == "Dynamic":
            return _sliced(node, operands)
        if node.op == "Loop":
            return (yield from self._loop(node, first, rest))
        return first if node.op == "Depend" else (yield first, rest)

    def _loop(self, node: Node, body: Value, operands: list[Value]) -> _Frame:
        limit, condition, *carried = operands
        types = node.type.items[len(carried) :] if isinstance(node.type, TupleType) else ()
        scans: list[list[TensorRef]] = [[] for _ in types]
        if not isinstance(body, Closure):
            raise GkError(f"the body of {node.shown_name} is not a function")
        formals = self._plan(body.function)[0][len(body.arguments) :]
        counter = TensorType(DType.I64, (1,) * as_tensor(formals[0].type).rank if formals else ())
        iteration = 0
        collected = 0
        trip_count = _scalar(node, limit)
        while iteration < trip_count and _scalar(node, condition):
            for formal, value in zip(formals[2:], carried, strict=False):
                if isinstance(value, TensorRef) and not compatible(value.type, formal.type):
                    raise GkError(f"{node.shown_name} carries {formal.shown_name} as {formal.type}, not {value.type}")
            returned = yield body, [TensorRef(np.full(counter.dims, iteration, np.int64), counter), condition, *carried]
            condition, *results = returned if isinstance(returned, list) else [returned]
            if len(results) != len(carried) + len(scans):
                raise GkError(
                    f"the body of {node.shown_name} gives {len(results)} values, not {len(carried) + len(scans)}"
                )
            for scan, value in zip(scans, results[len(carried) :], strict=True):
                if not isinstance(value, TensorRef) or (scan and value.type != scan[0].type):
                    raise GkError(f"{node.shown_name} collects values that change their shape")
                scan.append(value)
                collected += value.type.nbytes
                require_memory(collected, f"the values that {node.shown_name} collects")
            carried = [*results[: len(carried)]]
            iteration += 1
        return [*carried, *map(_stacked, scans, types)]

    def _run_segment(self, segment: Segment, values: dict[int, Value]) -> None:
        require_supported(segment.nodes)
        imports = {id: self._value(id, values) for id in segment.imports}
        tensors: dict[TensorRef, int] = {}
        key: Hashable = (
            segment,
            tuple(_signature(value, id in segment.dynamic_attrs, tensors) for id, value in imports.items()),
        )
        offset = None
        if segment.has_random_ops:
            self._random_calls[segment] = self._random_calls.get(segment, -1) + 1
            offset = len(tensors)
            tensors[TensorRef(offset_of(self._random_calls[segment]), TensorType(DType.I64, ()))] = offset
        stored = {self._first_free_id + number: tensor.array for tensor, number in tensors.items()}
        if (compiled := self._compiled.get(key)) is None:
            compiled = self._compiled[key] = self._compile(segment, imports, tensors, stored, offset)
        compiled.runs += 1
        outputs, state = compiled.executable.run(stored)
        for tensor, number in tensors.items():
            if self._first_free_id + number in state:
                if not tensor.writable:
                    raise GkError("a branch or loop changes in place a computed tensor that it shares with its caller")
                tensor.array = state[self._first_free_id + number]
                tensor.written = True
        remaining = iter(outputs)
        for id, type_ in zip(segment.exports, compiled.types, strict=True):
            values[id] = self._with_references(id, _structured(type_, remaining), imports)

    def _compile(
        self,
        segment: Segment,
        imports: Mapping[int, Value],
        tensors: Mapping[TensorRef, int],
        stored: Mapping[int, Array],
        offset: int | None,
    ) -> _CompiledSegment:
        """`tensors` numbers the segment's inputs. `offset` is the one that its random operators are shifted by."""
        self._builds[segment] += 1
        if self._builds[segment] > MAX_BUILDS:
            raise GkError(f"its loops need kernels for more than {MAX_BUILDS:,} sets of sizes, which is the limit")
        graph = self._graph_of(segment, imports, tensors)
        types = [graph[id].type for id in segment.exports]
        if offset is not None:
            add_offset(graph, self._first_free_id + offset)
        return _CompiledSegment(types, self._make(graph, stored))

    def _with_references(self, id: int, value: Value, imports: Mapping[int, Value]) -> Value:
        """Where a segment only passes a parameter or a function on, gives that and not the segment's copy of it."""
        node = self._graph[id]
        while node.id not in imports and (passed := handed_on(self._graph, node)):
            node = passed
        if node.id in imports:
            return imports[node.id]
        if node.op == "MakeTuple" and isinstance(value, list):
            return [self._with_references(item, part, imports) for item, part in zip(node.inputs, value, strict=True)]
        if node.op == "TupleGetItem" and isinstance(
            items := self._with_references(node.inputs[0], None, imports), list
        ):
            return items[int(node.attrs["index"])]
        return value

    def _graph_of(self, segment: Segment, imports: Mapping[int, Value], tensors: Mapping[TensorRef, int]) -> Graph:
        """A segment as a static graph of its own, for the sizes that its imports have now."""
        whole = self._graph
        first = self._first_free_id
        graph = Graph(Node(first + n, "Input", (), tensor.type, {"position": n}) for tensor, n in tensors.items())
        token = Node(first + len(tensors), "Token", (), TOKEN)
        graph.put(token.id, token)

        def source(value: Value) -> int:
            if isinstance(value, list):
                items = tuple(map(source, value))
                id = graph.new_id()
                graph.put(id, Node(id, "MakeTuple", items, UNKNOWN))
                return id
            return first + tensors[value] if isinstance(value, TensorRef) else token.id

        for id, value in imports.items():
            if id in segment.dynamic_attrs and isinstance(value, TensorRef):
                graph.put(id, Node(id, "Const", (), value.type, {"value": Tensor(value.type, value.array)}))
            else:
                graph.put(id, Node(id, "Depend", (source(value),), UNKNOWN, name=whole[id].name))
        for node in segment.nodes:
            for embedded in (whole[id] for id in node.inputs if whole[id].op in EMBEDDED):
                graph.put(embedded.id, replace(embedded, function=MAIN))
            graph.put(node.id, replace(node, function=MAIN))
        output = graph.new_id()
        graph.put(output, Node(output, "Output", tuple(segment.exports), UNKNOWN, {"names": None}))
        graph = specialize_shapes(graph, {})
        if not is_static(graph):
            raise GkError(f"the size of a value near {segment.nodes[-1].shown_name} cannot be worked out")
        return graph


def _as_argument(formal: Node, value: Value) -> Value:
    """What a function gets: the caller's value, or its own copy of it to write."""
    if isinstance(value, TensorRef) and formal.attrs.get(BY_VALUE):
        return TensorRef(value.array, value.type, writable=True)
    return value


def _scan(node: Node, body: Value, operands: list[Value]) -> _Frame:
    """Calls the body on each slice of the scanned inputs, and stacks what it gives besides its state."""
    count = node.attrs["num_scan_inputs"]
    states = operands[:-count]
    scanned = [tensor_in(value) for value in operands[-count:]]

    def setting(name: str, number: int) -> int:
        return int(node.attrs[name][number]) if node.attrs.get(name) else 0

    rows = [np.moveaxis(each.array, setting("scan_input_axes", n), 0) for n, each in enumerate(scanned)]
    rows = [each[::-1] if setting("scan_input_directions", n) else each for n, each in enumerate(rows)]
    if len(set(map(len, rows))) != 1:
        raise GkError(f"the inputs that {node.shown_name} steps through differ in length")
    types = node.type.items[len(states) :] if isinstance(node.type, TupleType) else ()
    collected: list[list[TensorRef]] = [[] for _ in types]
    for slices in zip(*rows, strict=True):
        given = [held(np.asarray(part), each.type.dtype) for part, each in zip(slices, scanned, strict=True)]
        returned = yield body, [*states, *given]
        results = returned if isinstance(returned, list) else [returned]
        states = [*results[: len(states)]]
        for values, value in zip(collected, results[len(states) :], strict=True):
            values.append(tensor_in(value))
    for n, (values, type_) in enumerate(zip(collected, types, strict=True)):
        stack = _stacked(values[::-1] if setting("scan_output_directions", n) else values, type_)
        axis = setting("scan_output_axes", n) if values else 0
        states.append(held(np.moveaxis(stack.array, 0, axis), stack.type.dtype))
    return states


def _signature(value: Value, by_content: bool, tensors: dict[TensorRef, int]) -> Hashable:
    """What a compiled segment depends on of one import: its type, and its contents if they decide sizes."""
    if isinstance(value, list):
        return tuple(_signature(item, by_content, tensors) for item in value)
    if not isinstance(value, TensorRef):  # a segment only passes a token or a function on
        return None
    if by_content and value.array.size > MAX_ATTR_ELEMENTS:
        raise GkError(
            f"{value.type} is too large to give a shape, axes or bounds: the limit is {MAX_ATTR_ELEMENTS:,} numbers"
        )
    return value.type, value.array.tobytes() if by_content else tensors.setdefault(value, len(tensors))


def _scalar(node: Node, value: Value) -> Any:
    if not isinstance(value, TensorRef) or value.array.size != 1:
        raise GkError(f"{node.shown_name} needs one number to decide by")
    return value.array.item()


def _sliced(node: Node, operands: Sequence[Value]) -> TensorRef:
    tensors = [operand for operand in operands if isinstance(operand, TensorRef)]
    if len(tensors) < len(operands) or any(tensor.array.size > MAX_ATTR_ELEMENTS for tensor in tensors[1:]):
        raise GkError(
            f"{node.shown_name} needs a tensor, and at most {MAX_ATTR_ELEMENTS:,} numbers to say where to cut it"
        )
    whole, *bounds = tensors
    try:
        plain = specialised(node.attrs, [Expr("Input", type=whole.type)], [tensor.array for tensor in bounds])
    except IllTyped as error:
        raise GkError(f"{node.shown_name} fails: {error}") from None
    assert Slice.numpy
    return TensorRef(Slice.numpy(whole.array, **plain.attrs), plain.tensor)


def _structured(type_: Type, arrays: Any) -> Value:
    if isinstance(type_, TupleType):
        return [_structured(item, arrays) for item in type_.items]
    return None if type_ == TOKEN else TensorRef(next(arrays), as_tensor(type_))


def _stacked(scan: Sequence[TensorRef], type_: Type) -> TensorRef:
    if scan:
        return TensorRef(
            np.stack([tensor.array for tensor in scan]),
            TensorType(scan[0].type.dtype, (len(scan), *scan[0].type.shape)),
        )
    empty = TensorType(
        as_tensor(type_).dtype, tuple(dim if isinstance(dim, int) else 0 for dim in as_tensor(type_).shape)
    )
    return TensorRef(np.empty(empty.dims, empty.dtype.numpy), empty)


def _arrays(value: Value) -> list[Array]:
    if isinstance(value, Closure):
        raise GkError("its result is a function")
    if isinstance(value, list):
        return [array for item in value for array in _arrays(item)]
    return [value.array] if value else []
