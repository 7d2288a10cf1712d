import ctypes
import shutil

import numpy as np
import pytest

from gkviewer.backends import registry
from gkviewer.backends.cuda.backend import CudaBackend
from gkviewer.runtime.backend import DeviceUnavailable, silently
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.run import build
from gkviewer.runtime.timing import time_both
from gkviewer.selftest.diagnosis import Diagnosis, check_device
from gkviewer.support.errors import GkError
from tests.support import assert_results, graph_of, run


@pytest.fixture
def no_gpu(monkeypatch):
    def refuse():
        raise DeviceUnavailable("there is no NVIDIA driver")

    monkeypatch.setitem(registry.DEVICES, "gpu", refuse)


def test_auto_falls_back_but_a_named_device_does_not(no_gpu):
    assert registry.open_device("auto").name == "cpu"
    with pytest.raises(GkError, match="the gpu device cannot be used: there is no NVIDIA driver"):
        registry.open_device("gpu")
    with pytest.raises(GkError, match=r"no device 'nmpy'.*numpy"):
        registry.open_device("nmpy")


@pytest.mark.parametrize(
    ("nvidia_smi", "reason"), [(None, ""), ("/usr/bin/nvidia-smi", "cannot be loaded; install the driver again")]
)
def test_a_driver_that_does_not_load_is_mentioned_only_where_one_is_installed(nvidia_smi, reason, monkeypatch):
    def refuse(library):
        raise OSError(f"{library}: no such file")

    monkeypatch.setattr(registry, "DEVICES", {"gpu": lambda: CudaBackend(), "numpy": registry.DEVICES["numpy"]})
    monkeypatch.setattr(ctypes, "CDLL", refuse)
    monkeypatch.setattr(shutil, "which", lambda name: nvidia_smi)
    chosen = registry.open_device("auto")
    said = registry.why_passed_over(chosen)
    assert chosen.name == "numpy"
    assert reason in said
    assert bool(said) == bool(reason)


def test_doctor_gives_a_devices_cause_and_remedy_apart(monkeypatch):
    def refuse():
        raise DeviceUnavailable("cuBLAS: not there; at all", "install it")

    monkeypatch.setitem(registry.DEVICES, "gpu", refuse)
    assert check_device("gpu") == Diagnosis("device gpu", False, "cuBLAS: not there; at all", "install it")


def test_every_run_starts_from_the_same_state(device):
    graph = graph_of("p: f32[2] = Parameter()\nu = Token()\nOutput(UpdateState(u, AssignAdd(p, 1, u)))")
    given = np.float32([1, 2])
    built = build(graph, prepare_feeds(graph, {"p": given}), registry.open_device(device))
    for _ in range(2):
        assert_results(built.run(), {"state/p": [2, 3]})
        built.executable.time(3)
    assert given.tolist() == [1, 2]


def test_a_graph_that_computes_nothing_runs(device):
    graph = graph_of("x: f32[2] = Input()\ny = Reshape(x, shape=[2, 1])\nc = Const([3, 4])\nOutput(y, c)")
    assert_results(run(graph, device, {"x": [1, 2]}), {"out/y": [[1], [2]], "out/c": [3, 4]})


def test_parameters_that_share_a_name_keep_their_own_results():
    graph = graph_of("""
        p: f32[] = Parameter(1, name="w")
        q: f32[] = Parameter(5, name="w")
        u = Token()
        Output(UpdateState(u, AssignAdd(p, 1, u), AssignAdd(q, 1, u)))
    """)
    assert_results(run(graph), {"state/w": 2, "state/w#1": 6})


@pytest.mark.parametrize("source", ["f32[] = Literal()", "token = Input()", "(f32[], f32[]) = Parameter()"])
def test_a_source_that_is_not_a_tensor_is_refused(source):
    with pytest.raises(GkError, match="x is not a tensor"):
        run(graph_of(f"x: {source}\nOutput(x)"))


def test_temporaries_share_memory():
    graph = graph_of(f"x: f32[256] = Input()\nOutput({'Neg(' * 20}x{')' * 20})")
    assert sum(lower(graph).sizes) == 3 * 1024


def test_the_two_sides_strictly_alternate():
    turns = []

    class Clock:
        def __init__(self, microseconds):
            self.microseconds = microseconds

        def time(self, repeats):
            turns.append(self.microseconds)
            return self.microseconds

    before, after = time_both(Clock(10), Clock(5), silently)
    assert (before.median_us, after.median_us) == (10, 5)
    assert turns[2:8] == [10, 5] * 3
