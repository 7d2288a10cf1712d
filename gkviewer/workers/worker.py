"""A process that does slow or risky work, one job at a time, so that Cancel can kill it and a crash costs a message.

It is a plain subprocess, since multiprocessing would import the script that called `gkviewer.show` again.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from gkviewer.support.gc import collector_paused, kept_from_collector
from gkviewer.support.logs import is_verbose
from gkviewer.workers.job import Job, TraceJob

Outcome = Literal["report", "result", "error"]
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Request:
    """A job, and who is waiting for it."""

    job: Job[Any]
    owner: object
    """Its newer request takes this one's place."""
    listener: Callable[["Request", Outcome, Any], None]
    """Called on the worker's thread."""


class Worker:
    """The near end of one process, with a thread that sends it jobs in turn and passes its answers on.

    The process starts when it is first needed, and again after it has been killed or has crashed.
    """

    def __init__(self, preload: Sequence[str] = ()) -> None:
        """`preload` names the modules that a process imports while it waits for its first job."""
        self._preload = list(preload)
        self._changed = threading.Condition()
        self._process: subprocess.Popen[bytes] | None = None
        self._thread: threading.Thread | None = None
        self._waiting: list[Request] = []
        self._running: Request | None = None
        self._sent_trace: object = None
        """The trace that the process has."""
        self._prestarted: Job[Any] | None = None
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
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, **_detached()
                )

    def prestart(self, job: Job[Any]) -> None:
        """Begins the first job before anyone listens. Its answers wait until an equal job is submitted."""
        self.start()
        self._prestarted = job
        with suppress(OSError):
            self._send(job)

    def submit(self, request: Request) -> None:
        """Queues the request, in place of any that its owner has waiting."""
        with self._changed:
            self.withdraw(request.owner)
            self._waiting.append(request)
            if self._thread is None and not self._closed:
                self._thread = threading.Thread(target=self._serve, name="gkviewer worker", daemon=True)
                self._thread.start()
            self._changed.notify()

    def withdraw(self, owner: object) -> None:
        """Drops the request that this owner has waiting."""
        with self._changed:
            self._waiting = [request for request in self._waiting if request.owner is not owner]

    def interrupt(self, owner: object, sparing: Request | None = None) -> None:
        """Kills the running job if it is this owner's, unless it is `sparing`."""
        with self._changed:
            if self._running and self._running.owner is owner and self._running is not sparing:
                self._kill_running()

    def retire(self) -> None:
        """Ends the process if it is idle, so that the next job gets a fresh one."""
        with self._changed:
            if self._running is None:
                self._discard_process()

    def forget_trace(self) -> None:
        """Drops every job about a trace, and frees the memory of the process's copy."""
        with self._changed:
            self._waiting = [request for request in self._waiting if not isinstance(request.job, TraceJob)]
            if self._running and isinstance(self._running.job, TraceJob):
                self._kill_running()
            self.retire()

    def cancel_all(self) -> None:
        with self._changed:
            self._waiting = []
            self._kill_running()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self.cancel_all()
            self._changed.notify()
        if self._thread:
            self._thread.join()
        self._discard_process()

    def _kill_running(self) -> None:
        if self._running and self._process:
            self._killed = True
            _kill(self._process)

    def _discard_process(self) -> int | None:
        """Returns its exit status."""
        process = self._process
        self._process = None
        self._sent_trace = None
        self._prestarted = None
        if process is None:
            return None
        _kill(process)
        with suppress(OSError), process:  # which closes its pipes
            pass
        return process.wait()

    def _serve(self) -> None:
        while request := self._next_request():
            outcome, value = self._exchange(request)
            with self._changed:
                self._running = None
                was_killed = self._killed
                if was_killed or outcome is None:
                    outcome = "error"
                    value = _exit_message(self._discard_process())
            _log.debug("%s: %s", type(request.job).__name__, "cancelled" if was_killed else outcome)
            if not was_killed:
                request.listener(request, outcome, value)
            del request, value  # they may hold a large graph, which an idle thread must not keep alive

    def _next_request(self) -> Request | None:
        """Waits for one, and has a process ready for it. None once the worker is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            if self._closed:
                return None
            self._running = self._waiting.pop(0)
            self._killed = False
            if self._prestarted not in (None, self._running.job):
                self._discard_process()
            self.start()
            return self._running

    def _send(self, job: Job[Any]) -> None:
        assert self._process and self._process.stdin
        if isinstance(job, TraceJob):
            if job.trace is self._sent_trace:
                job = replace(job, trace=None)  # type: ignore[arg-type]  # the far end puts its copy back
            else:
                self._sent_trace = job.trace
        with collector_paused():
            message = pickle.dumps((job, is_verbose()), pickle.HIGHEST_PROTOCOL)
        pickle.dump(message, self._process.stdin, pickle.HIGHEST_PROTOCOL)
        self._process.stdin.flush()

    def _exchange(self, request: Request) -> tuple[Outcome | None, Any]:
        """Sends the job, passes its reports on, and returns how it ended. None means that the process has gone."""
        assert self._process and self._process.stdout
        _log.debug("%s: started in process %d", type(request.job).__name__, self._process.pid)
        try:
            if self._prestarted is None:
                self._send(request.job)
            self._prestarted = None
            while True:
                message = pickle.load(self._process.stdout)
                with kept_from_collector():
                    outcome, value = pickle.loads(message)
                    if outcome != "report":
                        return outcome, value
                    request.listener(request, outcome, value)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None, None


def internal_error(error: Exception) -> str:
    traceback.print_exception(error)
    return f"An internal error, which is worth reporting: {type(error).__name__}: {error}"


def _detached() -> dict[str, Any]:
    """Popen's options for a process that Ctrl+C does not reach. On Windows, it opens no console either."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    return {"start_new_session": True}


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """Kills the process, and the compilers that it has started."""
    if process.returncode is None:
        with suppress(OSError):
            if sys.platform == "win32":
                whole_tree = ["taskkill", "/F", "/T", "/PID", str(process.pid)]
                subprocess.run(whole_tree, capture_output=True, check=False, **_detached())
            else:
                os.killpg(process.pid, signal.SIGKILL)
    process.kill()


def _exit_message(status: int | None) -> str:
    if sys.platform != "win32" and status == -signal.SIGKILL:
        return "The worker process was killed, most likely for want of memory. The next job starts a new one."
    cause = signal.strsignal(-status) if status and status < 0 else f"status {status}"
    return f"The worker process stopped ({cause}). The next job starts a new one."
