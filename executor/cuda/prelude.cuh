// What every generated kernel starts with. It includes nothing, so that NVRTC needs no headers.
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32; typedef unsigned long long u64;
typedef float f32; typedef double f64;
struct c64 { f32 re, im; };
struct c128 { f64 re, im; };
#define FUNCTION static __device__ __forceinline__

template <class To, class From> FUNCTION To bits(From x) { union { From from; To to; } both; both.from = x; return both.to; }

// Half-precision numbers are stored as bits, computed on as floats, and rounded after each operation.
#ifdef __CUDA_ARCH__
FUNCTION f32 from_f16(u16 x) { f32 y; asm("{ .reg .b16 t; mov.b16 t, %1; cvt.f32.f16 %0, t; }" : "=f"(y) : "h"(x)); return y; }
FUNCTION u16 to_f16(f32 x) { u16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
#endif
// A double is rounded once, as NumPy does. By way of a float that is so if an inexact float is made odd, and so no tie.
FUNCTION u16 f16_from_f64(f64 x) {
  f32 near = (f32)x;
  return to_f16(near == x || x != x ? near : bits<f32>((bits<u32>(near) - (fabs((f64)near) > fabs(x))) | 1));
}
// ml_dtypes rounds to a float first, whatever it is given.
FUNCTION f32 from_bf16(u16 x) { return bits<f32>((u32)x << 16); }
FUNCTION u16 to_bf16(f32 x) { u32 b = bits<u32>(x); return x != x ? 0x7fc0 : (b + 0x7fff + (b >> 16 & 1)) >> 16; }

template <class T> FUNCTION T clamped(T x, T last) { return x < 0 ? 0 : x > last ? last : x; }
template <class T> FUNCTION T maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> FUNCTION T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> FUNCTION T sign(T x) { return x > 0 ? (T)1 : x == 0 ? (T)0 : x != x ? x : (T)-1; }
template <class T> FUNCTION bool is_negative(T x) { return (T)-1 < (T)1 && (i64)x < 0; }
template <class T> FUNCTION T integer_abs(T x) { return is_negative(x) ? (T)(0 - (u64)x) : x; }
template <class T> FUNCTION bool divides_badly(T b) { return b == 0 || (is_negative(b) && b == (T)-1); }
template <class T> FUNCTION T integer_fmod(T a, T b) { return divides_badly(b) ? 0 : a % b; }
template <class T> FUNCTION bool rounds_down(T a, T b) { return integer_fmod(a, b) && is_negative(a) != is_negative(b); }
template <class T> FUNCTION T integer_mod(T a, T b) { return integer_fmod(a, b) + (rounds_down(a, b) ? b : 0); }
template <class T> FUNCTION T integer_floordiv(T a, T b) { return divides_badly(b) ? (T)((u64)a * (u64)b) : a / b - rounds_down(a, b); }
template <class T> FUNCTION T shl(T a, T b) { return (u64)b < 8 * sizeof(T) ? (T)((u64)a << b) : 0; }
template <class T> FUNCTION T shr(T a, T b) { return (u64)b < 8 * sizeof(T) ? a >> b : is_negative(a) ? (T)-1 : 0; }

template <class T> FUNCTION T integer_pow(T a, T b) {
  u64 result = 1, base = a;
  for (; b > 0; b >>= 1, base *= base) result *= b & 1 ? base : 1;
  return (T)result;
}

template <class T> FUNCTION T gcd(T a, T b) {
  u64 x = is_negative(a) ? 0 - (u64)a : a, y = is_negative(b) ? 0 - (u64)b : b;
  while (y) { u64 rest = x % y; x = y; y = rest; }
  return (T)x;
}

template <class T> FUNCTION T float_mod(T a, T b) {
  T rest = fmod(a, b);
  return rest == 0 ? copysign((T)0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T> FUNCTION T float_floordiv(T a, T b) {
  if (b == 0) return a / b;
  T rest = fmod(a, b), exact = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0)), below = floor(exact);
  return exact == 0 ? copysign((T)0, a / b) : exact - below > (T)0.5 ? below + 1 : below;
}

// CUDA saturates a float that is out of range. This is what NumPy gives on x86.
template <class T> FUNCTION T to_integer(f64 x) {
  if (sizeof(T) == 8 && !is_negative((T)-1) && x >= 9223372036854775808.0) return x < 18446744073709551616.0 ? (T)(u64)x : 0;
  if (sizeof(T) == 8 || (sizeof(T) == 4 && !is_negative((T)-1))) return (T)(fabs(x) < 9223372036854775808.0 ? (i64)x : (i64)(1ull << 63));
  return (T)(fabs(x) < 2147483648.0 ? (i32)x : (i32)(1u << 31));
}

FUNCTION bool add_overflows(i64 a, i64 b) { i64 sum = (u64)a + (u64)b; return ((a ^ sum) & (b ^ sum)) < 0; }
FUNCTION bool sub_overflows(i64 a, i64 b) { i64 gap = (u64)a - (u64)b; return ((a ^ b) & (a ^ gap)) < 0; }
FUNCTION bool mul_overflows(i64 a, i64 b) { return __mul64hi(a, b) != (i64)((u64)a * (u64)b) >> 63; }

// Every thread of a team, which is a warp or a whole block, gets the total.
template <int TEAM, class T, class F> FUNCTION T across_team(T x, T *shared, F combine) {
  for (int gap = 16; gap; gap /= 2) x = combine(x, (T)__shfl_xor_sync(0xffffffffu, +x, gap));
  if (TEAM == 32) return x;
  if (threadIdx.x % 32 == 0) shared[threadIdx.x / 32] = x;
  __syncthreads();
  x = shared[0];
  for (int warp = 1; warp < TEAM / 32; ++warp) x = combine(x, shared[warp]);
  return x;
}

template <class Word, class T, class F> FUNCTION void atomically(T *place, T x, F combine) {
  Word seen = *(Word *)place, expected;
  do {
    expected = seen;
    seen = atomicCAS((Word *)place, expected, bits<Word>(combine(bits<T>(expected), x)));
  } while (seen != expected);
}
