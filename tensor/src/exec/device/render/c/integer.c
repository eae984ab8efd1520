T $[wrapping_add:+ wrapping_sub:- wrapping_mul:* and:& or:| xor:^](T x, T y) { return (T)((W)x @ (W)y); }

T $not(T x) { return (T)~x; }

T $wrapping_neg(T x) { return (T)(0 - (W)x); }

T $wrapping_div(T x, T y) { return SIGNED && y == (T)-1 ? $wrapping_neg(x) : (T)(x / y); }

T $wrapping_rem(T x, T y) { return SIGNED && y == (T)-1 ? (T)0 : (T)(x % y); }

T $wrapping_shl(T x, u32 n) { return (T)((W)x << (n & (BITS - 1))); }

T $wrapping_shr(T x, u32 n) { return (T)(x >> (n & (BITS - 1))); }

T $unbounded_shl(T x, u32 n) { return n < BITS ? $wrapping_shl(x, n) : (T)0; }

T $unbounded_shr(T x, u32 n) { return n < BITS ? $wrapping_shr(x, n) : (T)(x < 0 ? -1 : 0); }

T $rotate_left(T x, u32 n) { W bits = (U)x; return (T)(bits << (n & (BITS - 1)) | bits >> ((0 - n) & (BITS - 1))); }

T $rotate_right(T x, u32 n) { return $rotate_left(x, 0 - n); }

T $[mul_add accumulate](T x, T y, T z) { return (T)((W)x * (W)y + (W)z); }

T $[abs norm wrapping_abs](T x) { return x < 0 ? $wrapping_neg(x) : x; }

U $unsigned_abs(T x) { return (U)$abs(x); }

U $abs_diff(T x, T y) { return (U)(x < y ? (W)y - (W)x : (W)x - (W)y); }

U $cast_unsigned(T x) { return (U)x; }

S $cast_signed(T x) { return (S)x; }

T $norm_sqr(T x) { return $wrapping_mul(x, x); }

T $signum(T x) { return (T)((x > 0) - (x < 0)); }

b8 $[is_nan:0 is_infinite:0 is_finite:1](T x) { return @; }

b8 $[is_positive:> is_negative:<](T x) { return x @ 0; }

T $midpoint(T x, T y) { T low = (T)((x & y) + ((x ^ y) >> 1)); return (T)(low + (low < 0 && ((x ^ y) & 1))); }

T $div_euclid(T x, T y) { T q = $wrapping_div(x, y); return $wrapping_rem(x, y) < 0 ? (T)(y > 0 ? q - 1 : q + 1) : q; }

T $rem_euclid(T x, T y) { T rest = $wrapping_rem(x, y); return rest < 0 ? $wrapping_add(rest, $abs(y)) : rest; }

T $div_ceil(T x, T y) {
    T rest = $wrapping_rem(x, y);
    return $wrapping_add($wrapping_div(x, y), rest != 0 && (rest > 0) == (y > 0));
}

T $next_multiple_of(T x, T y) { return $wrapping_mul($div_ceil(x, y), y); }

b8 $is_multiple_of(T x, T y) { return (y == 0 ? x : $wrapping_rem(x, y)) == 0; }

b8 $add_overflows(T x, T y) { return ($wrapping_add(x, y) < x) != (y < 0); }

i64 $carry(T x, T y) { return $add_overflows(x, y) ? (y < 0 ? -1 : 1) : 0; }

b8 $sub_overflows(T x, T y) { return ($wrapping_sub(x, y) > x) != (y < 0); }

b8 $mul_overflows(T x, T y) {
    if (x == 0 || ($unsigned_abs(x) | $unsigned_abs(y)) >> (BITS / 2 - 1) == 0) return 0;
    return $div_overflows(y, x) || $wrapping_div($wrapping_mul(x, y), x) != y;
}

b8 $[div_overflows rem_overflows](T x, T y) { return SIGNED && x == LEAST && y == (T)-1; }

T $saturating_add(T x, T y) { return $add_overflows(x, y) ? (y < 0 ? LEAST : GREATEST) : $wrapping_add(x, y); }

T $saturating_sub(T x, T y) { return $sub_overflows(x, y) ? (y < 0 ? GREATEST : LEAST) : $wrapping_sub(x, y); }

T $saturating_mul(T x, T y) { return $mul_overflows(x, y) ? ((x < 0) != (y < 0) ? LEAST : GREATEST) : $wrapping_mul(x, y); }

T $saturating_div(T x, T y) { return $div_overflows(x, y) ? GREATEST : $wrapping_div(x, y); }

T $saturating_neg(T x) { return $saturating_sub(0, x); }

T $saturating_abs(T x) { return x < 0 ? $saturating_neg(x) : x; }

T $[pow:wrapping_mul wrapping_pow:wrapping_mul saturating_pow:saturating_mul](T x, u32 n) {
    T result = 1;
    for (; n; n >>= 1, x = $@(x, x)) if (n & 1) result = $@(result, x);
    return result;
}

T $power(T x, T y) {
    T result = 1, base = x;
    for (T n = y < 0 ? (T)(y & 1) : y; n; n >>= 1, base = $norm_sqr(base)) if (n & 1) result = $wrapping_mul(result, base);
    return y < 0 && $abs(x) != 1 ? (T)0 : result;
}

u64 $high_word(T x) { return BITS > 64 ? (u64)((U)x >> (BITS / 2)) : 0; }

u32 $count_ones(T x) { return (u32)(ONES((u64)(U)x) + ONES($high_word(x))); }

u32 $count_zeros(T x) { return BITS - $count_ones(x); }

u32 $leading_zeros(T x) { return (u32)($high_word(x) ? LEADING_ZEROS($high_word(x)) : LEADING_ZEROS((u64)(U)x) + BITS - 64); }

u32 $trailing_zeros(T x) { return $count_ones((T)(~(W)x & ((W)x - 1))); }

u32 $[leading_ones:leading_zeros trailing_ones:trailing_zeros](T x) { return $@((T)~x); }

b8 $is_power_of_two(T x) { return x > 0 && $count_ones(x) == 1; }

u32 $ilog2(T x) { return x > 0 ? BITS - 1 - $leading_zeros(x) : 0; }

u32 $ilog(T x, T base) { u32 n = 0; for (; base > 1 && x >= base; x /= base) n++; return n; }

u32 $ilog10(T x) { return $ilog(x, 10); }

T $next_power_of_two(T x) { return x <= 1 ? (T)1 : $unbounded_shl(1, $ilog2((T)(x - 1)) + 1); }

T $isqrt(T x) {
    W root = 0;
    for (W bit = (W)1 << (BITS / 2 - 1); bit && x > 0; bit >>= 1) if ((root | bit) * (root | bit) <= (W)x) root |= bit;
    return (T)root;
}

T $[swap_bytes:8 reverse_bits:1](T x) {
    W from = (W)x, to = 0;
    for (u32 n = 0; n < BITS; n += @, from >>= @) to = to << @ | (from & ((1 << @) - 1));
    return (T)to;
}

u32 $shift_count(T x) { return (U)x > 0xffffffff ? 0xffffffff : (u32)x; }

b8 $fits_index(T x) { return (T)(i64)x == x && ((i64)x < 0) == (x < 0); }

f32 $round_to_odd(T x) {
    W size = $unsigned_abs(x);
    u32 used = BITS - $leading_zeros((T)size), spare = used > 24 ? used - 24 : 0;
    f32 rounded = ldexp((f32)((u32)(size >> spare) | (size >> spare << spare != size)), (i32)spare);
    return x < 0 ? -rounded : rounded;
}

T $land_clamp(T x, T len) { return x < 0 ? 0 : x < len ? x : len - 1; }

T $land_wrap(T x, T len) { return (U)x < (U)len ? x : $rem_euclid(x, len); }

T $land_reflect(T x, T len) {
    if ((U)x < (U)len || len == 1) return len == 1 ? 0 : x;
    U period = 2 * (U)(len - 1), phase = $unsigned_abs(x) % period;
    return (T)(phase < period - phase ? phase : period - phase);
}
