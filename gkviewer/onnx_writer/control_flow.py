"""Writing calls, branches and loops.

MindSpore has no loops, but functions that end by calling themselves. Such a function becomes a Loop whose body runs it
up to that call, and so only works out the next arguments. It is then written once more after the loop, for the last
arguments, without the branches that would call it again.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from onnx import GraphProto, NodeProto, ValueInfoProto, helper

from gkviewer.formats.onnx.values import DTYPE_CODES, type_proto
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import UNKNOWN, DType, TensorType, TupleType, Type, common_type, with_dims
from gkviewer.onnx_writer.draft import Draft, NoOnnxForm
from gkviewer.onnx_writer.expressions import Written
from gkviewer.onnx_writer.values import Again, Choice, Closure, Never, State, Value, Variable

_FLAG = TensorType(DType.BOOL, ())
_COUNTER = TensorType(DType.I64, ())
MAX_INLINED_CALLS = 20_000


class Functions(Protocol):
    """What this needs of the FunctionWriter."""

    graph: Graph
    draft: Draft
    state: State
    written: set[int]

    def body(self, function: str, arguments: Sequence[Value]) -> list[Value]: ...
    def read(self, value: Value) -> Value: ...
    def name_of(self, value: Value) -> str: ...


class _Branch(NamedTuple):
    nodes: list[NodeProto]
    result: Value
    state: State


class _Turn(NamedTuple):
    """The start of one turn of the loop that a function is written as."""

    arguments: Sequence[Value]
    state: State


def _tensors_in(value: Value) -> Iterator[Written]:
    if isinstance(value, list):
        yield from (tensor for item in value for tensor in _tensors_in(item))
    elif isinstance(value, Written):
        yield value


def _with_tensors(value: Value, tensors: Iterator[Written]) -> Value:
    """The reverse of `_tensors_in`."""
    if isinstance(value, list):
        return [_with_tensors(item, tensors) for item in value]
    return next(tensors) if isinstance(value, Written) else value


def _outline(value: Value) -> object:
    """All of a value but its tensors."""
    return list(map(_outline, value)) if isinstance(value, list) else Written if isinstance(value, Written) else value


def _declared(name: str, type_: Type) -> ValueInfoProto:
    if not isinstance(type_, TensorType):
        return helper.make_empty_tensor_value_info(name)
    return helper.make_value_info(name, type_proto(with_dims(type_, lambda dim: None)))


class ControlFlowWriter:
    """Writes the nodes of control flow for a FunctionWriter."""

    def __init__(self, functions: Functions) -> None:
        self._functions = functions
        self._draft = functions.draft
        self._turns: dict[str, _Turn | None] = {}
        """The functions that are being written as loops. None once the loop has ended."""
        self._calls = 0

    def write(self, node: Node, inputs: list[Value]) -> Value:
        first, *rest = inputs
        if node.op == "Partial" and isinstance(first, Closure):
            return Closure(first.function, (*first.arguments, *rest))
        if node.op in ("Switch", "If"):
            choice = Choice(self._flag(first), rest[0], rest[1])
            return choice if node.op == "Switch" else self._call(choice, [])
        if node.op == "Call":
            return self._call(first, rest)
        if node.op in ("Loop", "Scan"):
            return self._onnx_loop(node, first, rest)
        raise NoOnnxForm(f"{node.shown_op} of a function that is chosen at run time")

    def _add(self, op_type: str, inputs: Sequence[str], types: Sequence[Type], **attrs: Any) -> list[Written]:
        return list(map(Written, self._draft.add(op_type, inputs, len(types), **attrs), types))

    def _constant(self, value: bool | int) -> Written:
        tensor = Tensor.of(np.array(value))
        return Written(self._draft.constant(tensor), tensor.type)

    def _flag(self, condition: Value) -> Written:
        (flag,) = self._add("Cast", [self._functions.name_of(condition)], [UNKNOWN], to=DTYPE_CODES[DType.BOOL])
        return flag

    def _graph(self, nodes: list[NodeProto], inputs: Sequence[Written], results: Sequence[Value]) -> GraphProto:
        """A subgraph's outputs must be made by its own nodes."""
        with self._draft.subgraph() as more:
            names = [self._draft.add("Identity", [self._functions.name_of(result)], 1)[0] for result in results]
        declared = [_declared(self._functions.name_of(each), each.type) for each in inputs]
        outputs = list(map(helper.make_empty_tensor_value_info, names))
        return helper.make_graph([*nodes, *more], self._draft.name("body"), declared, outputs)

    def _formals(self, types: Sequence[Type]) -> list[Written]:
        return [Written(self._draft.name("carried"), type_) for type_ in types]

    # ONNX's own loops

    def closed_graph(self, body: Value, types: Sequence[Type]) -> GraphProto:
        """A function as a graph attribute. `types` are those of its first open inputs, where it does not know them."""
        if not isinstance(body, Closure):
            raise NoOnnxForm("a loop whose body is chosen at run time")
        own = sorted(self._functions.graph.of_op("Input", body.function), key=lambda node: node.attrs["position"])
        formals = self._formals([*types, *(node.type for node in own[len(body.arguments) + len(types) :])])
        with self._draft.subgraph() as nodes:
            results = self._functions.body(body.function, [*body.arguments, *formals])
        return self._graph(nodes, formals, results)

    def _onnx_loop(self, node: Node, body: Value, operands: list[Value]) -> Value:
        names = list(map(self._functions.name_of, operands))
        graph = self.closed_graph(body, ())
        types = node.type.items if isinstance(node.type, TupleType) else ()
        self._draft.stem = node.shown_name
        return list(self._add(node.op, names, types, body=graph, **node.attrs))

    # Calls and branches

    def _call(self, callee: Value, arguments: Sequence[Value]) -> Value:
        if isinstance(callee, Choice):
            return self._branch(callee, arguments)
        if not isinstance(callee, Closure):
            raise NoOnnxForm("a call of something that is not a function")
        self._calls += 1
        if self._calls > MAX_INLINED_CALLS:
            raise NoOnnxForm(f"control flow that unfolds to more than {MAX_INLINED_CALLS:,} calls, which is the limit")
        given = [*callee.arguments, *arguments]
        if callee.function in self._turns:
            return self._again(callee.function, given)
        if self._calls_itself(callee.function):
            return self._recursion(callee.function, given)
        return self._inlined(callee.function, given)

    def _inlined(self, function: str, arguments: Sequence[Value]) -> Value:
        results = self._functions.body(function, arguments)
        return results[0] if len(results) == 1 else results

    def _tried(self, callee: Value, arguments: Sequence[Value]) -> _Branch:
        """Writes a call into a list of its own, and leaves the state as it was."""
        before = dict(self._functions.state)
        with self._draft.subgraph() as nodes:
            result = self._functions.read(self._call(callee, arguments))
        branch = _Branch(nodes, result, self._functions.state)
        self._functions.state = before
        return branch

    def _branch(self, choice: Choice, arguments: Sequence[Value]) -> Value:
        """Writes a call of one of two functions: as an If, unless only one of them can be taken."""
        branches = [self._tried(callee, arguments) for callee in (choice.then, choice.otherwise)]
        possible = [branch for branch in branches if not isinstance(branch.result, Never)]
        if len(possible) < 2:
            self._draft.nodes += [node for branch in possible for node in branch.nodes]
            self._functions.state = possible[0].state if possible else self._functions.state
            return possible[0].result if possible else Never()
        # The innermost loop that either branch goes on with is the one that the other leaves.
        again = {branch.result.function for branch in branches if isinstance(branch.result, Again)}
        function = next((name for name in reversed(self._turns) if name in again), None)
        if function is not None:
            branches = [self._as_turn(function, branch) for branch in branches]
        result = self._merged(choice.condition, *branches)
        if function is None:
            return result
        goes_on, *following = _tensors_in(result)
        return Again(function, goes_on, following)

    def _merged(self, condition: Written, then: _Branch, otherwise: _Branch) -> Value:
        """Writes the If."""
        if _outline(then.result) != _outline(otherwise.result):
            then, otherwise = self._as_sequence(then), self._as_sequence(otherwise)
        changed = [id for id in then.state if otherwise.state.get(id, then.state[id]) is not then.state[id]]
        outputs = [[*_tensors_in(each.result), *(each.state[id] for id in changed)] for each in (then, otherwise)]
        types = [common_type(first.type, second.type) for first, second in zip(*outputs, strict=True)]
        self._functions.state = otherwise.state | then.state
        if not types:
            return then.result
        graphs = self._graph(then.nodes, [], outputs[0]), self._graph(otherwise.nodes, [], outputs[1])
        name = self._functions.name_of(condition)
        merged = iter(self._add("If", [name], types, then_branch=graphs[0], else_branch=graphs[1]))
        result = _with_tensors(then.result, merged)
        self._functions.state.update(zip(changed, merged, strict=True))
        return result

    def _as_sequence(self, branch: _Branch) -> _Branch:
        """The branch with its result as one ONNX sequence, since the other branch gives one of another length."""
        with self._draft.subgraph() as nodes:
            name = self._functions.name_of(branch.result)
        return _Branch([*branch.nodes, *nodes], Written(name, UNKNOWN), branch.state)

    # Functions that call themselves

    def _calls_itself(self, function: str) -> bool:
        """Whether a function is recursive, other than through one that is being written as a loop."""
        graph = self._functions.graph
        reached: set[str] = set()
        pending = [function]
        while pending:
            sources = (graph[id] for node in graph.body(pending.pop()) for id in node.inputs)
            found = {source.attrs["target"] for source in sources if source.op == "Function"}
            pending += found - reached - self._turns.keys()
            reached |= found
        return function in reached

    def _again(self, function: str, arguments: list[Value]) -> Value:
        """What a function's call of itself stands for: another turn within the loop, and nothing after it."""
        turn = self._turns[function]
        if turn is None:
            return Never()
        # What was a variable stays one, and what was a value must be read.
        pairs = zip(arguments, turn.arguments, strict=True)
        following = [new if isinstance(old, Variable) else self._functions.read(new) for new, old in pairs]
        if _outline(following) != _outline(list(turn.arguments)):
            raise NoOnnxForm(f"the loop {function}, which passes other functions or parameters on at each turn")
        return Again(function, self._constant(True), list(_tensors_in(following)))

    def _as_turn(self, function: str, branch: _Branch) -> _Branch:
        """A branch that leaves the loop undoes its turn, since the function is written again after the loop."""
        turn = self._turns[function]
        assert turn is not None
        result = branch.result
        if isinstance(result, Again) and result.function == function:
            return _Branch(branch.nodes, [result.goes_on, *result.arguments], branch.state)
        return _Branch([], [self._constant(False), *_tensors_in(list(turn.arguments))], turn.state)

    def _recursion(self, function: str, arguments: list[Value]) -> Value:
        """Writes a function that calls itself as a Loop, and then its last call."""
        functions = self._functions
        outer = functions.state
        # A variable is passed on as itself only if the function writes it, which a trial shows.
        variables = self._written_by(function, arguments)
        arguments = [
            each if isinstance(each, Variable) and each.id in variables else functions.read(each) for each in arguments
        ]
        first = [*_tensors_in(arguments), *(outer[id] for id in variables)]
        counter, flag, *formals = self._formals([_COUNTER, _FLAG, *(each.type for each in first)])
        turn = self._turn(function, arguments, variables, formals)
        assert isinstance(turn.result, list)
        body = self._graph(turn.nodes, [counter, flag, *formals], [*turn.result, *(turn.state[id] for id in variables)])
        inputs = ["", *map(functions.name_of, (self._constant(True), *first))]
        last = iter(self._add("Loop", inputs, [each.type for each in first], body=body))
        arguments = [_with_tensors(each, last) for each in arguments]
        functions.state = outer | dict(zip(variables, last, strict=True))
        self._turns[function] = None
        result = self._inlined(function, arguments)
        del self._turns[function]
        return result

    def _written_by(self, function: str, arguments: list[Value]) -> list[int]:
        """The variables that a function assigns to, found by writing it once and dropping the nodes."""
        functions = self._functions
        earlier = functions.written
        functions.written = set()
        self._turns[function] = None
        before = dict(functions.state)
        with self._draft.subgraph():
            self._inlined(function, arguments)
        functions.state = before
        del self._turns[function]
        variables = sorted(functions.written)
        functions.written |= earlier
        return variables

    def _turn(self, function: str, arguments: list[Value], variables: list[int], formals: list[Written]) -> _Branch:
        """Writes the body of the Loop. `formals` are its inputs: the arguments' tensors, and then the variables."""
        functions = self._functions
        outer = functions.state
        remaining = iter(formals)
        inner = [_with_tensors(each, remaining) for each in arguments]
        start = outer | dict(zip(variables, remaining, strict=True))
        self._turns[function] = _Turn(inner, start)
        functions.state = dict(start)
        with self._draft.subgraph() as nodes:
            result = self._inlined(function, inner)
        turn = self._as_turn(function, _Branch(nodes, result, functions.state))
        functions.state = outer
        del self._turns[function]
        return turn
