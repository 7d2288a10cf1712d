"""Building CUDA source for the CPU."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from gkviewer.runtime.cache import cache_folder

HERE = Path(__file__).parent
FLAGS = ["-std=c++17", "-shared", "-fPIC", "-fno-strict-aliasing", "-w", f"-I{HERE / 'include'}"]
UNDEFINED = "alignment,bounds,shift,signed-integer-overflow,integer-divide-by-zero,float-cast-overflow,bool"
TRAPS = [f"-fsanitize={UNDEFINED}", "-fsanitize-undefined-trap-on-error"]
"""UBSan. NVRTC assumes that undefined behaviour never happens, and a misaligned access faults on a GPU."""


PRELUDE = '#include "emulation.h"\n#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n'


def _built(source, flags, language, suffix):
    headers = "".join(path.read_text() for path in sorted((HERE / "include").iterdir()))
    digest = hashlib.sha256((headers + source).encode()).hexdigest()[:32]
    path = cache_folder().with_name("emulated") / f"{digest}{suffix}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            Path(folder, "source").write_text(source)
            command = ["g++", *FLAGS, *flags, "-x", language, f"{folder}/source", "-o", f"{folder}/built"]
            done = subprocess.run(command, text=True, capture_output=True, check=False)
            assert done.returncode == 0, done.stderr
            os.replace(f"{folder}/built", path)
    return path


def _library(source, flags, mode=ctypes.DEFAULT_MODE):
    return ctypes.CDLL(str(_built(source, flags, "c++", ".so")), mode)


@cache
def _prelude():
    """Precompiled, since reading the headers is most of a small kernel's build."""
    return _built(PRELUDE, TRAPS, "c++-header", ".h.gch").with_suffix("")


@cache
def runtime():
    library = _library((HERE / "runtime.cpp").read_text(), ["-O2"], ctypes.RTLD_GLOBAL)
    library.run_grid.argtypes = [ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_uint] * 4]
    library.run_grid.restype = ctypes.c_char_p
    return library


def entry_points(sources):
    """For each kernel, a function that runs one of its threads. One build serves them all."""
    parts = []
    for number, source in enumerate(sources):
        name, parameters = re.search(r"__launch_bounds__\(\d+\) (\w+)\((.*?)\) \{", source, re.DOTALL).groups()
        arguments = ", ".join(f"Argument{{given[{n}]}}" for n in range(parameters.count("*")))
        kernel = source.replace('extern "C" ', "")
        parts.append(f"namespace k{number} {{\n{kernel}\n}}")
        parts.append(f'extern "C" void entry{number}(void** given) {{ k{number}::{name}({arguments}); }}')
    runtime()
    library = _library("\n".join(parts), [*TRAPS, "-include", str(_prelude())])
    return [ctypes.cast(getattr(library, f"entry{number}"), ctypes.c_void_p) for number in range(len(sources))]
