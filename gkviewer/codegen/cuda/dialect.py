"""CUDA's own types, and the headers and helpers that a kernel may start with."""

from gkviewer.codegen.syntax import Dialect
from gkviewer.ir.types import DType

_HELPERS = {
    "__half": "#include <cuda_fp16.h>",
    "__nv_bfloat16": "#include <cuda_bf16.h>",
    "Pack<": """\
// N neighbouring elements, moved by one access of up to 16 bytes.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T at[N]; };""",
    "tanh_for_half(": """\
// Within 1e-4 of the result, which is finer than 16 bits can hold, in a third of the instructions.
__device__ inline float tanh_for_half(float x) {
  const float general = 1 - __fdividef(2, __expf(2 * x) + 1);
  return fabs(x) < 0.015625f ? x : general;
}""",
    "quotient_for_half(": """\
// Within 2 ulps of f32, which is finer than 16 bits can hold. Threads that divide by one value share its reciprocal.
__device__ inline float quotient_for_half(float x, float y) {
  const float scale = fabs(y) > 0x1p126f ? 0.25f : 1;
  return __fdividef(x * scale, y * scale);
}""",
    "shared_cells<": """\
// One array for all of a kernel's reductions of a type, since shared memory is scarce.
template <class T>
__device__ T* shared_cells() {
  __shared__ T cells[256];
  return cells;
}""",
    "across_warp<": """\
// Combines WORKERS neighbouring threads' values, and gives each of them the result.
template <int WORKERS, class T, class F>
__device__ T across_warp(T value, F combine) {
  #pragma unroll
  for (int step = WORKERS / 2; step > 0; step /= 2)
    value = combine(value, (T)__shfl_xor_sync(0xffffffffu, value, step));
  return value;
}""",
    "scan_warp<": """\
// Gives each of WORKERS neighbouring threads `total` plus the values of those before it, then adds all to `total`.
template <int WORKERS, class T, class F>
__device__ T scan_warp(T value, T& total, F plus) {
  T before = 0;
  #pragma unroll
  for (int step = 1; step < WORKERS; step *= 2) {
    const T other = __shfl_xor_sync(0xffffffffu, value, step);
    if (threadIdx.x & step) before = plus(before, other);
    value = plus(value, other);
  }
  before = plus(total, before);
  total = plus(total, value);
  return before;
}""",
    "across_warps<": """\
// The same for WARPS neighbouring warps that have each combined their own.
template <int WARPS, class T, class F>
__device__ T across_warps(T value, F combine) {
  T* partial = shared_cells<T>();
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  const unsigned first = threadIdx.x / (32 * WARPS) * WARPS;
  value = partial[first];
  #pragma unroll
  for (int warp = 1; warp < WARPS; ++warp) value = combine(value, partial[first + warp]);
  __syncthreads();
  return value;
}""",
    "across_block<": """\
// Combines the values of the WORKERS threads that lie WIDTH apart, and gives each of them the result.
template <int WIDTH, int WORKERS, class T, class F>
__device__ T across_block(T value, F combine) {
  #pragma unroll
  for (int step = 16; step >= WIDTH; step /= 2)
    value = combine(value, (T)__shfl_xor_sync(0xffffffffu, value, step));
  constexpr int APART = WIDTH < 32 ? 32 : WIDTH;
  if (WIDTH * WORKERS == APART) return value;
  T* partial = shared_cells<T>();
  partial[threadIdx.x] = value;
  __syncthreads();
  value = partial[threadIdx.x % WIDTH];
  #pragma unroll
  for (int other = APART; other < WIDTH * WORKERS; other += APART)
    value = combine(value, partial[other + threadIdx.x % WIDTH]);
  __syncthreads();
  return value;
}""",
}


_FOR_HALVES = {"Tanh": "tanh_for_half({0})", "Exp": "__expf({0})", "Sigmoid": "1 / (1 + __expf(-{0}))"}

CUDA = Dialect(
    name="cuda",
    storage={
        DType.F16: ("__half", "float({0})", "__half({0})"),
        DType.BF16: ("__nv_bfloat16", "float({0})", "__nv_bfloat16({0})"),
    },
    f64_to_f16="__half({0})",
    infinity="__uint_as_float(0x7f800000u)",
    nan="__uint_as_float(0x7fc00000u)",
    inline="__device__ inline",
    expressions={(op, dtype): text for op, text in _FOR_HALVES.items() for dtype in (DType.F16, DType.BF16)},
    helpers=_HELPERS,
)
