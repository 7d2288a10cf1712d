"""The inspector's pages about a rewrite, one that did not happen, and the answer to a question."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from heapq import nlargest
from itertools import zip_longest
from typing import TYPE_CHECKING, TypeAlias

from gkviewer.analysis.counts import is_counted
from gkviewer.analysis.summary import GraphSummary
from gkviewer.drawing.scene import Side
from gkviewer.gui.model.document import Document
from gkviewer.gui.panels.inspector.model_page import overview
from gkviewer.gui.panels.inspector.node_page import failure_page
from gkviewer.gui.widgets.markup import code, fact_table, muted, section, step_link, table, text, typed_link
from gkviewer.passes.already_fused import already_fused
from gkviewer.support.text import count, sentence
from gkviewer.trace.rule_info import PatternPreview
from gkviewer.trace.trace import Decline, Origin, PassRecord, Step

if TYPE_CHECKING:
    from gkviewer.debug.why import WhyAnswer

Picture: TypeAlias = Callable[[PatternPreview, Side], str]
"""Gives the markup that shows a pattern or a replacement."""
_BEST_STEPS = 8
_NUMERICS = {
    "exact": "Keeps every value.",
    "rounding": "May change rounding.",
    "fast-math": "Assumes finite values.",
    "lossy": "Gives up precision.",
}


def step_page(document: Document, picture: Picture, checked: str = "") -> str:
    """The page about what the document shows. `checked` is the markup of the step's check, if it has had one."""
    if document.trace is None:
        return ""
    if document.subject.is_failure and (failing := document.node(document.subject.culprit)):
        return failure_page(document, failing)
    if document.decline:
        return _decline_page(document, document.decline) + _rule_sections(document, document.decline, picture)
    if document.step:
        return _rewrite_page(document, document.step, checked) + _rule_sections(document, document.step, picture)
    return _pass_page(document, document.whole_pass) if document.whole_pass else overview(document)


def _counts_at(document: Document, number: int) -> Step | GraphSummary:
    return document.trace_index.history.steps[number - 1] if number else document.summary


def _from_to(before: int, after: int) -> str:
    return f"{before:,} → {after:,}" if before != after else f"{before:,}, as before"


def _pass_page(document: Document, record: PassRecord) -> str:
    steps = document.trace_index.history.steps[record.steps.start - 1 : record.last_step]
    earlier = _counts_at(document, record.steps.start - 1)
    firsts = {step.rule.name: step for step in reversed(steps)}
    span = f"{record.steps.start:,} to {record.last_step:,}" if len(steps) > 1 else f"{record.steps.start:,}"
    facts = {
        "Phase": record.dump.heading if record.dump else "",
        "Steps": span if steps else "None: it changed nothing",
        "Nodes": _from_to(earlier.nodes, record.nodes),
        "Kernels": _from_to(earlier.kernels, record.kernels),
        "Not applied": f"{len(record.not_applied):,}" if record.not_applied else "",
    }
    uses = Counter(step.rule.name for step in steps).most_common()
    problems = (step_link(step.number, sentence(step.problems[0])) for step in steps if step.problems)
    return (
        f"<p class='muted small'>The whole pass</p><h2>{text(record.name)}</h2><p>{text(record.about)}</p>"
        + (f"<p class='good'>✓ {text(note)}.</p>" if (note := already_fused(record)) else "")
        + section("Verifier", table(("<span class='bad'>✗</span>", problem) for problem in problems))
        + section("Effect", fact_table(facts))
        + section("Rules", table((muted(f"{n:,}"), step_link(firsts[name].number, name)) for name, n in uses))
        + section("Saves most kernels", _best_steps(earlier.kernels, steps))
    )


def _best_steps(kernels_before: int, steps: Sequence[Step]) -> str:
    """Links to the steps of a pass that save most kernels, since its first are often its least."""
    counts = [kernels_before, *(step.kernels for step in steps)]
    saved = [(before - step.kernels, step) for before, step in zip(counts, steps, strict=False)]
    best = nlargest(_BEST_STEPS, saved, key=lambda entry: entry[0])
    return table((muted(f"−{gain:,}"), step_link(step.number, step.subject)) for gain, step in best if gain > 0)


def _rewrite_page(document: Document, step: Step, checked: str) -> str:
    assert document.trace
    record = document.trace.record_of(step.pass_name)
    place = f"{step.number - record.steps.start + 1:,} of {len(record.steps):,}"
    page = f"<p class='muted small'>{text(record.name)}, {place}</p>"
    page += f"<h2>{text(step.rule.name)}</h2><p>{text(step.rule.about)}</p>"
    if step.rule.source:
        page += f"<p class='muted small'>{text(step.rule.source)}</p>"
    if step.note:
        page += f"<p class='muted'>{text(step.note)}</p>"

    problems = list(step.problems)
    if record.failure and step.number == record.last_step:
        problems.append(record.failure)
    listed = "".join(f"<p class='bad'>✗ {text(sentence(problem))}</p>" for problem in dict.fromkeys(problems))
    page += section("Verifier" if step.edit else "Failed", listed) + checked
    if step.edit:
        facts = {
            "Nodes": _node_changes(step),
            "Kernels": _from_to(_counts_at(document, step.number - 1).kernels, step.kernels),
            "Numbers": _numerics(step, is_checked=bool(checked)),
        }
        page += section("Effect", fact_table(facts)) + section("Guards", _guards(step))
    return page


def _node_changes(step: Step) -> str:
    removed = sum(1 for old, new in step.edit.values() if old and not new and is_counted(old))
    added = sum(1 for old, new in step.edit.values() if new and not old and is_counted(new))
    if removed or added:
        return f"{removed:,} removed, {added:,} added"
    return f"{len(step.matched):,} {'changed' if step.origin is Origin.IMPORTED else 'relabelled'}"


def _numerics(step: Step, is_checked: bool) -> str:
    """What is known, without a run, of the step's effect on the values."""
    if step.overruled:
        return "May be wrong: a guard is off."
    if is_checked:
        return ""
    if step.origin is Origin.IMPORTED:
        return "Not known until it is checked."
    if step.origin is Origin.USER:
        return f"Declared {step.rule.numerics}, and not checked."
    return _NUMERICS[step.rule.numerics]


def _guards(step: Step) -> str:
    """A step's guards: those that were off, those that only a comparison can check, and those that passed."""
    guards = dict(step.rule.guards)
    objections = {name: f"It would have said: {reason}." for name, reason in step.overruled}
    off = [name for name in guards if name in step.guards_off]
    rows = [_guard_row("warn", "off", name, objections.get(name, guards[name])) for name in off]
    rows += [_guard_row("muted", "?", name, guards[name]) for name in step.rule.left_to_compare]
    return table(rows) + _passed([name for name in guards if name not in (*off, *step.rule.left_to_compare)])


def _decline_page(document: Document, decline: Decline) -> str:
    guards = dict(decline.rule.guards)
    graph = document.graph
    fault = "<br>read by ".join(
        typed_link(graph[id]) for id in (decline.culprit, decline.reader) if id in graph and id is not None
    )
    verdicts = ""
    if decline.guard:
        names = list(guards)
        off = document.trace.options.unguard if document.trace else ()
        fixed = dict(decline.rule.fixed_guards).get(decline.guard)
        about = guards[decline.guard] + (f" It cannot be switched off, since {fixed}." if fixed else "")
        passed = [name for name in names[: names.index(decline.guard)] if name not in off]
        verdicts = table([_guard_row("bad", "✗", decline.guard, about)]) + _passed(passed)
    return (
        f"<p class='muted small'>{text(decline.pass_name)}, {'not applied' if decline.guard else 'a near miss'}</p>"
        f"<h2>{text(decline.rule.name)}</h2><p class='warn'>{text(sentence(decline.message))}</p>"
        + _same_cause(document, decline)
        + section("At fault", fault and f"<p>{fault}</p>")
        + section("Guards", verdicts)
        + section("Would do", f"<p>{text(decline.rule.about)}</p>")
    )


def _same_cause(document: Document, decline: Decline) -> str:
    records = (record for record in document.trace.passes if record.name == decline.pass_name) if document.trace else ()
    others = sum(each.guard == decline.guard and each != decline for record in records for each in record.declines)
    return f"<p class='muted'>The same guard stops {count(others, 'other site')} in this pass.</p>" if others else ""


def _guard_row(tone: str, mark: str, name: str, about: str) -> tuple[str, str]:
    return f"<span class='{tone}'>{mark}</span>", f"{text(name)}<br><span class='muted small'>{text(about)}</span>"


def _passed(names: list[str]) -> str:
    ticks = [f"<span class='good'>✓</span> {text(name)}" for name in names]
    return table(zip_longest(ticks[::2], ticks[1::2], fillvalue=""))


def _rule_sections(document: Document, site: Step | Decline, picture: Picture) -> str:
    rule = site.rule
    bindings = site.bindings
    lines = "<br>".join(map(text, rule.pattern.splitlines())) if rule.preview else ""
    written = lines and f"<table class='pattern' width='100%'><tr><td><code>{lines}</code></td></tr></table>"
    return (
        section("Pattern", picture(rule.preview, Side.BOTH) if rule.preview else "")
        + section("Replacement", picture(site.replacement, Side.AFTER) if site.replacement else "")
        + section("Pattern as text", written)
        + section("Bindings", _bindings(document, bindings))
    )


def _bindings(document: Document, bindings: Mapping[str, int]) -> str:
    nodes = {name: document.node(id) for name, id in bindings.items()}
    return table((code(name), typed_link(node)) for name, node in nodes.items() if node)


def answer_page(document: Document, answer: "WhyAnswer | None") -> str:
    if answer is None:
        return ""
    rows = "".join(
        f"<tr><td class='{'chosen' if reason == document.decline else ''}'>"
        f"<a href='reason:{number}'>{text(reason.pass_name)}: {text(reason.guard or 'a near miss')}</a>"
        f"<br>{text(sentence(reason.message))}</td></tr>"
        for number, reason in enumerate(answer.reasons)
    )
    return (
        f"<h2>{text(answer.question, 120)}</h2>"
        + section("What happened", "".join(f"<p>{text(sentence(note))}</p>" for note in answer.notes))
        + section("Reasons", rows and f"<table class='reasons' cellspacing='0' width='100%'>{rows}</table>")
    )
