"""Compiling CUDA source to a cached cubin. It needs NVRTC, but no driver.

CuPy could compile too, but it always adds -ftz=true, which flushes the tiny values that an optimiser's
second moment is full of, and so changes results.
"""

import os
from pathlib import Path
from typing import Any

from gkviewer.runtime.cache import cache_entry, is_whole, seal, writing
from gkviewer.support.errors import GkError

# No FMA contraction: a multiplication must round alike everywhere, or x - max(x) could be negative at the maximum.
OPTIONS = ["--std=c++17", "--fmad=false"]
_HEADERS = ("cuda_fp16.h", "cuda_bf16.h")


class CompileError(GkError):
    """NVRTC rejected a kernel."""

    def __init__(self, architecture: str, log: str) -> None:
        super().__init__(f"NVRTC could not compile a kernel for {architecture}: {log}")
        self.log = log


def version() -> tuple[int, int]:
    from cuda.bindings import nvrtc

    major, minor = _checked(nvrtc.nvrtcVersion())
    return major, minor


def supported_capabilities() -> list[int]:
    """The compute capabilities that this NVRTC compiles for, as 90 for 9.0."""
    from cuda.bindings import nvrtc

    (capabilities,) = _checked(nvrtc.nvrtcGetSupportedArchs())
    return list(capabilities)


def header_folder() -> str | None:
    """Where the headers of the 16-bit floats are, if they are installed."""
    from cuda.pathfinder import find_nvidia_header_directory

    folder: str | None = find_nvidia_header_directory("cudart")
    if folder and all(Path(folder, header).is_file() for header in _HEADERS):
        return folder
    return None


def compiled(source: str, architecture: str) -> Path:
    """The cubin for an architecture such as "sm_90". Its source lies beside it, as .cu."""
    cubin = cache_entry(".cubin", version(), architecture, OPTIONS, source)
    if not is_whole(cubin):
        binary = compile_source(source, architecture)
        for path, content in ((cubin.with_suffix(".cu"), source.encode()), (cubin, binary)):
            with writing(path) as draft:
                draft.write_bytes(content)
        seal(cubin)
    return cubin


def compile_source(source: str, architecture: str) -> bytes:
    """Machine code for "sm_90" and its kin, or PTX for "compute_90"."""
    from cuda.bindings import nvrtc

    options = [f"--gpu-architecture={architecture}", *OPTIONS]
    if "#include" in source and (headers := header_folder()):
        options.append(f"--include-path={headers}")
    (program,) = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [os.fsencode(option) for option in options])
        if status:
            log = _fetched(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            raise CompileError(architecture, log[:-1].decode().strip())
        if architecture.startswith("compute"):
            return _fetched(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        return _fetched(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetched(program: Any, size_of: Any, fetch: Any) -> bytes:
    (size,) = _checked(size_of(program))
    content = bytearray(size)
    _checked(fetch(program, content))
    return bytes(content)


def _checked(answer: tuple[Any, ...]) -> tuple[Any, ...]:
    if answer[0]:
        raise GkError(f"NVRTC failed with {answer[0].name}")
    return answer[1:]
