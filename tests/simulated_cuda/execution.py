"""The work that the simulated driver hands back to Python: kernels, which `tests.emulation` runs, and products."""

import ctypes
import os
import re
import traceback
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_longlong, c_uint, c_void_p
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

FAILED = -1
DTYPES = {0: np.float32, 1: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}
"""By cudaDataType."""
ELF_HEADER_BYTES = 64


@dataclass
class Module:
    """A cubin, with the source that runs in its place."""

    cubin: bytes
    source: str
    entry_point: c_void_p | None = None


compiled_by_cupy = []
loaded_modules = []


class Matrix(ctypes.Structure):
    """A batch of column-major matrices, as cuBLAS is told of it."""

    _fields_ = (
        ("address", c_void_p),
        ("leading_dimension", c_longlong),
        ("stride", c_longlong),
        ("is_transposed", c_longlong),
    )

    def view(self, dtype, batch, rows, columns):
        """As it enters the product, which is after any transposition."""
        if self.is_transposed:
            return self._stored(dtype, batch, columns, rows).mT
        return self._stored(dtype, batch, rows, columns)

    def _stored(self, dtype, batch, rows, columns):
        size = (batch - 1) * self.stride + columns * self.leading_dimension
        memory = (ctypes.c_char * (size * dtype.itemsize)).from_address(self.address)
        strides = [step * dtype.itemsize for step in (self.stride, 1, self.leading_dimension)]
        return np.ndarray((batch, rows, columns), dtype, memory, strides=strides)


class Product(ctypes.Structure):
    _fields_ = (
        *((name, c_longlong) for name in ("data_type", "m", "n", "k", "batch")),
        *((name, Matrix) for name in ("a", "b", "c")),
        ("bias", c_void_p),
        ("has_relu", c_longlong),
    )


def watch_compilations(nvrtc):
    """Notes the source of each cubin that CuPy's NVRTC makes, since an exported file loads them from memory."""
    create_program = nvrtc.createProgram
    get_cubin = nvrtc.getCUBIN
    sources = {}

    def create_and_note(source, *rest):
        program = create_program(source, *rest)
        sources[program] = source
        return program

    def get_and_note(program):
        cubin = get_cubin(program)
        compiled_by_cupy.append(Module(cubin, sources[program]))
        return cubin

    nvrtc.createProgram = create_and_note
    nvrtc.getCUBIN = get_and_note


def callback(*argument_types):
    """Makes a function callable from C. An exception is printed and becomes a failure, where ctypes would drop it."""

    def decorate(function):
        def guarded(*arguments):
            try:
                return function(*arguments)
            except Exception:
                traceback.print_exc()
                return FAILED

        return CFUNCTYPE(c_int, *argument_types)(guarded)

    return decorate


def lies_at(cubin, address):
    """The header, which gives the size, is compared first, so that nothing is read past a shorter image."""
    return all(ctypes.string_at(address, size) == cubin[:size] for size in (ELF_HEADER_BYTES, len(cubin)))


@callback(c_char_p, c_void_p)
def load_module(path, image):
    if path:
        cubin = Path(os.fsdecode(path))
        module = Module(cubin.read_bytes(), cubin.with_suffix(".cu").read_text())
    else:
        module = next(module for module in compiled_by_cupy if lies_at(module.cubin, image))
    loaded_modules.append(module)
    return len(loaded_modules) - 1


@callback(c_int, c_char_p)
def count_parameters(number, name):
    module = loaded_modules[number]
    if b"\0.text.%s\0" % name not in module.cubin:
        return FAILED
    parameters = re.search(rf"\b{name.decode()}\((.*?)\) \{{", module.source, re.DOTALL)[1]
    return parameters.count("*")


@callback(c_int, c_void_p, c_uint, c_uint, c_uint)
def run_kernel(number, arguments, blocks_x, blocks_y, threads):
    from tests.emulation.compiler import entry_points, runtime

    module = loaded_modules[number]
    if module.entry_point is None:
        unbuilt = [each for each in loaded_modules if each.entry_point is None]
        for each, entry_point in zip(unbuilt, entry_points([each.source for each in unbuilt]), strict=True):
            each.entry_point = entry_point
    fault = runtime().run_grid(module.entry_point, arguments, blocks_x, blocks_y, threads, 0)
    assert fault is None, fault
    return 0


@callback(POINTER(Product))
def multiply(pointer):
    product = pointer.contents
    dtype = np.dtype(DTYPES[product.data_type])
    a = product.a.view(dtype, product.batch, product.m, product.k)
    b = product.b.view(dtype, product.batch, product.k, product.n)
    c = product.c.view(dtype, product.batch, product.m, product.n)
    with np.errstate(all="ignore"):
        sums = a.astype(np.float64) @ b.astype(np.float64)
        if product.bias:
            sums += Matrix(product.bias, product.m).view(dtype, 1, product.m, 1).astype(np.float64)
        c[...] = np.maximum(sums, 0) if product.has_relu else sums
    return 0


CALLBACKS = (c_void_p * 4)(
    *(ctypes.cast(function, c_void_p) for function in (load_module, count_parameters, run_kernel, multiply))
)
"""The `Callbacks` of driver.cpp."""
