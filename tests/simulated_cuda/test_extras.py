"""Each CUDA extra has all that a run and an exported file need, and no library that they do not."""

import json
from pathlib import Path

import numpy as np
import pytest

from gkviewer.export.registry import ExportRequest, export
from gkviewer.workspace.workspace import Workspace
from tests.support import assert_results, run, trace_of

pytestmark = pytest.mark.thorough

WHAT_A_RUN_USES = """
import json, pathlib
from gkviewer.selftest.diagnosis import check_device
from gkviewer.backends.cuda import nvrtc
assert check_device("gpu").ok
mapped = {line.split(maxsplit=5)[-1] for line in pathlib.Path("/proc/self/maps").read_text().splitlines()}
libraries = [path for path in mapped if pathlib.Path(path).name.startswith(("libcublas", "libnvrtc"))]
print(json.dumps([*libraries, nvrtc.header_folder()]))
"""
SIXTEEN_BITS = """
half: f16[4, 8] = Input()
brain: bf16[4, 8] = Input()
Output(Neg(half), Neg(brain))"""


def test_a_run_needs_no_toolkit_but_the_extras(environment):
    done = environment.run("-c", WHAT_A_RUN_USES)
    assert done.returncode == 0, done.stderr
    paths = [Path(path) for path in json.loads(done.stdout)]
    assert {"libcublas", "libnvrtc", "include"} <= {path.name.partition(".")[0] for path in paths}
    assert all(path.is_relative_to(environment.folder.resolve()) for path in paths)


def test_no_other_part_of_the_toolkit_is_installed(environment):
    wheels = [path.name.partition("-")[0] for path in environment.site_packages.glob("nvidia_*.dist-info")]
    names = {wheel.removesuffix("_cu12") for wheel in wheels}
    assert names == {"nvidia_cublas", "nvidia_cuda_nvrtc", "nvidia_cuda_runtime"}


def assert_exported_file_runs(environment, folder):
    trace = trace_of(SIXTEEN_BITS)
    export(ExportRequest(Workspace(trace, "model"), folder / "kernels.py", len(trace.steps), False))
    done = environment.run(folder / "kernels.py", "--output", folder / "results.npz", "--repeats", 1)
    assert done.returncode == 0, done.stderr
    with np.load(folder / "results.npz") as results:
        assert_results(dict(results), run(trace.graph_at()), rtol=0, atol=0)


def test_an_exported_file_finds_the_headers_of_16_bit_floats(environment, tmp_path):
    assert_exported_file_runs(environment, tmp_path)


def test_it_finds_them_where_packages_lie_in_dist_packages_as_on_debian(spare_environment, tmp_path):
    """There CuPy does not know the root of the toolkit."""
    site_packages = spare_environment.site_packages
    site_packages.symlink_to(site_packages.rename(site_packages.with_name("dist-packages")))
    assert_exported_file_runs(spare_environment, tmp_path)
