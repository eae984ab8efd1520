T $[wrapping_add:+ wrapping_sub:- wrapping_mul:* wrapping_div:/](T x, T y) { return x @ y; }

T $wrapping_neg(T x) { return -x; }

T $[sqrt cbrt exp exp2 exp_m1:expm1 ln:log ln_1p:log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh
    atanh erf erfc gamma:tgamma ln_gamma:lgamma floor ceil round round_ties_even:rint trunc abs:fabs norm:fabs](T x) {
    return @(x);
}

T $[wrapping_rem:fmod power:pow powf:pow atan2 hypot copysign](T x, T y) { return @(x, y); }

T $[mul_add accumulate](T x, T y, T z) { return fma(x, y, z); }

T $[either_minimum:min either_maximum:max](T x, T y) {
#if defined(CUDA) && __CUDA_ARCH__ >= 800
    asm("@.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
#else
    return $@imum(x, y);
#endif
}

T $log(T x, T base) { return log(x) / log(base); }

T $norm_sqr(T x) { return x * x; }

T $recip(T x) { return 1 / x; }

T $arg(T x) { return atan2((T)0, x); }

T $fract(T x) { return x - trunc(x); }

T $[to_degrees:57.295779513082320876798 to_radians:0.017453292519943295769237](T x) { return x * L(@); }

T $signum(T x) { return x != x ? x : copysign((T)1, x); }

T $powi(T x, i32 n) {
    T result = 1;
    for (u32 rest = n < 0 ? 0 - (u32)n : n; rest; rest >>= 1, x *= x) if (rest & 1) result *= x;
    return n < 0 ? 1 / result : result;
}

T $midpoint(T x, T y) { return $is_finite(x + y) ? (x + y) / 2 : x / 2 + y / 2; }

T $div_euclid(T x, T y) { T q = trunc(x / y); return fmod(x, y) < 0 ? (y > 0 ? q - 1 : q + 1) : q; }

T $rem_euclid(T x, T y) { T rest = fmod(x, y); return rest < 0 ? rest + fabs(y) : rest; }

U $to_bits(T x) { return TO_BITS(x); }

b8 $is_nan(T x) { return x != x; }

b8 $[is_finite:< is_infinite:==](T x) { return fabs(x) @ GREATEST; }

b8 $[is_sign_positive:>= is_sign_negative:<](T x) { return (S)TO_BITS(x) @ 0; }

b8 $is_normal(T x) { return $is_finite(x) && (TO_BITS(x) & TO_BITS(GREATEST)) != 0; }

b8 $is_subnormal(T x) { return TO_BITS(x) << 1 != 0 && (TO_BITS(x) & TO_BITS(GREATEST)) == 0; }

T $[next_up:GREATEST next_down:LEAST](T x) { return nextafter(x, @); }

T $mean(T total, i64 count) { return total / (T)count; }

T $shift(T largest) { return $is_finite(largest) ? largest : 0; }

f32 $round_to_odd(T x) { return odd_f32(x); }

T $detached(T x) { return x; }

T $with_slope(T x, T value, T slope) { return value; }

T $below(T x, T top) { return x == GREATEST ? 0 : x - (top == LEAST ? 0 : top); }

T $weight(T x, T top) { return exp($below(x, top)); }

T $[lesser_size:< greater_size:>](T x, T y) { return fabs(TO_BITS(x) << 1 @ TO_BITS(y) << 1 ? x : y); }

T $times_sign(T x, T y) { return (S)TO_BITS(y) < 0 ? -x : x; }

C $extended(T x) {
    C z;
    i32 exponent = x == 0 ? -RANGE : $is_finite(x) ? ilogb(x) : RANGE;
    z.re = ldexp(x, -exponent);
    z.im = exponent;
    return z;
}
