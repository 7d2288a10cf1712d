import os
import queue
import time
from dataclasses import dataclass

import pytest

from gkviewer.support.errors import GkError
from gkviewer.workers.job import Job, TraceJob
from gkviewer.workers.worker import Request, Worker


@dataclass
class Halve(Job):
    number: int

    def run(self, report):
        print("noise on stdout")
        report("started")
        if self.number % 2:
            raise GkError("it is odd")
        return self.number // 2


class Crash(Job):
    def run(self, report):
        os._exit(7)


class Identify(TraceJob):
    def run(self, report):
        return os.getpid(), id(self.trace), self.trace


class Dawdle(Job):
    def run(self, report):
        report("started")
        time.sleep(600)


class Client:
    """One owner of requests."""

    def __init__(self, worker):
        self.worker = worker
        self.answers = queue.Queue()

    def ask(self, job, count=1):
        self.worker.submit(Request(job, self, lambda request, *answer: self.answers.put(answer)))
        return self.hear(count)

    def hear(self, count):
        return [self.answers.get(timeout=60) for _ in range(count)]


@pytest.fixture
def client():
    yield (made := Client(Worker()))
    made.worker.close()


def test_reports_results_and_errors_come_back(client):
    assert client.ask(Halve(8), count=2) == [("report", "started"), ("result", 4)]
    assert client.ask(Halve(7), count=2)[1] == ("error", "it is odd")


def test_a_crash_costs_a_message_and_the_next_job_works(client):
    ((outcome, message),) = client.ask(Crash())
    assert outcome == "error"
    assert "stopped (status 7)" in message
    assert client.ask(Halve(2), count=2)[1] == ("result", 1)


def test_an_interrupted_job_ends_silently_and_the_next_job_works(client):
    assert client.ask(Dawdle()) == [("report", "started")]
    client.worker.interrupt(client)
    assert client.ask(Halve(2), count=2) == [("report", "started"), ("result", 1)]


def test_those_who_share_a_worker_replace_and_stop_only_their_own_jobs(client):
    second, third = Client(client.worker), Client(client.worker)
    client.ask(Dawdle())
    second.ask(Halve(2), count=0)
    third.ask(Halve(10), count=0)
    second.ask(Halve(4), count=0)
    process = client.worker._process
    client.worker.interrupt(second)
    assert process.poll() is None
    client.worker.interrupt(client)
    assert (second.hear(2)[1], third.hear(2)[1]) == (("result", 2), ("result", 5))
    assert second.answers.empty()


def test_a_file_in_the_working_folder_never_stands_in_for_a_module(client, tmp_path, monkeypatch):
    (tmp_path / "queue.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    assert client.ask(Halve(2), count=2)[1] == ("result", 1)


def test_a_trace_is_sent_once_and_again_to_a_new_process(client):
    first, second = ["a trace"], ["another"]
    assert client.ask(Identify(first)) == client.ask(Identify(first))
    ((_, (process, _, trace)),) = client.ask(Identify(second))
    assert trace == second
    client.worker.forget_trace()
    ((_, (next_process, _, trace)),) = client.ask(Identify(second))
    assert (trace, next_process != process) == (second, True)
