"""Putting the page together, within its budget."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from gkviewer.analysis.counts import GraphCounts, is_counted
from gkviewer.analysis.kernel_names import launch_name
from gkviewer.export.report import budget
from gkviewer.export.report.budget import (
    IdenticalKernels,
    Shown,
    blamed_steps,
    fit_to_budget,
    identical_declines,
    identical_kernels,
    steps_by_interest,
)
from gkviewer.export.report.markup import packed, policy, resource, style_sheet, templates
from gkviewer.ir.graph import Graph
from gkviewer.runtime.listing import KernelListing, list_kernels
from gkviewer.support.errors import GkError
from gkviewer.support.files import replacing
from gkviewer.support.text import time_unit
from gkviewer.trace.trace import Origin, Step
from gkviewer.workspace.privacy import Scrubber, without_any_folder
from gkviewer.workspace.workspace import Workspace

if TYPE_CHECKING:
    from gkviewer.comparison.result import Comparison
    from gkviewer.debug.layers.result import Layers

_MOST_NODES_TO_LOWER = 5000
"""Without a comparison, generating the kernels of a larger graph would take longer than all the rest."""


def write_report(work: Workspace, path: str | PathLike[str], picture_of: Callable[[int], bytes]) -> None:
    """Writes the report as one HTML file. `picture_of` gives a step's SVG, and is asked only for those shown."""
    with replacing(Path(path)) as draft:
        draft.write_bytes(_Page(work, picture_of).html().encode())


class _Page:
    """Gathers the facts that the report's templates show, and renders each list up to its share of the budget."""

    def __init__(self, work: Workspace, picture_of: Callable[[int], bytes]) -> None:
        self._work = work
        self._picture_of = picture_of
        self._scrub = Scrubber(work.trace)
        self._loaded = GraphCounts(list(work.trace.graph))
        self._blamed = blamed_steps(work)
        self._parts: Any = templates().get_template("parts.html").make_module({"scrub": self._scrub})

    def html(self) -> str:
        work = self._work
        trace = self._work.trace
        comparison = self._work.comparison
        style = style_sheet()
        script = Markup(resource("report/report.js"))
        kernels = self._kernels()  # first, since the pictures may be on their way from another process
        offered = steps_by_interest(work)
        shown = fit_to_budget(offered, self._step, budget.STEP_BYTES, budget.MAX_STEPS)
        steps = dict(sorted((offered[position], text) for position, text in shown.markup.items()))
        listed = (trace.steps[number - 1] for number in steps if number)
        starts = {record.name: next((n for n in steps if n in record.steps), None) for record in trace.passes}
        passes = [record for record in trace.passes if record.steps or record.failure or record.not_applied]
        facts = {
            "work": work,
            "title": self._scrub(work.title),
            "comparison": comparison,
            "loaded": self._loaded,
            "last": trace.steps[-1] if trace.steps else self._loaded,
            "findings": self._table(self._findings(), self._parts.finding),
            "steps": steps,
            "steps_left_out": shown.left_out,
            "step_list": [(name, list(group)) for name, group in groupby(listed, lambda step: step.pass_name)],
            "blamed": self._blamed,
            "start": next((number for number in (*self._blamed, *offered[1:], 0) if number in steps), 0),
            "passes": self._table(passes, lambda record: self._parts.pass_row(record, starts[record.name])),
            "idle_passes": len(trace.passes) - len(passes),
            "declines": fit_to_budget(identical_declines(trace), self._parts.decline, budget.DECLINE_BYTES),
            "declined": sum(len(record.not_applied) for record in trace.passes),
            "kernels": kernels,
        }
        facts["layers"] = self._layers(work.layers) if work.layers else None
        results = self._results(comparison) if comparison else {}
        page = templates().get_template("report.html")
        return page.render(facts | results, style=style, script=script, policy=policy(style, script))

    @staticmethod
    def _table(items: Sequence[Any], render: Callable[[Any], str]) -> Shown:
        return fit_to_budget(items, render, budget.TABLE_BYTES)

    def _findings(self) -> list[str]:
        work = self._work
        return list(dict.fromkeys([*(work.comparison.findings if work.comparison else ()), *work.trace.problems]))

    def _results(self, comparison: Comparison) -> dict[str, Any]:
        from gkviewer.comparison.fp16_transfer import Fp16Transfer
        from gkviewer.comparison.verdict import Verdict

        outputs = sorted(comparison.outputs, key=lambda output: -list(Verdict).index(output.verdict))
        longest = max((row.time_us for row in comparison.by_pass), default=0)
        passed_over = comparison.passed_over
        return {
            "hardware": without_any_folder(comparison.hardware),
            "notes": [without_any_folder(note) if note == passed_over else note for note in comparison.notes],
            "outputs": self._table(outputs, self._parts.output_row),
            "by_pass": self._table(comparison.by_pass, partial(self._parts.pass_bar, longest=longest)),
            "narrowed": self._table(comparison.narrowed, self._parts.narrowed_row),
            "narrowed_headers": Fp16Transfer.HEADERS,
        }

    def _layers(self, found: Layers) -> dict[str, Any]:
        from gkviewer.comparison.fidelity import Fidelity
        from gkviewer.debug.layers.result import LayerValue
        from gkviewer.export.report.error_plot import plot_of

        listed = found.most_telling(budget.MAX_ROWS)
        rows = self._table(listed, lambda index: self._parts.layer_row(found.values[index], index == found.first_index))
        recipe = self._scrub(found.recipe)
        return {
            "found": found,
            "plot": plot_of(found),
            "headers": LayerValue.HEADERS,
            "rows": Shown(rows.markup, len(found.values) - len(rows.markup)),
            "output_headers": Fidelity.HEADERS,
            "outputs": self._table(sorted(found.outputs, key=lambda each: -each.error), self._parts.fidelity_row),
            "keep": self._table(found.keep, self._parts.kept_name),
            "recipe": recipe if recipe.count("\n") <= budget.MAX_SOURCE_LINES else "",
        }

    def _step(self, number: int) -> str:
        steps = self._work.trace.steps
        try:
            picture = packed(self._picture_of(number))
            failure = ""
        except GkError as error:
            picture = Markup()
            failure = str(error)
        if not number:
            return Markup(self._parts.first_step(self._loaded, picture, failure))
        step = steps[number - 1]
        earlier = steps[number - 2] if number > 1 else self._loaded
        numerics = step.rule.numerics if step.origin is not Origin.IMPORTED and not step.overruled else None
        removed, added = _removed_and_added(step)
        is_blamed = number in self._blamed
        return Markup(self._parts.step(step, earlier, removed, added, numerics, is_blamed, picture, failure))

    def _kernels(self) -> dict[str, Shown]:
        """The lists of kernels, by their headings."""
        comparison = self._work.comparison
        first, last = self._work.compared
        if comparison and comparison.before.has_kernels:
            graph_at = self._work.trace.graph_at
            return {
                f"{name}, at step {step:,}": self._listed(graph_at(step), side.listings, comparison.bandwidth)
                for name, step, side in (("After", last, comparison.after), ("Before", first, comparison.before))
            }
        graph = self._work.trace.graph_at()
        if len(graph) <= _MOST_NODES_TO_LOWER:
            with suppress(GkError):  # the page says that there are none
                return {"After the last step, as CUDA": self._listed(graph, list_kernels(graph), None)}
        return {}

    def _listed(self, graph: Graph, listings: Sequence[KernelListing], bandwidth: float | None) -> Shown:
        groups = identical_kernels(listings)
        unit = time_unit(group.total_us for group in groups)

        def render(group: IdenticalKernels) -> str:
            name = launch_name(graph, group.first.title, group.first.nodes)
            return Markup(self._parts.kernel(group, name, unit, groups[0].total_us, bandwidth))

        return fit_to_budget(groups, render, budget.KERNEL_BYTES, budget.MAX_KERNELS)


def _removed_and_added(step: Step) -> tuple[int, int]:
    removed = sum(is_counted(old) for old, new in step.edit.values() if old and not new)
    return removed, sum(is_counted(new) for old, new in step.edit.values() if new and not old)
