"""Output for people. Markup is off everywhere, since most of the text comes from files."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gkviewer.support.logs import is_verbose
from gkviewer.support.text import byte_size, count, duration, error_text, one_line, sentence, size_unit, time_unit

if TYPE_CHECKING:
    from gkviewer.comparison.result import Comparison
    from gkviewer.debug.bisect import Bisection
    from gkviewer.export.reproducer import Reproducer
    from gkviewer.selftest.diagnosis import Diagnosis
    from gkviewer.selftest.results import SelfTest
    from gkviewer.trace.trace import PassRecord, Trace
    from gkviewer.workspace.workspace import Workspace

_VERDICT_STYLES = {"identical": "green", "rounding": "green", "different": "bold red"}
_MAX_OUTPUTS = 40
_NUMBER_IN_A_NAME = re.compile(r"(?<=[A-Za-z][._])\d+")
"""As in layer.3 or Add_12. Reasons that differ only there are one reason, met in each layer."""
_MAX_SITES = 8
_log = logging.getLogger(__name__)


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    return console


def say(text: str, style: str = "") -> None:
    _console().print(Text(one_line(text, 2000), style), soft_wrap=True)


def warn(text: str) -> None:
    print(f"gkviewer: {one_line(text, 2000)}", file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner on stderr, where that is a terminal. With --verbose, log lines take its place."""
    if is_verbose():
        yield lambda message: _log.debug("%s", message)
        return
    with _console(stderr=True).status("Working") as status:
        yield lambda message: status.update(Text(message))


def table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]], right: Sequence[int] = ()) -> None:
    made = Table(box=None, header_style="dim", pad_edge=False, show_header=any(headers))
    for number, header in enumerate(headers):
        made.add_column(header, justify="right" if number in right else "left", overflow="fold")
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else Text(one_line(cell, 2000)) for cell in row))
    _console().print(made)


def print_info(info: Mapping[str, Any]) -> None:
    facts = {
        "format": info["format"],
        "nodes": f"{info['nodes']:,}",
        "inputs": ", ".join(f"{name}: {type_}" for name, type_ in info["inputs"].items()) or "none",
        "parameters": f"{info['parameters']:,}",
        "operators": ", ".join(f"{op} {number:,}" for op, number in info["ops"].items()),
        "unsupported": ", ".join(info["unsupported"]) or "none",
    }
    if "dumps" in info:
        facts = {"dumps": f"{info['dumps']:,}", "described": info["file"], **facts}
    table(["", ""], [(Text(key, "dim"), value) for key, value in facts.items()])
    if failure := info.get("failure"):
        _print_failure(failure)
        return
    for warning in info["warnings"]:
        say(warning, "yellow")


def _print_failure(failure: Mapping[str, Any]) -> None:
    print()
    say(f"MindSpore failed at {failure['node']}({', '.join(failure['operands'])}):", "bold red")
    for line in failure["message"].splitlines():
        say(f"  {line}")
    for line in failure["source"].splitlines():
        say(f"  {line}", "dim")


def print_trace(trace: "Trace", loaded: tuple[int, int], estimates: Mapping[int, float]) -> None:
    from gkviewer.trace.dumps import is_idle, sections

    def estimated(step: int) -> list[str]:
        return [duration(estimates[step]) if step in estimates else ""] if estimates else []

    def row_of(record: "PassRecord", indent: str) -> list[str | Text]:
        rules = ", ".join(f"{rule} {number:,}" for rule, number in trace.rule_counts(record).items())
        figures = (sum(trace.rule_counts(record).values()), len(record.declines), record.nodes, record.kernels)
        cells = [*(f"{figure:,}" for figure in figures), *estimated(record.last_step)]
        if record.failure and not rules:
            rules = "(failed)"
        elif not record.enabled:
            rules = "(off)"
        elif record.dump and record.steps and not rules:
            rules = f"({trace.steps[record.last_step - 1].subject})"
        return [Text(indent + one_line(record.name, 2000)), *cells, rules]

    rows: list[list[str | Text]] = [["as loaded", "", "", *(f"{figure:,}" for figure in loaded), *estimated(0), ""]]
    for heading, records in sections(trace):
        if heading:
            rows.append([Text(heading, "bold")])
        rows += [row_of(record, "  " if heading else "") for record in records if not is_idle(record)]
        if idle := sum(map(is_idle, records)):
            rows.append([Text(f"  {count(idle, 'pass', 'passes')} changed nothing", "dim")])
    headers = ["pass", "rewrites", "declined", "nodes", "kernels", *(["GPU estimate"] if estimates else []), "rules"]
    table(headers, rows, right=range(1, len(headers) - 1))
    say(count(len(trace.steps), "step"), "bold")


def print_reasons(reasons: Sequence[Mapping[str, Any]], notes: Sequence[str]) -> None:
    groups: dict[tuple[str, str, str | None], list[Mapping[str, Any]]] = {}
    for reason in reasons:
        groups.setdefault((reason["pass"], reason["rule"], reason["guard"]), []).append(reason)
    for (pass_name, rule, guard), sites in groups.items():
        outcome = f"declined by {guard}" if guard else "nearly matched"
        say(f"{pass_name}, {rule}: {outcome} at {count(len(sites), 'site')}", "bold")
        alike: dict[str, list[Mapping[str, Any]]] = {}
        for site in sites:
            alike.setdefault(_NUMBER_IN_A_NAME.sub("#", site["message"]), []).append(site)
        shown = list(alike.values())[:_MAX_SITES]
        for site, *others in shown:
            more = f" and {len(others):,} more" if others else ""
            fault = "" if site["node"] == site["site"] or site["node"] in site["message"] else f" (at {site['node']})"
            say(f"  {site['site']}{more}: {site['message']}{fault}")
        if left_out := len(sites) - sum(map(len, shown)):
            say(f"  and {left_out:,} more; --json lists them all", "dim")
        if sites[0]["can_unguard"]:
            say(f"  To apply it anyway: --unguard {guard}", "dim")
    for note in notes or ([] if reasons else ["nothing was declined or nearly matched"]):
        say(sentence(note))


def print_comparison(comparison: "Comparison", as_json: bool, work: "Workspace | None" = None) -> None:
    """With the `work` that was compared, kernels go by what they do."""
    if as_json:
        print_json(comparison.as_json())
        return
    outputs = sorted(comparison.outputs, key=lambda output: output.verdict != "different")
    table(
        ["value", "type", "verdict", "difference", "error before", "error after", ""],
        [
            (
                output.name,
                output.type,
                Text(output.verdict, _VERDICT_STYLES[output.verdict]),
                *map(error_text, (output.difference, output.error_before, output.error_after)),
                output.note,
            )
            for output in outputs[:_MAX_OUTPUTS]
        ],
        right=(3, 4, 5),
    )
    if len(outputs) > _MAX_OUTPUTS:
        say(f"and {len(outputs) - _MAX_OUTPUTS:,} more; --json lists them all", "dim")
    print()
    _print_sides(comparison)
    _print_slowest(comparison, work)
    _print_passes(comparison)
    if comparison.narrowed:
        table(
            comparison.narrowed[0].HEADERS, (each.cells for each in comparison.narrowed[:_MAX_SITES]), right=range(2, 7)
        )
        print()
    for finding in comparison.findings:
        say(sentence(finding), "red")
    say(f"Verdict: {comparison.headline}", "yellow" if comparison.is_unproven else _VERDICT_STYLES[comparison.verdict])
    say(f"On {comparison.place} ({comparison.hardware}): {comparison.speed_text}", "bold")
    for note in comparison.notes:
        say(note, "" if note in comparison.fidelity_notes else "dim")


def _print_sides(comparison: "Comparison") -> None:
    sides = comparison.before, comparison.after
    times = time_unit(side.timing.median_us for side in sides if side.timing)
    moved = size_unit(side.bytes_moved for side in sides)
    peaks = size_unit(side.peak_bytes for side in sides)
    rows = []
    for name, side in (("before", comparison.before), ("after", comparison.after)):
        if side.timing is None:
            continue
        row = {
            "": name,
            "kernels": f"{side.kernels or 0:,}",
            "median time": times.text(side.timing.median_us),
            "10th to 90th percentile": " to ".join(map(times.text, side.timing.spread_us)),
            "bytes moved": moved.text(side.bytes_moved),
            "peak memory": peaks.text(side.peak_bytes),
            "build time": f"{side.compile_seconds:.2f} s",
        }
        if not side.lists_launches:
            del row["peak memory"]
        if not comparison.before.has_kernels:
            del row["kernels"], row["bytes moved"]
        rows.append(row)
    _print_figures(rows)


def _print_figures(rows: Sequence[Mapping[str, str | Text]]) -> None:
    """A table of a name and then figures, under the keys of the rows."""
    if rows:
        table(list(rows[0]), (list(row.values()) for row in rows), right=range(1, len(rows[0])))
        print()


def _print_slowest(comparison: "Comparison", work: "Workspace | None") -> None:
    from gkviewer.analysis.kernel_names import launch_name
    from gkviewer.comparison.profile import replaced_time

    pairs = zip(comparison.after.listings, comparison.replaced, strict=False)
    slowest = sorted((pair for pair in pairs if pair[0].time_us is not None), key=lambda pair: -pair[0].total_us)
    speed_header = f"of {byte_size(comparison.bandwidth)}/s" if comparison.bandwidth else "speed"
    del slowest[_MAX_SITES:]
    graph = work.trace.graph_at(work.compared[1]) if work and slowest else None
    times = time_unit(kernel.total_us for kernel, _ in slowest)
    sizes = size_unit(kernel.bytes_moved * kernel.times for kernel, _ in slowest)
    rows = []
    for kernel, shares in slowest:
        name = kernel.title if graph is None else launch_name(graph, kernel.title, kernel.nodes)
        share = kernel.share_of(comparison.bandwidth)
        repeats = f" × {kernel.times:,}" if kernel.times > 1 else ""
        rows.append(
            {
                "slowest kernels": one_line(name, 36) + repeats,
                "time, alone": times.text(kernel.total_us),
                "bytes": sizes.text(kernel.bytes_moved * kernel.times),
                speed_header: "" if share is None else f"{share:.0%}",
                "GFLOP/s": f"{kernel.flops / kernel.time_us / 1e3:,.1f}" if kernel.flops and kernel.time_us else "",
                "replaces": f"{len(shares):,}",
                "which took": times.text(replaced_time(comparison.before.listings, shares)) if shares else "",
            }
        )
        if not comparison.after.lists_launches:
            del rows[-1][speed_header]
        if not any(each.flops for each, _ in slowest):
            del rows[-1]["GFLOP/s"]
    _print_figures(rows)


def _print_passes(comparison: "Comparison") -> None:
    times = time_unit(each.time_us for each in comparison.by_pass)
    estimates = time_unit(each.estimate_us or 0 for each in comparison.by_pass)
    rows = []
    for number, each in enumerate(comparison.by_pass):
        if each.measurable:
            change = Text(times.signed(each.change_us), "green" if each.change_us < 0 else "red")
        else:
            change = Text("not measurable" if number else "", "dim")
        row: dict[str, str | Text] = {
            "by pass": each.name,
            "kernels": f"{each.kernels or 0:,}",
            "time": times.text(each.time_us),
            "change": change,
            "GPU estimate": estimates.text(each.estimate_us or 0),
        }
        if each.kernels is None:
            del row["kernels"], row["GPU estimate"]
        rows.append(row)
    _print_figures(rows)


def print_diff(counts: Mapping[str, int], changes: Sequence[Mapping[str, Any]]) -> None:
    if changes:
        rows = ((f"{each['step']:,}", each["site"], each["note"]) for each in changes[:_MAX_OUTPUTS])
        table(["step", "change", ""], rows, right=[0])
    if len(changes) > _MAX_OUTPUTS:
        say(f"and {len(changes) - _MAX_OUTPUTS:,} more; --json lists them all", "dim")
    figures = ", ".join(f"{number:,} {name}" for name, number in counts.items())
    say(f"Nodes: {figures}" if changes else f"No change: all {count(counts['same'], 'node')} are the same", "bold")


def print_bisection(found: "Bisection", saved: "Reproducer | None", as_json: bool) -> None:
    if as_json:
        files = saved and {"files": list(map(str, saved.files)), "command": saved.command, "nodes": saved.nodes}
        print_json(found.as_json() | {"reproducer": files})
        return
    say(found.headline, "yellow" if found.is_unproven else _VERDICT_STYLES[found.verdict])
    if found.detail:
        say(found.detail)
    if found.cure:
        say("With this change, the results were checked and are right:")
        say(f"  {found.cure}", "bold")
    if found.step is not None:
        say(f"It took {count(found.runs, 'run')}, among {count(found.span[1] - found.span[0], 'step')}.", "dim")
    if saved:
        say(saved.summary)
        say(f"  {saved.command}", "bold")


def print_checks(checks: Iterable["Diagnosis"]) -> None:
    rows: list[Sequence[str | Text]] = []
    for check in checks:
        rows.append((Text("ok", "green") if check.ok else Text("no", "yellow"), check.name, check.detail))
        if check.remedy:
            rows.append(("", "", Text(check.remedy, "bold")))
    table(["", "", ""], rows)


def print_selftest(outcome: "SelfTest", as_json: bool) -> None:
    if as_json:
        print_json(outcome.as_json())
        return
    rows: list[Sequence[str | Text]] = []
    for group, checks in groupby(outcome.checks, lambda check: check.group):
        rows.append([Text(group, "bold")])
        for check in checks:
            values = Text("right", "green") if check.ok else Text("failed", "bold red")
            time = "" if check.time_us is None else duration(check.time_us)
            rows.append([f"  {check.name}", values, time, check.speed_text])
    table(["", "values", "time", "speed"], rows, right=[2, 3])
    print()
    for check in outcome.checks:
        if not check.ok:
            say(f"{check.name}: {check.problem}", "red")
    say(outcome.headline, "bold green" if outcome.ok else "bold red")
    say(" ".join(outcome.details), "dim")
