"""The commands that run graphs. Each imports what it needs, so that the window and `--help` start quickly."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from gkviewer.cli.file_commands import write_aloud
from gkviewer.cli.options import STEP_HELP, GraphPath, OtherPath, SharedOptions, Step, Weights
from gkviewer.support.files import check_target
from gkviewer.support.text import device_text
from gkviewer.workspace.open import has_own_steps

_LAST = "The default is last or, in a folder, the dump that MindSpore runs."
Before = Annotated[
    str | None,
    Option(metavar="S", help=f"{STEP_HELP} The default is 0 or, in a folder, the first that runs.", show_default=False),
]
After = Annotated[str | None, Option(metavar="S", help=f"The same. {_LAST}", show_default=False)]
Rtol = Annotated[float | None, Option(min=0, metavar="X", help="A relative tolerance, in place of the float64 test.")]
Atol = Annotated[float | None, Option(min=0, metavar="X", help="An absolute one.")]


def run(
    shared: SharedOptions,
    path: GraphPath,
    output: Annotated[Path, Option("--output", "-o", metavar="OUT.npz", help="Where to write the results.")],
    step: Annotated[str | None, Option(metavar="S", help=f"{STEP_HELP} {_LAST}", show_default=False)] = None,
) -> None:
    """Run one step, and save its outputs and updated parameters."""
    import numpy as np

    from gkviewer.cli import printing
    from gkviewer.comparison.verdict import type_text
    from gkviewer.ir.types import storable
    from gkviewer.runtime.inputs.files import is_npz
    from gkviewer.support.files import is_same_file, replacing, require_same_kind

    sources = shared.sources(path)
    if shared.inputs and shared.inputs.suffix.lower() != ".npy":  # an archive can hold the inputs and the results
        sources = replace(shared, inputs=None).sources(path)
    check_target(output, keeping=sources)
    require_same_kind(output, ".npz", is_npz)
    config = shared.config()
    with shared.machine() as machine:
        machine.require_device(shared.device)  # so that a wrong name is refused before tracing
        work = shared.open(path)
        with printing.progress() as report:
            results, ran = machine.run(work, step, config, report)
    for warning in ran.warnings:
        printing.warn(warning)
    kept: dict[str, Any] = {}
    if shared.inputs and config.arrays and is_same_file(shared.inputs, output):
        kept = {f"in/{name.removeprefix('in/')}": array for name, array in config.arrays.items()}
    with replacing(output) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **kept, **{name: storable(array) for name, array in results.items()})
    types = {name: type_text(array) for name, array in results.items()}
    if shared.json:
        place = {"device": ran.device, "hardware": ran.hardware, "host": shared.host}
        printing.print_json(place | {"outputs": types, "made_up": ran.made_up})
        return
    printing.table(["value", "type"], types.items())
    if ran.made_up:
        printing.say(f"Made-up values: {', '.join(ran.made_up)}", "dim")
    if ran.passed_over:
        printing.say(ran.passed_over, "dim")
    printing.say(f"Ran on {device_text(ran.device, shared.host)} ({ran.hardware}), and wrote {output}")


def compare(
    shared: SharedOptions,
    path: GraphPath,
    other: OtherPath = None,
    before: Before = None,
    after: After = None,
    rtol: Rtol = None,
    atol: Atol = None,
    by_pass: Annotated[bool, Option("--by-pass", help="Also time the graph after each pass.")] = False,
    save: Annotated[Path | None, Option(metavar="X.gkv", help="Save it all, to open on another machine.")] = None,
    weights: Weights = False,
    report: Annotated[Path | None, Option(metavar="X.html", help="Write a page with all of it.")] = None,
    csv: Annotated[Path | None, Option(metavar="X.csv", help="Write the results as a table.")] = None,
) -> None:
    """Run two steps, or two graphs, and compare their results and their time. Exits with 1 if they are different."""
    from gkviewer.cli import printing
    from gkviewer.comparison.verdict import Verdict
    from gkviewer.export.registry import ExportRequest

    files = {suffix: file for suffix, file in ((".gkv", save), (".csv", csv), (".html", report)) if file}
    for suffix, file in files.items():
        check_target(file, [suffix], keeping=shared.sources(path, other))
    config = shared.config(rtol, atol)
    with shared.machine() as machine:
        work = shared.open(path, other)
        with printing.progress() as progress:
            comparison = machine.compare(work, (before, after), config, progress, by_pass)
    first, last = work.compared
    if before is None and after is None and not comparison.dumps and (first, last) != (0, len(work.steps)):
        printing.warn(f"these are steps {first:,} and {last:,}, the first and the last that can run")
    printing.print_comparison(comparison, shared.json, work)
    for file in files.values():
        printing.warn(write_aloud(ExportRequest(work, file, last, weights or work.has_weights)))
    if comparison.verdict is Verdict.DIFFERENT:
        if comparison.fidelity and not shared.json:
            printing.say("To see where the error comes from, run the same command with layers for compare.", "dim")
        elif not (shared.json or comparison.blame):
            printing.say("To find the step that did it, run the same command with bisect for compare.", "dim")
        raise Exit(1)


def bisect(
    shared: SharedOptions,
    path: GraphPath,
    other: OtherPath = None,
    before: Before = None,
    after: After = None,
    rtol: Rtol = None,
    atol: Atol = None,
    reproducer: Annotated[
        Path | None, Option(metavar="X.gk", help="Save the faulty match here, or as X.onnx, and its inputs as X.npz.")
    ] = None,
) -> None:
    """Find the first rewrite, or else the kernel, that changes the results. Exits with 1 if there is one."""
    from gkviewer.cli import printing
    from gkviewer.comparison.verdict import Verdict
    from gkviewer.export.reproducer import check_name, save_reproducer

    sources = shared.sources(path, other)
    if reproducer:
        check_name(reproducer, sources, has_own_steps(shared.source(path, other)) or bool(shared.optimizer))
    config = shared.config(rtol, atol)
    with shared.machine() as machine:
        work = shared.open(path, other)
        with printing.progress() as report:
            found = machine.bisect(work, (before, after), config, report)
    for warning in work.input_warnings(config):
        printing.warn(warning)
    is_faulty = found.verdict is Verdict.DIFFERENT or found.step is not None
    saved = None
    try:
        if reproducer and is_faulty:
            saved = save_reproducer(work.trace, found, reproducer, config, sources)
    finally:
        printing.print_bisection(found, saved, shared.json)
    if is_faulty:
        raise Exit(1)


def check(
    shared: SharedOptions, path: GraphPath, step: Step, other: OtherPath = None, rtol: Rtol = None, atol: Atol = None
) -> None:
    """Run one rewrite by itself, on the values that reach it. Exits with 1 if it changes them."""
    from gkviewer.cli import printing
    from gkviewer.comparison.verdict import Verdict
    from gkviewer.debug.step_check import step_title

    config = shared.config(rtol, atol)
    with shared.machine() as machine:
        work = shared.open(path, other)
        with printing.progress() as report:
            checked = machine.check(work, step, config, report)
    number = checked.step
    rewrite = work.steps[number - 1]
    if shared.json:
        facts = {"step": number, "pass": rewrite.pass_name, "rule": rewrite.rule.name, "alone": checked.is_alone}
        printing.print_json(facts | checked.comparison.as_json())
    else:
        printing.say(
            f"Step {number:,}: {step_title(rewrite.pass_name, rewrite.rule.name, rewrite.subject, rewrite.origin)}",
            "bold",
        )
        printing.say(checked.extent)
        printing.print_comparison(checked.comparison, False)
    if checked.comparison.verdict is Verdict.DIFFERENT:
        raise Exit(1)


def selftest(
    shared: SharedOptions,
    output: Annotated[Path | None, Option("--output", "-o", metavar="X.json", help="Save the results too.")] = None,
) -> None:
    """Check every schedule, dtype and library call on this machine, and time it. Exits with 1 if a value is wrong."""
    from gkviewer.cli import printing
    from gkviewer.selftest.results import only_words

    if output:
        check_target(output, [".json"], shared.sources())
    with shared.machine() as machine, printing.progress() as progress:
        outcome = machine.selftest(shared.device, only_words(progress))
    printing.print_selftest(outcome, shared.json)
    if output:
        outcome.save(output)
    if not outcome.ok:
        raise Exit(1)
