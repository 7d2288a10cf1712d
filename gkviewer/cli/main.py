"""The `gkviewer` command."""

import io
import os
import sys
from collections.abc import Callable, Sequence
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer
from typer.core import TyperCommand, TyperGroup

from gkviewer.cli import commands, desktop, file_commands, layers, run_commands
from gkviewer.cli.failures import message_for, reporting_failures
from gkviewer.cli.options import with_shared_options
from gkviewer.cli.window import early_pool
from gkviewer.support.errors import GkError
from gkviewer.support.machine import has_display
from gkviewer.support.text import no_such
from gkviewer.support.version import this_version

COMMANDS = (
    commands.view,
    commands.info,
    commands.trace,
    commands.why,
    commands.diff,
    run_commands.run,
    run_commands.compare,
    run_commands.bisect,
    run_commands.check,
    layers.layers,
    file_commands.shot,
    file_commands.export,
    commands.doctor,
    commands.install,
    run_commands.selftest,
    desktop.desktop,
)
_HELP = ("--help", "-h")
_COMPLETION = ("--install-completion", "--show-completion")
_ASKED_TO_COMPLETE = "_GKVIEWER_COMPLETE"


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Typer would write <bool> beside each flag in the help, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


class _ViewByDefault(TyperGroup):
    """For completion, which reads its words from the shell and so never passes through `_with_command`."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        return super().resolve_command(ctx, args if args[0] in self.commands else ["view", *args])

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (EOFError, BrokenPipeError) as error:  # Typer would take these for the terminal's, and exit with 1
            raise GkError(message_for(error)) from error


def _print_version(is_asked: bool) -> None:
    if is_asked and not os.environ.get(_ASKED_TO_COMPLETE):
        print(f"gkviewer {this_version()}")
        sys.exit(0)


def _root(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def _app(commands: Sequence[Callable[..., None]]) -> Typer:
    made = Typer(
        help="A debugger for graph optimisation. With no command, it opens the window.",
        cls=_ViewByDefault,
        add_completion=len(commands) > 1,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": list(_HELP)},
    )
    made.callback()(_root)  # it also keeps a lone command a subcommand
    for command in commands:
        made.command(cls=_Command)(
            with_shared_options(command) if "shared" in signature(command).parameters else command
        )
    return made


app = _app(COMMANDS)


def _with_command(arguments: list[str]) -> list[str]:
    names = [command.__name__ for command in COMMANDS]
    first = arguments[0] if arguments else ""
    _print_version(first == "--version")
    if first in (*names, *_HELP, *_COMPLETION):
        return arguments
    if first.isalpha() and not Path(first).exists():
        raise GkError(no_such("command or file", first, names))
    # Shared options may stand before the command.
    position = next((number for number, argument in enumerate(arguments) if argument in names), None)
    if position is None or not first.startswith("-"):
        return ["view", *arguments]
    return [arguments[position], *arguments[:position], *arguments[position + 1 :]]


def _tolerate_any_encoding() -> None:
    """A pipe on Windows has a code page, which lacks our minus sign and many a node's name."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="backslashreplace")


def main(arguments: Sequence[str] | None = None) -> None:
    _tolerate_any_encoding()
    if os.environ.get(_ASKED_TO_COMPLETE):
        app([], prog_name="gkviewer")
    with reporting_failures():
        given = _with_command(list(sys.argv[1:] if arguments is None else arguments))
        if given[0] == "view" and has_display() and not set(_HELP).intersection(given):
            early_pool()
        # Typer takes 30 ms to read each command's options, so it gets only the one that is called.
        called = [command for command in COMMANDS if command.__name__ == given[0]]
        (_app(called) if called else app)(given, prog_name="gkviewer")
