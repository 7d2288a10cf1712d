"""The one way to change a graph. It keeps types true, removes what becomes dead, and records the edit."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import Any

from gkviewer.analysis.uses import handed_on, has_effect
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Edit, Node
from gkviewer.ir.types import UNKNOWN
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Expr, Ref, operator_of, subexpressions
from gkviewer.support.errors import IllTyped

_ALWAYS_KEPT = ("Input", "Parameter", "Output")


class Editor:
    """Makes the changes of one step to a graph, and records them as an `Edit`.

    Changes apply at once. `finish` removes the nodes that have become dead and returns the edit; `roll_back` undoes it.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._old: dict[int, Node | None] = {}
        self._replaced_effects: set[int] = set()
        self.copies: dict[int, int] = {}
        """For each clone, its original."""
        self.merged_into: int | None = None

    def _put(self, id: int, node: Node | None) -> None:
        self._old.setdefault(id, self.graph.nodes.get(id))
        self.graph.put(id, node)

    def add(self, op: str, inputs: Sequence[int], origin: Node, **attrs: Any) -> int:
        return self.build([OPERATORS[op](*(Ref(self.graph[source]) for source in inputs), **attrs)], origin)[0]

    def build(
        self,
        results: Sequence[Expr],
        origin: Node,
        kernel: str | Mapping[Expr, str] | None = None,
        known: Mapping[Expr, int] | None = None,
        sealed_op: str | None = None,
    ) -> list[int]:
        """Adds the expressions' nodes, in the scope and function of `origin`, and returns the ids of `results`.

        `kernel` labels all of them, or each by itself. `known` gives the nodes of expressions that already have one.
        """
        ids = dict(known or {})
        for expr in subexpressions(results):
            if expr in ids:
                continue
            if isinstance(expr, Ref):
                ids[expr] = expr.node.id
                continue
            inputs = tuple(ids[arg] for arg in expr.args)
            id = self.graph.new_id()
            if expr.op == "TupleGetItem" and self.graph[inputs[0]].op == "MakeTuple":
                ids[expr] = self.graph[inputs[0]].inputs[expr.attrs["index"]]
                continue
            node = Node(
                id,
                expr.op,
                inputs,
                expr.type,
                expr.attrs,
                scope=origin.scope,
                function=origin.function,
                source=origin.source,
            )
            label = kernel.get(expr) if isinstance(kernel, Mapping) else kernel
            if label and OPERATORS[expr.op].can_join_kernel:
                node = node.changed(kernel=label, sealed_op=sealed_op)
            self._put(id, node)
            ids[expr] = id
        return [ids[expr] for expr in results]

    def clone(self, node: Node, inputs: Iterable[int], **fields: Any) -> int:
        copy = node.changed(id=self.graph.new_id(), inputs=tuple(inputs), **fields)
        self._put(copy.id, copy)
        self.copies[copy.id] = node.id
        self._retype(copy.id)
        return copy.id

    def update(self, id: int, **fields: Any) -> None:
        self._put(id, self.graph[id].changed(**fields))

    def rewire(self, id: int, inputs: Iterable[int]) -> None:
        self.update(id, inputs=tuple(inputs))
        self._retype(id)

    def replace_uses(self, old: int, new: int) -> None:
        for user in sorted(self.graph.users(old) - {new}):
            self.rewire(user, [new if source == old else source for source in self.graph[user].inputs])

    def merge(self, duplicate: int, into: int) -> None:
        """As `replace_uses`, and records for provenance that `into` now stands for both nodes."""
        self.replace_uses(duplicate, into)
        self.merged_into = into

    def unpack(self, items: int) -> None:
        """If the node is a MakeTuple, replaces each TupleGetItem of it with the item itself."""
        if self.graph[items].op != "MakeTuple":
            return
        for user in sorted(self.graph.users(items)):
            if self.graph[user].op == "TupleGetItem" and (item := handed_on(self.graph, self.graph[user])):
                self.replace_uses(user, item.id)
                self._old.setdefault(user, self.graph[user])

    def retire(self, ids: Iterable[int]) -> None:
        """Marks nodes as replaced, side effects included, so that `finish` removes them if nothing uses them."""
        for id in ids:
            self._replaced_effects.add(id)
            self._old.setdefault(id, self.graph[id])

    def _retype(self, id: int) -> None:
        nodes = self.graph.nodes
        pending = [id]
        while pending:
            node = nodes[pending.pop()]
            try:
                type_ = operator_of(node).result_type([nodes[source].type for source in node.inputs], node.attrs)
            except IllTyped:
                self._old.setdefault(node.id, node)  # so that the verifier looks at it
                continue
            if type_ not in (node.type, UNKNOWN):
                self.update(node.id, type=type_)
                pending.extend(self.graph.users(node.id))

    def finish(self) -> tuple[Edit, list[Node]]:
        """Removes dead nodes. Returns the edit, and the nodes that it may have left ill-typed."""
        self._sweep()
        pairs = {id: (old, self.graph.nodes.get(id)) for id, old in sorted(self._old.items())}
        return {id: pair for id, pair in pairs.items() if pair[0] != pair[1]}, [new for _, new in pairs.values() if new]

    def roll_back(self) -> None:
        self.graph.apply({id: (None, old) for id, old in self._old.items()})
        self._old.clear()

    def _sweep(self) -> None:
        """Dead-code elimination, starting only from the nodes that this edit touched."""
        graph = self.graph
        pending = [id for id, old in self._old.items() if old is None or id in self._replaced_effects]
        for id, old in self._old.items():
            if old and old.op == "TupleGetItem":
                pending.append(id)
            if old and ((new := graph.nodes.get(id)) is None or new.inputs is not old.inputs):
                pending.extend(_dropped_inputs(old, new))
        while pending:
            node = graph.nodes.get(pending.pop())
            if node is None or graph.users(node.id) or node.op in _ALWAYS_KEPT:
                continue
            if self._old.get(node.id, node) and node.id not in self._replaced_effects and has_effect(graph, node):
                self._keep_alive(node)
            else:
                self._put(node.id, None)
                pending.extend(node.inputs)
                if node.op == "Function":
                    pending.extend(self._drop_body(node.attrs["target"]))

    def _drop_body(self, function: str) -> list[int]:
        """Removes a function that nothing refers to any more. Returns what it used."""
        graph = self.graph
        if graph.is_referenced(function):
            return []
        body = graph.body(function)
        for node in body:
            self._put(node.id, None)
        inner = (node.attrs["target"] for node in body if node.op == "Function")
        return [
            *(source for node in body for source in node.inputs),
            *(id for name in inner for id in self._drop_body(name)),
        ]

    def _keep_alive(self, effect: Node) -> None:
        """A write must still happen when the value that led to it is no longer needed."""
        (output,) = self.graph.of_op("Output", effect.function)
        first, *rest = output.inputs
        self.rewire(output.id, [self.add("Depend", [first, effect.id], output), *rest])


def _dropped_inputs(old: Node, new: Node | None) -> Iterable[int]:
    if new is None:
        return old.inputs
    return () if old.inputs == new.inputs else filterfalse(set(new.inputs).__contains__, old.inputs)
