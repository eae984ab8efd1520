typedef double f64;
typedef struct ALIGNED(16) { f64 re, im; } c64;
#define negate_f64(x) (-(x))
#define nearest_f32(x) ((f32)(x))
FUNCTION f32 odd_f32(f64 x) {
    f32 nearest = (f32)x;
    return f32_from_bits((f32_to_bits(nearest) - (fabs((f64)nearest) > fabs(x))) | ((f64)nearest != x));
}
