b8 $[eq:== ne:!= lt:< le:<= gt:> ge:>=](T x, T y) { return x @ y; }

T $[min:< max:>](T x, T y) { return y @ x || x != x ? y : x; }

T $[minimum:< maximum:>](T x, T y) { return y @ x || y != y ? y : x; }

T $clamp(T x, T low, T high) { T raised = x < low ? low : x; return raised > high ? high : raised; }

b8 $[min_wins:< max_wins:>](T x, i64 at, T best, i64 best_at) {
    b8 first = at < best_at;
    if (at < 0 || best_at < 0) return at >= 0;
    return x != x ? best == best || first : x @ best || (x == best && first);
}

T $[conj re](T x) { return x; }

T $im(T x) { return 0; }
