"""cuBLASLt, which adds a bias and applies a ReLU to a product's sums before it stores them."""

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p, sizeof
from typing import Any

from gkviewer.backends.cuda.cublas import COMPUTE_32F, DATA_TYPES, CublasError
from gkviewer.ir.types import DType
from gkviewer.runtime.program import GemmLaunch
from gkviewer.support.errors import GkError

_TRANSPOSE_A = 3
_TRANSPOSE_B = 4
_EPILOGUE = 7
_BIAS_POINTER = 8
_EPILOGUES = {"bias": 4, "bias and ReLU": 6}
_MAX_WORKSPACE_BYTES = 1
_REDUCTION_SCHEME_MASK = 3
_REDUCE_IN_COMPUTE_TYPE = 2
_HeuristicResult = c_uint64 * 12
"""It starts with the algorithm."""


class CublasLt:
    """A handle, with the stream and the workspace that its calls use."""

    def __init__(self, stream: int, workspace: Any) -> None:
        """`workspace` is a `cupy.cuda.Memory`. It may be cuBLAS's own, since both work on one stream."""
        from cuda.pathfinder import load_nvidia_dynamic_lib

        self._library = ctypes.CDLL(load_nvidia_dynamic_lib("cublasLt").abs_path)
        self._stream = c_void_p(stream)
        self._workspace = workspace
        self._handle = c_void_p()
        self._call("Create", byref(self._handle))

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, f"cublasLt{name}")(*arguments):
            raise CublasError(f"cublasLt{name}", status)

    def _create(self, owner: ExitStack, kind: str, *arguments: object) -> c_void_p:
        """A descriptor that lasts as long as `owner`."""
        descriptor = c_void_p()
        self._call(f"{kind}Create", byref(descriptor), *arguments)
        owner.callback(self._call, f"{kind}Destroy", descriptor)
        return descriptor

    def _set(self, kind: str, descriptor: c_void_p, attribute: int, value: Any) -> None:
        self._call(f"{kind}SetAttribute", descriptor, attribute, byref(value), c_size_t(sizeof(value)))

    def _operation(self, owner: ExitStack, launch: GemmLaunch, bias: c_void_p) -> c_void_p:
        assert launch.epilogue
        operation = self._create(owner, "MatmulDesc", COMPUTE_32F, DATA_TYPES[DType.F32])
        self._set("MatmulDesc", operation, _TRANSPOSE_A, c_int(launch.transpose_b))
        self._set("MatmulDesc", operation, _TRANSPOSE_B, c_int(launch.transpose_a))
        self._set("MatmulDesc", operation, _EPILOGUE, c_uint32(_EPILOGUES[launch.epilogue]))
        self._set("MatmulDesc", operation, _BIAS_POINTER, bias)
        return operation

    def _algorithm(self, owner: ExitStack, operation: c_void_p, layouts: Sequence[c_void_p]) -> Any:
        """The one that cuBLASLt expects to be quickest, of those that sum in f32 throughout. None if there is none."""
        preference = self._create(owner, "MatmulPreference")
        self._set("MatmulPreference", preference, _MAX_WORKSPACE_BYTES, c_uint64(self._workspace.size))
        self._set("MatmulPreference", preference, _REDUCTION_SCHEME_MASK, c_uint32(_REDUCE_IN_COMPUTE_TYPE))
        result = _HeuristicResult()
        found = c_int()
        self._call("MatmulAlgoGetHeuristic", self._handle, operation, *layouts, preference, 1, result, byref(found))
        return result if found.value else None

    def gemm(self, launch: GemmLaunch, addresses: Sequence[int]) -> None:
        """As in cuBLAS, it is asked for c.T = b.T @ a.T. The bias then has an element for each row, as it must."""
        a, b, c, bias = map(c_void_p, addresses)
        with ExitStack() as owner:
            operation = self._operation(owner, launch, bias)
            a_layout, b_layout, c_layout = (
                self._create(owner, "MatrixLayout", DATA_TYPES[launch.dtype], *map(c_int64, (columns, rows, columns)))
                for _, rows, columns in launch.shapes
            )
            algorithm = self._algorithm(owner, operation, [b_layout, a_layout, c_layout, c_layout])
            if algorithm is None:
                raise GkError(f"cuBLASLt has no algorithm for {launch.title}; use --device gpu")
            factors = byref(c_float(1)), b, b_layout, a, a_layout
            addend = byref(c_float(0)), c, c_layout
            workspace = c_void_p(self._workspace.ptr), c_size_t(self._workspace.size)
            self._call(
                "Matmul", self._handle, operation, *factors, *addend, c, c_layout, algorithm, *workspace, self._stream
            )
