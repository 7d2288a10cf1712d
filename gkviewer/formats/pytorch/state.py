"""A program's inputs and weights, and writing back those that it updates."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from gkviewer.formats.builder import GraphBuilder
from gkviewer.formats.pytorch.aliasing import Value
from gkviewer.formats.pytorch.archive import damaged
from gkviewer.formats.pytorch.call_arguments import fixed_argument_note
from gkviewer.formats.pytorch.program import FileGraph, Name, argument_value
from gkviewer.formats.pytorch.stored_tensors import Stored, StoredTensors
from gkviewer.formats.weights import check_type
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import TensorType, compatible
from gkviewer.ops.operator import operator_of
from gkviewer.ops.structure import PICKLED
from gkviewer.support.errors import GkError

_WEIGHT_KINDS = ("parameter", "buffer", "tensor_constant", "custom_obj")


@dataclass
class _Variable:
    """An input or a weight."""

    node: Node
    first_contents: Node
    """The node itself or, if it is written, its Load."""
    value: Value

    @property
    def has_changed(self) -> bool:
        return self.value.storage.contents is not self.first_contents


class State:
    """Makes the graph's sources. What the program updates is loaded at its start, and assigned at its end.

    Any other weight is a constant, so that passes can fold it.
    """

    def __init__(self, builder: GraphBuilder, graph: FileGraph, tensors: StoredTensors, written: Set[str]) -> None:
        """`written` names the inputs and weights that the program is known to update."""
        self._builder = builder
        self._graph = graph
        self._tensors = tensors
        self._written = written
        self._token = builder.add("Token") if written else None
        self._weight_names: dict[Name, str] = {}
        self._placeholders: dict[str, Name] = {}
        self._variables: dict[Name, _Variable] = {}
        self._by_data: dict[Stored, _Variable] = {}

    def declare(self, input_specs: Sequence[Mapping[str, Any]]) -> list[Node]:
        """Adds the user's inputs, and returns them. A weight is added when it is first used."""
        inputs: list[Node] = []
        for spec in input_specs:
            ((kind, fields),) = spec.items()
            if kind in _WEIGHT_KINDS:
                self._weight_names[Name(fields["arg"]["name"])] = str(fields[f"{kind}_name"])
            elif kind == "token":
                self._add_variable(Name(fields["arg"]["name"]), self._builder.add("Token"))
            elif kind == "user_input" and isinstance(name := argument_value(fields["arg"]), Name):
                type_ = self._graph.type_of(name)
                if isinstance(type_, TensorType):
                    dims = (f"{name.text}_{axis}" if dim is None else dim for axis, dim in enumerate(type_.shape))
                    type_ = TensorType(type_.dtype, tuple(dims))
                    self._note_example_sizes(name, type_)
                inputs.append(self._builder.add("Input", (), {"position": len(inputs)}, type_, name=name.text))
                self._add_variable(name, inputs[-1])
        self._note_fixed_arguments(input_specs)
        self._placeholders = {weight: name for name, weight in self._weight_names.items()}
        return inputs

    def _note_example_sizes(self, name: Name, type_: TensorType) -> None:
        place = self._graph.layout_of(name)
        for dim, size in zip(type_.shape, place.sizes if place else (), strict=False):
            if isinstance(dim, str):
                self._builder.graph.facts.note_example_size(dim, size)

    def _note_fixed_arguments(self, input_specs: Sequence[Mapping[str, Any]]) -> None:
        of_user = [spec for spec in input_specs if "user_input" in spec or "constant_input" in spec]
        for position, spec in enumerate(of_user):
            if fields := spec.get("constant_input"):
                note = fixed_argument_note(position, str(fields["name"]), argument_value(fields["value"]))
                self._builder.graph.facts.metadata |= note

    def fetch(self, name: Name) -> Value | None:
        """The value of an input of the file's graph."""
        if name not in self._variables and name in self._weight_names:
            self._add_weight(name, self._weight_names[name])
        return self._variables[name].value if name in self._variables else None

    def placeholder(self, target: str) -> Name:
        """The input of the file's graph that stands for a weight. A user's input goes by its own name."""
        return self._placeholders.get(target, Name(target))

    def _add_weight(self, name: Name, title: str) -> None:
        type_ = self._graph.type_of(name)
        if not isinstance(type_, TensorType):
            foreign = self._builder.add("Literal", (), {"value": str(type_)}, type_, name=title, function=MAIN)
            self._add_variable(name, foreign)
            return
        check_type(title, type_)
        stored = self._tensors.find(title)
        if stored and not compatible(stored.type, type_):
            raise damaged(f"{title} is {type_} in the graph, and {stored.type} among the weights")
        if stored in self._by_data:
            self._variables[name] = self._by_data[stored]
            return
        if stored and type_.size:
            title = self._tensors.first_name(title)
        op = "Const" if stored and title not in self._written else "Parameter"
        attrs: dict[str, Any] = {"value": self._tensors.tensor(stored)} if stored else {}
        if self._tensors.is_pickled(title):
            attrs[PICKLED] = True
        self._add_variable(name, self._builder.add_typed(op, (), attrs, type_, name=title, function=MAIN))
        if stored and type_.size:
            self._by_data[stored] = self._variables[name]

    def _add_variable(self, name: Name, node: Node) -> None:
        contents = node
        if self._token and node.name in self._written:
            contents = self._builder.add("Load", [node, self._token], function=MAIN)
        self._variables[name] = _Variable(node, contents, Value.of(contents, name))

    def _changed(self) -> list[_Variable]:
        return list({each.node.id: each for each in self._variables.values() if each.has_changed}.values())

    def changed_names(self) -> set[str]:
        return {variable.node.name for variable in self._changed() if variable.node.op != "Literal"}

    def detached(self, node: Node) -> Node:
        """The node or, if it only shows the old value of something that is written, a copy of it."""
        source = node
        while source.op != "Load" and source.inputs and not operator_of(source).computes:
            source = self._builder.graph[source.inputs[0]]
        return self._builder.add("Identity", [node]) if source.op == "Load" else node

    def write_back(self) -> list[Node]:
        """Adds an Assign for each update, after all that reads the old value."""
        self._require_separate()
        changed = [variable for variable in self._changed() if variable.first_contents.op == "Load"]
        new_values = [self.detached(variable.value.storage.contents) for variable in changed]
        writes = []
        for variable, new in zip(changed, new_values, strict=True):
            assert self._token is not None
            after_reads = self._builder.add("UpdateState", [self._token, *self._readers(variable.first_contents)])
            writes.append(
                self._builder.add("Assign", [variable.node, new, after_reads], scope=new.scope, source=new.source)
            )
        return writes

    def _readers(self, load: Node) -> list[Node]:
        """The nodes that compute from the loaded value, directly or through views."""
        graph = self._builder.graph
        found: dict[int, Node] = {load.id: load}
        pending = [load]
        while pending:
            users = [graph[id] for id in sorted(graph.users(pending.pop().id)) if id not in found]
            users = [user for user in users if user.op != "UpdateState"]
            found |= {user.id: user for user in users}
            pending += [user for user in users if not operator_of(user).computes]
        return [node for node in found.values() if node is load or operator_of(node).computes]

    def _require_separate(self) -> None:
        by_member: dict[str, list[Stored]] = {}
        for stored in self._by_data:
            by_member.setdefault(stored.member, []).append(stored)
        for stored, variable in self._by_data.items():
            others = by_member[stored.member] if variable.has_changed else ()
            if shared := next((other for other in others if other != stored and stored.overlaps(other)), None):
                names = f"{variable.node.name}, which shares some of its memory with {self._by_data[shared].node.name}"
                raise GkError(f"it updates {names}; give each its own with clone(), and export it again")
