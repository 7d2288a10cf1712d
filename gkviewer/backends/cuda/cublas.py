"""cuBLAS, called directly, because CuPy refuses its own cuBLAS calls while a CUDA graph is being captured."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_double, c_float, c_int, c_longlong, c_size_t, c_void_p
from typing import Any

from gkviewer.ir.types import DType
from gkviewer.runtime.program import GemmLaunch
from gkviewer.support.errors import GkError

WORKSPACE_BYTES = 32 * 2**20
"""What NVIDIA recommends for Hopper. With a workspace of our own, cuBLAS allocates nothing during a capture."""

ALLOC_FAILED = 3
_STATUS_NAMES = {
    1: "NOT_INITIALIZED",
    ALLOC_FAILED: "ALLOC_FAILED",
    7: "INVALID_VALUE",
    8: "ARCH_MISMATCH",
    11: "MAPPING_ERROR",
    13: "EXECUTION_FAILED",
    14: "INTERNAL_ERROR",
    15: "NOT_SUPPORTED",
}
_MAJOR_VERSION = 0
DATA_TYPES = {DType.F32: 0, DType.F64: 1, DType.F16: 2, DType.BF16: 14}
COMPUTE_32F = 68
_COMPUTE_64F = 70
_DEFAULT_ALGORITHM = -1
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
_MATRIX = [c_void_p, c_int, c_int, c_longlong]  # address, type, leading dimension, stride
_SIGNATURES = {
    "cublasCreate_v2": [POINTER(c_void_p)],
    "cublasSetStream_v2": [c_void_p, c_void_p],
    "cublasSetWorkspace_v2": [c_void_p, c_void_p, c_size_t],
    "cublasSetMathMode": [c_void_p, c_int],
    "cublasGemmStridedBatchedEx": [c_void_p, *[c_int] * 5, c_void_p, *_MATRIX * 2, c_void_p, *_MATRIX, *[c_int] * 3],
}


class CublasError(GkError):
    """A call of cuBLAS did not succeed."""

    def __init__(self, function: str, status: int) -> None:
        name = f" ({_STATUS_NAMES[status]})" if status in _STATUS_NAMES else ""
        super().__init__(f"{function} failed with cuBLAS status {status}{name}")
        self.status = status


def load_library() -> ctypes.CDLL:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)


def major_version(library: ctypes.CDLL) -> int:
    """That of the CUDA which the library belongs to. It needs no handle, and so no working GPU."""
    major = c_int()
    library.cublasGetProperty(_MAJOR_VERSION, byref(major))
    return major.value


class Cublas:
    """A handle that is bound to one stream."""

    def __init__(self, library: ctypes.CDLL, stream: int, workspace: Any) -> None:
        """`workspace` is a `cupy.cuda.Memory`, which is kept for as long as the handle."""
        self.workspace = workspace
        self._library = library
        for name, types in _SIGNATURES.items():
            getattr(library, name).argtypes = types
        self._handle = c_void_p()
        self._call("cublasCreate_v2", byref(self._handle))
        self._call("cublasSetStream_v2", self._handle, stream)
        self._call("cublasSetWorkspace_v2", self._handle, workspace.ptr, workspace.size)
        self._call("cublasSetMathMode", self._handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise CublasError(name, status)

    def gemm(self, launch: GemmLaunch, addresses: Sequence[int]) -> None:
        """cuBLAS is column-major, so it is asked for c.T = b.T @ a.T, which is the same memory."""
        a, b, c = addresses
        m = launch.m
        n = launch.n
        k = launch.k
        data_type = DATA_TYPES[launch.dtype]
        if max(m, n, k, launch.batch) >= 2**31:
            raise GkError(f"{launch.title} has a dimension of 2^31 or more, which is the limit for cuBLAS")
        scalar, compute_type = (c_double, _COMPUTE_64F) if launch.dtype is DType.F64 else (c_float, COMPUTE_32F)
        self._call(
            "cublasGemmStridedBatchedEx",
            self._handle,
            launch.transpose_b,
            launch.transpose_a,
            n,
            m,
            k,
            byref(scalar(1)),  # alpha
            b,
            data_type,
            k if launch.transpose_b else n,  # its leading dimension
            launch.stride_b,
            a,
            data_type,
            m if launch.transpose_a else k,
            launch.stride_a,
            byref(scalar(0)),  # beta
            c,
            data_type,
            n,
            m * n,
            launch.batch,
            compute_type,
            _DEFAULT_ALGORITHM,
        )
