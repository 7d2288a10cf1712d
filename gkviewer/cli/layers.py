"""The `layers` command, and how its answer is printed."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from gkviewer.cli.options import GraphPath, OtherPath, SharedOptions, Weights
from gkviewer.cli.run_commands import After, Before
from gkviewer.support.files import check_target

if TYPE_CHECKING:
    from gkviewer.debug.layers.result import Layers

_MOST_ROWS = 48
_MOST_OUTPUTS = 8
_MAX_ERROR = "The relative error that an output may have. The default is 0.01 for fp16, and 0.05 for bf16 and integers."


def layers(
    shared: SharedOptions,
    path: GraphPath,
    other: OtherPath = None,
    before: Before = None,
    after: After = None,
    max_error: Annotated[float | None, Option(metavar="X", help=_MAX_ERROR, show_default=False)] = None,
    rtol: Annotated[float | None, Option(min=0, metavar="X", help="Hold each element to a relative tolerance.")] = None,
    atol: Annotated[float | None, Option(min=0, metavar="X", help="And to an absolute one.")] = None,
    every_value: Annotated[bool, Option("--all", help="List every value, however many there are.")] = False,
    recipe: Annotated[Path | None, Option(metavar="X.py", help="Write the script that converts it again.")] = None,
    save: Annotated[Path | None, Option(metavar="X.gkv", help="Save it all, to open on another machine.")] = None,
    weights: Weights = False,
    report: Annotated[Path | None, Option(metavar="X.html", help="Write a page with all of it.")] = None,
    csv: Annotated[Path | None, Option(metavar="X.csv", help="Write the values as a table.")] = None,
) -> None:
    """List the error value by value, say where it first goes wrong, and find the nodes to keep in full precision."""
    from dataclasses import replace

    from gkviewer.cli import printing
    from gkviewer.cli.file_commands import write_aloud
    from gkviewer.export.registry import ExportRequest

    files = {suffix: file for suffix, file in ((".gkv", save), (".csv", csv), (".html", report)) if file}
    for suffix, file in (files | ({".py": recipe} if recipe else {})).items():
        check_target(file, [suffix], keeping=shared.sources(path, other))
    config = shared.config(rtol, atol)
    with shared.machine() as machine:
        work = shared.open(path, other)
        with printing.progress() as progress:
            found = machine.measure_layers(work, (before, after), config, progress, max_error)
    for warning in work.input_warnings(config):
        printing.warn(warning)
    if shared.json:
        printing.print_json(found.as_json())
    else:
        _print_values(found, every_value)
        _print_findings(found, shows_recipe=recipe is None)
    if recipe:
        printing.warn(_write_recipe(found, recipe))
    for suffix, file in files.items():
        written = replace(work, comparison=None) if suffix == ".csv" else work  # a table holds only one of the two
        printing.warn(write_aloud(ExportRequest(written, file, found.span[1], weights or work.has_weights)))


def _print_values(found: "Layers", every_value: bool) -> None:
    from rich.text import Text

    from gkviewer.cli import printing
    from gkviewer.debug.layers.result import LayerValue
    from gkviewer.support.text import one_line

    shown = range(len(found.values)) if every_value else found.most_telling(_MOST_ROWS)
    rows = []
    for index in shown:
        value = found.values[index]
        style = "bold red" if index == found.first_index else "red" if value.fault else ""
        mark = "→" if index == found.first_index else "!" if value.fault else ""
        rows.append([Text(one_line(cell, 70), style) for cell in (mark, *value.cells)])
    printing.table(["", *(header.lower() for header in LayerValue.HEADERS)], rows, right=(4, 5, 6, 7))
    if len(shown) < len(found.values):
        printing.say(f"These are {len(shown)} of the {len(found.values):,} values; --all lists them all.", "dim")
    print()


def _print_findings(found: "Layers", shows_recipe: bool) -> None:
    from gkviewer.cli import printing
    from gkviewer.support.text import one_line

    for output in sorted(found.outputs, key=lambda output: -output.error)[:_MOST_OUTPUTS]:
        printing.say(f"{output}.")
    printing.say(found.headline, "green" if found.is_healthy else "bold red")
    for note in filter(None, (found.host_note, found.inputs_note)):
        printing.say(note, "dim")
    if found.advice:
        printing.say(found.advice, "bold")
    if found.recipe and shows_recipe:
        printing.say("This converts the model again in that way; --recipe X.py saves it.")
        print(f"\n{found.recipe}", end="")
        return
    for name in found.keep:
        printing.say(f"  {one_line(name, 200)}")


def _write_recipe(found: "Layers", path: Path) -> str:
    """Returns what to tell the user."""
    from gkviewer.support.files import replacing

    if not found.recipe:
        reason = "no tool of onnxruntime makes such a pair" if found.keep else "there are no nodes to keep"
        return f"{path} was not written, since {reason}"
    with replacing(path) as draft:
        draft.write_text(found.recipe, encoding="utf-8")
    return f"Wrote {path}"
