"""The inspector's pages as rich text. All that comes from a file or a rule passes through `text`."""

import html
from collections.abc import Iterable, Mapping

from gkviewer.drawing.faces import short_type, source_text
from gkviewer.formats.gk_writer import tensor_text
from gkviewer.gui.document import Document
from gkviewer.gui.theme import MONO, Theme
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ops.census import Census, file_ops, is_counted, obstacles, unsupported_ops
from gkviewer.ops.dimensions import symbols_of
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.rewrite.rules import RuleCard
from gkviewer.rewrite.trace import Decline, Step, Trace
from gkviewer.wording import byte_size, count, one_line

_MAX_ROWS = 40
_NUMERICS = {
    "exact": "Keeps every value.",
    "rounding": "May change rounding.",
    "fast-math": "Assumes finite values.",
    "lossy": "Gives up precision.",
}


def style_sheet(theme: Theme) -> str:
    tones = {"muted": "muted", "good": "added", "bad": "removed", "warn": "warning"}
    return f"""
        h2 {{ font-size: 16px; font-weight: 600; margin: 0; }}
        p {{ margin: 4px 0; }}
        td {{ padding: 2px 10px 2px 0; }}
        a {{ color: {theme["accent"].name()}; text-decoration: none; }}
        code {{ font-family: "{MONO}"; font-size: 12px; }}
        .heading {{ color: {theme["muted"].name()}; font-size: 11px; font-weight: 600; margin: 16px 0 3px; }}
        .small {{ font-size: 12px; }}
        .pattern {{ background: {theme["window"].name()}; }}
        .pattern td {{ padding: 7px 9px; }}
    """ + "".join(f".{tone} {{ color: {theme[colour].name()}; }}" for tone, colour in tones.items())


def text(value: object, limit: int = 400) -> str:
    return html.escape(one_line(str(value), limit))


def _code(value: object, limit: int = 400) -> str:
    return f"<code>{text(value, limit)}</code>"


def _muted(markup: str) -> str:
    return f"<span class='muted'>{markup}</span>"


def _section(title: str, body: str) -> str:
    return f"<p class='heading'>{title.upper()}</p>{body}" if body else ""


def _table(rows: Iterable[tuple[str, str]]) -> str:
    listed = list(rows)
    if len(listed) > _MAX_ROWS:
        listed[_MAX_ROWS:] = [("", _muted(f"and {len(listed) - _MAX_ROWS:,} more"))]
    cells = "".join(
        f"<tr><td style='white-space:nowrap'>{key}</td><td width='100%'>{value}</td></tr>" for key, value in listed
    )
    return f"<table cellspacing='0' width='100%'>{cells}</table>" if cells else ""


def _facts(facts: Mapping[str, object]) -> str:
    return _table((_muted(text(key, 24)), text(value)) for key, value in facts.items() if value not in (None, ""))


def _link(node: Node) -> str:
    name = source_text(node) if operator_of(node).kind is Kind.SOURCE else node.shown_name
    return f"<a href='node:{node.id}'>{text(name, 36)}</a>"


def _typed_link(node: Node) -> str:
    return f"{_link(node)} {_muted(_code(short_type(node.type).replace(', ', ',')))}"


def step_page(document: Document) -> str:
    if document.trace is None:
        return ""
    if document.decline:
        return _decline_page(document, document.decline)
    return _rewrite_page(document, document.trace, document.step) if document.step else _overview(document.trace)


def _overview(trace: Trace) -> str:
    graph = trace.graph
    census, parameters = Census(graph), graph.of_op("Parameter")
    weights = sum(node.attrs["value"].type.nbytes for node in graph if isinstance(node.attrs.get("value"), Tensor))
    facts = {
        "Format": graph.format,
        "Nodes": f"{census.nodes:,}",
        "Kernels": f"{census.kernels:,}",
        "Parameters": f"{len(parameters):,}" if parameters else "",
        "Weights": byte_size(weights) if weights else "",
        "Symbols": ", ".join(symbols_of(graph)),
    }
    unknown = ", ".join(unsupported_ops(graph))
    by_count = sorted(file_ops(graph).items(), key=lambda entry: -entry[1])
    return (
        f"<h2>{text(graph.name, 28)}</h2>"
        "<p class='muted'>Press <b>→</b> for the first rewrite, and <b>Compare</b> to run before and after.</p>"
        + "".join(f"<p class='bad'>{text(problem)}</p>" for problem in trace.problems)
        + "".join(f"<p class='warn'>{text(obstacle)}</p>" for obstacle in obstacles(graph))
        + _section("Graph", _facts(facts))
        + _section("Cannot run", unknown and f"<p class='warn'>{text(unknown)}</p>")
        + _section("Inputs", _table((_link(node), _muted(_code(node.type))) for node in graph.of_op("Input")))
        + _section("Operators", _table((_muted(f"{number:,}"), text(op, 40)) for op, number in by_count))
    )


def _rewrite_page(document: Document, trace: Trace, step: Step) -> str:
    record = next(record for record in trace.passes if step.number in record.steps)
    removed = sum(1 for old, new in step.edit.values() if old and not new and is_counted(old))
    added = sum(1 for old, new in step.edit.values() if new and not old and is_counted(new))
    earlier = trace.steps[step.number - 2].kernels if step.number > 1 else Census(trace.graph).kernels
    facts = {
        "Nodes": f"{removed:,} removed, {added:,} added" if removed or added else f"{len(step.matched):,} relabelled",
        "Kernels": f"{earlier:,} → {step.kernels:,}" if earlier != step.kernels else f"{earlier:,}, as before",
        "Numbers": _NUMERICS[step.rule.numerics],
    }
    place = f"{step.number - record.steps.start + 1:,} of {len(record.steps):,}"
    marks = {name: ("warn", "off") if name in step.guards_off else ("good", "✓") for name, _ in step.rule.guards}
    return (
        f"<p class='muted small'>{text(record.name)}, {place}</p>"
        f"<h2>{text(step.rule.name)}</h2><p>{text(step.rule.about)}</p>"
        + (f"<p class='muted'>{text(step.note)}</p>" if step.note else "")
        + _section("Verifier", "".join(f"<p class='bad'>✗ {text(problem)}</p>" for problem in step.problems))
        + _section("Effect", _facts(facts))
        + _rule_sections(document, step.rule, step.bindings, marks)
    )


def _decline_page(document: Document, decline: Decline) -> str:
    names = [name for name, _ in decline.rule.guards]
    marks = dict.fromkeys(names[: names.index(decline.guard)], ("good", "✓")) | {decline.guard: ("bad", "✗")}
    return (
        f"<p class='muted small'>{text(decline.pass_name)}, not applied</p><h2>{text(decline.rule.name)}</h2>"
        f"<p class='warn'>{text(decline.message[:1].upper() + decline.message[1:])}.</p>"
        + _section(
            "At fault",
            _table([("", _typed_link(document.graph[decline.culprit]))] if decline.culprit in document.graph else []),
        )
        + _rule_sections(document, decline.rule, decline.bindings, marks)
    )


def _rule_sections(
    document: Document, rule: RuleCard, bindings: Mapping[str, int], marks: Mapping[str, tuple[str, str]]
) -> str:
    pattern = "<br>".join(map(text, rule.pattern.splitlines())) if rule.pattern not in bindings else ""
    bound = [(_code(name), _typed_link(node)) for name, id in bindings.items() if (node := document.node(id))]
    guards = [
        (
            "<span class='{}'>{}</span>".format(*marks.get(name, ("muted", "–"))),
            f"<span title='{text(about)}'>{text(name)}</span>"
            + ("" if marks.get(name, ("",))[0] == "good" else f"<br><span class='muted small'>{text(about)}</span>"),
        )
        for name, about in rule.guards
    ]
    return (
        _section(
            "Pattern",
            pattern and f"<table class='pattern' width='100%'><tr><td><code>{pattern}</code></td></tr></table>",
        )
        + _section("Guards", _table(guards))
        + _section("Bindings", _table(bound))
    )


def node_page(document: Document) -> str:
    node = document.node(document.selected)
    if node is None:
        return "<p class='muted'>Click a node to see its type, attributes and neighbours.</p>"
    graph = document.graph
    edit = document.step.edit if document.step else {}
    old, new = edit.get(node.id, (node, node))
    fate = (
        ""
        if old and new
        else "<p class='good'>+ Added by this step</p>"
        if new
        else "<p class='bad'>− Removed by this step</p>"
    )
    users = graph.users(node.id) if new else [id for id, (was, _) in edit.items() if was and node.id in was.inputs]
    facts = {
        "Operator": node.shown_op if len(node.shown_op) > 26 else "",
        "Type": node.type,
        "Runs as": node.op
        if node.file_op and node.op != "Opaque"
        else "nothing: it is not implemented" * (node.op == "Opaque"),
        "Kernel": node.kernel,
        "Scope": node.scope,
        "Function": node.function,
    }
    attrs = {key: _attribute(value) for key, value in node.attrs.items()}

    def listed(ids: Iterable[int]) -> str:
        return _table(
            (_muted(text(other.shown_op, 16)), _typed_link(other)) for id in ids if (other := document.node(id))
        )

    return (
        f"<p class='muted small'>{text(node.shown_name, 200)}</p><h2>{text(node.shown_op, 26)}</h2>{fate}"
        + _section("Node", _facts(facts))
        + _section("Attributes", _facts(attrs))
        + _section("Inputs", listed(node.inputs))
        + _section(count(len(users), "user"), listed(sorted(users)))
    )


def _attribute(value: object) -> object:
    if not isinstance(value, Tensor):
        return list(value) if isinstance(value, tuple) else value
    if value.in_file:
        return f"{byte_size(value.type.nbytes)}, {'in its file' if value.is_available else 'in a file that is missing'}"
    if value.uniform is not None or value.type.size <= 32:
        return tensor_text(value, brief=False)
    return f"{value.type.size:,} values, from {value.array().min()!s} to {value.array().max()!s}"
