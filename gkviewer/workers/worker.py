"""A process that does slow or risky work, one job at a time, so that Cancel can kill it and a crash costs a message.

It is a plain subprocess, since multiprocessing would import the script that called `gkviewer.show` again.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gkviewer.support.gc import collector_paused, kept_from_collector

Outcome = Literal["report", "result", "error"]


@dataclass(eq=False)
class Job:
    function: str
    """As "module:name". It is called with `arguments`, after a function that reports back."""
    arguments: tuple[Any, ...]
    listener: Callable[["Job", Outcome, Any], None]
    """Called on the worker's thread."""


@dataclass(eq=False)
class CachedArgument:
    """A large argument, which must not change. A process that has it from its last job is not sent it again."""

    value: Any


class Worker:
    def __init__(self, preload: Sequence[str] = ()) -> None:
        self._preload = list(preload)
        self._changed = threading.Condition()
        self._process: subprocess.Popen[bytes] | None = None
        self._thread: threading.Thread | None = None
        self._waiting: Job | None = None
        self._running: Job | None = None
        self._cached: CachedArgument | None = None
        self._anticipated: tuple[str, tuple[Any, ...]] | None = None
        self._killed = False
        self._closed = False

    def start(self) -> None:
        """Starts the process ahead of its first job."""
        with self._changed:
            if self._process is None and not self._closed:
                # -P keeps the working folder off the path, where a file beside a model could stand in for a module.
                command = [sys.executable, "-P", "-m", "gkviewer.workers.main", ",".join(self._preload)]
                paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
                environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
                self._process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, **_apart()
                )

    def prestart(self, function: str, *arguments: Any) -> None:
        """Begins the first job before anyone listens. Its answers wait until the same job is submitted."""
        self.start()
        self._anticipated = function, arguments
        with suppress(OSError):
            self._send(function, [*arguments])

    def submit(self, job: Job) -> None:
        """Runs the job next, in place of any that was waiting."""
        with self._changed:
            self._waiting = job
            if self._thread is None and not self._closed:
                self._thread = threading.Thread(target=self._serve, name="gkviewer worker", daemon=True)
                self._thread.start()
            self._changed.notify()

    def interrupt(self, sparing: Job | None = None) -> None:
        """Kills the job that is running, unless it is `sparing`."""
        with self._changed:
            if self._running not in (None, sparing) and self._process:
                self._killed = True
                _kill(self._process)

    def retire(self) -> None:
        """Ends the process if it is idle, so that the next job gets a fresh one."""
        with self._changed:
            if self._running is None:
                self._discard_process()

    def cancel(self) -> None:
        with self._changed:
            self._waiting = None
            self.interrupt()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self.cancel()
            self._changed.notify()
        if self._thread:
            self._thread.join()
        self._discard_process()

    def _discard_process(self) -> int | None:
        process = self._process
        self._process = None
        self._cached = None
        self._anticipated = None
        if process is None:
            return None
        _kill(process)
        with suppress(OSError), process:
            pass
        return process.wait()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if self._closed or self._waiting is None:
                    return
                job = self._running = self._waiting
                self._waiting = None
                self._killed = False
                if self._anticipated not in (None, (job.function, job.arguments)):
                    self._discard_process()
                self.start()
            outcome, value = self._converse(job)
            with self._changed:
                self._running, killed = None, self._killed
                if killed or outcome is None:
                    outcome = "error"
                    value = _exit_message(self._discard_process())
            if not killed:
                job.listener(job, outcome, value)
            del job, value  # they may hold a large graph, which an idle thread must not keep alive

    def _send(self, function: str, arguments: list[Any]) -> None:
        assert self._process and self._process.stdin
        with collector_paused():
            message = pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL)
        pickle.dump(message, self._process.stdin, pickle.HIGHEST_PROTOCOL)
        self._process.stdin.flush()

    def _converse(self, job: Job) -> tuple[Outcome | None, Any]:
        assert self._process and self._process.stdout
        arguments = [
            CachedArgument(None) if isinstance(each, CachedArgument) and each is self._cached else each
            for each in job.arguments
        ]
        self._cached = next((each for each in job.arguments if isinstance(each, CachedArgument)), self._cached)
        try:
            if self._anticipated is None:
                self._send(job.function, arguments)
            self._anticipated = None
            while True:
                message = pickle.load(self._process.stdout)
                with kept_from_collector():
                    outcome, value = pickle.loads(message)
                    if outcome != "report":
                        return outcome, value
                    job.listener(job, outcome, value)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None, None


def internal_error(error: Exception) -> str:
    traceback.print_exception(error)
    return f"An internal error, which is worth reporting: {type(error).__name__}: {error}"


def _apart() -> dict[str, Any]:
    """Out of reach of the terminal's Ctrl+C. On Windows, neither it nor its compilers open a console."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    return {"start_new_session": True}


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """With the compilers that it has started."""
    if process.returncode is None:
        with suppress(OSError):
            if sys.platform == "win32":
                whole_tree = ["taskkill", "/F", "/T", "/PID", str(process.pid)]
                subprocess.run(whole_tree, capture_output=True, check=False, **_apart())
            else:
                os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def _exit_message(status: int | None) -> str:
    if sys.platform != "win32" and status == -signal.SIGKILL:
        return "The worker process was killed, most likely for want of memory. The next job starts a new one."
    cause = signal.strsignal(-status) if status and status < 0 else f"status {status}"
    return f"The worker process stopped ({cause}). The next job starts a new one."
