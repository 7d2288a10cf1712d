import signal
import sys
import threading

import pytest
from PySide6.QtCore import Qt

from gkviewer.workers.pool import WorkerPool
from gkviewer.workspace.examples import EXAMPLES
from tests.support import layers_text


@pytest.fixture
def pool():
    return WorkerPool()


def close_and_check(window, pool):
    processes = [worker._process for worker in pool.workers if worker._process]
    window.close()
    assert processes
    assert not [process.pid for process in processes if process.poll() is None]
    assert not [thread for thread in threading.enumerate() if thread.name == "gkviewer worker"]


def test_closing_in_the_middle_of_a_run_leaves_no_process_or_thread(user, pool):
    user.open(EXAMPLES[1].path)
    user.qtbot.mouseClick(user.window.compare_button, Qt.MouseButton.LeftButton)
    user.wait(user.window.status.cancel.isVisible)
    close_and_check(user.window, pool)


def hold_in_mid_trace(user, path):
    """Returns the process that traces, stopped so that it cannot finish."""
    document = user.window.document
    path.write_text(layers_text(700))
    with user.qtbot.waitSignal(document.opened, timeout=60_000):
        user.window.open(path)
    process = document.runners[1]._worker._process
    process.send_signal(signal.SIGSTOP)
    assert not document.is_complete
    return process


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP")
def test_opening_and_closing_in_mid_trace_leave_nothing_running(newcomer, pool, tmp_path):
    tracer = hold_in_mid_trace(newcomer, tmp_path / "first.gk")
    newcomer.open("arith")
    newcomer.wait(lambda: tracer.poll() is not None)
    hold_in_mid_trace(newcomer, tmp_path / "second.gk")
    close_and_check(newcomer.window, pool)
