"""C's own types, and helpers without branches or calls, which a compiler can vectorise where it cannot libm's.

The polynomials are minimax fits. Each function is within 3 ulps of the true result.
"""

from gkviewer.codegen.syntax import Dialect
from gkviewer.ir.types import DType

_HELPERS = {
    "void ": "#include <stdbool.h>\n#include <tgmath.h>",
    # Left to itself, gcc stops inlining a helper that two kernels share, and then vectorises neither.
    "INLINED ": "#define INLINED static inline __attribute__((always_inline))",
    "rsqrt(": "#define rsqrt(x) (1 / sqrt(x))",
    "mad(": """\
#ifdef __FP_FAST_FMAF
#define mad(a, b, c) __builtin_fmaf(a, b, c)
#else
#define mad(a, b, c) ((a) * (b) + (c))
#endif""",
    "least(": "INLINED long long least(long long a, long long b) { return a < b ? a : b; }",
    "TRANSPOSE_32(": """\
// Parting the even elements from the odd ones, once for each bit of a column's number, transposes a square.
#define PART(from, to) \\
  _Pragma("omp simd") for (int at = 0; at < 512; ++at) to[at] = from[2 * at], to[at + 512] = from[2 * at + 1];
#define TRANSPOSE_32(from, to) PART(from, to) PART(to, from) PART(from, to) PART(to, from) PART(from, to)""",
    "bits_of(": "INLINED int bits_of(float x) { return (union { float x; int bits; }){x}.bits; }",
    "float_of(": "INLINED float float_of(int bits) { return (union { int bits; float x; }){bits}.x; }",
    "from_f16(": """\
INLINED float from_f16(short half) {
  const int shifted = half * 8192, scaled = bits_of(float_of(shifted & 0x8fffe000) * 0x1p112f);
  return float_of((shifted & 0x0f800000) == 0x0f800000 ? scaled | 0x7f800000 : scaled);
}""",
    "to_f16(": """\
// Adding a power of two whose last bit is the half's last bit lets the processor do the rounding.
INLINED short to_f16(float x) {
  const int bits = bits_of(x), whole = bits & 0x7fffffff, size = whole < 0x47800000 ? whole : 0x47800000;
  const int exponent = (size > 0x38800000 ? size : 0x38800000) & 0x7f800000, power = exponent + (13 << 23);
  const int half = bits_of(float_of(size) + float_of(power)) - power + (exponent >> 13) - (113 << 10);
  return (whole > 0x7f800000 ? 0x7e00 : half) | (bits >> 16 & -0x8000);
}""",
    "from_bf16(": "INLINED float from_bf16(short top) { return float_of(top * 65536); }",
    "to_bf16(": """\
INLINED short to_bf16(float x) {
  const int bits = bits_of(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}""",
    "rounded_to_odd(": """\
// Keeps a trace of what was cut off, so that rounding the result again is as good as rounding once.
INLINED float rounded_to_odd(double x) {
  const float near = x;
  return near == x || x != x || bits_of(near) & 1 ? near : float_of(bits_of(near) + (fabs(x) > fabs(near) ? 1 : -1));
}""",
    "exp_parts(": """\
// exp(x) = 2^power * (1 + rest)
typedef struct { int power; float rest; } Exponential;
INLINED Exponential exp_parts(float x) {
  const float lifted = mad(x, 1.442695f, 0x1.8p23f), n = lifted - 0x1.8p23f;
  const float r = mad(n, -1.4286068e-6f, mad(n, -0.69314575f, x));
  const float series = mad(r, mad(r, mad(r, mad(r, 0.0013946458f, 0.008366589f), 0.04166628f), 0.16666543f), 0.5f);
  return (Exponential){(unsigned)bits_of(lifted) - bits_of(0x1.8p23f), mad(r * r, series, r)};
}
INLINED float two_to(int power) { return float_of((power + 127u) << 23); }""",
    "exp_f32(": """\
INLINED float exp_f32(float x) {
  const Exponential e = exp_parts(fabs(x) > 104 ? 0 : x);
  const float y = (1 + e.rest) * two_to(e.power >> 1) * two_to(e.power - (e.power >> 1));
  return x < -104 ? 0 : x > 104 ? INFINITY : y;
}""",
    "tanh_f32(": """\
INLINED float tanh_f32(float x) {
  const Exponential e = exp_parts(2 * fabs(x));
  const float grown = mad(two_to(e.power), e.rest, two_to(e.power) - 1);
  return copysign(fabs(x) > 10 ? 1 : grown / (grown + 2), x);
}""",
    "erf_f32(": """\
INLINED float erf_f32(float x) {
  const float a = fabs(x), s = x * x;
  const float near = mad(a, mad(s, mad(s, mad(s, mad(s, mad(s, mad(s, 7.889123e-5f, -0.0008020842f),
      0.0051895357f), -0.026854444f), 0.112836f), -0.37612626f), 0.12837917f), a);
  const Exponential e = exp_parts(mad(a, mad(a, mad(a, mad(a, mad(a, mad(a, 0.00018557407f, -0.002939608f),
      0.02180532f), -0.10303737f), -0.6382257f), -1.12704f), -0.00035371876f));
  return copysign(a < 1 ? near : a > 4 ? 1 : 1 - (1 + e.rest) * two_to(e.power), x);
}""",
    "log_f32(": """\
INLINED float log_f32(float x) {
  const int bits = bits_of(x < 0x1p-126f ? x * 0x1p23f : x), power = (int)(bits - 0x3f3504f3u) >> 23;
  const float f = float_of(bits - power * (1u << 23)) - 1, s = f / (f + 2), z = s * s;
  const float n = power - (x < 0x1p-126f ? 23 : 0), series = z * mad(z, mad(z, 0.29874596f, 0.39977443f), 0.66666776f);
  const float y = mad(n, 0.69314575f, f - mad(s, f - series, n * -1.4286068e-6f));
  return x == 0 ? -INFINITY : x < 0 ? NAN : x < INFINITY ? y : x;
}""",
}
_VECTORISABLE = {
    "Exp": "exp_f32({0})",
    "Log": "log_f32({0})",
    "Tanh": "tanh_f32({0})",
    "Erf": "erf_f32({0})",
    "Sigmoid": "1 / (1 + exp_f32(-{0}))",
}
_IN_F32 = DType.F32, DType.F16, DType.BF16

C = Dialect(
    name="c",
    storage={
        DType.BOOL: ("unsigned char", "{0} != 0", "{0}"),
        DType.F16: ("short", "from_f16({0})", "to_f16({0})"),
        DType.BF16: ("short", "from_bf16({0})", "to_bf16({0})"),
    },
    f64_to_f16="to_f16(rounded_to_odd({0}))",
    infinity="INFINITY",
    nan="NAN",
    inline="INLINED",
    expressions={(op, dtype): text for op, text in _VECTORISABLE.items() for dtype in _IN_F32},
    helpers=_HELPERS,
)
