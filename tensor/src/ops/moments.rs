//! The kernels of means and variances.
//!
//! Double precision holds every count exactly, squares any single without overflow, and leaves one rounding to the
//! result's type. Single precision is for devices that have no other.

/// Defines a module of the kernels in one precision.
macro_rules! moments {
    ($precision:ident, $real:ident) => {
        pub(super) mod $precision {
            use crate::math::methods::Arithmetic;
            use crate::{Complex, Element, ufunc};

            ufunc! {
                pub fn share<C: Element, U: Element>(total: C, count: $real) -> U { (total as Complex<$real>).unscale(count) as U }

                // The mean, from the first value and the sum of the offsets from that.
                fn centre<C: Element>(first: C, offsets: C, count: $real) -> C {
                    (first as Complex<$real> + (offsets as Complex<$real>).unscale(count)) as C
                }

                // By how much the mean's rounding raises the sum of the squared distances from it.
                fn excess<C: Element>(first: C, offsets: C, count: $real) -> $real {
                    let (start, offset) = (first as Complex<$real>, (offsets as Complex<$real>).unscale(count));
                    count * ((start - (start + offset)) + offset).norm_sqr()
                }

                fn moment(squares: $real, excess: $real, freedom: $real, root: bool) -> $real {
                    let variance = (if squares < excess { 0.0 } else { squares - excess }) / freedom;
                    if root { variance.sqrt() } else { variance }
                }

                // The variance of each lane, or its `root`, in the type `C`, which has this precision.
                // A mean is rounded to the precision of the values, which may be as coarse as their spread. So it is found as an
                // offset from each lane's first value, and what rounding then takes from it is made good at the end.
                pub fn variance<C: Arithmetic + Element<Compute = C>, T: Element, U: Element>(
                    x: [T; A, B, R, S],
                    freedom: $real,
                    root: bool,
                ) -> [U; A, B] {
                    [a, b] = {
                        let first = x[a, b, 0, 0] as C;
                        let count = (R * S) as $real;
                        let offsets = sum(x[a, b, r, s] as C - first for r, s);
                        let squares = sum((x[a, b, r, s] as C - centre(first, offsets, count)).norm_sqr() as $real for r, s);
                        moment(squares, excess(first, offsets, count), freedom, root) as U
                    }
                }
            }
        }
    };
}

moments!(double, f64);
moments!(single, f32);
