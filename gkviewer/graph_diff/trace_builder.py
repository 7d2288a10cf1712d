"""A trace that is written by showing it one graph after another."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gkviewer.analysis.counts import GraphCounts, is_counted
from gkviewer.graph_diff.conversions import Conversions, lowered_precision
from gkviewer.graph_diff.delta import Delta, delta_of
from gkviewer.graph_diff.describe_hunk import JUMP, LOCATE, HunkDescription, describe_hunk
from gkviewer.graph_diff.describe_node import NodeDescriber
from gkviewer.graph_diff.fingerprints import CONSTANTS, Fingerprints, Numbering
from gkviewer.graph_diff.hunks import Hunks, is_shared
from gkviewer.graph_diff.mapping import NodeMapping, stem
from gkviewer.graph_diff.match import pair_up, with_captures_ordered
from gkviewer.graph_diff.match_local import close_gaps
from gkviewer.graph_diff.match_precision import PrecisionMatch
from gkviewer.graph_diff.patch import apply_hunk, drop_unread, put
from gkviewer.graph_diff.signatures import in_terms_of
from gkviewer.graph_diff.stages import Stages
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Edit, Node
from gkviewer.passes.inline import INLINE, callee, fits, inline_body, is_recursive
from gkviewer.rewrite.editor import Editor
from gkviewer.support.text import one_line
from gkviewer.trace.dump_info import DumpInfo
from gkviewer.trace.trace import Origin, PassRecord, Step, Trace

_MOST_NESTED_CALLS = 32
_MOST_GROWTH = 4
"""Calls are no longer inlined once the graph is this many times the size of both."""


class DiffCounts(NamedTuple):
    same: int = 0
    changed: int = 0
    removed: int = 0
    added: int = 0


class TraceBuilder:
    """Recovers a trace from a sequence of graphs, such as another optimiser's dumps.

    Each `add_pass` diffs the latest graph against the next, and records each hunk of the difference as a step.
    """

    def __init__(self, graph: Graph, follows_names: bool = False) -> None:
        """With `follows_names`, nodes that stay take their later names, scopes and sources."""
        self.trace = Trace(graph)
        self._follows_names = follows_names
        self.graph = graph.copy()
        """As the last step left it. It hands out the ids, so none is used twice."""
        self._output = graph.output.id
        self._counts = GraphCounts(graph)
        self._labels = {label for node in graph for label in (node.function, node.kernel, node.launch)}
        self._repeats: Counter[str] = Counter()
        self._pass_name = ""

    def add_pass(
        self,
        name: str,
        about: str,
        goal: Graph | None = None,
        failure: str | None = None,
        dump: DumpInfo | None = None,
        jump: str | None = None,
        is_conversion: bool = False,
    ) -> DiffCounts:
        """Records the steps that lead to `goal`. With no goal, the pass changes nothing.

        `jump` says what `goal` is, if it is not a rewrite of the latest graph. The difference is then one step.
        With `is_conversion`, `goal` is the latest graph in another precision, and each layer is a step.
        """
        self._pass_name = name
        first = len(self.trace.steps) + 1
        tally = DiffCounts()
        if goal is not None and jump:
            self._jump_to(goal, jump)
        elif goal is not None and is_conversion:
            tally = self._convert_to(goal)
        elif goal is not None:
            tally = self._reach(goal)
        steps = range(first, len(self.trace.steps) + 1)
        counts = self._counts
        record = PassRecord(
            name=name,
            about=about,
            enabled=True,
            steps=steps,
            declines=(),
            nodes=counts.nodes,
            kernels=counts.kernels,
            ops=counts.ops,
            failure=failure,
            origin=Origin.IMPORTED,
            dump=dump,
            onnx_file=goal.onnx_file if goal else None,
        )
        self.trace.passes.append(record)
        return tally

    def _pair_with(self, goal: Graph, numbering: Numbering) -> tuple[NodeMapping, int]:
        """Matches the graph with `goal`, first inlining the calls that it no longer has. Also returns their number."""
        calls = 0
        theirs = Fingerprints(in_terms_of(self.graph, goal), numbering)
        pairs = pair_up(Fingerprints(self.graph, numbering), theirs)
        limit = _MOST_GROWTH * (len(self.graph) + len(goal))
        for _ in range(_MOST_NESTED_CALLS):
            # If nothing at all is new, the calls were dropped, and their bodies with them.
            is_inlining = calls or len(pairs.to_a) < len(theirs.order)
            if not (is_inlining and (inlined := self._inline_lost_calls(pairs, limit))):
                break
            calls += inlined
            pairs = pair_up(Fingerprints(self.graph, numbering), theirs)
        for _ in range(_MOST_NESTED_CALLS):
            if (reordered := with_captures_ordered(pairs)) is None:
                break
            pairs = pair_up(pairs.a, Fingerprints(reordered, numbering))
        return pairs, calls

    def _reach(self, goal: Graph) -> DiffCounts:
        """Records the steps that lead to `goal`."""
        numbering = Numbering()
        pairs, calls = self._pair_with(goal, numbering)
        delta = delta_of(pairs, self._fresh)
        hunks = Hunks(self.graph, delta)
        tally = self._tally(delta, hunks.redirected, goal)
        ordered = hunks.in_order()
        for hunk in ordered:
            edit = apply_hunk(self.graph, self._output, hunk, delta.edit)
            if hunk is ordered[-1]:  # constants that nothing ever used have no reader to leave with
                drop_unread(self.graph, edit, delta.edit, delta.edit)
            matched = [id for id in hunk.changed_nodes if edit[id][0]]
            self._record(describe_hunk(hunk, edit, NodeDescriber(self.graph, edit, numbering)), matched, edit, {})
        if self._follows_names and not (ordered or calls) and self._gains_sources(delta.counterparts):
            self._record(HunkDescription(LOCATE, "source lines", LOCATE.about), [], {}, {})
        if self._follows_names and self.trace.steps and self.trace.steps[-1].pass_name == self._pass_name:
            self._refresh_names(delta.counterparts)
        return tally._replace(removed=tally.removed + calls)

    def _convert_to(self, goal: Graph) -> DiffCounts:
        """Records a step for each layer. As hunks they would be one, since a new dtype joins a node to its readers."""
        old = self.graph.copy()
        theirs = in_terms_of(old, goal)
        match = PrecisionMatch(Conversions(old), Conversions(theirs))
        numbering = Numbering()
        pairs = NodeMapping(Fingerprints(self.graph, numbering), Fingerprints(theirs, numbering))
        pairs.functions |= match.functions
        for ours, other in match.operators.items():
            pairs.add(ours, other)
        close_gaps(pairs)
        delta = delta_of(pairs, self._fresh)
        new = old.copy()
        new.apply(delta.edit)
        new.put(self._output, new[self._output].changed(type=theirs.output.type))
        values = {ours: delta.ids[held] for ours, held in match.values().items()}
        tally = self._tally(delta, _with_other_constants(delta, old, new), goal)
        for stage in Stages(old, new, values, lowered_precision(old, goal), self.graph.new_id):
            self.graph.apply(stage.edit)
            self._record(stage.description, stage.matched, stage.edit, {})
        return tally

    def _jump_to(self, goal: Graph, subject: str) -> None:
        """Records one step that leads to `goal`. What the two have in common stays, so they can share inputs."""
        numbering = Numbering()
        pairs = pair_up(Fingerprints(self.graph, numbering), Fingerprints(goal, numbering))
        delta = delta_of(pairs, self._fresh)
        if not delta.edit:
            return
        edit = dict(delta.edit)
        self.graph.apply(edit)
        output = self.graph[self._output]
        put(self.graph, edit, output.id, output.changed(type=goal.output.type))
        for theirs in (*goal.of_op("Input"), *goal.of_op("Parameter")):  # a diff would keep our names and positions
            ours = self.graph[delta.ids[theirs.id]]
            if (ours.name, ours.attrs) != (theirs.name, theirs.attrs):
                put(self.graph, edit, ours.id, ours.changed(name=theirs.name, attrs=theirs.attrs))
        self._record(
            HunkDescription(JUMP, subject, f"This dump holds {subject}. No pass made the change."), [], edit, {}
        )
        self._refresh_names(delta.counterparts)

    def _gains_sources(self, counterparts: Mapping[int, Node]) -> bool:
        """MindSpore 1 writes source lines only in some of its dumps."""
        return any(
            theirs.source and not self.graph[id].source for id, theirs in counterparts.items() if is_counted(theirs)
        )

    def _refresh_names(self, counterparts: Mapping[int, Node]) -> None:
        """As part of the last step, since it is no change. A name that was only renumbered is not worth an edit."""
        edit = self.trace.steps[-1].edit
        for id, theirs in counterparts.items():
            ours = self.graph[id]
            labels = {key: value for key in ("name", "scope", "source") if (value := getattr(theirs, key))}
            new = ours.changed(**labels)
            is_stale = (stem(new.name), new.scope, new.source) != (stem(ours.name), ours.scope, ours.source)
            if ours.op == "Input" and ours.function == MAIN:  # the first dump calls `*inputs` by that one name
                if new.name != ours.name:
                    put(self.graph, edit, id, ours.changed(name=new.name))
            elif (is_stale or id in edit) and not is_shared(ours):
                put(self.graph, edit, id, new)

    def _fresh(self, name: str) -> str:
        label = name
        while label in self._labels:
            self._repeats[name] += 1
            label = f"{name}#{self._repeats[name] + 1}"
        self._labels.add(label)
        return label

    def _inline_lost_calls(self, pairs: NodeMapping, limit: int) -> int:
        """Done apart, so that what else happened to a function's body is seen as small changes."""
        graph = self.graph
        inlined = 0
        for id in (id for id in pairs.a.order if pairs.a.kind[id] == "Call" and id not in pairs.to_b):
            call = graph.nodes.get(id)
            if call is None or len(graph) > limit or not (found := callee(graph, graph[call.inputs[0]])):
                continue
            function, bound = found
            arguments = [*bound, *call.inputs[1:]]
            # A call in a function that is lost itself waits until it has been brought into one that stays.
            is_due = call.function in pairs.functions or not _is_closed(graph, call.function)
            is_sound = len(graph.of_op("Output", function)) == 1 and not is_recursive(graph, function)
            if is_due and is_sound and fits(graph, function, arguments):
                editor = Editor(graph)
                inline_body(editor, call, function, arguments)
                note = f"The body of {one_line(function, 80)} takes the place of a call."
                self._record(
                    HunkDescription(INLINE, f"inline {function}", note), [id], editor.finish()[0], editor.copies
                )
                inlined += 1
        return inlined

    def _tally(self, delta: Delta, redirected: set[int], goal: Graph) -> DiffCounts:
        """Operators always count. An input, a parameter or the output counts only where it differs."""
        changed = delta.altered | delta.moved | redirected
        removed = [old for old, new in delta.edit.values() if old and not new and _is_listed(old, self.graph)]
        added = [new for old, new in delta.edit.values() if new and not old and _is_listed(new, goal)]
        kept = (self.graph[id] for id in delta.counterparts if id not in changed)
        same = sum(is_counted(node) and _is_listed(node, self.graph) for node in kept)
        implied = [id for id in changed if _is_implied(self.graph[id], self.graph) and id not in redirected]
        return DiffCounts(same, len(changed) - len(implied) or min(len(changed), 1), len(removed), len(added))

    def _record(
        self, description: HunkDescription, matched: Sequence[int], edit: Edit, copies: Mapping[int, int]
    ) -> None:
        counts = self._counts
        steps = self.trace.steps
        counts.apply(edit)
        step = Step(
            number=len(steps) + 1,
            pass_name=self._pass_name,
            rule=description.rule,
            subject=description.subject,
            matched=tuple(matched),
            bindings={},
            guards_off=frozenset(),
            edit=edit,
            nodes=counts.nodes,
            kernels=counts.kernels,
            note=description.note,
            copies=copies,
            origin=Origin.IMPORTED,
        )
        steps.append(step)


def _with_other_constants(delta: Delta, old: Graph, new: Graph) -> set[int]:
    """The nodes that stay, and that lose a constant or a weight."""
    staying = (before for before, after in delta.edit.values() if before and after)
    return {
        node.id
        for node in staying
        if any(old[id].op == "Const" and id not in new[node.id].inputs for id in node.inputs)
    }


def _is_closed(graph: Graph, function: str) -> bool:
    return fits(graph, function, [node.id for node in graph.of_op("Input", function)])


def _is_implied(node: Node, graph: Graph) -> bool:
    """Whether the reader made it: in ONNX, a node has several results, and nothing picks them."""
    return node.op == "TupleGetItem" and graph.format == "onnx"


def _is_listed(node: Node, graph: Graph) -> bool:
    return not _is_implied(node, graph) and (is_counted(node) or (is_shared(node) and node.op not in CONSTANTS))
