"""Putting a replacement in place of a match, and rebuilding the order around it, so that no rule has to."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass

from gkviewer.analysis.uses import (
    BUNDLES,
    follows_state,
    has_effect,
    is_order_slot,
    only_orders,
    variable_of,
    writes_to,
)
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TOKEN, TupleType
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Expr, Kind, Ref, operator_of, subexpressions
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.site import Site

AFTER_THE_MATCH = Expr("Token", type=TOKEN)
"""In a replacement: a token that comes after all that the matched nodes had to wait for."""

_CHAIN_LOOKBACK = 8
_MANY_OUTSIDE_USERS = 64
_SOURCES = frozenset(name for name, operator in OPERATORS.items() if operator.kind is Kind.SOURCE)


def substitute(editor: Editor, site: Site, results: Sequence[Expr]) -> list[int]:
    """Replaces each root of the site with its result, and returns the ids of those.

    It also repairs the ordering edges: the replacement waits for all that the matched nodes waited for, and whatever
    waited for them now waits for it.
    """
    graph = editor.graph
    origin = site.roots[0]
    parts = subexpressions(results)
    reused = {expr.node.id for expr in parts if isinstance(expr, Ref)}
    kept = {node.id for node in _inputs_within(site, reused & site.dead - set(site.replaced))}
    dead = site.dead - kept
    interleaved = set(site.interleaved)
    waits = _waits(site, dead, with_loads=AFTER_THE_MATCH in parts)
    if AFTER_THE_MATCH not in parts:
        waits += [id for id in lost_waits(graph, dead, reused) if id not in waits]
    skips_edges = _has_many_outside_users(site) and _needs_no_ordering_edges(site)
    needs_stand_ins = skips_edges or _any_computes(graph, interleaved)
    stand_ins = {id: _outside_inputs(site, id) for id in dead} if needs_stand_ins else {}
    if not skips_edges:
        _order_outside_users(editor, site)

    first_new = graph.new_id()
    known = {AFTER_THE_MATCH: _token_after(editor, waits, origin)} if AFTER_THE_MATCH in parts else {}
    values = editor.build(results, origin, origin.kernel, known, origin.sealed_op)
    if waits and not known:
        values = [editor.add("Depend", [value, *waits], origin) for value in values]
    made = [id for id in range(first_new, graph.new_id()) if id in graph]
    interleaved.update(made)
    # What waited for a tuple that is now built from one operator's items need only wait for that operator.
    writers = [id for id in made if has_effect(graph, graph[id])] if graph[values[0]].op == "MakeTuple" else []
    makers = writers or list(dict.fromkeys(_maker(graph, value) for value in values))

    editor.retire(dead)
    rewiring = _Rewiring(
        editor,
        dead,
        interleaved,
        values={id: values[position] for id, position in site.replaced.items()},
        before={id: stand_ins.get(id, []) for id in dead},
        after=dict.fromkeys(dead, makers),
    )
    rewiring.run(dead)
    for value in values:
        editor.unpack(value)
    for load in (node for node in site.inside.values() if node.op == "Load" and node.id not in reused):
        rewiring.drop_if_unread(load)
    return values


def lost_waits(graph: Graph, dead: Set[int], reused: Set[int]) -> list[int]:
    """What a replacement must still wait for, though it no longer reads it, as in x * 0 → 0.

    An edge that carries data also orders, and may be all that keeps a read and a write of a parameter apart.
    """
    dying = set(dead)
    survivors = set[int]()
    pending = [source for id in sorted(dead) for source in graph[id].inputs]
    while pending:
        node = graph[pending.pop()]
        if node.id in dying or node.id in reused or operator_of(node).kind is Kind.SOURCE:
            continue
        if graph.users(node.id) <= dying and not has_effect(graph, node):
            dying.add(node.id)
            pending.extend(node.inputs)
        else:
            survivors.add(node.id)
    return [id for id in sorted(survivors - dying) if follows_state(graph, id)]


def _inputs_within(site: Site, ids: Iterable[int]) -> list[Node]:
    """These nodes and their ancestors, as far as they are in the match."""
    found = {}
    pending = list(ids)
    while pending:
        if (id := pending.pop()) in site.inside and id not in found:
            found[id] = site.inside[id]
            pending.extend(found[id].inputs)
    return list(found.values())


def _maker(graph: Graph, id: int) -> int:
    return graph[id].inputs[0] if graph[id].op == "TupleGetItem" else id


def _waits(site: Site, dead: set[int], with_loads: bool) -> list[int]:
    """What the matched nodes were ordered after."""
    graph = site.graph
    nodes = [node for node in site.inside.values() if node.op != "Load" or with_loads]
    waits = (
        source
        for node in nodes
        for slot, source in enumerate(node.inputs)
        if is_order_slot(graph, node, slot) and source not in dead
    )
    return list(dict.fromkeys(waits))


def _token_after(editor: Editor, waits: list[int], origin: Node) -> int:
    """A token that comes after all of `waits`."""
    graph = editor.graph
    tokens = [id for id in waits if graph[id].type == TOKEN]
    if not tokens:
        tokens = [editor.add("Token", [], origin)]
    latest = max(tokens, key=graph.depth)
    others = _not_implied(graph, latest, waits)
    return editor.add("UpdateState", [latest, *others], origin) if others else latest


def _not_implied(graph: Graph, first: int, others: Iterable[int]) -> list[int]:
    """Those of `others`, which are distinct, that `first` does not plainly come after already."""
    implied = {first}
    node = graph[first]
    for _ in range(_CHAIN_LOOKBACK):
        if node.op not in ("UpdateState", "TupleGetItem", "Depend"):
            break
        node = graph[node.inputs[0]]
        implied.add(node.id)
    nodes = graph.nodes
    return [id for id in others if id not in implied and nodes[id].op not in _SOURCES]


def _any_computes(graph: Graph, ids: Iterable[int]) -> bool:
    return any(operator_of(graph[id]).computes for id in ids)


def _outside_inputs(site: Site, id: int) -> list[int]:
    inside = [node for node in _inputs_within(site, [id]) if node.id in site.dead]
    return [source for node in inside for source in node.inputs if source not in site.dead]


def _has_many_outside_users(site: Site) -> bool:
    """Whether adding ordering edges would be expensive.

    If all of a model's updates wait for one token, each rewrite would otherwise rewire all the rest.
    """
    return any(len(site.graph.users(id)) > _MANY_OUTSIDE_USERS for id in site.interleaved)


def _needs_no_ordering_edges(site: Site) -> bool:
    """Whether the users of the interleaved nodes can go without an edge from the replacement.

    An unmatched node, usually an UpdateState, can lie between two matched nodes. The rewrite moves it before the
    replacement, so its other users normally get an edge from that. They need none if the node computes nothing, no
    matched write comes before it, and nothing outside the match writes a parameter that the match reads.
    """
    graph = site.graph
    passed = _inputs_within(site, (id for id in site.dead if not site.interleaved.isdisjoint(graph.users(id))))
    if _any_computes(graph, site.interleaved) or any(has_effect(graph, node) for node in passed):
        return False
    operands = {
        source
        for node in site.inside.values()
        for slot, source in enumerate(node.inputs)
        if not is_order_slot(graph, node, slot)
    }
    if any(isinstance(graph[id].type, TupleType) for id in operands):  # it may hold any parameter
        return False
    read = (variable for id in operands if (variable := variable_of(graph, id, for_reading=True)))
    return all(write.id in site.inside for variable in read for write in writes_to(graph, variable))


def _order_outside_users(editor: Editor, site: Site) -> None:
    """Makes the other users of the interleaved nodes wait for the replacement, which those will now come before."""
    graph = editor.graph
    root = site.roots[0]
    for id in sorted(site.interleaved):
        wrapped = None
        for user in (graph[user] for user in sorted(graph.users(id) - site.interleaved - site.dead)):
            if user.op == "UpdateState":
                editor.rewire(user.id, (*user.inputs, root.id))
                continue
            if wrapped is None:
                wrapped = editor.add("UpdateState" if graph[id].type == TOKEN else "Depend", [id, root.id], graph[id])
            editor.rewire(user.id, (wrapped if source == id else source for source in user.inputs))


@dataclass
class _Rewiring:
    """Redirects uses, and dissolves the tuples, Depends and tokens that are then left with nothing to order."""

    editor: Editor
    dead: set[int]
    interleaved: set[int]
    values: dict[int, int]
    """For each dead node whose value is still needed, the node that gives it now."""
    before: dict[int, list[int]]
    """What an ordering edge from a dead node becomes, for a user that comes before the replacement."""
    after: dict[int, list[int]]
    """The same for any other user."""

    @property
    def graph(self) -> Graph:
        return self.editor.graph

    def run(self, ids: Iterable[int]) -> None:
        pending = sorted({user for id in ids for user in self.graph.users(id)}, reverse=True)
        while pending:
            node = self.graph[pending.pop()]
            if node.id not in self.dead and self._redirect(node):
                self.dead.add(node.id)
                self.editor.retire([node.id])  # one that nothing used would otherwise keep the old nodes alive
                pending.extend(self.graph.users(node.id))

    def drop_if_unread(self, load: Node) -> None:
        users = self.graph.users(load.id) - self.dead
        unread = (self.graph[user].op == "UpdateState" or self._only_orders(self.graph[user]) for user in users)
        if users and all(unread):
            self._dissolve(load.id, [self.graph[load.id].inputs[1]])
            self.dead.add(load.id)
            self.run([load.id])

    def _only_orders(self, node: Node) -> bool:
        is_dead = not self.graph.users(node.id) and node.id not in self.interleaved
        return node.op in BUNDLES and (is_dead or only_orders(self.graph, node.id))

    def _ordered(self, user: Node, sources: Iterable[int]) -> list[int]:
        stand_ins = self.before if user.id in self.interleaved else self.after
        resolved = []
        pending = list(sources)[::-1]
        while pending:
            source = pending.pop()
            if source in stand_ins:
                pending.extend(stand_ins[source][::-1])
            else:
                resolved.append(source)
        return list(dict.fromkeys(resolved))

    def _value(self, id: int) -> int:
        while id in self.values:
            id = self.values[id]
        return id

    def _dissolve(self, id: int, into: list[int]) -> bool:
        self.before[id] = self.after[id] = into
        return True

    def _redirect(self, node: Node) -> bool:
        """Returns whether the node dissolved."""
        graph = self.graph
        if self._only_orders(node):
            items = self._ordered(node, node.inputs)
            if len(items) <= 1 or any(graph[item].type == TOKEN for item in items):
                return self._dissolve(node.id, items)
            self.editor.rewire(node.id, items)
        elif node.op in ("UpdateState", "Depend"):
            first = self._value(node.inputs[0])
            others = _not_implied(graph, first, self._ordered(node, node.inputs[1:]))
            if not others:
                self.values[node.id] = first
                return self._dissolve(node.id, [first])
            self.editor.rewire(node.id, [first, *others])
        else:
            self.editor.rewire(node.id, [self._value(id) if id in self.values else id for id in node.inputs])
        return False
