"""Reading `analyze_fail.ir`, which MindSpore writes when it cannot infer a graph's types.

The file holds the functions that were being evaluated, outermost first, and in each an arrow at the call that was
under way. They are joined into one graph here, so that the way from the inputs to the failure can be followed.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from gkviewer.formats.builder import GraphBuilder
from gkviewer.formats.mindspore.converters import CONVERTERS
from gkviewer.formats.mindspore.dump.locations import is_in_library
from gkviewer.formats.mindspore.dump.sections import Dump, Subgraph, outline_of_failure
from gkviewer.formats.mindspore.dump.statements import RETURN, Statement, SubgraphRef, Term, ValueUse, damaged
from gkviewer.formats.mindspore.nodes import MindSporeNodes
from gkviewer.formats.mindspore.operands import Operand, PendingConstant
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import UNKNOWN, TensorType, Type, compatible
from gkviewer.ops.structure import FAILURE, REFUSAL, UNTYPED
from gkviewer.support.errors import GkError

_BANNER = re.compile(r"^# (?:The following shows the last analyze fail log|1\.This file shows the parsed IR)", re.M)
_ARROW = re.compile(r"^#-+> [0-9]", re.MULTILINE)
_MESSAGE = re.compile(r"^- Caught exception:\n-+\n(.*?)(?:\n\nAt:\n|\n-{8}|\n# ={8}|\Z)", re.MULTILINE | re.DOTALL)
_NO_MESSAGE = "the file gives no message, so see what MindSpore printed"
_MOST_MESSAGE_CHARS = 4000
_CONTROL = ("Switch", "switch", "Partial", "Load", "UpdateState")
"""These need operands that the file does not have: functions, and the parameters behind names."""


@dataclass(frozen=True)
class _Name:
    """A Python name that `resolve` looks up, such as a layer, a function or a module."""

    text: str


@dataclass
class _Frame:
    """One function, as far as it has been read."""

    subgraph: Subgraph
    values: dict[str, Operand] = field(default_factory=dict)
    """By key."""

    @property
    def pending(self) -> int:
        """The position of the statement that was being evaluated."""
        arrows = self.subgraph.arrows
        return arrows[max(arrows)]


def reports_failure(text: str) -> bool:
    return bool(_BANNER.search(text, 0, 1000) or ("\n#-" in text and _ARROW.search(text)))


def read_failure(path: Path, text: str) -> Graph:
    found = _MESSAGE.search(text)
    message = (found[1].strip()[:_MOST_MESSAGE_CHARS] if found else "") or _NO_MESSAGE
    return _StackReader(path, *outline_of_failure(text), message).read()


class _StackReader:
    """Builds one graph from the stack of functions, by putting each in the place of its call."""

    def __init__(self, path: Path, dump: Dump, subgraphs: list[Subgraph], message: str) -> None:
        self._dump = dump
        self._message = message
        self._stack = sorted((each for each in subgraphs if each.arrows), key=lambda each: max(each.arrows))
        self._branches = {each.name: each for each in subgraphs if not each.arrows and not each.parameters}
        self._builder = GraphBuilder("ir", path)
        self._maker = MindSporeNodes(self._builder, dump.major_version)
        self._arguments: dict[str, Operand] = {}
        """By key. A function also uses the arguments of those around it, and the innermost of a name is meant."""
        self._results: dict[tuple[object, ...], Operand] = {}
        """The file repeats, in each function, the statements of outer ones that it depends on."""
        self._names: Counter[str] = Counter()
        self._input_count = 0

    def read(self) -> Graph:
        if not self._stack:
            raise GkError(f"it marks no node, but MindSpore failed with: {self._message}")
        frames = [_Frame(subgraph) for subgraph in self._stack]
        for frame in frames:
            _resolve_called_parameters(frame.subgraph)
        outer_arguments = []
        for frame, inner in zip(frames, [*frames[1:], None], strict=True):
            self._read_statements(frame, frame.subgraph.statements[: frame.pending])
            outer_arguments.append(dict(self._arguments))
            if inner:
                self._enter(frame, inner.subgraph)
        result: Operand = self._failing_node(frames[-1])
        for frame in reversed(frames):
            self._arguments = outer_arguments.pop()
            frame.values[frame.subgraph.statements[frame.pending].key] = result
            self._read_statements(frame, frame.subgraph.statements[frame.pending + 1 :])
            result = frame.values[RETURN]
        self._builder.add("Output", list(map(self._maker.node, _plain([result]))), name="output")
        return self._builder.graph

    def _enter(self, caller: _Frame, callee: Subgraph) -> None:
        """Binds the callee's arguments. The file skips some calls, so they are not always those of the caller."""
        call = caller.subgraph.statements[caller.pending]
        operands = self._operands(call, caller)[0 if call.primitive else 1 :]
        types = self._argument_types(callee)
        fits = len(operands) == len(callee.parameters) and all(
            isinstance(operand, PendingConstant) or compatible(operand.type, types.get(key, UNKNOWN))
            for key, operand in zip(callee.parameters, operands, strict=True)
        )
        if fits:
            self._arguments.update(zip(callee.parameters, operands, strict=True))
            return
        nodes = [operand for operand in operands if isinstance(operand, Node)]
        for key, name in callee.parameters.items():
            labels = {**call.labels, "name": name}
            type_ = types.get(key, UNKNOWN)
            self._arguments[key] = self._maker.opaque("argument", nodes, {REFUSAL: UNTYPED}, type_, labels)

    def _argument_types(self, subgraph: Subgraph) -> dict[str, Type]:
        return {
            term.key: type_
            for statement in subgraph.statements
            for term, type_ in zip(statement.terms, self._dump.parser.operand_types(statement), strict=True)
            if type_ and isinstance(term, ValueUse) and term.key in subgraph.parameters
        }

    def _read_statements(self, frame: _Frame, statements: list[Statement]) -> None:
        for statement in statements:
            operands = self._operands(statement, frame)
            try:
                frame.values[statement.key] = self._value_of(statement, operands)
            except GkError as error:
                raise damaged(statement.line, error) from None

    def _value_of(self, statement: Statement, operands: list[Operand]) -> Operand:
        if statement.key == RETURN:
            return operands[0]
        identity = statement.variable, statement.primitive, statement.labels.get("source"), *map(_identity, operands)
        if identity not in self._results:
            self._results[identity] = self._looked_up(statement, operands) or self._computed(statement, operands)
        return self._results[identity]

    def _looked_up(self, statement: Statement, operands: list[Operand]) -> Operand | None:
        """A name is no node of its own, unless it is a tensor's, such as a weight's."""
        match statement.primitive, operands:
            case "resolve", [_, PendingConstant(symbol), *_]:
                name = str(symbol)
            case "getattr", [PendingConstant(_Name(owner)), PendingConstant(str(attribute))]:
                name = f"{owner}.{attribute}"
            case _:
                return None
        if isinstance(statement.type, TensorType) and statement.type.rank:
            return self._builder.add("Parameter", (), {}, statement.type, name=self._unique(name))
        return PendingConstant(_Name(name))

    def _computed(self, statement: Statement, operands: list[Operand]) -> Node:
        op, operands = self._operator_of(statement, operands)
        if statement.type and statement.primitive in CONVERTERS and op not in _CONTROL:
            return self._maker.primitive(op, _plain(operands), statement.attrs, statement.type, statement.labels)
        attrs = statement.attrs | {REFUSAL: UNTYPED}
        return self._maker.opaque(op, _plain(operands), attrs, statement.type or UNKNOWN, statement.labels)

    def _failing_node(self, frame: _Frame) -> Node:
        statement = frame.subgraph.statements[frame.pending]
        op, operands = self._operator_of(statement, self._operands(statement, frame))
        attrs = statement.attrs | {REFUSAL: UNTYPED, FAILURE: self._message}
        labels = {**statement.labels, "name": self._unique(op), "source": self._source_of_failure()}
        return self._maker.opaque(op, _plain(operands), attrs, UNKNOWN, labels)

    def _source_of_failure(self) -> str:
        """The innermost line of the user's code on the stack, or else of any."""
        calls = (each.statements[_Frame(each).pending] for each in reversed(self._stack))
        sources = [source for call in calls if (source := call.labels.get("source"))]
        return next((source for source in sources if not is_in_library(source)), sources[0] if sources else "")

    def _operator_of(self, statement: Statement, operands: list[Operand]) -> tuple[str, list[Operand]]:
        """A call goes by the name of what it calls, if that has one."""
        if statement.primitive:
            return statement.primitive, operands
        if isinstance(callee := operands[0], PendingConstant) and isinstance(callee.value, _Name):
            return callee.value.text, operands[1:]
        return "call", operands

    def _operands(self, statement: Statement, frame: _Frame) -> list[Operand]:
        types = self._dump.parser.operand_types(statement)
        typed_terms = zip(statement.terms, types, strict=True)
        return [self._typed(self._operand(term, type_, frame), type_) for term, type_ in typed_terms]

    def _typed(self, operand: Operand, type_: Type | None) -> Operand:
        """The file may state a value's type only where it is used."""
        if isinstance(operand, PendingConstant):
            return operand
        graph = self._builder.graph
        node = graph[operand.id]
        if node.op == "Opaque" and node.type is UNKNOWN and isinstance(type_, TensorType) and not graph.users(node.id):
            graph.put(node.id, node.changed(type=type_))
        return graph[node.id]

    def _operand(self, term: Term, type_: Type | None, frame: _Frame) -> Operand:
        if isinstance(term, PendingConstant):
            return term
        if isinstance(term, SubgraphRef):
            return self._branch(term.subgraph, frame)
        if term.subgraph is None and term.key in frame.values:
            return frame.values[term.key]
        if term.key not in self._arguments:
            self._arguments[term.key] = self._outer_value(term.key, type_)
        return self._arguments[term.key]

    def _branch(self, name: str, user: _Frame) -> Operand:
        """The result of a branch that the file has, since two that disagree are a common cause. Or else its name."""
        if name not in self._branches or not user.subgraph.arrows:
            return PendingConstant(_Name(name))
        frame = _Frame(self._branches[name])
        self._read_statements(frame, frame.subgraph.statements)
        return frame.values[RETURN]

    def _outer_value(self, key: str, type_: Type | None) -> Operand:
        """An input or a weight of the network, or else a value that the file only names."""
        entry = self._dump.entry
        if key not in entry.parameters:
            return PendingConstant(_Name(key.removeprefix("%para0_")))
        name = self._unique(entry.parameters[key])
        type_ = entry.parameter_types.get(key) or type_ or UNKNOWN
        if key in self._dump.weights:
            return self._builder.add("Parameter", (), {}, type_, name=name)
        self._input_count += 1
        return self._maker.input(name, self._input_count - 1, type_)

    def _unique(self, name: str) -> str:
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name}_{self._names[name]}"


def _resolve_called_parameters(subgraph: Subgraph) -> None:
    """A parameter that is called goes by its name, as a primitive does."""
    keys = {name: key for key, name in subgraph.parameters.items() if name and name not in CONVERTERS}
    for statement in subgraph.statements:
        if statement.primitive in keys:
            statement.terms.insert(0, ValueUse(keys[statement.primitive]))
            statement.primitive = ""


def _identity(operand: Operand) -> object:
    return operand.id if isinstance(operand, Node) else operand


def _plain(operands: list[Operand]) -> list[Operand]:
    """With names as ordinary text, which is what a node may hold."""
    return [
        PendingConstant(each.value.text)
        if isinstance(each, PendingConstant) and isinstance(each.value, _Name)
        else each
        for each in operands
    ]
