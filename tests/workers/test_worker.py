import os
import queue
import time

import pytest

from gkviewer.support.errors import GkError
from gkviewer.workers.worker import CachedArgument, Job, Worker


def halve(report, number):
    print("noise on stdout")
    report("started")
    if number % 2:
        raise GkError("it is odd")
    return number // 2


def crash(report):
    os._exit(7)


def identify(report, value):
    return id(value), value


def dawdle(report):
    report("started")
    time.sleep(600)


@pytest.fixture
def ask():
    worker, answers = Worker(), queue.Queue()

    def ask(function, *arguments, count=1):
        worker.submit(
            Job(f"tests.workers.test_worker:{function.__name__}", arguments, lambda job, *answer: answers.put(answer))
        )
        return [answers.get(timeout=60) for _ in range(count)]

    ask.worker = worker
    yield ask
    worker.close()


def test_reports_results_and_errors_come_back(ask):
    assert ask(halve, 8, count=2) == [("report", "started"), ("result", 4)]
    assert ask(halve, 7, count=2)[1] == ("error", "it is odd")


def test_a_crash_costs_a_message_and_the_next_job_works(ask):
    ((outcome, message),) = ask(crash)
    assert outcome == "error"
    assert "stopped (status 7)" in message
    assert ask(halve, 2, count=2)[1] == ("result", 1)


def test_cancel_ends_a_job_silently_and_the_next_job_works(ask):
    assert ask(dawdle) == [("report", "started")]
    ask.worker.cancel()
    assert ask(halve, 2, count=2) == [("report", "started"), ("result", 1)]


def test_a_file_in_the_working_folder_never_stands_in_for_a_module(ask, tmp_path, monkeypatch):
    (tmp_path / "queue.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    assert ask(halve, 2, count=2)[1] == ("result", 1)


def test_a_resident_argument_is_sent_once_and_again_to_a_new_process(ask):
    first, second = CachedArgument([1]), CachedArgument([2])
    assert ask(identify, first) == ask(identify, first)
    assert ask(identify, second)[0][1][1] == [2]
    ask(crash)
    assert ask(identify, second)[0][1][1] == [2]
