#pragma once
#include "emulation.h"

struct __nv_bfloat16 {
  unsigned short top;
  __nv_bfloat16() = default;
  __nv_bfloat16(float x) {
    unsigned bits;
    memcpy(&bits, &x, 4);
    top = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  operator float() const { return __uint_as_float((unsigned)top << 16); }
};
