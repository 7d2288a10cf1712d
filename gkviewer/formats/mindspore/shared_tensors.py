"""In-place updates of the tensors that are handed to a branch or a loop.

MindSpore hands every tensor to a function, and back, as itself. Here that holds only for parameters and the graph's
inputs: a function gets its own copy of a computed tensor. The two agree unless one name is written and the other read.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gkviewer.analysis.uses import VARIABLES
from gkviewer.formats.mindspore.in_place import Versions
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import compatible
from gkviewer.ops.structure import BY_VALUE, REFUSAL

_REASON = "it changes in place a tensor that has one name in a branch or loop and another outside it"


class _Argument(NamedTuple):
    """One tensor that a call may hand to a function."""

    call: Node
    formal: Node
    """The function's Input."""
    actual: Node
    """The caller's original."""
    is_repeated: bool
    """Whether another Input gets the same tensor."""


def settle_shared_tensors(graph: Graph, versions: Versions) -> None:
    """Marks the Inputs that are written as copies, and refuses each call or write for which a copy will not do."""
    if not versions.writes:
        return
    sharing = _Sharing(graph, versions)
    for formal in sharing.written_copies():
        graph.put(formal.id, replace(formal, attrs={**formal.attrs, BY_VALUE: True}))
    for id in {*sharing.calls_that_write_copies(), *sharing.writes_to_returned_tensors()}:
        node = graph[id]
        graph.put(id, replace(node, op="Opaque", attrs={REFUSAL: _REASON}, file_op=node.shown_op))


class _Sharing:
    """Which tensors the calls of a graph hand over, write and give back."""

    def __init__(self, graph: Graph, versions: Versions) -> None:
        self._graph = graph
        self._versions = versions
        self._formals: dict[str, list[Node]] = {}
        for node in sorted((each for each in graph if each.op == "Input"), key=lambda each: each.attrs["position"]):
            self._formals.setdefault(node.function, []).append(node)
        self._arguments = {node.id: list(self._arguments_of(node)) for node in graph if node.op == "Call"}
        self._all = [argument for arguments in self._arguments.values() for argument in arguments]
        self._written = _grown(set(versions.writes), self._written_by_calls)
        self._returned = _grown(set(), self._inputs_returned)
        """The Inputs that their functions may give back."""

    def written_copies(self) -> list[Node]:
        """The Inputs that are written, and are never given a parameter or an input of the graph."""
        variables = {node.id for node in self._graph if node.op in VARIABLES and node.function == MAIN}
        variables = _grown(variables, self._inputs_given_variables)
        ids = {each.formal.id for each in self._all} & (self._written - variables)
        return [self._graph[id] for id in ids]

    def calls_that_write_copies(self) -> Iterator[int]:
        """Those whose function writes a computed tensor that is then read by another name."""
        copies = _grown(set(), self._inputs_given_copies)
        for call, formal, actual, is_repeated in self._all:
            is_seen = is_repeated or self._is_read_after(actual, call.id)
            # A file has one constant for all that are equal, so two names for it are two tensors.
            if formal.id in self._written and _is_copied(actual, copies) and is_seen and actual.op != "Const":
                yield call.id

    def writes_to_returned_tensors(self) -> Iterator[int]:
        """Those to a call's result or its argument, where the result may be the argument and the other is then read."""
        writes = self._versions.writes
        for result in (self._graph[id] for id in {*writes, *self._versions.last_reads}):
            for source in self._aliases(result):
                if source.id == result.id or source.op == "Const":
                    continue
                for id in writes.get(result.id, ()):
                    if source.op == "Parameter" or self._is_read_after(source, id):
                        yield id
                if source.op not in VARIABLES:
                    later_writes = (id for id in writes.get(source.id, ()) if id > result.id)
                    yield from (id for id in later_writes if self._is_read_after(result, id))

    def _is_read_after(self, original: Node, id: int) -> bool:
        return self._versions.last_reads.get(original.id, -1) >= id

    def _written_by_calls(self, written: set[int]) -> set[int]:
        return {each.actual.id for each in self._all if each.formal.id in written}

    def _inputs_given_copies(self, copies: set[int]) -> set[int]:
        return {each.formal.id for each in self._all if _is_copied(each.actual, copies)}

    def _inputs_given_variables(self, variables: set[int]) -> set[int]:
        return {each.formal.id for each in self._all if any(one.id in variables for one in self._aliases(each.actual))}

    def _aliases(self, node: Node) -> list[Node]:
        """The originals that this tensor may be."""
        return [source for source in self._sources(node, self._returned) if compatible(source.type, node.type)]

    def _inputs_returned(self, returned: set[int]) -> set[int]:
        outputs = (node for node in self._graph if node.op == "Output" and node.function != MAIN)
        results = (self._graph[id] for output in outputs for id in output.inputs)
        return {source.id for result in results for source in self._sources(result, returned) if source.op == "Input"}

    def _sources(self, node: Node, returned: set[int]) -> Iterator[Node]:
        """The originals that this value may be or hold, given the Inputs that their functions may return."""
        pending = [node]
        seen = set()
        while pending:
            original = self._versions.original(pending.pop())
            if original.id in seen:
                continue
            seen.add(original.id)
            if original.op in ("MakeTuple", "TupleGetItem"):
                pending += [self._graph[id] for id in original.inputs]
            elif original.op == "Call":
                pending += [each.actual for each in self._arguments[original.id] if each.formal.id in returned]
            yield original

    def _arguments_of(self, call: Node) -> Iterator[_Argument]:
        for function, ids in self._callees(call):
            actuals = [self._versions.original(self._graph[id]) for id in ids]
            original_ids = [actual.id for actual in actuals]
            for formal, actual in zip(self._formals.get(function, ()), actuals, strict=False):
                yield _Argument(call, formal, actual, original_ids.count(actual.id) > 1)

    def _callees(self, call: Node) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Each function that a call may reach, with all its arguments."""
        pending = {(call.inputs[0], call.inputs[1:])}
        while pending:
            id, arguments = pending.pop()
            callee = self._versions.original(self._graph[id])
            if callee.op == "Function":
                yield callee.attrs["target"], arguments
            elif callee.op == "Partial":
                pending.add((callee.inputs[0], (*callee.inputs[1:], *arguments)))
            elif callee.op == "Switch":
                pending |= {(branch, arguments) for branch in callee.inputs[1:]}


def _is_copied(original: Node, copies: set[int]) -> bool:
    return original.op not in VARIABLES or original.id in copies


def _grown(ids: set[int], more: Callable[[set[int]], set[int]]) -> set[int]:
    """Adds what `more` finds from the ids, until it finds nothing new."""
    while not (found := more(ids)) <= ids:
        ids |= found
    return ids
