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
# A misaligned access faults on a GPU, so it must here too. Signed integers wrap there.
FLAGS = ["-std=c++17", "-shared", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-w", f"-I{HERE / 'include'}"]
TRAPS = ["-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"]


def _library(source, flags, mode=ctypes.DEFAULT_MODE):
    headers = "".join(path.read_text() for path in sorted((HERE / "include").iterdir()))
    path = cache_folder().with_name("emulated") / f"{hashlib.sha256((headers + source).encode()).hexdigest()[:32]}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            command = ["g++", *FLAGS, *flags, "-x", "c++", "-", "-o", f"{folder}/built.so"]
            done = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
            assert done.returncode == 0, done.stderr
            os.replace(f"{folder}/built.so", path)
    return ctypes.CDLL(str(path), mode)


@cache
def runtime():
    library = _library((HERE / "runtime.cpp").read_text(), ["-O2"], ctypes.RTLD_GLOBAL)
    library.run_grid.argtypes = [ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_uint] * 4]
    library.run_grid.restype = ctypes.c_char_p
    return library


def entry_points(sources):
    """For each kernel, a function that runs one of its threads. One build serves them all."""
    parts = ['#include "emulation.h"', "#include <cuda_fp16.h>", "#include <cuda_bf16.h>"]
    for number, source in enumerate(sources):
        name, parameters = re.search(r"__launch_bounds__\(\d+\) (\w+)\((.*?)\) \{", source, re.DOTALL).groups()
        arguments = ", ".join(f"Argument{{given[{n}]}}" for n in range(parameters.count("*")))
        kernel = source.replace('extern "C" ', "")
        parts.append(f"namespace k{number} {{\n{kernel}\n}}")
        parts.append(f'extern "C" void entry{number}(void** given) {{ k{number}::{name}({arguments}); }}')
    runtime()
    library = _library("\n".join(parts), TRAPS)
    return [ctypes.cast(getattr(library, f"entry{number}"), ctypes.c_void_p) for number in range(len(sources))]
