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

/// Defines functions of scalars that also apply to tensors, elementwise, as one vector loop.
///
/// ```
/// use tensor::prelude::*;
///
/// ufunc! {
///     /// Attributes and visibility carry over.
///     pub fn mish<T: Float>(x: T) -> T { x * (1.0 + x.exp()).ln().tanh() }
///
///     // `&mut` parameters are updated in place, in one pass.
///     fn descend(w: &mut f32, v: &mut f32, g: f32, rate: f32) {
///         *v = 0.9 * *v + g;
///         *w -= rate * *v;
///     }
/// }
///
/// let x = tensor![[-1.0f32, 0.0], [1.0, 2.0]];
/// assert_eq!(mish(&x)[[1, 0]], mish(1.0f32));
///
/// let (mut w, mut v) = (x.clone(), x.zeros_like());
/// descend(&mut w, &mut v, tensor![10.0, 20.0], 0.5);      // arguments broadcast
/// assert_eq!(w, tensor![[-6.0, -10.0], [-4.0, -8.0]]);
/// ```
///
/// | Form | What it does |
/// |---|---|
/// | `f(args)` | gives a scalar for scalars, else a tensor; reuses the buffer of an owned argument |
/// | `f::try_call(args)` | gives a `Result` in place of a panic |
/// | `f::call_into(&mut out, args)` | writes to a tensor or view, or a tuple of them, and allocates no tensor |
/// | `f::outer(a, b)` | applies a binary ufunc to every pair of elements |
/// | `f::reduce(x, axis)`, `f::scan(x, axis)` | for a ufunc marked `#[reduce(identity = ...)]` |
///
/// One whose parameters have shapes, such as `x: [T; ..., D]`, has a [`comprehend!`](crate::comprehend) block as its body.
/// The guide to universal functions, `docs/ufuncs.md`, describes those, the body language and `#[host]`.
#[macro_export]
macro_rules! ufunc {
    ($($functions:tt)*) => { $crate::__private::macros::ufunc! { $crate; $($functions)* } };
}

/// Evaluates an elementwise expression in one pass, with no temporaries.
///
/// Each variable or field in it is a scalar or a tensor, and is borrowed. Tensors broadcast.
///
/// ```
/// use tensor::prelude::*;
///
/// let (alpha, x) = (2.0, tensor![-1.0, 3.0]);
/// let mut y = fuse!(alpha * x + 1.0);
/// fuse!(y += if x > 0.0 { x } else { 0.5 * x });      // also =, -=, *= and /=
/// assert_eq!(y, tensor![-1.5, 10.0]);
/// ```
#[macro_export]
macro_rules! fuse {
    ($($expression:tt)*) => { $crate::__private::macros::fuse!($crate; $($expression)*) };
}

/// Computes a formula in index notation.
///
/// Ranges are inferred from the operands and checked before anything is written. The formula is run by
/// whichever kernel suits it: plain loops, a register tile, a vector reduction, a stencil or a scatter.
///
/// ```
/// use tensor::prelude::*;
///
/// let (a, b) = (tensor![[1.0, 2.0], [3.0, 4.0]], tensor![[0.0, 1.0], [1.0, 0.0]]);
/// let mut c = comprehend!([i, j] = sum(a[i, k] * b[k, j] for k));     // a new tensor
/// comprehend!(c[i, j] min= a[i, j] for i, j);                         // an existing one
/// assert_eq!(comprehend!(sum(c[i, i] for i)), 4.0);                   // a scalar
///
/// let p = comprehend! {                                               // a block, fused row by row
///     let total[n] = sum(a[n, d] for d);
///     [n, d] = a[n, d] / total[n]
/// };
/// assert_eq!(p[[0, 0]], 1.0 / 3.0);
///
/// let y = comprehend!(let y[..., t] = y[..., pad(t - 1)] + a[..., t] scan t; y);      // in order, at any rank
/// assert_eq!(y, tensor![[1.0, 3.0], [3.0, 7.0]]);
/// ```
///
/// `docs/comprehensions.md` is a tutorial, and `docs/comprehension-reference.md` has the rules.
///
/// # Panics
/// Where [`try_comprehend!`](crate::try_comprehend) gives an error.
#[macro_export]
macro_rules! comprehend {
    ($($formula:tt)*) => { $crate::__private::macros::comprehend!($crate; $($formula)*) };
}

/// [`comprehend!`], giving a `Result` for shapes that disagree, a subscript out of bounds, an element
/// written twice, a read of a step that has not run, an integer divided by zero, or with overflow checks on, a total of
/// integers that overflows.
///
/// ```
/// use tensor::prelude::*;
///
/// let (table, ids) = (tensor![10, 20], tensor![0, 2]);
/// let error = try_comprehend!([t] = table[ids[t]]).unwrap_err();
/// assert!(error.to_string().contains("reaches 2 on axis 0 of `table`"));
/// ```
#[macro_export]
macro_rules! try_comprehend {
    ($($formula:tt)*) => { $crate::__private::macros::try_comprehend!($crate; $($formula)*) };
}

/// Gives the [`Plan`](crate::Plan) of a [`comprehend!`] with the same input, and runs nothing.
///
/// It also takes a [`fuse!`], or just its formula, and a call of a portable ufunc that borrows an argument.
///
/// ```
/// use tensor::prelude::*;
///
/// let w = Tensor::<f32, R2>::ones([64, 64]);
/// let plan = explain!([i, j] = min(w[i, k] + w[k, j] for k));
/// assert_eq!(plan.kernels(), ["tile"]);
/// println!("{plan}");
/// println!("{}", explain!(w * w + 1.0));
/// ```
#[macro_export]
macro_rules! explain {
    ($($formula:tt)*) => { $crate::__private::macros::explain!($crate; $($formula)*) };
}

/// The macro alone. At the crate's root, its name is also a private module's.
pub(crate) mod literal {
    pub use tensor;
}
