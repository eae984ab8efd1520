//! Formulas in the spelling that a reader of the docs would write first, each beside a plain loop.
//!
//! A loop is safe Rust over slices, in a good order, on one thread. Its sizes are known only at run time.

/// Declares rows. Each has its sizes, its inputs, our side and the loop. An input is uniform in a range, or is a
/// function of its flat position. It is a tensor on our side, and a slice in the loop.
macro_rules! rows {
    ($suite:ident, $prefix:literal; $(
        $name:literal ($($size:ident = $len:expr),*)
        ($($input:ident: $type:ty [$($axis:expr),*] $how:tt $values:expr),*) $ours:block $plain:block
    )*) => {
        pub fn workloads() -> Vec<crate::workloads::Workload> {
            vec![$(crate::workloads::Workload::of(crate::suite::Suite::$suite, concat!($prefix, $name), |contest| {
                $(let $size: usize = std::hint::black_box($len);)*
                $(let $input: crate::input::Input<$type, _> = rows!(@input contest, [$($axis),*], $how $values);)*
                contest.peer("Rust loop", || ($($input.data.clone(),)*), move |($($input,)*)| {
                    $(let $input = &$input[..];)*
                    crate::values::Flat($plain)
                });
                $(let $input = $input.tensor();)*
                contest.ours(move || crate::values::Flat($ours));
            })),*]
        }
    };
    (@input $contest:ident, $shape:expr, in $range:expr) => { $contest.uniform($shape, $range) };
    (@input $contest:ident, $shape:expr, = $function:expr) => {
        crate::input::Input { shape: $shape, data: (0..$shape.iter().product::<usize>()).map($function).collect() }
    };
}

mod algebra;
mod geometry;
mod grids;
mod irregular;
mod recurrences;
mod sequences;
mod small;

use std::iter::Sum;
use std::ops::{AddAssign, Mul};

use super::Workload;

pub fn workloads() -> Vec<Workload> {
    let families = [
        algebra::workloads(),
        grids::workloads(),
        geometry::workloads(),
        irregular::workloads(),
        sequences::workloads(),
        small::workloads(),
        recurrences::workloads(),
    ];
    families.into_iter().flatten().collect()
}

fn dot<T: Copy + Mul<Output = T> + Sum>(x: &[T], y: &[T]) -> T {
    x.iter().zip(y).map(|(&x, &y)| x * y).sum()
}

/// `y += a * x`.
fn axpy<T: Copy + Mul<Output = T> + AddAssign>(y: &mut [T], a: T, x: &[T]) {
    y.iter_mut().zip(x).for_each(|(y, &x)| *y += a * x);
}

/// The product of two row-major matrices. The second has `columns`.
fn product<T: Copy + Default + Mul<Output = T> + AddAssign>(a: &[T], b: &[T], columns: usize) -> Vec<T> {
    let depth = b.len() / columns;
    let mut c = vec![T::default(); a.len() / depth * columns];
    for (c, a) in c.chunks_exact_mut(columns).zip(a.chunks_exact(depth)) {
        a.iter().zip(b.chunks_exact(columns)).for_each(|(&a, b)| axpy(c, a, b));
    }
    c
}

/// A matrix times a vector.
fn apply(a: &[f64], x: &[f64]) -> Vec<f64> {
    a.chunks_exact(x.len()).map(|row| dot(row, x)).collect()
}

/// `f` of each row and column, in row-major order.
#[inline]
fn table<T>(rows: usize, columns: usize, f: impl Fn(usize, usize) -> T) -> Vec<T> {
    let mut values = Vec::with_capacity(rows * columns);
    (0..rows).for_each(|i| values.extend((0..columns).map(|j| f(i, j))));
    values
}
