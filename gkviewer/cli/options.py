"""The options that the commands share. Nothing heavy is imported until a command needs it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gkviewer.backends.registry import DEVICES
from gkviewer.optimizers.registry import OPTIMIZERS
from gkviewer.runtime.config import AUTO, RunConfig, Tolerance
from gkviewer.support.errors import GkError
from gkviewer.support.logs import log_to_stderr
from gkviewer.workspace.open import FilePair, Source, open_workspace, require_options_apply
from gkviewer.workspace.sources import SourceFiles

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from numpy.typing import ArrayLike

    from gkviewer.remote.machine import Machine
    from gkviewer.trace.trace import Options
    from gkviewer.workspace.workspace import Workspace

GraphPath = Annotated[
    Path,
    Argument(
        metavar="PATH",
        help="A graph's file, a folder of MindSpore's dumps or of numbered ONNX files, or saved work.",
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
_OPTIMIZER_HELP = f"Step through {', '.join(OPTIMIZERS)} instead. onnxruntime's levels are basic, extended and all."
_DEVICE_HELP = f"One of {', '.join([AUTO, *DEVICES])}. The last takes settings, as in onnxruntime:all,threads=1."
_HOST_HELP = "Run there, over ssh: a host of your ssh config, or user@host."


def _passes(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Passes", show_default=False, **settings)


def _running(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Running", **settings)


@dataclass(frozen=True)
class SharedOptions:
    """The options that every command takes, and what they mean for opening and running."""

    json: Annotated[bool, Option("--json", help="Print JSON.")] = False
    verbose: Annotated[bool, Option("--verbose", "-v", help="Log what is being done, on stderr.")] = False
    device: Annotated[str, _running(metavar="NAME", help=_DEVICE_HELP)] = AUTO
    host: Annotated[str | None, _running(metavar="NAME", help=_HOST_HELP, show_default=False)] = None
    inputs: Annotated[Path | None, _running(metavar="X.npz", help="Inputs, in an .npz or .npy.", readable=False)] = None
    seed: Annotated[int, _running(min=0, metavar="N", help="For the inputs that are made up.")] = 0
    dim: Annotated[list[str] | None, _running(metavar="NAME=SIZE", help="Bind a symbolic dimension.")] = None
    ranks: Annotated[int | None, _running(min=1, metavar="N", help="How many ranks an AllReduce spans.")] = None
    replicated: Annotated[list[str] | None, _running(metavar="INPUT", help="An input that all ranks share.")] = None
    optimizer: Annotated[str | None, _passes(metavar="NAME[:LEVEL]", help=_OPTIMIZER_HELP)] = None
    passes: Annotated[str | None, _passes(metavar="A,B", help="Run only these passes.")] = None
    added: Annotated[list[str] | None, _passes("--with", metavar="PASS", help="Switch a pass on.")] = None
    without: Annotated[list[str] | None, _passes(metavar="PASS", help="Switch a pass off.")] = None
    fast_math: Annotated[bool, _passes("--fast-math", help="Assume that values are finite.")] = False
    unguard: Annotated[list[str] | None, _passes(metavar="GUARD", help="Switch a guard off.")] = None
    rules: Annotated[list[Path] | None, _passes(metavar="FILE.py", help="Add your own rules.", readable=False)] = None

    def options(self) -> "Options":
        from gkviewer.trace.trace import Options
        from gkviewer.workspace.choosing import with_passes

        only = None if self.passes is None else _names([self.passes])
        unguard = frozenset(_names(self.unguard))
        dims = dict(map(_binding, _names(self.dim)))
        replicated = frozenset(_names(self.replicated))
        rules = tuple(dict.fromkeys(self.rules or ()))
        options = Options(
            fast_math=self.fast_math,
            unguard=unguard,
            dims=dims,
            ranks=self.ranks,
            replicated=replicated,
            rules=rules,
        )
        return with_passes(options, self.optimizer or "", only, _names(self.added), _names(self.without))

    def config(self, rtol: float | None = None, atol: float | None = None) -> RunConfig:
        """The file of inputs is read at once, so that a bad one is refused before any long work."""
        return RunConfig(self.device, self._arrays, self.seed, Tolerance.of(rtol, atol))

    def machine(self) -> "AbstractContextManager[Machine]":
        """A host is connected to at once, before any long work, and while ssh still has the terminal to ask in."""
        from gkviewer.remote.choice import machine_at

        return machine_at(self.host)

    def source(self, path: Path, other: Path | None = None) -> Source:
        source = path if other is None else FilePair(path, other)
        changes_passes = self.added or self.without or self.unguard or self.rules or self.fast_math or self.optimizer
        require_options_apply(
            source,
            chooses_passes=self.passes is not None or bool(changes_passes),
            chooses_sizes=bool(self.dim or self.ranks or self.replicated),
        )
        return source

    def sources(self, path: Path | None = None, other: Path | None = None) -> SourceFiles:
        """The files that the command reads, and so must not replace."""
        return SourceFiles((path, other, self.inputs, *(self.rules or ())))

    def open(self, path: Path, other: Path | None = None, until: str = "last") -> "Workspace":
        """Shows progress, and the trace's problems, on stderr. Passes after the step `until` may be left out."""
        from gkviewer.cli import printing

        source = self.source(path, other)
        with printing.progress() as report:
            report("Tracing")
            work = open_workspace(source, self.options(), self._arrays, until=until)
        for problem in work.problems:
            printing.warn(problem)
        return work

    @cached_property
    def _arrays(self) -> "Mapping[str, ArrayLike] | None":
        return RunConfig(inputs=self.inputs).arrays


def _names(values: list[str] | None) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def _binding(text: str) -> tuple[str, int]:
    name, _, size = (part.strip() for part in text.rpartition("="))
    if not (name and size.isdecimal() and len(size) < 13):
        raise GkError(f"--dim takes NAME=SIZE, as in batch=8, not {text!r}")
    return name, int(size)


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of SharedOptions in place of the command's `shared` parameter."""
    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "shared"]
    extra = [p.replace(kind=p.KEYWORD_ONLY) for p in inspect.signature(SharedOptions).parameters.values()]

    @wraps(command)
    def wrapped(**values: Any) -> None:
        shared = SharedOptions(**{field.name: values.pop(field.name) for field in fields(SharedOptions)})
        if shared.verbose:
            log_to_stderr()
        command(shared, **values)

    wrapped.__signature__ = inspect.Signature([*own, *extra])  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *extra)}
    return wrapped
