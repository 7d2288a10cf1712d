// Enough of CUDA to run generated kernels on the CPU: one fiber for each thread of a block.
#pragma once
#include <math.h>
#include <string.h>

struct Coordinates { unsigned x, y; };
extern Coordinates threadIdx, blockIdx;

#define __global__
#define __device__
#define __noinline__
#define __shared__ static
#define __launch_bounds__(threads)

extern "C" void __syncthreads();
extern "C" unsigned long long exchange_in_warp(unsigned long long bits, int partner_mask);

template <class T> T __shfl_xor_sync(unsigned, T value, int partner_mask) {
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = exchange_in_warp(bits, partner_mask);
  memcpy(&value, &bits, sizeof value);
  return value;
}

inline unsigned __ballot_sync(unsigned everyone, bool vote) {
  unsigned votes = (unsigned)vote << threadIdx.x % 32;
  for (int step = 1; step < 32; step *= 2) votes |= __shfl_xor_sync(everyone, votes, step);
  return votes;
}

inline void __syncwarp() { exchange_in_warp(0, 0); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline void atomicAdd(unsigned* counter, unsigned amount) { *counter += amount; }  // fibers are never interrupted
inline void atomicMax(unsigned* most, unsigned value) { *most = value > *most ? value : *most; }

inline float __uint_as_float(unsigned bits) { float value; memcpy(&value, &bits, 4); return value; }
#define __expf expf
// As rough as the card's: a product with the reciprocal, which is zero for the largest divisors.
inline float __fdividef(float x, float y) {
  const float scale = fabs(y) < 0x1p-126f ? 0x1p24f : 1;
  return x * scale * (fabs(y) > 0x1p126f ? copysign(0.0f, y) : 1 / (y * scale));
}
inline float rsqrt(float x) { return 1 / sqrt(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

// Converts to whatever pointer a kernel's parameter is.
struct Argument {
  void* address;
  template <class T> operator T*() const { return (T*)address; }
};
