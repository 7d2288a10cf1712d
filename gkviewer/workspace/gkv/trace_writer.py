"""A trace as records."""

from gkviewer.formats.gk.sealed_kernels import sealed_op_named_by
from gkviewer.ir.node import ForeignOp, Node
from gkviewer.ops.structure import REFUSAL
from gkviewer.support.errors import GkError
from gkviewer.trace.dump_info import DumpInfo
from gkviewer.trace.rule_info import PatternPreview, RuleInfo
from gkviewer.trace.trace import Decline, Options, PassRecord, Step, Trace
from gkviewer.workspace.gkv import schema
from gkviewer.workspace.gkv.node_reader import SAVED_AS
from gkviewer.workspace.gkv.tensors import TensorWriter
from gkviewer.workspace.gkv.values import Table, ValueWriter
from gkviewer.workspace.privacy import Scrubber, short_source


class TraceWriter:
    """Turns a trace into one record, in which whatever nodes and steps share is stored once, in a table."""

    def __init__(self, trace: Trace, tensors: TensorWriter, scrub: Scrubber) -> None:
        self._trace = trace
        self._tensors = tensors
        self._scrub = scrub
        self._restored: list[object] = []
        self._values = ValueWriter(tensors)
        self._texts: Table[str, str] = Table(str, "")
        self._sources: Table[str, int] = Table(lambda source: self._texts.number_of(short_source(source)))
        self._previews: Table[PatternPreview, tuple[schema.Part, ...]] = Table(_preview_record, ())
        self._rules: Table[RuleInfo, schema.Rule] = Table(self._rule)

    def record(self) -> schema.Trace:
        trace = self._trace
        graph = self._trace.graph
        if [number for each in trace.passes for number in each.steps] != list(range(1, len(trace.steps) + 1)):
            raise GkError("its last pass has not finished")
        nodes = list(map(self._node, graph.nodes.values()))
        passes = list(map(self._pass, trace.passes))
        return schema.Trace(
            format=graph.format,
            options=_options(trace.options),
            texts=self._texts.records,
            types=self._values.types.records,
            tensors=self._tensors.records,
            attrs=self._values.attrs,
            sketches=self._previews.records,
            rules=self._rules.records,
            nodes=nodes,
            passes=passes,
            file_ops=None if graph.file_ops is None else dict(graph.file_ops),
            second_file=trace.second_path.name if trace.second_path else "",
            example_sizes=graph.facts.example_sizes or None,
        )

    def _as_saved(self, node: Node) -> Node:
        """A node that was read as Opaque, because this release lacks its operator, as the file had it."""
        op = node.attrs.get(SAVED_AS)
        if node.op != "Opaque" or not isinstance(op, str):
            return node
        attrs = {key: value for key, value in node.attrs.items() if key not in (SAVED_AS, REFUSAL)}
        self._restored.append(attrs)  # attributes are told apart by identity, so these must live on
        return node.changed(op=op, attrs=attrs, file_op=None if node.file_op == op else node.file_op)

    def _node(self, node: Node) -> schema.Node:
        node = self._as_saved(node)
        return schema.Node(
            id=node.id,
            op=node.op,
            type=self._values.types.number_of(node.type),
            inputs=node.inputs,
            attrs=self._values.number_of(node.attrs),
            name=node.name,
            scope=self._texts.number_of(node.scope),
            function=node.function,
            kernel=node.kernel,
            launch=node.launch,
            file_op=node.file_op,
            source=self._sources.records[self._sources.number_of(node.source)],
            foreign=self._foreign(node.foreign) if node.foreign else None,
            sealed_op=None if node.sealed_op == sealed_op_named_by(node.kernel) else node.sealed_op or "",
        )

    def _foreign(self, op: ForeignOp) -> schema.Foreign:
        attrs = self._values.number_of(op.attrs)
        return schema.Foreign(op.domain, op.op_type, op.opset, op.omitted_inputs, op.subgraphs, attrs)

    def _change(self, id: int, old: Node | None, new: Node | None) -> schema.Change:
        if new is None:
            return id
        if old and old.attrs is new.attrs and old.changed(kernel=new.kernel, launch=new.launch) == new:
            return id, new.kernel, new.launch
        return self._node(new)

    def _pass(self, record: PassRecord) -> schema.Pass:
        return schema.Pass(
            name=record.name,
            about=record.about,
            enabled=record.enabled,
            nodes=record.nodes,
            kernels=record.kernels,
            ops=dict(record.ops),
            steps=[self._step(self._trace.steps[number - 1]) for number in record.steps],
            declines=list(map(self._decline, record.declines)),
            near_misses=list(map(self._decline, record.near_misses)),
            failure=record.failure and self._scrub(record.failure),
            origin=record.origin.value,
            dump=_dump_record(record.dump) if record.dump else None,
        )

    def _step(self, step: Step) -> schema.Step:
        return schema.Step(
            rule=self._rules.number_of(step.rule),
            subject=step.subject,
            nodes=step.nodes,
            kernels=step.kernels,
            edit=[self._change(id, old, new) for id, (old, new) in step.edit.items() if old or new],
            matched=step.matched,
            bindings=dict(step.bindings),
            guards_off=tuple(sorted(step.guards_off)),
            note=step.note,
            problems=tuple(map(self._scrub, step.problems)),
            overruled=step.overruled,
            replacement=self._previews.number_of(step.replacement),
            copies=tuple(step.copies.items()),
            merged_into=step.merged_into,
        )

    def _decline(self, decline: Decline) -> schema.Decline:
        return schema.Decline(
            rule=self._rules.number_of(decline.rule),
            message=decline.message,
            subject=decline.subject,
            culprit=decline.culprit,
            step=decline.step,
            guard=decline.guard,
            matched=decline.matched,
            bindings=dict(decline.bindings),
            reader=decline.reader,
            replacement=self._previews.number_of(decline.replacement),
        )

    def _rule(self, info: RuleInfo) -> schema.Rule:
        return schema.Rule(
            name=info.name,
            about=info.about,
            numerics=info.numerics,
            pattern=info.pattern,
            guards=info.guards,
            fixed_guards=info.fixed_guards,
            left_to_compare=info.left_to_compare,
            sketch=self._previews.number_of(info.preview),
            is_rewrite=info.is_rewrite,
            source=info.source,
        )


def _dump_record(dump: DumpInfo) -> schema.Dump:
    return schema.Dump(dump.file, dump.phase.value, dump.compilation, dump.part)


def _preview_record(preview: PatternPreview) -> tuple[schema.Part, ...]:
    return tuple(schema.Part(part.op, part.operands, part.inputs, part.name) for part in preview)


def _options(options: Options) -> schema.Options:
    return schema.Options(
        passes=options.passes,
        fast_math=options.fast_math,
        unguard=tuple(sorted(options.unguard)),
        dims=dict(options.dims),
        ranks=options.ranks,
        replicated=tuple(sorted(options.replicated)),
        optimizer=options.optimizer,
        skipped=tuple(sorted(options.skipped)),
    )
