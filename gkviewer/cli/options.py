"""The options that the commands share. Nothing heavy is imported until a command needs it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gkviewer.support.errors import GkError
from gkviewer.workspace.open import FilePair, Source, has_own_steps, is_saved_work, own_steps
from gkviewer.workspace.sources import SourceFiles

if TYPE_CHECKING:
    from gkviewer.ir.types import Array
    from gkviewer.trace.trace import Options, Trace
    from gkviewer.workspace.gkv import SavedWorkspace

GraphPath = Annotated[
    Path,
    Argument(
        metavar="PATH",
        help="A graph's file, a folder of MindSpore's dumps, or saved work.",
        show_default=False,
        readable=False,
    ),
]
FirstPath = Annotated[Path, Argument(metavar="A", help="A graph.", show_default=False, readable=False)]
SecondPath = Annotated[Path, Argument(metavar="B", help="Another, in any format.", show_default=False, readable=False)]
OtherPath = Annotated[
    Path | None,
    Argument(
        metavar="[OTHER]", help="A second graph. The steps are then how it differs.", show_default=False, readable=False
    ),
]
STEP_HELP = "A step's number, a pass's name (the state after it), or last."
Weights = Annotated[bool, Option("--weights", help="Keep large weights in a .gkv, or beside a .gk or .py.")]
Step = Annotated[str, Option(metavar="S", help=STEP_HELP)]


def _passes(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Passes", show_default=False, **settings)


def _running(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Running", **settings)


@dataclass(frozen=True)
class SharedOptions:
    json: Annotated[bool, Option("--json", help="Print JSON.")] = False
    device: Annotated[str, _running(metavar="NAME", help="auto, gpu, cpu or numpy.")] = "auto"
    inputs: Annotated[Path | None, _running(metavar="X.npz", help="Inputs, in an .npz or .npy.", readable=False)] = None
    seed: Annotated[int, _running(min=0, metavar="N", help="For the inputs that are made up.")] = 0
    dim: Annotated[list[str] | None, _running(metavar="NAME=SIZE", help="Bind a symbolic dimension.")] = None
    ranks: Annotated[int | None, _running(min=1, metavar="N", help="How many ranks an AllReduce spans.")] = None
    replicated: Annotated[list[str] | None, _running(metavar="INPUT", help="An input that all ranks share.")] = None
    passes: Annotated[str | None, _passes(metavar="A,B", help="Run only these passes.")] = None
    added: Annotated[list[str] | None, _passes("--with", metavar="PASS", help="Switch a pass on.")] = None
    without: Annotated[list[str] | None, _passes(metavar="PASS", help="Switch a pass off.")] = None
    fast_math: Annotated[bool, _passes("--fast-math", help="Assume that values are finite.")] = False
    unguard: Annotated[list[str] | None, _passes(metavar="GUARD", help="Switch a guard off.")] = None
    rules: Annotated[list[Path] | None, _passes(metavar="FILE.py", help="Add your own rules.", readable=False)] = None

    def options(self) -> "Options":
        from gkviewer.passes.pipeline import choose_passes
        from gkviewer.trace.trace import Options

        only = None if self.passes is None else _names([self.passes])
        passes = choose_passes(only, _names(self.added), _names(self.without))
        unguard = frozenset(_names(self.unguard))
        dims = dict(map(_binding, _names(self.dim)))
        replicated = frozenset(_names(self.replicated))
        rules = tuple(dict.fromkeys(self.rules or ()))
        return Options(passes, self.fast_math, unguard, dims, self.ranks, replicated, rules)

    def source(self, path: Path, other: Path | None = None) -> Source:
        source = path if other is None else FilePair(path, other)
        for_passes = (
            self.passes is not None or self.added or self.without or self.unguard or self.rules or self.fast_math
        )
        if for_passes and has_own_steps(source):
            what = "a pair of graphs" if other else "saved work" if is_saved_work(source) else "a folder of dumps"
            raise GkError(f"{what} has steps of its own, so the options that choose passes and rules do not apply")
        if is_saved_work(source) and (self.dim or self.ranks or self.replicated):
            raise GkError(
                "saved work keeps the sizes and ranks that it was traced with; give others with the model itself"
            )
        return source

    def sources(self, path: Path | None = None, other: Path | None = None) -> SourceFiles:
        """The files that the command reads, and so must not replace."""
        return SourceFiles((path, other, self.inputs, *(self.rules or ())))

    def trace(self, path: Path, other: Path | None = None) -> "Trace":
        from gkviewer.formats.loading import load
        from gkviewer.ops.collectives import with_ranks
        from gkviewer.passes.pipeline import run_pipeline
        from gkviewer.runtime.inputs.feeds import match_inputs
        from gkviewer.runtime.run import error_context

        if is_saved_work(source := self.source(path, other)):
            return self.work(path).trace
        if has_own_steps(source):
            return own_steps(source, self.options())
        options = self.options()
        graph = load(path)
        given = self.arrays
        with error_context(graph):
            if given:
                sizes = match_inputs(with_ranks(graph, options.ranks, options.replicated), given).sizes
                options = replace(options, dims={**sizes, **options.dims})
            return run_pipeline(graph, options)

    def trace_aloud(self, path: Path, other: Path | None = None) -> "Trace":
        """With progress, and the trace's problems, on stderr."""
        from gkviewer.cli import printing

        with printing.progress() as report:
            report("Tracing")
            traced = self.trace(path, other)
        for problem in traced.problems:
            printing.warn(problem)
        return traced

    def work(self, path: Path, other: Path | None = None) -> "SavedWorkspace":
        """With the results that it was saved with, if it is saved work."""
        from gkviewer.workspace.gkv import SavedWorkspace, load_work

        source = self.source(path, other)
        return load_work(path) if is_saved_work(source) else SavedWorkspace(self.trace_aloud(path, other), source.name)

    @cached_property
    def arrays(self) -> "dict[str, Array] | None":
        from gkviewer.runtime.inputs.files import read_npz

        return read_npz(self.inputs) if self.inputs else None


def _names(values: list[str] | None) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def _binding(text: str) -> tuple[str, int]:
    name, _, size = (part.strip() for part in text.rpartition("="))
    if not (name and size.isdecimal() and len(size) < 13):
        raise GkError(f"--dim takes NAME=SIZE, as in batch=8, not {text!r}")
    return name, int(size)


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of Shared in place of the command's `shared` parameter."""
    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "shared"]
    extra = [p.replace(kind=p.KEYWORD_ONLY) for p in inspect.signature(SharedOptions).parameters.values()]

    @wraps(command)
    def wrapped(**values: Any) -> None:
        command(SharedOptions(**{field.name: values.pop(field.name) for field in fields(SharedOptions)}), **values)

    wrapped.__signature__ = inspect.Signature([*own, *extra])  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *extra)}
    return wrapped
