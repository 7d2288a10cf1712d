"""Sends calls of the CUDA runtime and of cuBLAS to the simulated driver.

A libcuda.so.1 of our own is not enough, since NVIDIA's libraries reach the real one through undocumented tables. So
the first bytes of each documented function become a jump to ours, in this process's memory. No file is changed.
"""

import ctypes
import mmap
import os
import struct
import subprocess
from pathlib import Path

PREFIXES = ("cuda", "cublas")
MOVE_TO_RAX = b"\x48\xb8"
JUMP_TO_RAX = b"\xff\xe0"


def functions_in_library(path, *nm_options):
    """The address of each function of a loaded library, by name."""
    listing = subprocess.run(["nm", "--defined-only", *nm_options, path], capture_output=True, text=True, check=True)
    base = _load_address(path)
    addresses = {}
    for line in listing.stdout.splitlines():
        offset, kind, versioned_name = line.split(maxsplit=2)
        if kind in "tT":
            addresses[versioned_name.partition("@")[0]] = base + int(offset, 16)
    return addresses


def functions_in_cython_module(module):
    """The address of each C function that a module offers to other Cython modules, by name."""
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer_in = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    return {name: pointer_in(capsule, name_of(capsule)) for name, capsule in module.__pyx_capi__.items()}


def redirect(functions, driver):
    """Redirects those of `functions` that the driver has too."""
    for name, address in functions.items():
        if not name.startswith(PREFIXES):
            continue
        # NVIDIA's headers rename some functions.
        replacement = getattr(driver, name, None) or getattr(driver, f"{name}_v2", None)
        if replacement is not None:
            _write_jump(address, ctypes.cast(replacement, ctypes.c_void_p).value)


def _load_address(path):
    for mapping in Path("/proc/self/maps").read_text().splitlines():
        if mapping.endswith(os.path.realpath(path)):
            return int(mapping.partition("-")[0], 16)
    raise LookupError(f"{path} is not loaded")


def _write_jump(address, target):
    code = MOVE_TO_RAX + struct.pack("<Q", target) + JUMP_TO_RAX
    page = address - address % mmap.PAGESIZE
    length = address + len(code) - page
    access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    if ctypes.CDLL(None, use_errno=True).mprotect(ctypes.c_void_p(page), ctypes.c_size_t(length), access):
        raise OSError(ctypes.get_errno(), "this system does not let a process change its own code")
    ctypes.memmove(address, code, len(code))
