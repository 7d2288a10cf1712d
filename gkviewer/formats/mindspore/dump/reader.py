"""Reading one `.ir` text dump, as `save_graphs` writes it in MindSpore 1 and 2."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from gkviewer.formats.builder import GraphBuilder
from gkviewer.formats.mindspore.converters import CONVERTERS
from gkviewer.formats.mindspore.converters.structure import STRUCTURAL
from gkviewer.formats.mindspore.dump.captures import Closures
from gkviewer.formats.mindspore.dump.failure import read_failure, reports_failure
from gkviewer.formats.mindspore.dump.sections import Dump, Subgraph, outline
from gkviewer.formats.mindspore.dump.statements import (
    RETURN,
    Statement,
    SubgraphRef,
    Term,
    ValueUse,
    damaged,
)
from gkviewer.formats.mindspore.nodes import Labels, MindSporeNodes
from gkviewer.formats.mindspore.operands import FIRST_TOKEN, Operand, PendingConstant
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import TOKEN, UNKNOWN, TensorType, TupleType, Type
from gkviewer.ops.operator import operator_of
from gkviewer.ops.structure import REFUSAL, UNTYPED
from gkviewer.support.errors import GkError

_Values = dict[ValueUse, Operand]
_DEAD = ("DeadNode", "ValueProblem[DeadNode]")


def read_dump(path: Path) -> Graph:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise damaged(error.object.count(b"\n", 0, error.start) + 1, "this is not UTF-8 text") from None
    if reports_failure(text):
        return read_failure(path, text)
    return _Reader(path, outline(text)).read()


class _Reader:
    """Builds a graph from a parsed dump. Subgraphs become functions, except for fused kernels, which become labels."""

    def __init__(self, path: Path, dump: Dump) -> None:
        self._dump = dump
        self._is_of_back_end = dump.is_of_back_end
        self._closures = Closures(dump)
        self._builder = GraphBuilder("ir", path)
        self._maker = MindSporeNodes(self._builder, dump.major_version)
        self._is_kernel = cache(self._can_inline)
        self._functions: dict[str, Node] = {}
        self._pending = [dump.entry]
        self._counts: Counter[str] = Counter()
        self._kernels: Counter[str] = Counter()
        self._kernel_results: set[int] = set()

    def read(self) -> Graph:
        graph = self._builder.graph
        for subgraph in self._pending:  # it grows as they are mentioned, so their order in the file does not matter
            self._builder.function = MAIN if subgraph is self._dump.entry else subgraph.name
            result = self._read_body(subgraph, self._inputs(subgraph), {})
            try:
                self._builder.add("Output", [self._maker.node(result)], name="output")
            except GkError as error:
                raise damaged(subgraph.statements[-1].line, error) from None
        self._maker.finish()
        if self._kernel_results:
            for id in self._kernel_results.difference(id for node in graph.nodes.values() for id in node.inputs):
                graph.put(id, None)
        graph.file_ops = self._counts
        return graph

    def _inputs(self, subgraph: Subgraph) -> _Values:
        values: _Values = {}
        for use in self._closures.captured[subgraph.name]:
            name, type_ = self._closures.describe(use)
            values[use] = self._maker.input(name, len(values), type_)
        position = len(values)
        for key, name in subgraph.parameters.items():
            type_ = subgraph.parameter_types.get(key, UNKNOWN)
            if subgraph is self._dump.entry and key in self._dump.weights:
                values[ValueUse(key)] = self._builder.add("Parameter", (), {}, type_, name=name)
            elif subgraph is self._dump.entry and type_ is TOKEN:  # a part of the graph takes the state from the last
                values[ValueUse(key)] = FIRST_TOKEN
            else:
                values[ValueUse(key)] = self._maker.input(name, position, type_)
                position += 1
        return values

    def _read_body(self, subgraph: Subgraph, values: _Values, outer_labels: Labels) -> Operand:
        for statement in subgraph.statements:
            labels = statement.labels | {
                key: value for key, value in outer_labels.items() if not statement.labels.get(key)
            }
            try:
                values[ValueUse(statement.key)] = self._read_statement(statement, subgraph, values, labels)
            except GkError as error:
                raise damaged(statement.line, error) from None
        return values[ValueUse(RETURN)]

    def _read_statement(self, statement: Statement, subgraph: Subgraph, values: _Values, labels: Labels) -> Operand:
        terms = statement.terms
        if statement.key == RETURN:
            return self._operands(terms, subgraph, values)[0]
        if statement.primitive:
            return self._primitive(statement, self._operands(terms, subgraph, values), labels)
        if isinstance(callee := terms[0], SubgraphRef):
            arguments = self._operands(terms[1:], subgraph, values)
            if self._is_kernel(callee.subgraph):
                return self._inline_kernel(self._dump.subgraphs[callee.subgraph], arguments, labels)
            operands = [*self._closure(callee.subgraph, subgraph, values), *arguments]
        else:
            operands = self._operands(terms, subgraph, values)
        self._counts["Call"] += 1
        return self._maker.call(operands, statement.type or UNKNOWN, labels)

    def _operands(self, terms: Iterable[Term], subgraph: Subgraph, values: _Values) -> list[Operand]:
        operands: list[Operand] = []
        for term in terms:
            if isinstance(term, SubgraphRef):
                closure = list(map(self._maker.node, self._closure(term.subgraph, subgraph, values)))
                operands.append(self._builder.add("Partial", closure, {}, UNKNOWN) if len(closure) > 1 else closure[0])
            else:
                operands.append(term if isinstance(term, PendingConstant) else _value(term, values))
        return operands

    def _closure(self, name: str, user: Subgraph, values: _Values) -> list[Operand]:
        """The function, then what it captures."""
        if name == self._dump.entry.name:  # nothing can call our main function
            return [PendingConstant("the entry graph")]
        if name not in self._functions:
            self._functions[name] = self._builder.add("Function", (), {"target": name}, name=name, function=MAIN)
            self._pending.append(self._dump.subgraphs[name])
        uses = (ValueUse(use.key) if use.subgraph == user.name else use for use in self._closures.captured[name])
        return [self._functions[name], *(_value(use, values) for use in uses)]

    def _primitive(self, statement: Statement, operands: list[Operand], labels: Labels) -> Node:
        name = statement.primitive
        op = STRUCTURAL.get(name, name)
        if op == "TupleGetItem" and (item := self._kernel_result(operands)):
            return item
        if op == "Switch" and len(operands) == 3:
            operands = _without_dead_branch(operands)
        self._counts[name] += 1
        if statement.type is None and not _can_be_typed(name, operands):
            return self._maker.opaque(name, operands, statement.attrs | {REFUSAL: UNTYPED}, UNKNOWN, labels)
        type_ = statement.type or UNKNOWN
        if self._is_of_back_end:
            type_ = _real_type(op, statement, operands)
        attrs = {**statement.node_attrs, **statement.attrs} if name in CONVERTERS else statement.attrs
        node = self._maker.primitive(name, operands, attrs, type_, labels)
        return self._marked_atomic(node) if statement.is_atomic else node

    def _marked_atomic(self, node: Node) -> Node:
        if node.op == "ReduceSum":
            node = node.changed(attrs={**node.attrs, "atomic": True})
            self._builder.graph.put(node.id, node)
        return node

    def _can_inline(self, name: str) -> bool:
        """A kernel that calls others stays a function, in which those are kernels."""
        subgraph = self._dump.subgraphs[name]
        if subgraph.kernel is None or subgraph is self._dump.entry or self._closures.captured[name]:
            return False
        return not any(isinstance(term, SubgraphRef) for statement in subgraph.statements for term in statement.terms)

    def _inline_kernel(self, kernel: Subgraph, arguments: Sequence[Operand], labels: Labels) -> Operand:
        if len(arguments) != len(kernel.parameters):
            raise GkError(f"{kernel.name} takes {len(kernel.parameters)} arguments, but is given {len(arguments)}")
        graph = self._builder.graph
        values = dict(zip(map(ValueUse, kernel.parameters), arguments, strict=True))
        start = graph.new_id()
        result = self._read_body(kernel, values, {key: labels.get(key, "") for key in ("scope", "source")})
        title = kernel.kernel or ""
        nodes = [graph[id] for id in range(start + 1, graph.new_id())]
        if "atomic" in title:  # which is how MindSpore's own passes tell
            nodes = list(map(self._marked_atomic, nodes))
        self._label_kernel(nodes, title)
        if isinstance(result, Node) and result.op == "MakeTuple" and result.id > start:
            self._kernel_results.add(result.id)
        return result

    def _label_kernel(self, nodes: Iterable[Node], title: str) -> None:
        """Labels the nodes of an inlined kernel. An opaque node can be in no kernel, so it cuts this one into parts."""
        parts: dict[int, int] = {}
        names: dict[int, str] = {}
        for node in nodes:
            operator = operator_of(node)
            part = max((parts.get(id, 0) for id in node.inputs), default=0)
            if operator.can_join_kernel:
                part = max(part, 1)
                if part not in names:
                    self._kernels[title] += 1
                    names[part] = f"{title}_{self._kernels[title]}"
                self._builder.graph.put(node.id, node.changed(kernel=names[part]))
            parts[node.id] = part + 1 if part and operator.computes and not operator.can_join_kernel else part

    def _kernel_result(self, operands: Sequence[Operand]) -> Node | None:
        """A kernel's results are used directly, so that fusion shows as labels and no more."""
        match operands:
            case [Node(id=id, inputs=items), PendingConstant(int(index))] if id in self._kernel_results:
                return self._builder.graph[items[index]] if 0 <= index < len(items) else None
        return None


def _value(use: ValueUse, values: _Values) -> Operand:
    if use not in values:
        raise GkError(f"{use.key[:40]} is used before it is defined")
    return values[use]


def _real_type(op: str, statement: Statement, operands: Sequence[Operand]) -> Type:
    """The type of a statement of the back end, whose passes leave some of the stated ones stale."""
    stated = statement.type or UNKNOWN
    match op, operands:
        case "Assign", [Node(type=TensorType() as written), *_]:
            return written  # `reduce_fake_output_memory` states one element, so that the result takes no memory
        case "TupleGetItem", [Node(type=TupleType(items)), PendingConstant(int(index))] if 0 <= index < len(items):
            return items[index] if isinstance(items[index], TensorType) else stated
    if statement.device_types:
        return statement.device_types.result_type(stated, (each.type for each in operands if isinstance(each, Node)))
    return stated


def _can_be_typed(primitive: str, operands: Iterable[Operand]) -> bool:
    """With no stated type, an operator that computes is mapped only if its operands give it one."""
    if primitive in STRUCTURAL:
        return True
    are_typed = all(isinstance(each, PendingConstant) or each.type is not UNKNOWN for each in operands)
    return are_typed and primitive in CONVERTERS


def _without_dead_branch(operands: list[Operand]) -> list[Operand]:
    """Type inference blanks the branch that is never taken. The other one stands in, so that the graph can run."""
    condition, *branches = operands
    live = [each for each in branches if not (isinstance(each, PendingConstant) and each.value in _DEAD)]
    return [condition, *live, *live] if len(live) == 1 else operands
