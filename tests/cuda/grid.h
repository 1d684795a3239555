// Runs a CUDA kernel on the host. Each thread of a block is a fiber, which gives way to the others at a barrier.
// A thread that never reaches a barrier that others wait at is reported, since a GPU could hang there.
#define __device__
#define __global__
#define __forceinline__ inline
#define __shared__ static

struct Dimension { unsigned x; };
extern Dimension threadIdx, blockIdx;
void __syncthreads();
unsigned long long exchanged(unsigned long long word, int gap);

template <class T> static T __shfl_xor_sync(unsigned, T x, int gap) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  unsigned long long word = 0;
  __builtin_memcpy(&word, &x, sizeof x);
  word = exchanged(word, gap);
  __builtin_memcpy(&x, &word, sizeof x);
  return x;
}
template <class T> static T atomicAdd(T *place, T x) { T old = *place; *place = old + x; return old; }
template <class T> static T atomicCAS(T *place, T expected, T x) { T old = *place; if (old == expected) *place = x; return old; }
static inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
static inline float from_f16(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
static inline unsigned short to_f16(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }

#define ONE(name) extern "C" double name(double); extern "C" float name##f(float);
#define TWO(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
ONE(sqrt) ONE(cbrt) ONE(exp) ONE(exp2) ONE(expm1) ONE(log) ONE(log2) ONE(log10) ONE(log1p) ONE(sin) ONE(cos) ONE(tan)
ONE(sinh) ONE(cosh) ONE(tanh) ONE(asin) ONE(acos) ONE(atan) ONE(asinh) ONE(acosh) ONE(atanh) ONE(erf) ONE(erfc)
ONE(floor) ONE(ceil) ONE(trunc) ONE(rint) ONE(fabs) ONE(lgamma) ONE(tgamma) ONE(erfinv) ONE(normcdfinv)
TWO(atan2) TWO(hypot) TWO(nextafter) TWO(copysign) TWO(pow) TWO(fmod) TWO(fmax) TWO(fmin)
static inline float fmod(float a, float b) { return fmodf(a, b); }
static inline float copysign(float a, float b) { return copysignf(a, b); }
static inline float floor(float x) { return floorf(x); }
