"""Guards that several rules share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gkviewer.analysis.dataflow import leaf_types
from gkviewer.analysis.uses import accesses, final_readers, has_effect, value_users, variable_of, writes_to, written_by
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType, shape_text, surely_same_shape
from gkviewer.ops.operator import Ref, operator_of, subexpressions
from gkviewer.rewrite.rules import Match, Refusal, guard
from gkviewer.rewrite.unguarded import bypass_states, leave_outside_users

NEEDS_SIZES = "the rewrite is written in those sizes"
NEEDS_VALUE = "a constant needs its value"


def _tensor_pairs(match: Match) -> Iterator[tuple[Node, TensorType, TensorType]]:
    for root, result in zip(match.roots, match.results, strict=True):
        for old, new in zip(leaf_types(root.type), leaf_types(result.type), strict=False):
            if isinstance(old, TensorType) and isinstance(new, TensorType):
                yield root, old, new


@guard
def keeps_shape(match: Match) -> Refusal | None:
    """The replacement has the shape of what it replaces."""
    # With one operand of unknown size and the rest single numbers, the unknown sizes are that operand's.
    operands = {node.id: node.type for node in match.bindings.values() if node.id not in match.inside}
    unsized = [type_ for type_ in operands.values() if isinstance(type_, TensorType) and None in type_.shape]
    for root, old, new in _tensor_pairs(match):
        if old.shape != new.shape:
            return Refusal(f"the shape would change from {shape_text(old.shape)} to {shape_text(new.shape)}", root)
        if not surely_same_shape(old, new) and len(unsized) > 1:
            return Refusal(f"the sizes of {shape_text(old.shape)} are not all known, so they might change", root)
    return None


@guard
def keeps_dtype(match: Match) -> Refusal | None:
    """The replacement has the dtype of what it replaces."""
    for root, old, new in _tensor_pairs(match):
        if old.dtype != new.dtype:
            return Refusal(f"the dtype would change from {old.dtype} to {new.dtype}", root)
    return None


@guard
def no_outside_users(match: Match) -> Refusal | None:
    """Nothing else reads a value that the rewrite would remove."""
    for id, node in match.inside.items():
        if node.op != "Load" and id not in match.replaced and (readers := match.outside_readers(id)):
            if node.op == "Depend" and node.inputs[0] not in match.inside:
                continue
            is_structural = readers[0].op != "Output" and not operator_of(readers[0]).computes
            reader = next(iter(final_readers(match.graph, readers[0].id)), readers[0]) if is_structural else readers[0]
            use = "an output" if reader.op == "Output" else f"read by {reader.shown_name}"
            return Refusal(f"{node.shown_name} is also {use}", node, readers[0])
    # A value that is written lives on only in its parameter, so it must be read before the next write to that.
    graph = match.graph
    for id, position in match.replaced.items():
        root = match.roots[position]
        for storage in written_by(graph, root) if id != root.id else ():
            readers = [reader for reader in final_readers(graph, id) if reader.id not in match.inside]
            if readers and (write := _overwrite_before(graph, storage, root, readers)):
                value = graph[id]
                return Refusal(f"{value.shown_name} may be read after {write.shown_name} has overwritten it", value)
    return None


no_outside_users = replace(no_outside_users, undo_repair=leave_outside_users)


def _overwrite_before(graph: Graph, storage: Node, alias: Node, readers: Sequence[Node]) -> Node | None:
    """A write to `storage`, later than the version that `alias` shows, that does not wait for all the readers."""
    for write in writes_to(graph, storage):
        is_later = write.id != alias.id and not graph.reaches([write.id], alias.id)
        if is_later and any(reader.id != write.id and not graph.reaches([reader.id], write.id) for reader in readers):
            return write
    return None


@guard
def no_alias_escape(match: Match) -> Refusal | None:
    """A copy does not become an alias of a parameter that is written later."""
    graph = match.graph
    handed_on = [
        *match.results,
        *(item for result in match.results if result.op == "MakeTuple" for item in result.args),
    ]
    for expr in subexpressions(match.results):
        if not isinstance(expr, Ref) or not (storage := variable_of(graph, expr.node.id, for_reading=True)):
            continue
        readers = final_readers(graph, match.root.id) if expr in handed_on else [match.root]
        if write := _overwrite_before(graph, storage, expr.node, readers):
            return Refusal(f"{storage.shown_name} would be read after {write.shown_name} has overwritten it", write)
    return None


@guard
def keeps_effects(match: Match) -> Refusal | None:
    """Doing all the matched reads and writes at one point changes nothing that another node sees."""
    graph = match.graph
    for id in sorted(match.dead):
        for user in value_users(graph, id):
            if user.id in match.between:
                return Refusal(f"{user.shown_name} both needs a part of the match and comes before the rest", user)
    for root in match.roots:
        for storage in written_by(graph, root):
            for other in final_readers(graph, root.id):
                targets = [other.inputs[slot] for slot in operator_of(other).writes]
                if any(target == root.id or graph.reaches([root.id], target) for target in targets):
                    return Refusal(f"{other.shown_name} writes through the result of {root.shown_name}", other)
            for other in accesses(graph, storage):
                if other.id not in match.inside and _intrudes(match, root, storage, other):
                    return Refusal(f"{other.shown_name} uses {storage.shown_name} in the middle of the update", other)
    read = [variable_of(graph, node.id, for_reading=True) for node in match.bindings.values()]
    for node in (graph[id] for id in sorted(match.between) if has_effect(graph, graph[id])):
        for storage in (storage for storage in written_by(graph, node) if storage in read):
            return Refusal(f"{node.shown_name} writes {storage.shown_name} in the middle of the update", node)
    return None


keeps_effects = replace(keeps_effects, undo_repair=bypass_states)


def _intrudes(match: Match, write: Node, storage: Node, other: Node) -> bool:
    graph = match.graph
    if graph.reaches([write.id], other.id):
        return other.id in match.between
    if storage in written_by(graph, other):
        reads = [node for node in accesses(graph, storage) if node.id in match.inside and node.id != write.id]
        return not all(graph.reaches([other.id], read.id) for read in reads)
    return other.id not in match.between and graph.reaches(match.dead, other.id)
