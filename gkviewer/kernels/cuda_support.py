"""The headers and helpers that a kernel's source starts with, each only where the kernel uses it."""

_SUPPORT = {
    "__half": "#include <cuda_fp16.h>",
    "__nv_bfloat16": "#include <cuda_bf16.h>",
    "Pack<": """\
// N neighbouring elements, moved by one access of up to 16 bytes.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack { T at[N]; };""",
    "integer_quotient<": """\
// C leaves a division by zero undefined, and that of the most negative integer by -1.
template <class T>
__device__ T integer_quotient(T x, T y) {
  if (y < 0 && y == T(-1)) return 0ull - x;
  return y == 0 ? 0 : x / y;
}""",
    "integer_power<": """\
template <class T>
__device__ T integer_power(T base, T exponent) {
  if (exponent < 0) return base == 1 ? 1 : base == -1 ? (exponent % 2 ? -1 : 1) : 0;
  unsigned long long result = 1, factor = base;
  for (; exponent; exponent /= 2, factor *= factor)
    if (exponent % 2) result *= factor;
  return result;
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
    "across_warps<": """\
// The same for WARPS neighbouring warps that have each combined their own.
template <int WARPS, class T, class F>
__device__ T across_warps(T value, F combine) {
  __shared__ T partial[32];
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
  __shared__ T partial[WIDTH * WORKERS];
  partial[threadIdx.x] = value;
  __syncthreads();
  #pragma unroll
  for (int reach = WIDTH * WORKERS / 2; reach >= WIDTH; reach /= 2) {
    if (threadIdx.x < reach)
      partial[threadIdx.x] = combine(partial[threadIdx.x], partial[threadIdx.x + reach]);
    __syncthreads();
  }
  value = partial[threadIdx.x % WIDTH];
  __syncthreads();
  return value;
}""",
}


def with_support(kernel: str) -> str:
    return "\n\n".join([*(text for marker, text in _SUPPORT.items() if marker in kernel), kernel]) + "\n"
