"""The job that opens and traces. It imports no more than it has to before the first picture."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gkviewer.analysis.summary import Summary
from gkviewer.collector import collector_paused
from gkviewer.documents.news import Read, Traced
from gkviewer.formats.loading import check, read
from gkviewer.ir.graph import Graph
from gkviewer.passes.pipeline import as_traced, run_pipeline
from gkviewer.rewrite.trace import Options, Trace


@collector_paused()
def trace(report: Callable[[Any], None], source: Path | Graph, options: Options) -> None:
    """Reports the graph, then its summary once it is known to be sound, then each pass as soon as it has run."""
    sized = loaded = source if isinstance(source, Graph) else read(source)
    is_changed = options.dims or options.ranks or options.replicated
    if not is_changed:
        report(Read(loaded, sized))
    if isinstance(source, Path):
        check(loaded)
    if is_changed:
        from gkviewer.runtime.running import blaming

        with blaming(loaded):
            report(Read(loaded, sized := as_traced(loaded, options)))
    report(Summary.of(sized))

    def pass_done(so_far: Trace) -> None:
        record = so_far.passes[-1]
        report(Traced(record, so_far.steps[record.steps.start - 1 :]))

    run_pipeline(sized, replace(options, dims={}), after_pass=pass_done)
