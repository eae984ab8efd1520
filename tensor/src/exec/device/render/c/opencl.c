// The tests give PoCL a shorter header than its own.
#ifdef TENSOR_BUILTINS
#include TENSOR_BUILTINS
#endif
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
typedef long i64;
typedef ulong u64;
#define KERNEL __kernel __attribute__((reqd_work_group_size(256, 1, 1)))
#define FUNCTION static inline
#define GLOBAL __global
#define LOCAL __local
#define RESTRICT restrict
#define ALIGNED(n) __attribute__((aligned(n)))
#define UNROLL
#define UNROLL_BY_4
#define ROLLED
#define THREAD ((I)get_local_id(0))
#define GROUP ((I)get_group_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define SWAP32 atomic_cmpxchg
#define SWAP64 atom_cmpxchg
#define ONES popcount
#define LEADING_ZEROS clz
#define f32_from_bits as_float
#define f32_to_bits as_uint
#define f64_from_bits as_double
#define f64_to_bits as_ulong
FUNCTION float widen_f16(ushort x) { return vload_half(0, (const half *)&x); }
FUNCTION ushort narrow_f16(float x) { ushort y; vstore_half_rte(x, 0, (half *)&y); return y; }
