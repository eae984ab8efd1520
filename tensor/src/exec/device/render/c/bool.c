T $[and:& or:| xor:^](T x, T y) { return x @ y; }

T $not(T x) { return !x; }
