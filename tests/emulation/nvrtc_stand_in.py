"""`cupy.cuda.nvrtc`, on the real NVRTC. It remembers each cubin's source, which is what the emulation runs."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

SOURCES = {}
OPTIONS = {}


class NVRTCError(RuntimeError):
    pass


@dataclass
class Program:
    source: str
    name: str
    log: str = ""
    cubin: bytes = b""


def cuda_path():
    from cuda.pathfinder import find_nvidia_header_directory

    return str(Path(find_nvidia_header_directory("cudart")).parent)


@cache
def _compiled(source, name, options):
    from cuda.bindings import nvrtc

    def fetched(size_of, fetch):
        content = bytearray(size_of(program)[1])
        fetch(program, content)
        return bytes(content)

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), name.encode(), 0, [], [])
    (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    log = fetched(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)[:-1].decode()
    cubin = b"" if failed else fetched(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    nvrtc.nvrtcDestroyProgram(program)
    return log, cubin


def createProgram(src, name, headers, include_names):
    assert len(headers) == len(include_names) == 0
    return Program(src, name)


def compileProgram(prog, options):
    prog.log, prog.cubin = _compiled(prog.source, prog.name, tuple(options))
    if not prog.cubin:
        raise NVRTCError("NVRTC_ERROR_COMPILATION (6)")
    SOURCES[prog.cubin], OPTIONS[prog.source] = prog.source, list(options)


def getCUBIN(prog):
    return prog.cubin


def getProgramLog(prog):
    return prog.log


def destroyProgram(prog):
    prog.log = prog.cubin = None
