"""A process in which another project's library runs, so that a crash there costs only a message.

It is a plain subprocess, since multiprocessing would import the user's script again.
"""

import os
import pickle
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from inspect import isgenerator
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from gkviewer.support.errors import GkError
from gkviewer.support.logs import is_verbose
from gkviewer.support.streams import take_standard_streams
from gkviewer.support.text import one_line

P = ParamSpec("P")
T = TypeVar("T")


def install_hint(package: str) -> str:
    """The command that installs a package, or nothing if it is installed."""
    return "" if find_spec(package) else f"{sys.executable} -m pip install {package}"


class Child:
    """Calls functions in a process of its own. That starts at the first call, and again after it has crashed."""

    def __init__(self, library: str) -> None:
        """`library` is the name that its failures are reported under."""
        self._library = library
        self._process: subprocess.Popen[bytes] | None = None
        self._stop: Callable[[], object] = lambda: None

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Whatever the function raises becomes a GkError."""
        return self.begin(function, *args, **kwargs)()

    def stream(self, function: Callable[P, Iterator[T]], *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        """As `call`, for a generator. The process works on the next item while the caller has this one."""
        yield from self._receive(self._send((function, args, kwargs)))

    def begin(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Callable[[], T]:
        """Starts a call, and returns what waits for its result. That must be called before the next is begun."""
        process = self._send((function, args, kwargs))

        def wait() -> T:
            (result,) = self._receive(process)
            return result  # type: ignore[no-any-return]

        return wait

    def close(self) -> None:
        self._stop()
        self._process = None

    def _send(self, request: object) -> "subprocess.Popen[bytes]":
        process = self._process or self._start()
        assert process.stdin
        with self._talking_to(process):
            pickle.dump(request, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
        return process

    def _receive(self, process: "subprocess.Popen[bytes]") -> Iterator[Any]:
        assert process.stdout
        with self._talking_to(process):
            while (answer := pickle.load(process.stdout))[0] == "item":
                yield answer[1]
        outcome, message = answer
        if outcome != "done":
            raise GkError(message if outcome == "refused" else f"{self._library} failed: {message}")

    @contextmanager
    def _talking_to(self, process: "subprocess.Popen[bytes]") -> Iterator[None]:
        """Ends the process if an exchange with it breaks off."""
        try:
            yield
        except (OSError, EOFError, pickle.UnpicklingError):
            status = process.wait()
            self.close()
            cause = signal.strsignal(-status) if status < 0 else f"status {status}"
            raise GkError(f"{self._library} crashed ({cause})") from None
        except BaseException:  # its remaining answers would be taken for the next call's
            self.close()
            raise

    def _start(self) -> "subprocess.Popen[bytes]":
        # -P keeps the working folder off the path, where a file beside a model could stand in for a module.
        paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if is_verbose() else subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        )
        self._stop = weakref.finalize(self, _end, self._process)
        return self._process


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    with suppress(OSError), process:  # which closes its pipes, and waits
        pass


def _replies(function: Callable[..., Any], args: Any, kwargs: Any) -> Iterator[tuple[str, Any]]:
    try:
        result = function(*args, **kwargs)
        for item in result if isgenerator(result) else [result]:
            yield "item", item
    except GkError as error:
        yield "refused", str(error)
    except Exception as error:
        while isinstance(error.__cause__, Exception):
            error = error.__cause__
        yield "failed", one_line(" ".join(str(error).split()) or type(error).__name__, 600)
    else:
        yield "done", None


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, answers = take_standard_streams()
    with suppress(EOFError, BrokenPipeError):
        while True:
            for reply in _replies(*pickle.load(requests)):
                pickle.dump(reply, answers, pickle.HIGHEST_PROTOCOL)
                answers.flush()


if __name__ == "__main__":
    _serve()
