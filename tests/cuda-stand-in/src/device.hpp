// What CUDA C++ has built in, for the host's compiler. It includes no header, since parsing one would take most of the time.

typedef __SIZE_TYPE__ size_t;
struct Index { unsigned x; };
static Index threadIdx, blockIdx;
static void (*barrier)();

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("shared")))
#define __syncthreads() barrier()

// One thread runs at a time.
template <class T> static T atomicCAS(T *at, T expected, T next) { T old = *at; if (old == expected) *at = next; return old; }
template <class T> static T atomicAdd(T *at, T addend) { T old = *at; *at = old + addend; return old; }

// It waits for the whole group, so every thread of that has to reach it.
template <class T> static T __shfl_sync(unsigned, T value, int lane) {
    static T offered[256];
    offered[threadIdx.x] = value;
    barrier();
    T taken = offered[threadIdx.x / 32 * 32 + lane];
    barrier();
    return taken;
}

static inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
static inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
static inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
static inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }

// These replace the functions that are written in PTX.
static inline float widen_f16(unsigned short x) { return __builtin_bit_cast(_Float16, x); }
static inline unsigned short narrow_f16(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }

#define OVERLOADS(name, parameters, arguments) \
    namespace singles { typedef float T; static inline auto name parameters { return __builtin_##name##f arguments; } } \
    namespace doubles { typedef double T; static inline auto name parameters { return __builtin_##name arguments; } } \
    using singles::name; \
    using doubles::name;
#define UNARY(name) OVERLOADS(name, (T x), (x))
#define BINARY(name) OVERLOADS(name, (T x, T y), (x, y))
UNARY(sqrt) UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(erf) UNARY(erfc) UNARY(tgamma) UNARY(lgamma)
UNARY(floor) UNARY(ceil) UNARY(round) UNARY(rint) UNARY(trunc) UNARY(fabs) UNARY(ilogb)
BINARY(fmod) BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(copysign) BINARY(nextafter) BINARY(fmin) BINARY(fmax)
OVERLOADS(fma, (T x, T y, T z), (x, y, z))
OVERLOADS(ldexp, (T x, int n), (x, n))
