typedef signed char i8;
typedef unsigned char u8, b8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef float f32;
typedef struct ALIGNED(8) { f32 re, im; } c32;
#define SINGLE(x) x##f
#define DOUBLE(x) x
#define RAISE(hazard, at, len) if (!fault) { fault = hazard; fault_at = at; fault_len = len; }
FUNCTION f32 widen_bf16(u16 x) { return f32_from_bits((u32)x << 16); }
FUNCTION u16 narrow_bf16(f32 x) {
#if defined(CUDA) && __CUDA_ARCH__ >= 800
    u16 y;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));
    return y;
#else
    u32 bits = f32_to_bits(x);
    return (u16)((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
#endif
}
FUNCTION void report(GLOBAL i64 *record, u32 hazard, i64 suspect, i64 at, i64 len) {
    if (SWAP32((GLOBAL u32 *)record, 0u, hazard) == 0) { record[1] = suspect; record[2] = at; record[3] = len; }
}
