// The device has no doubles. As structs they can still be moved and rounded, and any arithmetic fails to compile.
typedef struct { u64 bits; } f64;
typedef struct ALIGNED(16) { f64 re, im; } c64;
#undef f64_from_bits
#undef f64_to_bits
#define f64_to_bits(x) ((x).bits)
FUNCTION f64 f64_from_bits(u64 bits) { f64 x; x.bits = bits; return x; }
FUNCTION f64 negate_f64(f64 x) { return f64_from_bits(x.bits ^ (u64)1 << 63); }
FUNCTION f32 round_f64(f64 x, b8 to_odd) {
    u32 sign = (u32)(x.bits >> 32) & 0x80000000;
    i32 exponent = (i32)(x.bits >> 52 & 0x7ff) - 1023 + 127;
    u64 fraction = x.bits & (((u64)1 << 52) - 1);
    if (exponent == 0x7ff - 1023 + 127) return f32_from_bits(sign | (fraction ? 0x7fc00000 : 0x7f800000));
    if (exponent >= 0xff) return f32_from_bits(sign | (to_odd ? 0x7f7fffff : 0x7f800000));
    u64 significand = x.bits << 1 >> 53 ? fraction | (u64)1 << 52 : fraction;
    i32 shift = exponent > 0 ? 29 : exponent > -30 ? 30 - exponent : 60;
    u64 lost = significand & (((u64)1 << shift) - 1), middle = (u64)1 << (shift - 1);
    // The significand's leading one adds one to the exponent, and so may the carry of rounding.
    u32 bits = (u32)(significand >> shift) + (exponent > 0 ? (u32)(exponent - 1) << 23 : 0);
    return f32_from_bits(sign | (to_odd ? bits | (lost != 0) : bits + (lost + (bits & 1) > middle)));
}
#define nearest_f32(x) round_f64(x, 0)
#define odd_f32(x) round_f64(x, 1)
