"""MindSpore's own handling of the order around a fused update, for when a guard is off.

`replace.substitute` repairs more than MindSpore does. Each function here looks at a match before the rewrite, and
returns the edit that takes one such repair back, so that switching its guard off shows the real fault.
"""

from collections.abc import Sequence

from gkviewer.analysis.uses import has_effect
from gkviewer.ir.node import Node
from gkviewer.ir.types import TOKEN
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.rules import ExtraEdit, Match


def _states_after(match: Match, id: int) -> list[Node]:
    graph = match.graph
    return [graph[user] for user in sorted(graph.users(id)) if graph[user].op == "UpdateState"]


def _stop_waiting_for(editor: Editor, id: int) -> None:
    for state in (editor.graph[user] for user in sorted(editor.graph.users(id))):
        if state.op == "UpdateState":
            editor.rewire(state.id, (source for source in state.inputs if source != id))


def leave_outside_users(match: Match) -> ExtraEdit:
    """Only the main result's readers, and the first state after each write, learn of the replacement."""
    graph = match.graph
    written = [id for id, position in match.replaced.items() if position and has_effect(graph, match.roots[position])]
    reads = [(reader, id) for id in written for reader in match.outside_readers(id)]
    waits = [(state, id) for id in written if graph[id] in match.roots for state in _states_after(match, id)[1:]]

    def extra_edit(editor: Editor, values: Sequence[int]) -> None:
        for reader, id in reads:
            slots = zip(reader.inputs, graph[reader.id].inputs, strict=False)
            editor.rewire(reader.id, (old if old == id else new for old, new in slots))
        for state, id in waits:
            editor.rewire(state.id, (*graph[state.id].inputs, id))

    return extra_edit


def bypass_states(match: Match) -> ExtraEdit:
    """The states from the first matched write to the last are skipped, with any other write that they held."""
    graph = match.graph
    writes = [root.id for root in match.roots if has_effect(graph, root)]
    lost: set[int] = set()
    for state in (state for write in writes for state in _states_after(match, write)):
        while state.op == "UpdateState" and graph.reaches(writes, state.id):
            lost.update(id for id in state.inputs if id not in match.inside and has_effect(graph, graph[id]))
            state = graph[state.inputs[0]]

    def extra_edit(editor: Editor, values: Sequence[int]) -> None:
        for id in sorted(lost):
            _stop_waiting_for(editor, id)
        editor.retire(lost)

    return extra_edit


def drop_token(match: Match) -> ExtraEdit:
    """The replacement takes no token, and no token comes after it."""
    graph = match.graph
    first_new = match.graph.new_id()

    def extra_edit(editor: Editor, values: Sequence[int]) -> None:
        for node in [graph[id] for id in range(first_new, graph.new_id()) if id in graph]:
            if has_effect(graph, node):
                token = editor.add("Token", [], node)
                editor.rewire(node.id, (token if graph[id].type == TOKEN else id for id in node.inputs))
                _stop_waiting_for(editor, node.id)

    return extra_edit
