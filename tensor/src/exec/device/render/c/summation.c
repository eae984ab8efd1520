T $residue(T x, T y) {
    T sum = x + y, taken = sum - x, lost = (x - (sum - taken)) + (y - taken);
    return $is_finite(lost) ? lost : 0;
}

T $atomic_add(GLOBAL T *at, T x) {
#ifdef CUDA
    // The card's own addition flushes subnormal singles to zero, which only so small an addend could show.
    if (BITS == 64 || !(fabs(x) < L(1e-30))) return atomicAdd(at, x);
#endif
    U seen = *(volatile GLOBAL U *)at, expected;
    do {
        expected = seen;
        U next = TO_BITS(FROM_BITS(seen) + x);
        if (next != seen) seen = SWAP((GLOBAL U *)at, expected, next);
    } while (seen != expected);
    return FROM_BITS(seen);
}

T $atomic_take(GLOBAL T *at, T above) {
    for (U seen = *(volatile GLOBAL U *)at, expected; fabs(FROM_BITS(seen)) > above;) {
        expected = seen;
        seen = SWAP((GLOBAL U *)at, expected, (U)0);
        if (seen == expected) return FROM_BITS(seen);
    }
    return 0;
}

T $add_compensated(GLOBAL T *sum, GLOBAL T *error, T x) {
    // The error is a sum too. It is moved to the element while it is small enough not to round much itself.
    do {
        T old = $atomic_add(sum, x), lost = $residue(old, x), limit = fabs(old + x) * L(1e-6);
        x = lost != 0 && fabs($atomic_add(error, lost) + lost) > limit ? $atomic_take(error, limit) : 0;
    } while (x != 0);
    return x;
}
