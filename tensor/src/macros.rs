//! The exported macros. Each passes `$crate` to a procedural macro, so that a renamed dependency works.

/// A tensor written out as nested lists, whose depth is its rank.
///
/// ```
/// use tensor::prelude::*;
///
/// let a: Tensor<f64, R2> = tensor![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
///
/// let rows = 2;
/// assert_eq!(tensor![[0.0f32; 3]; rows].shape(), [2, 3]);    // lengths may be run-time values
///
/// let words = tensor!["a".to_string(), "b".to_string()];     // any type, any expression
/// assert_eq!(tensor![([1, 2]), ([3, 4])].shape(), [2]);      // parentheses make an array an element
/// ```
///
/// Each expression is evaluated once, from left to right; the repeat form clones its value. A ragged
/// literal is a compile error, or a panic if the lengths are known only at run time.
#[macro_export]
macro_rules! tensor {
    ($($rows:tt)*) => { $crate::__private::macros::tensor!($crate; $($rows)*) };
}

/// Selects part of a tensor, for [`slice`](crate::TensorRef::slice) and its family.
///
/// | Part | Selects |
/// |---|---|
/// | `2`, `-1` | one position, and drops its axis; negative ones count from the end |
/// | `1..3`, `1..`, `..=-2`, `..` | a range, which is empty if it ends before it starts |
/// | `1..;2` | every second position of the range |
/// | `1..4;-1` | the range, walked from its end: 3, 2, 1 |
/// | [`NewAxis`](crate::NewAxis) | a new axis of length 1 |
/// | `...` | all the axes that no other part names; without it, those come last |
///
/// Positions, steps and whole ranges can be any expression, of any integer type up to 64 bits.
///
/// ```
/// use tensor::prelude::*;
///
/// let x = Tensor::<f32, R4>::zeros([4, 5, 6, 7]);
/// let part: TensorView<f32, R4> = x.slice(s![1..3, ..;2, -1, NewAxis, ...]);
/// assert_eq!(part.shape(), [2, 3, 1, 7]);
/// ```
#[macro_export]
macro_rules! s {
    ($($parts:tt)*) => { $crate::__private::macros::s!($crate; $($parts)*) };
}

/// Asserts that two tensors, or two scalars, have the same shape and nearly the same values.
///
/// Each pair must satisfy `|left - right| <= atol + rtol * |right|`. Both tolerances are optional, and
/// default to `rtol = 1e-5` and `atol = 1e-8`. An infinity is close only to itself, and NaN only to NaN.
/// The panic names the element that is furthest outside its tolerance.
///
/// ```
/// use tensor::prelude::*;
///
/// assert_close!(tensor![0.1 + 0.2, 1.0], tensor![0.3, 1.0]);
/// assert_close!(tensor![100.0f32], tensor![100.5], rtol = 1e-2, atol = 0.0);
/// ```
#[macro_export]
macro_rules! assert_close {
    ($left:expr, $right:expr $(, $name:ident = $tolerance:expr)* $(,)?) => {{
        use $crate::__private::close::Operand as _;
        $crate::__private::close::assert_close(
            (&$left).__close_operand(),
            (&$right).__close_operand(),
            $crate::__private::close::Tolerance::DEFAULT$(.$name($tolerance))*,
        );
    }};
}
