"""Compare on a GPU, which the window reaches through a worker process."""

import pytest

from gkviewer.backends.registry import open_device
from tests.simulated_cuda import settings


@pytest.fixture
def user(newcomer):
    """A user with one Adam update open."""
    newcomer.open("adam_single")
    return newcomer


@pytest.fixture
def fresh_worker(pool):
    """The next run starts a process with the test's environment variables, and no later test inherits it."""
    pool.device.retire()
    yield
    pool.device.retire()


@pytest.mark.gpu
def test_compare_takes_the_gpu_and_times_its_kernels(user):
    user.control("R")
    assert user.error == ""
    comparison = user.window.runs.comparison
    assert comparison.device == "gpu"
    assert comparison.hardware == open_device("gpu").hardware
    results = user.window.results
    assert results.verdict.text() in ("✓ identical", "≈ rounding")
    assert "on gpu" in results.summary.text()
    times, *_ = results.plots.bars.values()
    assert min(times) > 0
    user.click(results.tabs, results.tabs.tabRect(2).center())
    assert "__global__" in results.kernels.source.toPlainText()


@pytest.mark.simulated_driver
@pytest.mark.usefixtures("fresh_worker")
def test_a_fault_is_one_message_and_the_next_run_has_the_gpu_again(user, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv(settings.KERNELS_FAULT, "1")
        user.control("R")
    assert "the GPU reported an error" in user.error
    user.control("R")
    assert user.error == ""
    assert user.window.runs.comparison.device == "gpu"


@pytest.mark.simulated_driver
@pytest.mark.usefixtures("fresh_worker")
def test_auto_goes_on_without_a_gpu_that_cannot_work_but_a_chosen_gpu_does_not(user, monkeypatch):
    monkeypatch.setenv(settings.CAPABILITY, "37")
    user.control("R")
    comparison = user.window.runs.comparison
    assert comparison.device == "cpu"
    assert "(sm_37) is too old" in comparison.notes[0]
    user.window.commands["device-gpu"].trigger()
    user.control("R")
    assert "(sm_37) is too old" in user.error
