"""The commands that write pictures and other files. Each imports what it needs, so that the window starts quickly."""

import json
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gkviewer.cli.failures import needing_qt
from gkviewer.cli.options import GraphPath, OtherPath, SharedOptions, Step, Weights
from gkviewer.support.errors import GkError
from gkviewer.support.files import check_target
from gkviewer.support.gc import kept_from_collector

if TYPE_CHECKING:
    from gkviewer.export.registry import ExportRequest

_OF_ONE_STEP = (".onnx", ".gk", ".dot")
"""The files that hold one step's graph, and nothing of the later ones."""


class Mode(StrEnum):
    OVERLAY = "overlay"
    SIDE_BY_SIDE = "side-by-side"
    BEFORE = "before"
    AFTER = "after"


class ThemeName(StrEnum):
    LIGHT = "light"
    DARK = "dark"


class PictureFormat(StrEnum):
    PNG = "png"
    SVG = "svg"
    PDF = "pdf"


def _look(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Look", **settings)


def shot(
    shared: SharedOptions,
    path: GraphPath,
    output: Annotated[Path, Option("--output", "-o", metavar="X.png", help="A .png, .svg, .pdf or .gif, or a folder.")],
    other: OtherPath = None,
    step: Step = "last",
    whole_pass: Annotated[str | None, Option("--pass", metavar="NAME", help="All of a pass as one change.")] = None,
    steps: Annotated[
        str | None, Option(metavar="A-B", help="Several, for a GIF or a folder: 3-12, a pass, or all.")
    ] = None,
    format: Annotated[PictureFormat, Option(help="Of the files in a folder.")] = PictureFormat.PNG,
    window: Annotated[bool, Option("--window", help="The whole window, not only the graph.")] = False,
    whole: Annotated[bool, Option("--whole", help="The whole graph, not only the step's part.")] = False,
    mode: Annotated[Mode, _look("--view", help="Which side of the step to show.")] = Mode.OVERLAY,
    ordering: Annotated[bool, _look("--ordering", help="Draw tokens and ordering edges.")] = False,
    theme: Annotated[ThemeName, _look(help="The colours.")] = ThemeName.LIGHT,
    scale: Annotated[float | None, _look(min=0.1, max=8, metavar="X", help="Usually 2 for a PNG, and else 1.")] = None,
    transparent: Annotated[bool, _look("--transparent", help="Leave the background out.")] = False,
    caption: Annotated[str | None, _look(metavar="TEXT", help="In place of the step's own. '' leaves it out.")] = None,
    legend: Annotated[bool, _look(help="The key to the marks.")] = True,
    details: Annotated[
        str, _look(metavar="JSON", help="The rest of a view, from Copy as command.", show_default=False)
    ] = "{}",
) -> None:
    """Save a picture of a step or a pass, or of many steps. Needs no display."""
    from gkviewer.cli import printing
    from gkviewer.drawing.diagram.view import View
    from gkviewer.drawing.diagram.view_json import from_json
    from gkviewer.drawing.diagram.view_state import PictureRequest, ViewState
    from gkviewer.drawing.export_style import ExportStyle
    from gkviewer.drawing.hierarchy.index import TraceIndex

    if window and (transparent or caption is not None or not legend):
        raise GkError("--transparent, --caption and --no-legend are for pictures of the graph, not of the window")
    sources = shared.sources(path, other)
    if not steps or output.suffix.lower() == ".gif":  # a folder's files are checked once the steps are known
        check_target(output, keeping=sources)
    needs_every_pass = window or steps or _parsed(details)
    work = shared.open(path, other, until="last" if needs_every_pass else whole_pass or step)
    traced = work.trace
    number = traced.record_of(whole_pass).last_step if whole_pass else traced.step_number(step)
    wanted = ViewState(number, View(whole, ordering), whole_pass=whole_pass)
    if rest := _parsed(details):
        given = {"step": number, "whole_pass": whole_pass, "whole": whole, "ordering": ordering}
        wanted = from_json(given | rest, traced, TraceIndex.of(traced))
    wanted = replace(
        wanted, mode=mode.value, theme=theme.value, export_style=ExportStyle(scale, transparent, caption, legend)
    )
    several = traced.step_range(steps) if steps else None
    with needing_qt(), printing.progress() as report:
        from gkviewer.gui.headless.files import draw_pictures

        request = PictureRequest(wanted, output, several, window, f".{format}")
        message = draw_pictures(work, request, sources, report)
    if shared.json:
        printing.print_json({"file": str(output), "step": wanted.step, **({"steps": list(several)} if several else {})})
    else:
        printing.say(message)


def _parsed(details: str) -> dict[str, Any]:
    try:
        return dict(json.loads(details))
    except (ValueError, TypeError, RecursionError):
        raise GkError("--details takes the JSON that Copy as command gives") from None


def write_aloud(request: "ExportRequest") -> str:
    """Shows progress on stderr, and returns what to tell the user."""
    from gkviewer.cli import printing

    with needing_qt(), printing.progress() as report:
        from gkviewer.gui.headless.files import write_file

        return write_file(request, report)


@kept_from_collector()
def export(
    shared: SharedOptions,
    path: GraphPath,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .onnx, .gk, .dot, .py, .gkv, .html or .csv file.")
    ],
    other: OtherPath = None,
    step: Step = "last",
    weights: Weights = False,
) -> None:
    """Write a step's graph as text, DOT or Python, or the trace as saved work, a report or, if it has results, CSV."""
    if output.suffix.lower() == ".html":
        from gkviewer.gui.headless.report_painter import early_painter

        early_painter()
    from gkviewer.cli import printing
    from gkviewer.export.registry import EXPORTS, REPORT, ExportRequest

    sources = shared.sources(path, other)
    check_target(output, [*EXPORTS, REPORT], sources)
    work = shared.open(path, other, until=step if output.suffix.lower() in _OF_ONE_STEP else "last")
    number = work.trace.step_number(step)
    message = write_aloud(ExportRequest(work, output, number, weights or work.has_weights, sources))
    if shared.json:
        printing.print_json({"file": str(output)})
    else:
        printing.say(message)
