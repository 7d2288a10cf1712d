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
    "integer_remainder<": """\
template <class T>
__device__ T integer_remainder(T x, T y) { return y == 0 || (y < 0 && y == T(-1)) ? 0 : x % y; }""",
    "signed_as_divisor<": """\
template <class T>
__device__ T signed_as_divisor(T remainder, T y) {
  if (remainder == 0) return y < 0 ? -T(0) : T(0);
  return (remainder < 0) != (y < 0) ? remainder + y : remainder;
}""",
    "bounded(": """\
// A negative index counts from the end. One that is out of range is clamped, so that no access strays.
__device__ inline long long bounded(long long index, long long size) {
  if (index < 0) index += size;
  return index < 0 ? 0 : index < size ? index : size - 1;
}""",
    "uniform_from(": """\
// SplitMix64's mixer, cut to the 24 bits of a float in [0, 1).
__device__ inline float uniform_from(unsigned long long bits) {
  bits *= 0x9e3779b97f4a7c15ull;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
  return ((bits ^ bits >> 31) >> 40) / 16777216.0f;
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
  T* partial = shared_cells<T>();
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
    parts = [kernel]
    for marker, text in reversed(_SUPPORT.items()):  # a helper may use an earlier one
        if any(marker in part for part in parts):
            parts.insert(0, text)
    return "\n\n".join(parts) + "\n"
