//! Kernels against the oracle, on every layout, and on bad input.

#![forbid(unsafe_code)]

/// Declares random operands: `inputs!(trial, f32: a[m, k], b[k, n])`.
macro_rules! inputs {
    ($trial:ident, $ty:ty: $($name:ident $lens:tt),*) => {
        $(let $name = $trial.input::<$ty, _>($lens);)*
    };
}

/// Checks a comprehension's lowering and its values: those of a new tensor, or of a destination that it declares.
macro_rules! check {
    ($trial:ident, $kernel:expr, { $($text:tt)* }, $expected:expr) => {{
        $trial.lowers_to($kernel, || explain!($($text)*));
        $trial.check(|| comprehend!($($text)*), $expected);
    }};
    ($trial:ident, $kernel:expr, $ty:ty: $name:ident $lens:tt, { $($text:tt)* }, $oracle:expr) => {{
        let zeros = Tensor::<$ty, _>::zeros($lens.map(|len: i64| len.max(0) as usize));
        let $name = zeros.to($trial.device()).unwrap();
        $trial.lowers_to($kernel, || explain!($($text)*));
        $trial.check_into::<$ty, _>($lens, |$name| comprehend!($($text)*), |$name| $oracle);
    }};
}

mod blocks;
mod channels;
mod checker;
mod depthwise;
mod direct;
mod elementwise;
mod extremes;
mod faults;
mod host;
mod lifting;
mod loops;
mod plans;
mod products;
mod ranges;
mod recurrences;
mod reductions;
mod runs;
mod scatters;
mod sharing;
mod shuffles;
mod slabs;
mod small_products;
mod streaming;
mod subscripts;
mod windows;

/// The methods of a matrix product. Which one runs depends on the processor's vectors and caches.
const PRODUCT: &str = "strips|tile|gemm";
