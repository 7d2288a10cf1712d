"""How a command fails: with one message and status 2, whatever the cause, since status 1 means `different`."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

from gkviewer.support.errors import GkError
from gkviewer.support.machine import install_command, missing_libraries
from gkviewer.support.text import one_line

_SHOW_TRACEBACK = "GKVIEWER_TRACEBACK"


class _CheckedStream:
    """A standard stream whose failures are ours to report. Typer and Rich would exit with 1 on a closed pipe."""

    def __init__(self, stream: TextIO, title: str) -> None:
        self._stream = stream
        self._title = title

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._checked():
            return self._stream.write(text)

    def flush(self) -> None:
        with self._checked():
            self._stream.flush()

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python flushes it again on its way out, which would fail again and change the status.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            raise GkError(f"{self._title} cannot be written: {error.strerror or error}") from error


def _checked(stream: TextIO | None, title: str) -> TextIO | None:
    return None if stream is None else cast(TextIO, _CheckedStream(stream, title))


@contextmanager
def reporting_failures() -> Iterator[None]:
    """Ends the process with a message and status 2 if the block raises, or if its output cannot be written."""
    with (
        redirect_stdout(_checked(sys.stdout, "standard output")) as output,
        redirect_stderr(_checked(sys.stderr, "standard error")),
    ):
        try:
            try:
                yield
            finally:
                if output:
                    output.flush()
        except Exception as error:
            with suppress(GkError):  # with no standard error, the status is all that can be said
                if os.environ.get(_SHOW_TRACEBACK):
                    traceback.print_exception(error)
                print(f"gkviewer: {one_line(message_for(error), 2000)}", file=sys.stderr, flush=True)
            sys.exit(2)


@contextmanager
def needing_qt() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        missing = missing_libraries()
        remedy = f"run: {install_command(missing)}" if missing else "run `gkviewer doctor`"
        raise GkError(f"Qt or Graphviz cannot be loaded ({error}); {remedy}") from error


def message_for(error: Exception) -> str:
    if isinstance(error, GkError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    cause = f"{type(error).__name__}: {error}"
    return f"an internal error, which is worth reporting ({_SHOW_TRACEBACK}=1 shows where): {cause}"
