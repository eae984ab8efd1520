#define CUDA
typedef long long i64;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__ __launch_bounds__(256)
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL __shared__
#define RESTRICT __restrict__
#define ALIGNED(n) __align__(n)
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_4 _Pragma("unroll 4")
#define ROLLED _Pragma("unroll 1")
#define THREAD ((I)threadIdx.x)
#define GROUP ((I)blockIdx.x)
#define BARRIER __syncthreads()
#define SHUFFLE(value, thread) __shfl_sync(0xffffffffu, value, (int)(thread) & 31)
#define SWAP32 atomicCAS
#define SWAP64 atomicCAS
#define ONES __popcll
#define LEADING_ZEROS __clzll
#define f32_from_bits __uint_as_float
#define f32_to_bits __float_as_uint
#define f64_from_bits(x) __longlong_as_double((i64)(x))
#define f64_to_bits(x) ((u64)__double_as_longlong(x))
FUNCTION float widen_f16(unsigned short x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
FUNCTION unsigned short narrow_f16(float x) { unsigned short y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
