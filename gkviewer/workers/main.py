"""The main program of a worker process: it reads pickled jobs from standard input, and writes their answers back."""

import os
import pickle
import queue
import signal
import sys
import threading
from dataclasses import replace
from importlib import import_module
from typing import Any, BinaryIO

from gkviewer.support.errors import GkError
from gkviewer.support.gc import collector_paused, kept_from_collector
from gkviewer.support.logs import log_to_stderr
from gkviewer.support.streams import take_standard_streams
from gkviewer.workers.job import TraceJob
from gkviewer.workers.worker import internal_error


def _receive(jobs: "queue.Queue[Any]", requests: BinaryIO) -> None:
    try:
        while True:
            message = pickle.load(requests)
            with kept_from_collector():
                jobs.put(pickle.loads(message))
    finally:
        os._exit(0)  # the window has gone, so whatever is running has nobody to answer


def _deliver(outbox: "queue.Queue[bytes]", answers: BinaryIO) -> None:
    """Writes answers on a thread of its own, so that a job need not wait while the window takes in its last report."""
    try:
        while True:
            pickle.dump(outbox.get(), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
    finally:
        os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, answers = take_standard_streams()
    outbox: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_deliver, args=(outbox, answers), daemon=True).start()

    def send(outcome: str, value: Any) -> None:
        with collector_paused():
            outbox.put(pickle.dumps((outcome, value), pickle.HIGHEST_PROTOCOL))

    with kept_from_collector():
        for module in filter(None, sys.argv[1].split(",")):
            import_module(module)
    jobs: queue.Queue[Any] = queue.Queue()
    threading.Thread(target=_receive, args=(jobs, requests), daemon=True).start()
    last_trace = None
    while True:
        job, is_verbose = jobs.get()
        if is_verbose:
            log_to_stderr()
        if isinstance(job, TraceJob):
            last_trace = job.trace or last_trace  # it is left out if it is the same again
            assert last_trace
            job = replace(job, trace=last_trace)
        try:
            send("result", job.run(lambda value: send("report", value)))
        except GkError as error:
            send("error", str(error))
        except Exception as error:
            send("error", internal_error(error))


if __name__ == "__main__":
    main()
