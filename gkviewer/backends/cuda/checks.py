"""The steps of opening the GPU. Each raises DeviceUnavailable, with a cause and a remedy, if no run could succeed.

The driver, the card, CuPy, NVRTC, the CUDA headers and cuBLAS are installed apart, and any two may not fit.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from gkviewer.backends.cuda import cublas, nvrtc
from gkviewer.backends.cuda.driver import CudaVersion
from gkviewer.runtime.backend import DeviceUnavailable
from gkviewer.support.errors import GkError
from gkviewer.support.text import byte_size, one_line

_CUPY_BUILDS = ("cupy", "cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x")
_OLDEST_CAPABILITY = {12: 50, 13: 75}
"""For each CUDA that has an extra, the oldest compute capability that it compiles for."""
_LEAST_FREE_BYTES = 2 * cublas.WORKSPACE_BYTES
"""The workspace, and as much again for modules and tensors."""
_LONGEST_QUOTATION = 200

# Values of cudaError_t.
_OUT_OF_MEMORY = 2
_DEVICE_BUSY = 46
_NO_DEVICE = 100
_DRIVER_MISMATCH = 803

_FREE_MEMORY = "end what is using it, which nvidia-smi lists, or choose another GPU with CUDA_VISIBLE_DEVICES"
_PROBE_NAME = "probe"
_PROBE_SOURCE = f"""#include <cuda_fp16.h>
#include <cuda_bf16.h>
extern "C" __global__ void __launch_bounds__(32) {_PROBE_NAME}(const __half* x, __nv_bfloat16* y) {{
  y[0] = (__nv_bfloat16)(float)x[0];
}}
"""


@dataclass(frozen=True)
class Card:
    """The GPU that CuPy works on."""

    name: str
    capability: int
    """Its compute capability, as 90 for 9.0."""
    driver: CudaVersion

    @property
    def architecture(self) -> str:
        return f"sm_{self.capability}"


def import_cupy(driver: CudaVersion) -> Any:
    """CuPy, if there is one build of it, which the driver can run."""
    if driver.major < min(_OLDEST_CAPABILITY):
        raise DeviceUnavailable(f"the driver is for CUDA {driver}", "update it to one for CUDA 12 or later")
    builds = _installed_cupy_builds()
    if len(builds) > 1:
        raise DeviceUnavailable(
            f"{' and '.join(builds)} are installed over each other",
            f"run `pip uninstall {' '.join(builds)}`, then {_install_advice(driver)}",
        )
    try:
        import cupy
    except ImportError as error:
        if error.name == "cupy":
            raise DeviceUnavailable("CuPy is not installed", _install_advice(driver)) from None
        # CuPy wraps the error in a page of advice.
        cause = f"CuPy cannot be loaded ({_quoted(error.__cause__ or error)})"
        raise DeviceUnavailable(cause, _install_advice(driver)) from None
    _require_driver_for("CuPy", CudaVersion.decoded(cupy.cuda.driver.get_build_version()).major, driver)
    return cupy


def find_card(cupy: Any, driver: CudaVersion) -> Card:
    """The current GPU, if it takes work and has memory to spare."""
    runtime = cupy.cuda.runtime
    try:
        if runtime.getDeviceCount() == 0:
            raise _no_card()
        device = cupy.cuda.Device()
        name = runtime.getDeviceProperties(device.id)["name"].decode()
        card = Card(name, int(device.compute_capability), driver)
        free_bytes, total_bytes = runtime.memGetInfo()  # the first call that needs a context
    except RuntimeError as error:
        raise explained(error) from None
    if free_bytes < _LEAST_FREE_BYTES:
        cause = f"the {name} has only {byte_size(free_bytes)} free of {byte_size(total_bytes)}"
        raise DeviceUnavailable(cause, _FREE_MEMORY)
    return card


def require_compiler(cupy: Any, card: Card) -> None:
    """Checks that NVRTC makes kernels that this driver loads on this card. The trial kernel is cached, as any is."""
    advice = _install_advice(card.driver, card.capability)
    try:
        version = CudaVersion(*nvrtc.version())
        capabilities = nvrtc.supported_capabilities()
    except ImportError:
        raise DeviceUnavailable("cuda-bindings is not installed", advice) from None
    except (RuntimeError, OSError, GkError):
        raise DeviceUnavailable("NVRTC is not installed, or cannot be loaded", advice) from None
    _require_driver_for("NVRTC", version.major, card.driver)
    if card.capability not in capabilities:
        raise _unsupported(card, version, min(capabilities))
    if nvrtc.header_folder() is None:
        raise DeviceUnavailable("the CUDA headers cuda_fp16.h and cuda_bf16.h are not installed", advice)
    try:
        cubin = nvrtc.compiled(_PROBE_SOURCE, card.architecture)
    except nvrtc.CompileError as error:
        cause = f"NVRTC {version} cannot compile with the headers in {nvrtc.header_folder()} ({_quoted(error.log)})"
        raise DeviceUnavailable(cause, f"in a new environment, {advice}") from None
    except GkError as error:  # the cache cannot be written, and the message says what to do
        raise DeviceUnavailable(str(error)) from None
    try:
        cupy.RawModule(path=str(cubin)).get_function(_PROBE_NAME)
    except RuntimeError as error:
        cause = f"the driver, for CUDA {card.driver}, cannot load what NVRTC {version} compiles ({_quoted(error)})"
        raise DeviceUnavailable(cause, f"update the driver to one for CUDA {version} or later") from None


def start_cublas(cupy: Any, card: Card, stream: Any) -> cublas.Cublas:
    """cuBLAS, ready to work on `stream`."""
    advice = _install_advice(card.driver, card.capability)
    try:
        library = cublas.load_library()
    except (RuntimeError, OSError):
        raise DeviceUnavailable("cuBLAS is not installed, or cannot be loaded", advice) from None
    _require_driver_for("cuBLAS", cublas.major_version(library), card.driver)
    # Not from CuPy's pool, which would cut it from a large freed block, and could then never give that block back.
    workspace = cupy.cuda.Memory(cublas.WORKSPACE_BYTES)
    try:
        return cublas.Cublas(library, stream.ptr, workspace)
    except cublas.CublasError as error:
        if error.status == cublas.ALLOC_FAILED:
            raise DeviceUnavailable(f"cuBLAS found too little free memory ({error})", _FREE_MEMORY) from None
        remedy = f"check with nvidia-smi that the GPU has free memory; if it has, then in a new environment, {advice}"
        raise DeviceUnavailable(f"cuBLAS cannot start ({error})", remedy) from None


def explained(error: RuntimeError) -> DeviceUnavailable:
    """What a failure of CUDA means when the GPU is being opened."""
    status = getattr(error, "status", None)
    if status == _NO_DEVICE:
        return _no_card()
    if status == _OUT_OF_MEMORY:
        return DeviceUnavailable("the GPU has no free memory", _FREE_MEMORY)
    if status == _DEVICE_BUSY:
        return DeviceUnavailable("another process has the GPU to itself", _FREE_MEMORY)
    if status == _DRIVER_MISMATCH:
        cause = "the driver's library and its kernel module are of different versions"
        return DeviceUnavailable(cause, "restart the machine, as is needed after an update of the driver")
    return DeviceUnavailable(f"CUDA cannot start ({_quoted(error)})", "check the driver and the GPU with nvidia-smi")


def _installed_cupy_builds() -> list[str]:
    builds = []
    for name in _CUPY_BUILDS:
        with suppress(metadata.PackageNotFoundError):
            metadata.distribution(name)
            builds.append(name)
    return builds


def _require_driver_for(library: str, major: int, driver: CudaVersion) -> None:
    """A driver runs every minor version of its own CUDA, and all older ones."""
    if major > driver.major:
        raise DeviceUnavailable(
            f"{library} is for CUDA {major}, but the driver is for CUDA {driver}",
            f"update the driver, or in a new environment, {_install_advice(driver)}",
        )


def _no_card() -> DeviceUnavailable:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return DeviceUnavailable("CUDA found no GPU", "check the driver with nvidia-smi")
    cause = f"CUDA_VISIBLE_DEVICES is {repr(visible) if visible else 'empty'}, which leaves no GPU visible"
    return DeviceUnavailable(cause, "unset it, or set it to a number that `nvidia-smi -L` lists")


def _unsupported(card: Card, version: CudaVersion, oldest: int) -> DeviceUnavailable:
    subject = f"the {card.name} ({card.architecture})"
    if card.capability > oldest:
        remedy = f"in a new environment, which gets the newest NVRTC, {_install_advice(card.driver, card.capability)}"
        return DeviceUnavailable(f"{subject} is too new for NVRTC {version}", remedy)
    if card.capability >= min(_OLDEST_CAPABILITY.values()):
        remedy = f"in a new environment, {_install_advice(card.driver, card.capability)}"
    else:
        remedy = "no CUDA that gkviewer can use supports it, so use --device cpu"
    return DeviceUnavailable(f"{subject} is too old for NVRTC {version}", remedy)


def _install_advice(driver: CudaVersion, capability: int | None = None) -> str:
    """Names the extra that fits the driver, and the card too if that is known."""
    is_old_card = capability is not None and capability < _OLDEST_CAPABILITY[13]
    extra = "cuda12" if driver.major < 13 or is_old_card else "cuda13"
    return f"install gkviewer with its {extra} extra (in a clone, scripts/setup does)"


def _quoted(problem: object) -> str:
    """Another program's message, short enough to stand inside ours."""
    return one_line(" ".join(str(problem).split()), _LONGEST_QUOTATION)
