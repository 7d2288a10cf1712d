"""A GPU that cannot work is found out as it opens: `auto` goes on without it, and the cause and remedy are given."""

import ctypes.util
import json

import pytest

from tests.simulated_cuda import settings

pytestmark = pytest.mark.thorough
on_cuda12 = pytest.mark.parametrize("environment", ["cuda12"], indirect=True)
on_cuda13 = pytest.mark.parametrize("environment", ["cuda13"], indirect=True)


def first_run(environment, variables=None):
    done = environment.run("-m", "tests.simulated_cuda.first_run", variables=variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_refused(told, cause, remedy):
    doctor = told["doctor"]
    assert not doctor["ok"]
    assert cause in doctor["detail"]
    assert remedy in doctor["remedy"]
    explanation = f"gpu device cannot be used: {doctor['detail']}; {doctor['remedy']}"
    assert told["error"] == f"the {explanation}"
    assert told["auto"]["device"] == "cpu"
    assert told["auto"]["verdict"] == "identical"
    assert f"The {explanation}." in told["auto"]["notes"]


def assert_works(told):
    assert told["error"] is None
    assert told["auto"]["device"] == "gpu"
    assert told["doctor"] == {"name": "device gpu", "ok": True, "detail": "Simulated GPU", "remedy": ""}


def wheel_of(environment, component):
    """The name of NVIDIA's wheel, which has a suffix for CUDA 12 only."""
    return f"nvidia-{component}-cu12" if environment.extra == "cuda12" else f"nvidia-{component}"


@pytest.mark.parametrize(
    ("environment", "capability", "driver"),
    [("cuda12", "50", "12000"), ("cuda12", "120", "13000"), ("cuda13", "75", "13000"), ("cuda13", "120", "14000")],
    indirect=["environment"],
)
def test_old_and_new_cards_and_drivers_that_fit_are_taken(environment, capability, driver):
    assert_works(first_run(environment, {settings.CAPABILITY: capability, settings.DRIVER_VERSION: driver}))


@pytest.mark.parametrize(
    ("variable", "value", "cause", "remedy"),
    [
        (settings.CAPABILITY, "37", "(sm_37) is too old for NVRTC", "--device cpu"),
        (settings.CAPABILITY, "990", "(sm_990) is too new for NVRTC", "the newest NVRTC"),
        (settings.DRIVER_VERSION, "11080", "the driver is for CUDA 11.8", "update it"),
        (settings.INIT_STATUS, "803", "kernel module are of different versions", "restart the machine"),
        (settings.INIT_STATUS, "999", "CUDA cannot start (cudaErrorUnknown", "nvidia-smi"),
        ("CUDA_VISIBLE_DEVICES", "", "CUDA_VISIBLE_DEVICES is empty", "unset it"),
        ("CUDA_VISIBLE_DEVICES", "3", "CUDA_VISIBLE_DEVICES is '3'", "unset it"),
        (settings.CONTEXT_STATUS, "2", "the GPU has no free memory", "end what is using it"),
        (settings.CONTEXT_STATUS, "46", "another process has the GPU to itself", "end what is using it"),
        (settings.MEMORY_MIB, "20", "has only 21 MB free", "end what is using it"),
        (settings.MODULE_STATUS, "200", "cannot load what NVRTC", "update the driver"),
        (settings.CUBLAS_STATUS, "1", "cublasCreate_v2 failed with cuBLAS status 1 (NOT_INITIALIZED)", "install"),
        (settings.CUBLAS_STATUS, "3", "cuBLAS found too little free memory", "end what is using it"),
    ],
)
def test_a_machine_that_cannot_run_kernels(environment, variable, value, cause, remedy):
    assert_refused(first_run(environment, {variable: value}), cause, remedy)


@on_cuda13
def test_a_card_that_only_cuda_12_supports(environment):
    told = first_run(environment, {settings.CAPABILITY: "70"})
    assert_refused(told, "(sm_70) is too old for NVRTC 13", "its cuda12 extra")


@on_cuda13
def test_cuda_13_wheels_beside_a_cuda_12_driver(environment):
    told = first_run(environment, {settings.DRIVER_VERSION: "12080"})
    assert_refused(told, "CuPy is for CUDA 13, but the driver is for CUDA 12.8", "its cuda12 extra")


@on_cuda12
@pytest.mark.parametrize(("wheel", "library"), [("nvidia-cuda-nvrtc", "NVRTC"), ("nvidia-cublas", "cuBLAS")])
def test_a_cuda_13_library_that_another_package_brought(spare_environment, wheel, library):
    spare_environment.pip("install", "--no-deps", f"{wheel}==13.*")
    told = first_run(spare_environment, {settings.DRIVER_VERSION: "12080"})
    assert_refused(told, f"{library} is for CUDA 13, but the driver is for CUDA 12.8", "in a new environment")


@on_cuda12
def test_both_builds_of_cupy(spare_environment):
    spare_environment.pip("install", "--no-deps", "cupy-cuda13x")
    cause = "cupy-cuda12x and cupy-cuda13x are installed over each other"
    assert_refused(first_run(spare_environment), cause, "pip uninstall cupy-cuda12x cupy-cuda13x")


def test_without_cupy_the_extra_that_fits_the_driver_is_named(spare_environment):
    extra = spare_environment.extra
    spare_environment.pip("uninstall", f"cupy-{extra}x")
    assert_refused(first_run(spare_environment), "CuPy is not installed", f"its {extra} extra")


@pytest.mark.parametrize(("component", "library"), [("cublas", "cuBLAS"), ("cuda-nvrtc", "NVRTC")])
def test_a_missing_library(spare_environment, component, library):
    if ctypes.util.find_library(library.lower()):
        pytest.skip(f"the system's own {library} would be found")
    spare_environment.pip("uninstall", wheel_of(spare_environment, component))
    assert_refused(first_run(spare_environment), f"{library} is not installed", f"its {spare_environment.extra} extra")


def test_a_missing_header_is_noticed_though_the_kernels_are_cached(environment, spare_environment):
    assert_works(first_run(environment))
    next(spare_environment.site_packages.glob("nvidia/*/include/cuda_fp16.h")).unlink()
    assert_refused(first_run(spare_environment), "cuda_fp16.h", f"its {environment.extra} extra")


def test_headers_that_nvrtc_cannot_compile(spare_environment, tmp_path):
    header = next(spare_environment.site_packages.glob("nvidia/*/include/cuda_bf16.h"))
    header.unlink()  # it is a hard link to the original
    header.write_text("#error for another compiler\n")
    told = first_run(spare_environment, {"GKVIEWER_CACHE": str(tmp_path)})
    assert_refused(told, f"cannot compile with the headers in {header.parent}", "in a new environment")


def test_a_fault_names_its_kernel_and_auto_then_goes_on_without_the_gpu(environment):
    told = first_run(environment, {settings.KERNELS_FAULT: "1"})
    assert "error in the kernel flipped: cudaErrorIllegalAddress" in told["error"]
    assert told["auto"]["device"] == "cpu"
    assert "refuses all work since a fault" in told["auto"]["notes"][0]
    assert told["doctor"]["remedy"] == "start Python again"
