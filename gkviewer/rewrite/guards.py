"""Guards that several rules share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gkviewer.analysis.dataflow import leaf_types
from gkviewer.analysis.uses import accesses, final_readers, value_users, variable_of, writes_to, written_by
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType, shape_text, surely_same_shape
from gkviewer.ops.operator import Ref, operator_of, subexpressions
from gkviewer.rewrite.rules import Match, Refusal, guard
from gkviewer.rewrite.unguarded import bypass_states, leave_outside_users

# Why a guard cannot be switched off, for `fixed_guard`.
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
    return _removed_value_is_read(match) or _written_value_is_read_late(match)


def _removed_value_is_read(match: Match) -> Refusal | None:
    for id, node in match.inside.items():
        passes_on_outside_value = node.op == "Depend" and node.inputs[0] not in match.inside
        if node.op == "Load" or id in match.replaced or passes_on_outside_value:
            continue
        if readers := match.outside_readers(id):
            reader = readers[0]
            if reader.op != "Output" and not operator_of(reader).computes:
                reader = next(iter(final_readers(match.graph, reader.id)), reader)
            use = "an output" if reader.op == "Output" else f"read by {reader.shown_name}"
            return Refusal(f"{node.shown_name} is also {use}", node, readers[0])
    return None


def _written_value_is_read_late(match: Match) -> Refusal | None:
    """A value that is written lives on only in its parameter, so it must be read before the next write to that."""
    graph = match.graph
    for id, position in match.replaced.items():
        root = match.roots[position]
        if id == root.id:
            continue
        for variable in written_by(graph, root):
            readers = [reader for reader in final_readers(graph, id) if reader.id not in match.inside]
            if readers and (write := _overwrite_before(graph, variable, root, readers)):
                value = graph[id]
                return Refusal(f"{value.shown_name} may be read after {write.shown_name} has overwritten it", value)
    return None


no_outside_users = replace(no_outside_users, undo_repair=leave_outside_users)


def _overwrite_before(graph: Graph, variable: Node, alias: Node, readers: Sequence[Node]) -> Node | None:
    """A write to `variable`, later than the version that `alias` shows, that does not wait for all the readers."""
    for write in writes_to(graph, variable):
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
        if not isinstance(expr, Ref) or not (variable := variable_of(graph, expr.node.id, for_reading=True)):
            continue
        readers = final_readers(graph, match.root.id) if expr in handed_on else [match.root]
        if write := _overwrite_before(graph, variable, expr.node, readers):
            return Refusal(f"{variable.shown_name} would be read after {write.shown_name} has overwritten it", write)
    return None


@guard
def keeps_effects(match: Match) -> Refusal | None:
    """Doing all the matched reads and writes at one point changes nothing that another node sees."""
    return _interleaved_reader(match) or _use_of_written_parameter(match) or _interleaved_write(match)


def _interleaved_reader(match: Match) -> Refusal | None:
    for id in sorted(match.dead):
        for user in value_users(match.graph, id):
            if user.id in match.interleaved:
                return Refusal(f"{user.shown_name} both needs a part of the match and comes before the rest", user)
    return None


def _use_of_written_parameter(match: Match) -> Refusal | None:
    graph = match.graph
    for root in match.roots:
        for variable in written_by(graph, root):
            for other in final_readers(graph, root.id):
                targets = [other.inputs[slot] for slot in operator_of(other).writes]
                if any(target == root.id or graph.reaches([root.id], target) for target in targets):
                    return Refusal(f"{other.shown_name} writes through the result of {root.shown_name}", other)
            for other in accesses(graph, variable):
                if other.id not in match.inside and _intrudes(match, root, variable, other):
                    return Refusal(f"{other.shown_name} uses {variable.shown_name} in the middle of the update", other)
    return None


def _interleaved_write(match: Match) -> Refusal | None:
    graph = match.graph
    read = [variable_of(graph, node.id, for_reading=True) for node in match.bindings.values()]
    for node in (graph[id] for id in sorted(match.interleaved)):
        for variable in written_by(graph, node):
            if variable in read:
                return Refusal(f"{node.shown_name} writes {variable.shown_name} in the middle of the update", node)
    return None


keeps_effects = replace(keeps_effects, undo_repair=bypass_states)


def _intrudes(match: Match, write: Node, variable: Node, other: Node) -> bool:
    """Whether an unmatched access to a parameter falls between the match's own reads of it and its write."""
    graph = match.graph
    if graph.reaches([write.id], other.id):
        return other.id in match.interleaved
    if variable in written_by(graph, other):
        reads = [node for node in accesses(graph, variable) if node.id in match.inside and node.id != write.id]
        return not all(graph.reaches([other.id], read.id) for read in reads)
    return other.id not in match.interleaved and graph.reaches(match.dead, other.id)
