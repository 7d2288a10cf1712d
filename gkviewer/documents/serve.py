"""The far end of a Worker."""

import os
import pickle
import queue
import signal
import sys
import threading
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from gkviewer.collector import collector_paused, kept_from_collector
from gkviewer.documents.worker import Resident, internal_error
from gkviewer.errors import GkError


def _receive(jobs: "queue.Queue[Any]") -> None:
    try:
        while True:
            message = pickle.load(sys.stdin.buffer)
            with kept_from_collector():
                jobs.put(pickle.loads(message))
    finally:
        os._exit(0)  # the window has gone, so whatever is running has nobody to answer


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a library prints must not land among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(outcome: str, value: Any) -> None:
        try:
            # As bytes, which are quick to take from the pipe, so that this process need not wait for their unpickling.
            with collector_paused():
                pickle.dump(pickle.dumps((outcome, value), pickle.HIGHEST_PROTOCOL), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
        except BrokenPipeError:
            os._exit(0)

    for module in filter(None, sys.argv[1].split(",")):
        import_module(module)
    if head_start := sys.argv[2:]:
        resolve_name(head_start[0])(*head_start[1:])
    jobs: queue.Queue[Any] = queue.Queue()
    threading.Thread(target=_receive, args=(jobs,), daemon=True).start()
    resident = None
    while True:
        function, arguments = jobs.get()
        for position, argument in enumerate(arguments):
            if isinstance(argument, Resident):
                arguments[position] = resident = resident if argument.value is None else argument.value
        try:
            send("result", resolve_name(function)(lambda value: send("report", value), *arguments))
        except GkError as error:
            send("error", str(error))
        except Exception as error:
            send("error", internal_error(error))


if __name__ == "__main__":
    main()
