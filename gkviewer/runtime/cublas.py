"""cuBLAS, called directly, because CuPy refuses its own cuBLAS calls while a CUDA graph is being captured."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_double, c_float, c_int, c_longlong, c_size_t, c_void_p

from gkviewer.errors import GkError
from gkviewer.ir.types import DType
from gkviewer.runtime.program import GemmLaunch

WORKSPACE_BYTES = 32 * 2**20
"""What NVIDIA recommends for Hopper. With a workspace of our own, cuBLAS allocates nothing during a capture."""

_DATA_TYPES = {DType.F32: 0, DType.F64: 1, DType.F16: 2, DType.BF16: 14}
_COMPUTE_32F, _COMPUTE_64F = 68, 70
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


def load_library() -> ctypes.CDLL:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)


class Cublas:
    def __init__(self, library: ctypes.CDLL, stream: int, workspace: int) -> None:
        self._library = library
        for name, types in _SIGNATURES.items():
            getattr(library, name).argtypes = types
        self._handle = c_void_p()
        self._call("cublasCreate_v2", byref(self._handle))
        self._call("cublasSetStream_v2", self._handle, stream)
        self._call("cublasSetWorkspace_v2", self._handle, workspace, WORKSPACE_BYTES)
        self._call("cublasSetMathMode", self._handle, _DISALLOW_REDUCED_PRECISION_REDUCTION)

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise GkError(f"{name} failed with cuBLAS status {status}")

    def gemm(self, launch: GemmLaunch, addresses: Sequence[int]) -> None:
        """cuBLAS is column-major, so it is asked for c.T = b.T @ a.T, which is the same memory."""
        a, b, c = addresses
        m, n, k, data_type = launch.m, launch.n, launch.k, _DATA_TYPES[launch.dtype]
        if max(m, n, k, launch.batch) >= 2**31:
            raise GkError(f"{launch.title} has a dimension of 2^31 or more, which is the limit for cuBLAS")
        scalar, compute_type = (c_double, _COMPUTE_64F) if launch.dtype is DType.F64 else (c_float, _COMPUTE_32F)
        self._call(
            "cublasGemmStridedBatchedEx",
            *(self._handle, launch.transpose_b, launch.transpose_a, n, m, k, byref(scalar(1))),
            *(b, data_type, k if launch.transpose_b else n, launch.stride_b),
            *(a, data_type, m if launch.transpose_a else k, launch.stride_a),
            *(byref(scalar(0)), c, data_type, n, m * n),
            *(launch.batch, compute_type, _DEFAULT_ALGORITHM),
        )
