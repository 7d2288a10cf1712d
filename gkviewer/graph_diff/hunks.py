"""Cutting the edit between two graphs into connected hunks, any of which can be applied without the others."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gkviewer.graph_diff.delta import GROUPINGS, Delta
from gkviewer.graph_diff.fingerprints import CONSTANTS
from gkviewer.graph_diff.graph_algorithms import UnionFind, strongly_connected_components
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import TOKEN
from gkviewer.ops.operator import Kind, operator_of

_GATHERERS = ("Output", "MakeTuple", "UpdateState", "Depend")
"""Their operands have nothing to do with each other, so each changes by itself."""


class OperandSlot(NamedTuple):
    """One operand of a node that is only rewired. An output of the graph may be missing on either side."""

    reader: int
    place: int | str
    old: int | None
    new: int | None


@dataclass
class Hunk:
    nodes: list[int] = field(default_factory=list)
    """Those that it removes, adds or changes."""
    regrouped: list[int] = field(default_factory=list)
    """Those that only get another kernel or launch."""
    slots: list[OperandSlot] = field(default_factory=list)

    @property
    def changed_nodes(self) -> list[int]:
        """The nodes that it is about, with the regrouped last. A reader is one only where nothing else happens."""
        return [*self.nodes, *self.regrouped] or list(dict.fromkeys(slot.reader for slot in self.slots))


def is_shared(node: Node) -> bool:
    """Such a node comes with its first reader and goes with its last, and does not connect them."""
    return node.op in CONSTANTS or node.op == "Parameter" or (node.op == "Input" and node.function == MAIN)


def results_of(output: Node) -> dict[int | str, int]:
    """By name where the names tell them apart, and otherwise by position."""
    names = output.attrs.get("names") if output.op == "Output" and output.function == MAIN else None
    is_named = names is not None and len(set(names)) == len(names)
    return dict(zip(names if names and is_named else range(len(output.inputs)), output.inputs, strict=True))


class Hunks:
    """Cuts a delta into hunks, each of which leaves a valid graph when it is applied alone.

    The units of change are whole nodes, and single operands of nodes that are only rewired. Each `_join` method puts
    those that must change together into one set.
    """

    def __init__(self, graph: Graph, delta: Delta) -> None:
        self._graph = graph
        self._delta = delta
        self._edit = delta.edit
        self._union_find = UnionFind()
        self._output = graph.output.id
        self._added_or_removed = {
            id for id, (old, new) in self._edit.items() if not (old and new) and not is_shared(self._node(id))
        }
        self._slots = {id: list(self._slots_of(id)) for id in self._edit if self._stays(id) and id not in delta.altered}
        self.redirected = {id for id, slots in self._slots.items() if any(map(self._is_own_change, slots))}
        """The nodes that read something else, though no operator came or went there."""
        self._changed = delta.altered | {id for id in self.redirected if graph[id].op not in _GATHERERS}
        self._whole = self._added_or_removed | self._changed
        self._join_shared_changes()
        self._slots = {id: slots for id, slots in self._slots.items() if id not in self._changed}
        self._join_neighbours()
        self._join_by_types()
        self._join_functions()
        self._regrouped = self._join_groups()
        self._join_cycles()

    def _node(self, id: int) -> Node:
        return self._graph.nodes.get(id) or self._edit[id][1] or self._graph[id]

    def _versions(self, id: int) -> list[Node]:
        """The node before the edit and after it, or only one of them if it comes, goes or is not edited."""
        return [node for node in self._edit.get(id) or [self._graph[id]] if node]

    def _stays(self, id: int) -> bool:
        return all(self._edit[id])

    def _slots_of(self, id: int) -> Iterator[OperandSlot]:
        old, new = map(results_of, self._versions(id))
        return (OperandSlot(id, key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key))

    def _is_own_change(self, slot: OperandSlot) -> bool:
        return None in (slot.old, slot.new) or not (
            slot.old in self._added_or_removed or slot.new in self._added_or_removed
        )

    def _units(self, id: int) -> list[Hashable]:
        return [id] if id in self._whole else [*self._slots.get(id, ())]

    def _join_shared_changes(self) -> None:
        """A constant that has one new value for all its readers is one change."""
        readers: dict[tuple[int, int | None], list[OperandSlot]] = defaultdict(list)
        for slot in (slot for id in self.redirected for slot in self._slots[id]):
            if slot.old is not None and self._graph[slot.old].op in CONSTANTS:
                readers[slot.old, slot.new].append(slot)
        for (old, _), slots in readers.items():
            if len({slot.reader for slot in slots}) == len(self._graph.users(old)):
                for slot in slots:
                    self._union_find.join(slot.reader if slot.reader in self._whole else slot, ("constant", old))

    def _join_neighbours(self) -> None:
        for id in self._whole:
            for node in self._versions(id):
                for source in filter(self._whole.__contains__, node.inputs):
                    is_remote = is_shared(self._node(source)) or TOKEN in (node.type, self._node(source).type)
                    if source in self._added_or_removed or not is_remote:
                        self._union_find.join(id, source)
        for slot in (slot for slots in self._slots.values() for slot in slots):
            for source in self._added_or_removed.intersection((slot.old, slot.new)):
                self._union_find.join(slot, source)
            if isinstance(slot.place, int) and None in (slot.old, slot.new):
                self._union_find.join(slot, "numbered outputs")

    def _join_by_types(self) -> None:
        """A node must get all its operands' new types at once."""
        retyped = {id for id in self._delta.altered if len({node.type for node in self._versions(id)}) > 1}
        readers = {user for id in retyped for user in self._graph.users(id)}.union(self._whole, self._slots)
        for id in readers - {self._output}:
            anchor = id if id in self._whole else ("operands", id)
            for source in retyped.intersection(source for node in self._versions(id) for source in node.inputs):
                self._union_find.join(anchor, source)
            for slot in self._slots.get(id, ()):
                ends = [end for end in (slot.old, slot.new) if end is not None]
                if len({node.type for end in ends for node in self._versions(end)}) > 1:
                    self._union_find.join(anchor, slot)

    def _join_functions(self) -> None:
        """A function comes or goes whole, with its callers. One that takes or gives other values needs them too."""
        ends = [
            node for id in self._whole if (node := self._node(id)).op in ("Input", "Output") and node.function != MAIN
        ]
        if not ends:
            return
        entire = {node.function for node in ends if node.op == "Output" and node.id in self._added_or_removed}
        signature_changes = [node.id for node in ends if node.function not in entire]
        for id in signature_changes:
            self._union_find.join(id, "signatures")
        for id in (*self._whole, *self._slots):
            versions = self._versions(id)
            sources = [self._node(source) for node in versions for source in node.inputs]
            homes = {node.function for node in (*versions, *sources)}
            homes.update(source.attrs["target"] for source in sources if source.op == "Function")
            keys: list[Hashable] = [("function", name) for name in homes & entire]
            if (
                (signature_changes or keys)
                and operator_of(versions[0]).kind is Kind.CONTROL
                and versions[0].op != "Call"
            ):
                keys.append("signatures")  # a function that is handed on is called somewhere else
            elif versions[0].op == "Call" and (signature_changes or sources[0].op != "Function"):
                keys.append("signatures")
            for unit in self._units(id):
                for key in keys:
                    self._union_find.join(unit, key)

    def _join_groups(self) -> list[int]:
        """A kernel that forms, dissolves, or gains or loses a node that stays, does so in one step."""
        regrouped = []
        for grouping in GROUPINGS:
            labels = {id: [getattr(node, grouping) for node in self._versions(id)] for id in self._edit}
            regrouped += [id for id, found in labels.items() if len(set(found)) > 1]
            steady = (node for node in self._graph.nodes.values() if node.id not in self._edit)
            lasting = {None, *(getattr(node, grouping) for node in steady)}
            lasting.update(found[0] for found in labels.values() if found[1:] == found[:1])
            for id, found in labels.items():
                for label in set(found) - lasting:
                    for unit in (id, *self._units(id)):
                        self._union_find.join(unit, (grouping, label))
        return [id for id in dict.fromkeys(regrouped) if id not in self._whole]

    def _join_cycles(self) -> None:
        """Joins changes that could make a cycle, of nodes or of kernels, if only some were applied."""
        if not self._edit:
            return
        nodes = [node for id in {**self._graph.nodes, **self._edit} for node in self._versions(id)]
        self._join_components(nodes, lambda id: id)
        groups = UnionFind()
        labelled = [(node.id, (key, label)) for node in nodes for key in GROUPINGS if (label := getattr(node, key))]
        for id, label in labelled:
            groups.join(id, label)
        if labelled:
            self._join_components(nodes, groups.root)

    def _join_components(self, nodes: list[Node], group_of: Callable[[int], Hashable]) -> None:
        deps: dict[Hashable, list[Hashable]] = defaultdict(list)
        for node in nodes:
            deps[group_of(node.id)] += map(group_of, node.inputs)
        components = strongly_connected_components(deps)
        for id in self._edit:
            if (component := components.get(group_of(id))) is not None:
                for unit in (id, *self._units(id)):
                    self._union_find.join(unit, ("component", component))

    def in_order(self) -> list[Hunk]:
        """The hunks, from the inputs to the outputs, by where each ends."""
        hunks: dict[Hashable, Hunk] = defaultdict(Hunk)
        read = {source for id in self._edit for node in self._versions(id) for source in node.inputs}
        for id in self._edit:
            if id in self._whole or not (self._stays(id) or id in read or self._node(id).op in CONSTANTS):
                hunks[self._union_find.root(id)].nodes.append(id)
            for slot in self._slots.get(id, ()):
                hunks[self._union_find.root(slot)].slots.append(slot)
        for id in self._regrouped:
            hunks[self._union_find.root(id)].regrouped.append(id)
        places = {node.id: place for place, node in enumerate(self._graph.order())}

        def end_of(hunk: Hunk) -> tuple[int, int]:
            own = [places[id] for id in (*hunk.nodes, *hunk.regrouped) if id in places]
            if own:
                return max(own), 1
            return min((places[slot.reader] for slot in hunk.slots), default=len(places)), 0

        return sorted(hunks.values(), key=end_of)
