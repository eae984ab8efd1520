T $new(P re, P im) { T z; z.re = re; z.im = im; return z; }

T $from_polar(P r, P angle) { return $new(r * cos(angle), angle == 0 ? angle * copysign((P)1, r) : r * sin(angle)); }

P $[re im](T z) { return z.@; }

T $conj(T z) { return $new(z.re, -z.im); }

T $swap(T z) { return $new(z.im, z.re); }

T $wrapping_neg(T z) { return $new(-z.re, -z.im); }

T $[wrapping_add:+ wrapping_sub:-](T z, T w) { return $new(z.re @ w.re, z.im @ w.im); }

T $residue(T z, T w) { return $new($$residue(z.re, w.re), $$residue(z.im, w.im)); }

T $wrapping_mul(T z, T w) { return $new(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re); }

T $[scale:* unscale:/](T z, P x) { return $new(z.re @ x, z.im @ x); }

T $wrapping_div(T z, T w) {
    if (w.re == 0 && w.im == 0) return $unscale(z, 0);
    if (!$$is_finite($l1_norm(z) + $l1_norm(w))) { z = $unscale(z, 2); w = $unscale(w, 2); }
    if (fabs(w.im) > fabs(w.re)) { z = $new(z.im, -z.re); w = $new(w.im, -w.re); }
    P ratio = fabs(w.re) == fabs(w.im) ? $$signum(w.re) * $$signum(w.im) : w.im / w.re;
    return $unscale($new(fma(z.im, ratio, z.re), fma(-z.re, ratio, z.im)), fma(w.im, ratio, w.re));
}

T $wrapping_rem(T z, T w) {
    T q = $wrapping_div(z, w);
    return $wrapping_sub(z, $wrapping_mul(w, $new(trunc(q.re), trunc(q.im))));
}

T $mul_add(T x, T y, T z) { return $wrapping_add($wrapping_mul(x, y), z); }

T $accumulate(T x, T y, T z) {
    return $new(fma(-x.im, y.im, fma(x.re, y.re, z.re)), fma(x.im, y.re, fma(x.re, y.im, z.im)));
}

T $[recip inv](T z) { T w = $wrapping_div($new(1, 0), z); return $new(copysign(w.re, z.re), copysign(w.im, -z.im)); }

T $mean(T total, i64 count) { return $unscale(total, (P)count); }

b8 $eq(T z, T w) { return z.re == w.re && z.im == w.im; }

b8 $ne(T z, T w) { return !$eq(z, w); }

b8 $is_nan(T z) { return z.re != z.re || z.im != z.im; }

b8 $is_finite(T z) { return $$is_finite(z.re) && $$is_finite(z.im); }

b8 $is_infinite(T z) { return !$is_nan(z) && !$is_finite(z); }

P $[abs norm](T z) { return hypot(z.re, z.im); }

P $norm_sqr(T z) { return z.re * z.re + z.im * z.im; }

P $l1_norm(T z) { return fabs(z.re) + fabs(z.im); }

P $arg(T z) { return atan2(z.im, z.re); }

T $sqrt(T z) {
    if ($$is_infinite(z.im)) return $new(fabs(z.im), z.im);
    P shrink = $$is_finite(2 * $l1_norm(z)) ? 1 : 2;
    T small = $unscale(z, shrink * shrink);
    P major = shrink * sqrt(($norm(small) + fabs(small.re)) / 2), minor = major == 0 ? 0 : fabs(z.im) / (major + major);
    return z.re < 0 ? $new(minor, copysign(major, z.im)) : $new(major, copysign(minor, z.im));
}

T $cbrt(T z) { return $from_polar(cbrt($norm(z)), $arg(z) / 3); }

T $exp(T z) { return $from_polar(exp(z.re), z.im); }

T $exp2(T z) { return $from_polar(exp2(z.re), z.im * L(0.693147180559945309417)); }

T $ln(T z) {
    P major = fmax(fabs(z.re), fabs(z.im)), minor = fmin(fabs(z.re), fabs(z.im)), r = $norm(z);
    return $new(r > L(0.75) && r < 2 ? log1p(fma(minor, minor, fma(major, major, (P)-1))) / 2 : log(r), $arg(z));
}

T $[log2:1.44269504088896340736 log10:0.434294481903251827651](T z) { return $scale($ln(z), L(@)); }

T $powf(T z, P y) { return $from_polar(pow($norm(z), y), y == 0 ? 0 : $arg(z) * y); }

T $[powc power](T z, T w) {
    if (w.re == 0 && w.im == 0) return $new(1, 0);
    return z.re == 0 && z.im == 0 && w.re > 0 ? $new(0, 0) : $exp($wrapping_mul(w, $ln(z)));
}

T $powu(T z, u32 n) {
    T result = n & 1 ? z : $new(1, 0);
    while (n >>= 1) { z = $wrapping_mul(z, z); if (n & 1) result = $wrapping_mul(result, z); }
    return result;
}

T $powi(T z, i32 n) { return n < 0 ? $powu($recip(z), 0 - (u32)n) : $powu(z, n); }

T $sinh(T z) { return $new(sinh(z.re) * cos(z.im), z.im == 0 ? z.im : cosh(z.re) * sin(z.im)); }

T $cosh(T z) { return $new(cosh(z.re) * cos(z.im), z.im == 0 ? z.im * $$signum(z.re) : sinh(z.re) * sin(z.im)); }

T $tanh(T z) {
    P s = sinh(z.re), c = cos(z.im), divisor = fma(s, s, c * c);
    if (fabs(z.re) > 20) return $new($$signum(z.re), 4 * sin(z.im) * c * exp(-2 * fabs(z.re)));
    return $new(s * cosh(z.re) / divisor, sin(z.im) * c / divisor);
}

T $cos(T z) { return $cosh($new(-z.im, z.re)); }

T $[sin:sinh tan:tanh atan:atanh asinh:asin](T z) { return $swap($@($swap(z))); }

T $arcsine(T z) {
    P x = fabs(z.re), y = fabs(z.im);
    if (x + y > L(1e18)) return $new(y, copysign(log(hypot(x / 2, y / 2)) + L(1.38629436111989061883), z.im));
    T minus = $sqrt($new(1 - x, y)), plus = $sqrt($new(1 + x, y));
    return $new(fma(minus.re, plus.re, minus.im * plus.im), copysign(asinh(fma(minus.re, plus.im, minus.im * plus.re)), z.im));
}

T $asin(T z) { T w = $arcsine(z); return $new(atan2(z.re, w.re), w.im); }

T $acos(T z) { T w = $arcsine(z); return $new(atan2(w.re, z.re), -w.im); }

T $acosh(T z) { T w = $acos(z); return $new(fabs(w.im), copysign(w.re, z.im)); }

T $atanh(T z) {
    P x = fabs(z.re), y = fabs(z.im), gap = 1 - x;
    if (x + y > L(1e18)) return $new($recip(z).re, copysign(L(1.57079632679489661923), z.im));
    P re = log1p(4 * x / fma(gap, gap, y * y)) / 4, im = atan2(y + y, fma(gap, 1 + x, -y * y)) / 2;
    return $new(copysign(re, z.re), copysign(im, z.im));
}

T $normalized(T x) { T significand = $$extended(x.re); return $new(significand.re, x.im + significand.im); }

T $times(T x, T y) { return $new(x.re == 0 || y.re == 0 ? 0 : x.re * y.re, x.im + y.im); }

T $over(T x, T y) {
    b8 is_zero = x.re == 0 || $$is_infinite(y.re) || (y.re == 0 && x.im < -RANGE / 2);
    return $new(is_zero ? 0 : x.re / y.re, x.im - y.im);
}

P $times_two_to(T x) { return ldexp(x.re, (i32)$$clamp(x.im, -4 * RANGE, 4 * RANGE)); }

T $plus(T x, T y) {
    P exponent = x.re == 0 ? y.im : y.re == 0 ? x.im : $$max(x.im, y.im);
    return $new($times_two_to($new(x.re, x.im - exponent)) + $times_two_to($new(y.re, y.im - exponent)), exponent);
}

P $narrowed(T x) { return $$is_infinite(x.re) && x.im < RANGE / 2 ? 0 : $times_two_to(x); }
