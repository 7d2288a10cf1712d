"""The `gkviewer` command."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from typer import Typer

from gkviewer.cli import commands, file_commands, run_commands
from gkviewer.cli.options import with_shared_options
from gkviewer.errors import GkError
from gkviewer.wording import no_such, one_line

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
    file_commands.shot,
    file_commands.export,
    commands.doctor,
)
_HELP = ("--help", "-h")


def _app(commands: Sequence[Callable[..., None]]) -> Typer:
    made = Typer(
        help="A debugger for graph optimisation. With no command, it opens the window.",
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": list(_HELP)},
    )
    made.callback()(lambda: None)  # keeps a lone command a subcommand
    for command in commands:
        made.command()(with_shared_options(command))
    return made


app = _app(COMMANDS)


def _with_command(arguments: list[str]) -> list[str]:
    names = [command.__name__ for command in COMMANDS]
    first = arguments[0] if arguments else ""
    if first == "--version":
        from importlib.metadata import version

        print(f"gkviewer {version('gkviewer')}")
        sys.exit(0)
    if first in (*names, *_HELP):
        return arguments
    if first.isalpha() and not Path(first).exists():
        raise GkError(no_such("command or file", first, names))
    # Shared options may stand before the command.
    position = next((number for number, argument in enumerate(arguments) if argument in names), None)
    if position is None or not first.startswith("-"):
        return ["view", *arguments]
    return [arguments[position], *arguments[:position], *arguments[position + 1 :]]


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        given = _with_command(list(sys.argv[1:] if arguments is None else arguments))
        # Typer takes 30 ms to read each command's options, so it gets only the one that is called.
        called = [command for command in COMMANDS if command.__name__ == given[0]]
        (_app(called) if called else app)(given, prog_name="gkviewer")
    except GkError as error:
        print(f"gkviewer: {one_line(str(error), 2000)}", file=sys.stderr)
        sys.exit(2)
