"""Writing a graph's functions as ONNX nodes. Calls are inlined, and each write to a parameter makes a new value."""

from collections.abc import Sequence
from itertools import count

from onnx import AttributeProto, numpy_helper

from gkviewer.formats.onnx.values import DTYPE_CODES
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TOKEN, UNKNOWN, DType, TupleType, Type
from gkviewer.onnx_writer import arithmetic, layers, layout  # noqa: F401  (they fill the table of forms)
from gkviewer.onnx_writer.control_flow import ControlFlowWriter
from gkviewer.onnx_writer.draft import Draft, NoOnnxForm
from gkviewer.onnx_writer.expressions import ExpressionWriter, Names, Written
from gkviewer.onnx_writer.values import Again, Closure, Never, State, Value, Variable
from gkviewer.ops.operator import Expr, Kind, operator_of
from gkviewer.ops.structure import BY_VALUE, REFUSAL
from gkviewer.runtime.host_values import ON_SEQUENCES


class FunctionWriter:
    """Writes nodes in an order in which they could run. The graph's operators that write must all be Assigns."""

    def __init__(self, graph: Graph, draft: Draft, state: State) -> None:
        self.graph = graph
        self.draft = draft
        self.state = state
        self.written: set[int] = set()
        """The variables that some node assigns to."""
        self.copied_nodes: list[Node] = []
        """The opaque nodes of the standard domain, which are written as they were read."""
        self._spare_ids = count(-1, -1)
        self._control = ControlFlowWriter(self)

    def body(self, function: str, arguments: Sequence[Value]) -> list[Value]:
        """Writes a function's nodes, and returns its results."""
        graph = self.graph
        (output,) = graph.of_op("Output", function)
        values: dict[int, Value] = {}
        copies = []  # the function's own variables
        for node in graph.order(output.inputs):
            self.draft.stem = node.shown_name
            if node.op == "Input" and function != MAIN:
                values[node.id] = arguments[node.attrs["position"]]
                if node.attrs.get(BY_VALUE) and isinstance(copy := self.read(values[node.id]), Written):
                    copies.append(next(self._spare_ids))
                    self.state[copies[-1]] = copy
                    values[node.id] = Variable(copies[-1])
            else:
                values[node.id] = self._node(node, [values[id] for id in node.inputs])
        results = [self.read(values[id]) if copies else values[id] for id in output.inputs]
        self.state = {id: value for id, value in self.state.items() if id not in copies}
        self.written.difference_update(copies)
        return results

    def read(self, value: Value) -> Value:
        """The value, with each variable in it replaced by what that holds now."""
        if isinstance(value, list):
            return [self.read(item) for item in value]
        return self.state[value.id] if isinstance(value, Variable) else value

    def _node(self, node: Node, inputs: list[Value]) -> Value:
        """Writes one node, and returns what stands for its result."""
        if node.type is TOKEN or node.op == "UpdateState":
            return None
        if node.op in ("Input", "Parameter"):
            return Variable(node.id)
        if node.op == "Const":
            return Written(self.draft.constant(node.attrs["value"], node.name), node.type)
        if node.op == "Function":
            return Closure(node.attrs["target"])
        if node.op == "Depend":
            return inputs[0]
        if any(isinstance(each, Never) for each in inputs):
            return Never()
        if any(isinstance(each, Again) for each in inputs):
            raise NoOnnxForm(f"recursion that goes on after its call returns, as at {node.shown_name}")
        if node.op == "Load":
            return self.read(inputs[0])
        if node.op == "MakeTuple":
            return inputs
        if node.op == "TupleGetItem" and isinstance(inputs[0], list):
            return inputs[0][int(node.attrs["index"])]
        if node.op in ON_SEQUENCES:
            return self._on_sequence(node, inputs)
        if operator_of(node).kind is Kind.CONTROL:
            return self._control.write(node, inputs)
        if node.op == "Opaque":
            return self._opaque(node, inputs)
        return self._assign(node, inputs) if node.op == "Assign" else self._computed(node, inputs)

    def _expression(self, value: Value, type_: Type) -> Expr:
        """A value as an operand that the forms can compute with."""
        value = self.read(value)
        if isinstance(value, list):
            types = type_.items if isinstance(type_, TupleType) else [UNKNOWN] * len(value)
            items = tuple(map(self._expression, value, types))
            return Expr("MakeTuple", items, TupleType(tuple(item.type for item in items)))
        if value is None:
            return Written([], TOKEN)
        if not isinstance(value, Written):
            raise NoOnnxForm("a function that is used as data")
        return value if type_ is UNKNOWN else Written(value.names, type_)

    def _computed(self, node: Node, inputs: list[Value]) -> Value:
        if node.op == "Literal":
            raise NoOnnxForm(f"the constant {node.shown_name}, which is no tensor")
        if node.op == "AllReduce" and (node.attrs["ranks"] or 1) > 1:
            raise NoOnnxForm("AllReduce over several ranks (--ranks 1 leaves it out)")
        operands = tuple(
            self._expression(value, self.graph[id].type) for value, id in zip(inputs, node.inputs, strict=True)
        )
        attrs = operator_of(node).complete(node.attrs)
        return _typed(ExpressionWriter(self.draft).write(Expr(node.op, operands, node.type, attrs)), node.type)

    def _assign(self, node: Node, inputs: list[Value]) -> Value:
        target = inputs[0]
        if not isinstance(target, Variable):
            target = next((Variable(id) for id, value in self.state.items() if value is target), None)
        if target is None:
            raise NoOnnxForm(f"a write to a function's own argument, as at {node.shown_name}")
        old = self.state[target.id]
        new = self._expression(inputs[1], self.graph[node.inputs[1]].type)
        writer = ExpressionWriter(self.draft)
        name = writer.cast(new, old.dtype)
        if new.shape != old.shape:
            name = writer.op("Expand", name, writer.op("Shape", old))
        self.state[target.id] = Written(name, old.type)
        self.written.add(target.id)
        return self.state[target.id]

    def name_of(self, value: Value) -> str:
        """The name of the one ONNX value that stands for this. A tuple becomes a sequence."""
        value = self.read(value)
        if isinstance(value, list):
            items = [self.name_of(item) for item in value]
            return self.draft.add("SequenceConstruct" if items else "SequenceEmpty", items, 1)[0]
        if not (isinstance(value, Written) and isinstance(value.names, str)):
            raise NoOnnxForm("a function that is used as data")
        return value.names

    def _on_sequence(self, node: Node, inputs: list[Value]) -> Value:
        attrs = {name: DTYPE_CODES[DType(value)] if name == "dtype" else value for name, value in node.attrs.items()}
        return Written(self.draft.add(node.op, list(map(self.name_of, inputs)), 1, **attrs)[0], node.type)

    def _opaque(self, node: Node, inputs: list[Value]) -> Value:
        """Writes an unknown ONNX operator as it was read."""
        foreign = node.foreign
        if foreign is None:
            raise NoOnnxForm(node.shown_op)
        operands = len(inputs) - len(foreign.subgraphs)
        names = list(map(self.name_of, inputs[:operands]))
        for position in foreign.omitted_inputs:
            names.insert(position, "")
        attrs = {name: value for name, value in node.attrs.items() if name != REFUSAL}
        for name, body in zip(foreign.subgraphs, inputs[operands:], strict=True):
            attrs[name] = self._control.closed_graph(body, ())
        attrs |= {
            name: numpy_helper.from_array(each.array())
            for name, each in foreign.attrs.items()
            if isinstance(each, Tensor)
        }
        outputs = len(node.type.items) if isinstance(node.type, TupleType) else 1
        results = self.draft.add(foreign.op_type, names, outputs, domain=foreign.domain or None, **attrs)
        self.draft.nodes[-1].attribute.extend(
            AttributeProto.FromString(each) for each in foreign.attrs.values() if isinstance(each, bytes)
        )
        if foreign.domain:
            self.draft.opsets[foreign.domain] = foreign.opset
        else:
            self.draft.need_opset(foreign.opset)
            self.copied_nodes.append(node)
        return _typed(list(results) if isinstance(node.type, TupleType) else results[0], node.type)


def _typed(names: Names, type_: Type) -> Value:
    if isinstance(names, str):
        return Written(names, type_)
    types = type_.items if isinstance(type_, TupleType) else [UNKNOWN] * len(names)
    return [_typed(each, item) for each, item in zip(names, types, strict=False)]
