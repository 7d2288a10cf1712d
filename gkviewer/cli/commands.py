"""The commands. Each imports what it needs, so that the window and `--help` start quickly."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gkviewer.cli.failures import needing_qt
from gkviewer.cli.options import FirstPath, GraphPath, OtherPath, SecondPath, SharedOptions
from gkviewer.cli.window import show_window
from gkviewer.remote.ssh import require_host_name
from gkviewer.runtime.config import RunConfig
from gkviewer.support.errors import GkError
from gkviewer.support.machine import has_display
from gkviewer.workspace.open import has_own_steps, open_workspace

if TYPE_CHECKING:
    from gkviewer.ir.graph import Graph
    from gkviewer.ir.node import Node
    from gkviewer.trace.trace import Trace

HEADLESS_PICTURE = Path("gkviewer.png")


def view(
    shared: SharedOptions,
    path: Annotated[
        Path | None, Argument(metavar="[PATH]", help="Without one, a bundled example.", readable=False)
    ] = None,
    other: OtherPath = None,
) -> None:
    """Open the window. This is what `gkviewer`, `gkviewer PATH` and `gkviewer A B` do."""
    if path is None:
        from gkviewer.workspace.examples import EXAMPLES

        path = EXAMPLES[0].path
    if not has_display():
        _view_without_display(shared, path, other)
        return
    if shared.host:
        require_host_name(shared.host)
    config = RunConfig(shared.device, shared.inputs, shared.seed)
    show_window(shared.source(path, other), shared.options, config, shared.host)


def _view_without_display(shared: SharedOptions, path: Path, other: Path | None) -> None:
    from gkviewer.cli import printing
    from gkviewer.drawing.diagram.view import View
    from gkviewer.drawing.diagram.view_state import ViewState

    with suppress(ImportError):  # without Qt the comparison is still worth having, and the picture's failure says why
        from gkviewer.render.picture_files import check_side_picture

        check_side_picture(HEADLESS_PICTURE, shared.sources(path, other))
    work = shared.open(path, other)
    printing.warn(f"there is no display, so here is the comparison of {work.title}, and a picture of the window")
    try:
        comparison = work.comparison
        if comparison is None:
            with shared.machine() as machine, printing.progress() as report:
                comparison = machine.compare(work, (None, None), shared.config(), report)
        printing.print_comparison(comparison, shared.json, work)
    finally:
        with needing_qt():
            from gkviewer.gui.headless.screenshot import save_window
        state = ViewState(min(1, len(work.steps)), View())
        message = save_window(
            work.trace, state, HEADLESS_PICTURE, work.comparison, steps=work.compared, is_side_file=True
        )
        printing.warn(message)


def info(shared: SharedOptions, path: GraphPath) -> None:
    """Say what a file holds."""
    from gkviewer.analysis.counts import failing_node, file_ops, obstacles, unsupported_ops
    from gkviewer.cli import printing
    from gkviewer.formats.loading import load

    facts: dict[str, Any] = {}
    if path.is_dir():
        graph, facts = _final_dump(open_workspace(shared.source(path), shared.options()).trace)
    else:
        graph = open_workspace(shared.source(path), shared.options()).graph if has_own_steps(path) else load(path)
    ops = file_ops(graph)
    facts |= {
        "format": graph.format,
        "nodes": sum(ops.values()),
        "inputs": {node.name: str(node.type) for node in graph.of_op("Input")},
        "parameters": len(graph.of_op("Parameter")),
        "ops": ops,
        "unsupported": unsupported_ops(graph),
        "warnings": obstacles(graph),
    }
    if failing := failing_node(graph):
        facts["failure"] = _failure_facts(graph, failing)
    if shared.json:
        printing.print_json(facts)
    else:
        printing.print_info(facts)


def _final_dump(traced: "Trace") -> tuple["Graph", dict[str, Any]]:
    """The graph that a folder leads to, or at which it failed, and the facts that say which file that is."""
    from gkviewer.trace.dumps import failed_pass, main_stages

    final = failed_pass(traced) or main_stages(traced)[-1]
    graph = traced.graph_at(final.last_step)
    graph.file_ops = None  # which are those of the first dump
    files = len(traced.passes) if final.dump else len(traced.passes) + 1  # the first of numbered models is no pass
    return graph, {"dumps": files, "file": final.about}


def _failure_facts(graph: "Graph", failing: "Node") -> dict[str, Any]:
    from gkviewer.ops.structure import FAILURE

    return {
        "node": failing.shown_name,
        "operands": [
            str(graph[id].attrs.get("value") if graph[id].op == "Literal" else graph[id].type) for id in failing.inputs
        ],
        "message": str(failing.attrs[FAILURE]),
        "source": failing.source,
    }


def trace(
    shared: SharedOptions,
    path: GraphPath,
    other: OtherPath = None,
    estimate: Annotated[bool, Option("--estimate", help="Add the cost model's time after each pass.")] = False,
) -> None:
    """Run the passes, and say what each did."""
    from gkviewer.analysis.counts import GraphCounts
    from gkviewer.cli import printing

    traced = shared.open(path, other).trace
    estimates = _estimates(traced) if estimate else {}
    if not shared.json:
        counts = GraphCounts(traced.graph)
        printing.print_trace(traced, (counts.nodes, counts.kernels), estimates)
        return
    passes = [
        {
            "name": record.name,
            "rewrites": sum(traced.rule_counts(record).values()),
            "rules": traced.rule_counts(record),
            "declined": len(record.declines),
            "near_misses": len(record.near_misses),
            "nodes": record.nodes,
            "kernels": record.kernels,
            "ops": record.ops,
            "failure": record.failure,
            **(asdict(record.dump) if record.dump else {}),
            **({"estimate_us": estimates.get(record.last_step)} if estimates else {}),
        }
        for record in traced.passes
        if record.enabled
    ]
    printing.print_json({"steps": len(traced.steps), "passes": passes, "problems": traced.problems})


def _estimates(traced: "Trace") -> dict[int, float]:
    """For the end of each pass that can run, as not all of MindSpore's own can."""
    from gkviewer.runtime.error_context import error_context
    from gkviewer.runtime.listing import estimate_of, list_kernels

    estimates = {}
    failures = []
    for step in {0, *(record.last_step for record in traced.passes)}:
        try:
            with error_context(traced.graph):
                estimates[step] = estimate_of(list_kernels(traced.graph_at(step), None))
        except GkError as error:
            failures.append(error)
    if not estimates:
        raise failures[0]
    return estimates


def why(
    shared: SharedOptions,
    path: GraphPath,
    pass_name: Annotated[str | None, Option("--pass", metavar="NAME", help="Only this pass.")] = None,
    node: Annotated[
        list[str] | None, Option(metavar="NAME", help="Why it was not fused. Twice: why the two are not one kernel.")
    ] = None,
) -> None:
    """Say why rewrites did not happen."""
    from gkviewer.cli import printing
    from gkviewer.debug.why import all_nodes
    from gkviewer.trace.causes import prospect_of

    work = shared.open(path)
    answer = work.why(node or (), pass_name)
    nodes = all_nodes(work.trace)
    is_a_survey = not (shared.json or node)
    reasons = [
        {
            "node": nodes[reason.culprit].shown_name,
            "rule": reason.rule.name,
            "guard": reason.guard,
            "message": reason.message,
            "pass": reason.pass_name,
            "site": reason.subject,
            "step": reason.step,
            "can_unguard": reason.can_be_unguarded,
        }
        for reason in (sorted(answer.reasons, key=prospect_of) if is_a_survey else answer.reasons)
    ]
    if shared.json:
        printing.print_json({"reasons": reasons, "notes": answer.notes})
    else:
        printing.print_reasons(reasons, answer.notes)


def diff(shared: SharedOptions, first: FirstPath, second: SecondPath) -> None:
    """Say how two graphs differ, by their structure."""
    from gkviewer.cli import printing
    from gkviewer.workspace.open import FilePair, diff_files

    with printing.progress() as report:
        report("Pairing nodes")
        shared.source(first, second)
        found = diff_files(FilePair(first, second), shared.options())
    changes = [{"step": step.number, "site": step.subject, "note": step.note} for step in found.trace.steps]
    if shared.json:
        printing.print_json({**found.as_json(), "changes": changes})
    else:
        printing.print_diff(found.as_json(), changes)


def doctor(shared: SharedOptions) -> None:
    """Say what works on this machine, or with --host which devices work there, and what fixes the rest."""
    from gkviewer.cli import printing
    from gkviewer.cli.doctor import examine

    with shared.machine() as machine:
        checks = machine.check_devices() if shared.host else examine()
    if shared.json:
        printing.print_json({"checks": [asdict(check) for check in checks]})
    else:
        printing.print_checks(checks)


def install(shared: SharedOptions) -> None:
    """Install this gkviewer on the host that --host names, with the CuPy that fits its driver."""
    from gkviewer.cli import printing
    from gkviewer.remote.install import INSTALLED_AT, install_on

    if not shared.host:
        raise GkError("install needs --host NAME, the machine to install gkviewer on")
    require_host_name(shared.host)
    printing.warn(f"installing into {INSTALLED_AT} on {shared.host}")
    install_on(shared.host)
    doctor(shared)
