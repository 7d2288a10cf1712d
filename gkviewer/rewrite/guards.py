"""Guards that several rules share."""

from collections.abc import Iterator

from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType, shape_text, surely_same_shape
from gkviewer.ops.operator import Ref, subexpressions
from gkviewer.ops.uses import accesses, has_effect, storage_of, value_users, written_by
from gkviewer.rewrite.rules import Match, Refusal, guard


def _tensor_pairs(match: Match) -> Iterator[tuple[Node, TensorType, TensorType]]:
    for root, result in zip(match.roots, match.results, strict=True):
        if isinstance(root.type, TensorType) and isinstance(result.type, TensorType):
            yield root, root.type, result.type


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
        if node.op != "Load" and id not in match.served and (readers := match.outside_readers(id)):
            if node.op == "Depend" and node.inputs[0] not in match.inside:
                continue
            return Refusal(f"{node.shown_name} is also read by {readers[0].shown_name}", node)
    return None


@guard
def no_alias_escape(match: Match) -> Refusal | None:
    """A copy does not become an alias of a parameter that is written later."""
    graph = match.graph
    for expr in subexpressions(match.results):
        if not isinstance(expr, Ref) or not (storage := storage_of(graph, expr.node.id)):
            continue
        for write in (node for node in accesses(graph, storage) if storage in written_by(graph, node)):
            if write.id == expr.node.id or graph.reaches([write.id], expr.node.id):
                continue
            readers = value_users(graph, match.root.id) if expr in match.results else [match.root]
            if any(reader.id != write.id and not graph.reaches([reader.id], write.id) for reader in readers):
                return Refusal(f"{storage.shown_name} would be read after {write.shown_name} has overwritten it", write)
    return None


@guard
def keeps_effects(match: Match) -> Refusal | None:
    """Doing all the matched reads and writes at one point changes nothing that another node sees."""
    graph = match.graph
    for id in sorted(match.retiring):
        for user in value_users(graph, id):
            if user.id in match.between:
                return Refusal(f"{user.shown_name} both needs a part of the match and comes before the rest", user)
    for root in match.roots:
        for storage in written_by(graph, root):
            for other in accesses(graph, storage):
                if other.id not in match.inside and _intrudes(match, root, storage, other):
                    return Refusal(f"{other.shown_name} uses {storage.shown_name} in the middle of the update", other)
    read = [source for node in match.bindings.values() if (source := storage_of(graph, node.id))]
    for node in (graph[id] for id in sorted(match.between) if has_effect(graph, graph[id])):
        for storage in (storage for storage in written_by(graph, node) if storage in read):
            return Refusal(f"{node.shown_name} writes {storage.shown_name} in the middle of the update", node)
    return None


def _intrudes(match: Match, write: Node, storage: Node, other: Node) -> bool:
    graph = match.graph
    if graph.reaches([write.id], other.id):
        return other.id in match.between
    if storage in written_by(graph, other):
        reads = [node for node in accesses(graph, storage) if node.id in match.inside and node.id != write.id]
        return not all(graph.reaches([other.id], read.id) for read in reads)
    return other.id not in match.between and graph.reaches(match.retiring, other.id)
