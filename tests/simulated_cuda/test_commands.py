"""The tests that need a GPU, and the commands that use one, on the real CuPy of each extra."""

import json
from xml.etree import ElementTree

import pytest

from tests.simulated_cuda import settings
from tests.support import model

pytestmark = pytest.mark.thorough
LARGE_FOLDERS = ("codegen", "comparison", "gui", "ops")
MODEL = model("mlp_train_adam")


def gkviewer(environment, *arguments, variables=None):
    return environment.run("-m", "gkviewer", *arguments, variables=variables)


@pytest.mark.parametrize("folder", [*LARGE_FOLDERS, "others"])
def test_the_tests_that_need_a_gpu_pass(environment, folder, tmp_path):
    """In parts, so that parallel workers can share them."""
    if folder == "others":
        paths = ["tests", *(f"--ignore=tests/{name}" for name in LARGE_FOLDERS)]
    else:
        paths = [f"tests/{folder}"]
    report = tmp_path / "report.xml"
    options = ["--quiet", f"--basetemp={tmp_path / 'inner'}", f"--junit-xml={report}", "-p", "no:cacheprovider"]
    done = environment.run("-m", "pytest", *paths, "-m", "(gpu or simulated_driver) and not thorough", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = ElementTree.parse(report).find("testsuite").attrib
    assert int(counts["tests"]) > int(counts["skipped"])


def test_compare_runs_a_training_step_on_the_gpu(environment):
    done = gkviewer(environment, "compare", MODEL, "--device", "gpu", "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["device"] == "gpu"
    assert report["verdict"] in ("identical", "rounding")
    assert report["after"]["kernels"] < report["before"]["kernels"]
    assert report["after"]["time_us"] > 0


def test_each_command_says_why_the_gpu_cannot_be_used(environment, tmp_path):
    hidden = {"CUDA_VISIBLE_DEVICES": "", "COLUMNS": "300"}
    run = ["run", model("adam_single"), "--output", tmp_path / "results.npz"]
    named = gkviewer(environment, *run, "--device", "gpu", variables=hidden)
    assert named.returncode == 2
    assert "CUDA_VISIBLE_DEVICES is empty" in named.stderr
    auto = gkviewer(environment, *run, variables=hidden)
    assert "CUDA_VISIBLE_DEVICES is empty" in auto.stdout
    assert "Ran on cpu" in auto.stdout
    doctor = gkviewer(environment, "doctor", variables=hidden)
    assert "CUDA_VISIBLE_DEVICES is empty" in doctor.stdout
    assert "unset it" in doctor.stdout


def test_a_graph_that_is_larger_than_the_card(environment, tmp_path):
    path = tmp_path / "large.gk"
    path.write_text("x: f32[16777216] = Input()\nOutput(Neg(x))\n")
    run = ["run", path, "--device", "gpu", "--output", tmp_path / "results.npz"]
    done = gkviewer(environment, *run, variables={settings.MEMORY_MIB: "100"})
    assert done.returncode == 2
    assert "the GPU is out of memory" in done.stderr
