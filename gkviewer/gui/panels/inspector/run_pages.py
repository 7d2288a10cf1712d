"""The parts of the inspector's pages that come from a run: a rewrite's check, and a node's values and errors."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from gkviewer.gui.panels.inspector.value_page import described_values
from gkviewer.gui.widgets.markup import code, fact_table, muted, section, step_link, table, text
from gkviewer.support.text import count, duration, error_text, relative_error_text, sentence

if TYPE_CHECKING:
    from gkviewer.debug.node_errors import NodeValues
    from gkviewer.debug.step_check import StepCheck

_VERDICTS = {"identical": ("good", "✓"), "rounding": ("good", "≈"), "different": ("bad", "✗")}
_MOST_RESULTS = 8
_FIRST_VALUES = 6


def check_section(check: "StepCheck") -> str:
    comparison = check.comparison
    tone, mark = _VERDICTS[comparison.verdict]
    if comparison.is_unproven:
        tone = "warn"
    facts = {}
    for name, side in (("before", comparison.before), ("after", comparison.after)):
        if side.time_us is not None:
            launches = "" if side.kernels is None else f", {count(side.kernels, 'launch', 'launches')}"
            facts[f"Time {name}"] = duration(side.time_us) + launches
    facts["Speed"] = comparison.speed_change
    if comparison.outputs:
        before = max(output.error_before or 0 for output in comparison.outputs)
        after = max(output.error_after or 0 for output in comparison.outputs)
        facts["Error"] = f"{error_text(before)} → {error_text(after)}, against float64"
    rows = []
    for output in sorted(comparison.outputs, key=lambda output: output.verdict != "different"):
        name = output.shown_name
        producer = check.producer_of(output)
        shown = text(name, 36) if producer is None else step_link(check.step, name, producer)
        change = output.note or (f"moved by up to {error_text(output.difference)}" if output.difference else "")
        rows.append(("<span class='{}'>{}</span>".format(*_VERDICTS[output.verdict]), f"{shown} {muted(text(change))}"))
    return section(
        f"Checked on {comparison.place}",
        f"<p><b class='{tone}'>{mark} {text(comparison.headline)}</b></p>"
        + "".join(f"<p class='bad'>{text(sentence(finding))}</p>" for finding in comparison.findings)
        + fact_table(facts)
        + table(rows, most=_MOST_RESULTS)
        + f"<p class='muted small'>{text(' '.join([check.extent, *comparison.notes]))}</p>",
    )


def run_sections(found: "NodeValues | str | None", baseline: int, histogram: Callable[..., str]) -> str:
    if found is None or isinstance(found, str):
        return section("Values in a run", f"<p class='muted'>{text(sentence(found or 'Working them out'))}</p>")
    values = section(
        "Values in a run",
        described_values(found.type, replace(found.values, first=found.values.first[:_FIRST_VALUES]), histogram),
    )
    if found.error is None or found.errors is None:
        return values + section("Error", f"<p class='muted'>Step {baseline:,} has no such value to compare with.</p>")
    facts = {
        "Here": f"{relative_error_text(found.error.now)} of the largest value",
        f"At step {baseline:,}": relative_error_text(found.error.earlier),
        "Mean": f"{found.errors.mean:.2g}, deviation {found.errors.deviation:.2g}" if found.errors.histogram else "",
    }
    picture = f"<p>{histogram(found.errors, 'errors')}</p>" if found.errors.histogram else ""
    about = f"<p class='muted small'>Each value on {code('numpy')}, less that of step {baseline:,} in float64.</p>"
    return values + section("Error", fact_table(facts) + picture + about)
