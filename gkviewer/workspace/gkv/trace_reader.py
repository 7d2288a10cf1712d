"""A trace from its records, with every reference checked."""

from collections.abc import Sequence
from pathlib import Path

from gkviewer.ir.graph import Graph
from gkviewer.ir.types import require_possible
from gkviewer.ops import OPERATORS
from gkviewer.support.errors import GkError
from gkviewer.trace.dump_info import DumpInfo, Phase
from gkviewer.trace.rule_info import PatternPreview, PreviewNode, RuleInfo
from gkviewer.trace.trace import Decline, Options, Origin, PassRecord, Step, Trace
from gkviewer.workspace.gkv import schema
from gkviewer.workspace.gkv.limits import Damaged, entry
from gkviewer.workspace.gkv.node_reader import SavedNodeReader
from gkviewer.workspace.gkv.replay import Replay
from gkviewer.workspace.gkv.tensors import TensorReader
from gkviewer.workspace.gkv.values import ValueReader

_FIRST_PIPELINE = frozenset(
    {
        "inline",
        "constant-fold",
        "adam-fusion",
        "batch-norm-fusion",
        "arithmetic-simplify",
        "arithmetic-simplify-2",
        "adjust-allreduce-mul-add",
        "cse",
        "expand",
        "cluster",
        "insert-pad",
        "split",
        "decrease-transfer-precision",
        "parallel-fusion",
    }
)
"""The passes of the releases that did not store a pass's origin."""


class TraceReader:
    """Rebuilds a trace from a saved file's records. It raises Damaged at the first that cannot be right."""

    def __init__(self, record: schema.Trace, tensors: TensorReader) -> None:
        self._record = record
        self._replay = Replay(SavedNodeReader(ValueReader(record, tensors), record.texts))
        self._previews = list(map(_preview, record.sketches))
        self._rules = list(map(self._rule, record.rules))
        self._steps: list[Step] = []
        self._lists_our_passes = _FIRST_PIPELINE.issubset(each.name for each in record.passes)

    def trace(self, path: Path) -> Trace:
        record = self._record
        self._replay.apply(record.nodes, 0)
        graph = Graph(self._replay.nodes.values(), record.format, path, record.file_ops)
        for symbol, size in (record.example_sizes or {}).items():
            graph.facts.note_example_size(symbol, size)
        try:
            for type_ in {node.type for node in graph.order()}:
                require_possible(type_)
        except GkError as error:
            raise Damaged(f"at step 0, a node cannot be: {error}") from None
        passes = list(map(self._pass, record.passes))
        second_path = Path(record.second_file) if record.second_file else None
        return Trace(graph, _options(record.options), self._steps, passes, second_path)

    def _pass(self, record: schema.Pass) -> PassRecord:
        first = len(self._steps) + 1
        origin = self._origin(record)
        dump = record.dump
        for step in record.steps:
            self._steps.append(self._step(step, record.name, origin))
        return PassRecord(
            name=record.name,
            about=record.about,
            enabled=record.enabled,
            steps=range(first, len(self._steps) + 1),
            declines=tuple(self._decline(each, record.name) for each in record.declines),
            nodes=record.nodes,
            kernels=record.kernels,
            ops=record.ops,
            failure=record.failure,
            near_misses=tuple(self._decline(each, record.name) for each in record.near_misses),
            origin=origin,
            dump=DumpInfo(dump.file, Phase(dump.phase), dump.compilation, dump.part) if dump else None,
        )

    def _origin(self, record: schema.Pass) -> Origin:
        """A file without the key is of our passes if it lists them all, as each of our traces does, on or off."""
        if record.origin:
            return Origin(record.origin)
        if not self._lists_our_passes:
            return Origin.IMPORTED
        return Origin.USER if record.name == "user-rules" else Origin.BUILTIN

    def _step(self, record: schema.Step, pass_name: str, origin: Origin) -> Step:
        number = len(self._steps) + 1
        self._replay.require((*record.matched, *record.bindings.values()), f"matched by step {number}")
        edit = self._replay.apply(record.edit, number)
        merged_into = record.merged_into
        if merged_into is None and pass_name == "cse":  # as 0.1.0 wrote it
            merged_into = record.bindings.get("kept")
        if merged_into is not None:
            self._replay.require([merged_into], f"merged into by step {number}")
        self._replay.require_known((id for pair in record.copies for id in pair), f"copied by step {number}")
        return Step(
            number=number,
            pass_name=pass_name,
            rule=entry(self._rules, record.rule, "rule"),
            subject=record.subject,
            matched=record.matched,
            bindings=record.bindings,
            guards_off=frozenset(record.guards_off),
            edit=edit,
            nodes=record.nodes,
            kernels=record.kernels,
            note=record.note,
            problems=record.problems,
            overruled=record.overruled,
            replacement=entry(self._previews, record.replacement, "sketch"),
            copies=dict(record.copies),
            merged_into=merged_into,
            origin=origin,
        )

    def _decline(self, record: schema.Decline, pass_name: str) -> Decline:
        rule = entry(self._rules, record.rule, "rule")
        role = f"in a decline of {pass_name}"
        if record.step != len(self._steps):
            raise Damaged(f"a decline of {pass_name} is at step {record.step}, and not at the end of its pass")
        if record.guard is not None and record.guard not in dict(rule.guards):
            raise Damaged(f"{rule.name} has no guard {record.guard!r}")
        self._replay.require((*record.matched, record.culprit), role)
        # A later rewrite of the same pass may have removed these.
        self._replay.require_known((*record.bindings.values(), *filter(None, [record.reader])), role)
        return Decline(
            pass_name=pass_name,
            rule=rule,
            guard=record.guard,
            message=record.message,
            subject=record.subject,
            matched=record.matched,
            bindings=record.bindings,
            culprit=record.culprit,
            step=record.step,
            reader=record.reader,
            replacement=entry(self._previews, record.replacement, "sketch"),
        )

    def _rule(self, record: schema.Rule) -> RuleInfo:
        return RuleInfo(
            name=record.name,
            about=record.about,
            numerics=record.numerics,
            pattern=record.pattern,
            guards=record.guards,
            fixed_guards=record.fixed_guards,
            left_to_compare=record.left_to_compare,
            preview=entry(self._previews, record.sketch, "sketch"),
            is_rewrite=record.is_rewrite,
            source=record.source,
        )


def _preview(records: Sequence[schema.Part]) -> PatternPreview:
    parts: list[PreviewNode] = []
    for record in records:
        if not (record.op or record.operands) or any(source >= len(parts) for source in record.inputs):
            raise Damaged("a sketch has a part that is empty, or that takes a later one")
        # An operator that this release does not know is drawn as a plain value with its name.
        is_known = not record.op or record.op in OPERATORS
        op, operands = (record.op, record.operands) if is_known else ("", (record.op,))
        parts.append(PreviewNode(op, operands, record.inputs, record.name))
    return tuple(parts)


def _options(record: schema.Options) -> Options:
    return Options(
        passes=record.passes,
        fast_math=record.fast_math,
        unguard=frozenset(record.unguard),
        dims=record.dims,
        ranks=record.ranks,
        replicated=frozenset(record.replicated),
        optimizer=record.optimizer,
        skipped=frozenset(record.skipped),
    )
