//! Ufuncs that the integration tests call from another crate.

use tensor::prelude::*;

/// Private, like `square`: a caller's crate needs neither.
const OFFSET: f64 = 1.0;

ufunc! {
    fn square<T: Num>(x: T) -> T { x * x }

    /// `x² + 1`.
    pub fn lifted_square<T: Num>(x: T) -> T { square(x) + OFFSET as T }

    /// Adds `x` to `total`, and gives what it was before.
    pub fn fetch_add(total: &mut i32, x: i32) -> i32 {
        let before = *total;
        *total += x;
        before
    }

    /// The greatest common divisor.
    #[reduce(identity = 0)]
    pub fn gcd<T: Int>(mut a: T, mut b: T) -> T {
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    }

    /// A number in brackets.
    #[host]
    pub fn bracketed(n: i32) -> String { format!("[{n}]") }
}
