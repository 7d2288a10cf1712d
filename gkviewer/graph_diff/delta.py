"""The one edit that turns a into b, with b's nodes under a's ids, functions, kernels and constants."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from gkviewer.graph_diff.fingerprints import Fingerprints, has_unstated_seed
from gkviewer.graph_diff.mapping import NodeMapping
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Edit, Node

GROUPINGS = ("kernel", "launch")


@dataclass
class Delta:
    edit: Edit = field(default_factory=dict)
    altered: set[int] = field(default_factory=set)
    """The nodes that stay, with another type or other attributes."""
    moved: set[int] = field(default_factory=set)
    """Those that stay, in another kernel or launch."""
    counterparts: dict[int, Node] = field(default_factory=dict)
    """For each node that stays, what b has for it."""
    ids: dict[int, int] = field(default_factory=dict)
    """For each node of b but its constants, the id that it has after the edit."""


def delta_of(pairs: NodeMapping, fresh: Callable[[str], str]) -> Delta:
    """New ids come from a's graph. `fresh` turns the name of a new function or kernel into one that is unused."""
    return _Translator(pairs, fresh).delta


class _Translator:
    """Builds the delta, by translating each node of b into a's ids, function names and labels."""

    def __init__(self, pairs: NodeMapping, fresh: Callable[[str], str]) -> None:
        self._pairs = pairs
        self._a = pairs.a
        self._b = pairs.b
        self._fresh = fresh
        self.delta = Delta(counterparts={x: pairs.b.nodes[y] for x, y in pairs.to_b.items()})
        self._functions = {theirs: ours for ours, theirs in pairs.functions.items()}
        self._functions |= {name: fresh(name) for name in self._b.bodies if name not in self._functions}
        self._labels = {grouping: self._labels_for(grouping) for grouping in GROUPINGS}
        self._constants = {(self._value(self._a, id), self._a.nodes[id].function): id for id in reversed(self._a.value)}
        self._ids = self.delta.ids = dict(pairs.to_a)
        self._position = max((node.attrs["position"] for node in self._a.graph.of_op("Input")), default=-1)
        self._used: set[int] = set()
        for y in self._b.order:
            self._translate(self._b.nodes[y])
        self._remove_the_rest(self._a.graph)

    def _value(self, side: Fingerprints, id: int) -> Hashable:
        target = side.callee(id)
        if target is None:
            return side.value[id]
        return target if side is self._a else self._functions.get(target, target)

    def _labels_for(self, grouping: str) -> dict[str | None, str | None]:
        """Maps b's kernel or launch labels to those that the edit uses.

        A group keeps a's label if no node enters or leaves it. Otherwise that label may no longer describe it.
        """
        a = self._a.nodes
        b = self._b.nodes
        routes = {x: (getattr(a[x], grouping), getattr(b[y], grouping)) for x, y in self._pairs.to_b.items()}
        traffic = Counter(routes.values())
        heirs: dict[str | None, str | None] = {None: None}
        taken: set[str | None] = {None}
        for (ours, theirs), _ in traffic.most_common():
            if ours not in heirs and theirs not in taken:
                heirs[ours] = theirs
                taken.add(theirs)
        strays = {(ours, theirs) for ours, theirs in traffic if ours not in heirs or heirs[ours] != theirs}
        self.delta.moved.update(x for x, route in routes.items() if route in strays)
        left = {ours for ours, _ in strays}
        entered = {theirs for _, theirs in strays}
        labels = {theirs: ours for ours, theirs in heirs.items() if ours not in left and theirs not in entered}
        new = dict.fromkeys(label for node in b.values() if (label := getattr(node, grouping)) and label not in labels)
        return labels | {label: self._fresh(label) for label in new} | {None: None}

    def _translate(self, theirs: Node) -> None:
        ours = self._a.nodes.get(self._ids.get(theirs.id, -1))
        inputs = self._inputs(ours, theirs)
        kernel = self._labels["kernel"][theirs.kernel]
        launch = self._labels["launch"][theirs.launch]
        if ours is None:
            new = self._added(theirs)
        elif self._a.label[ours.id] != self._b.label[theirs.id]:
            self.delta.altered.add(ours.id)
            new = self._in_place_of(ours, theirs)
        elif ours.op == "Output" and ours.function == MAIN and ours.attrs != theirs.attrs:  # its results are renamed
            new = self._in_place_of(ours, theirs)
        elif (inputs, kernel, launch) != (ours.inputs, ours.kernel, ours.launch):
            new = ours
        else:
            return
        self._ids[theirs.id] = new.id
        new = new.changed(inputs=inputs, kernel=kernel, launch=launch, sealed_op=theirs.sealed_op)
        self.delta.edit[new.id] = ours, new

    def _inputs(self, ours: Node | None, theirs: Node) -> tuple[int, ...]:
        own_constants = defaultdict[Hashable, list[int]](list)
        our_inputs = ours.inputs if ours else ()
        for source in reversed(our_inputs):
            if source in self._a.value:
                own_constants[self._value(self._a, source)].append(source)
        return tuple(
            self._constant(id, own_constants) if id in self._b.value else self._ids[id] for id in theirs.inputs
        )

    def _added(self, theirs: Node) -> Node:
        attrs = theirs.attrs
        if theirs.op == "Input" and theirs.function == MAIN:
            self._position += 1
            attrs = {**attrs, "position": self._position}
        return theirs.changed(id=self._a.graph.new_id(), attrs=attrs, function=self._functions[theirs.function])

    def _in_place_of(self, ours: Node, theirs: Node) -> Node:
        """b's node, keeping what identifies a's: its id and, where it has them, its name, position and seed."""
        attrs = theirs.attrs
        if theirs.op == "Input" and theirs.function == MAIN:
            attrs = {**attrs, "position": ours.attrs["position"]}
        elif has_unstated_seed(self._a.graph, ours) and has_unstated_seed(self._b.graph, theirs):
            attrs = {**attrs, "seed": ours.attrs["seed"]}
        name = ours.name if ours.op in ("Input", "Parameter") else theirs.name
        return theirs.changed(id=ours.id, attrs=attrs, name=name, function=self._functions[theirs.function])

    def _constant(self, id: int, own: dict[Hashable, list[int]]) -> int:
        """The reader's own constant of that value, or another of a's, or else a new one."""
        theirs = self._b.nodes[id]
        value = self._value(self._b, id)
        key = value, self._functions.get(theirs.function, MAIN)
        if not own.get(value) and key not in self._constants:
            attrs = {**theirs.attrs, "target": value} if theirs.op == "Function" else theirs.attrs
            new = theirs.changed(id=self._a.graph.new_id(), attrs=attrs, function=key[1], kernel=None, launch=None)
            self.delta.edit[new.id] = None, new
            self._constants[key] = new.id
        found = own[value].pop() if own.get(value) else self._constants[key]
        self._used.add(found)
        return found

    def _remove_the_rest(self, graph: Graph) -> None:
        """A constant with no readers in the first graph stays, as long as its function does."""
        a = self._a
        kept = self._pairs.functions
        gone = [id for id in a.order if id not in self._pairs.to_b]
        for id in a.value.keys() - self._used:
            if graph.users(id) or graph[id].function not in kept or (a.callee(id) or MAIN) not in kept:
                gone.append(id)
        self.delta.edit.update({id: (graph[id], None) for id in gone})
