//! Hands plain matrix products of floats and complex numbers to the gemm crate.
//!
//! The crate's own threads wait as rayon does, by running other jobs, so it is called serially inside our tasks.

use gemm::Parallelism;
use num_complex::Complex;

use crate::base::{DType, Element};
use crate::exec::cpu::parallel::share;
use crate::exec::cpu::stage::bound::Bound;
use crate::ir::fault::Fault;
use crate::ir::nest::{Forms, seek};
use crate::plan::cpu::product::Bands;
use crate::plan::roles::{Roles, Side};
use crate::plan::schedule::Epilogue;

/// # Safety
/// The nest is valid, and is a batch of plain matrices of this type, which the crate has. The plan is its own.
pub(crate) unsafe fn run(nest: &Bound<'_>, plan: &Bands, threads: usize, dtype: DType) -> Result<(), Fault> {
    let multiply = match dtype {
        DType::F32 => multiply::<f32>,
        DType::F64 => multiply::<f64>,
        DType::Complex32 => multiply::<Complex<f32>>,
        _ => multiply::<Complex<f64>>,
    };
    let (roles, side) = (&plan.roles, plan.side);
    let [rows, lanes, count] = [Side::Rows, Side::Lanes, Side::Batch].map(|side| roles.len(nest, side));
    let (len, band, accumulate) = (roles.len(nest, side), plan.len, plan.epilogue == Epilogue::Accumulate);
    let bands = len.div_ceil(band);
    share(threads, count * bands, &|tasks| {
        for task in tasks {
            let (mut at, first) = (Forms::from_slice(nest.origin), task % bands * band);
            seek(&mut at, roles.axes(nest, Side::Batch), task / bands);
            seek(&mut at, roles.axes(nest, side), first);
            let own = band.min(len - first);
            let lens = if side == Side::Rows { [own, lanes] } else { [rows, own] };
            // SAFETY: The band is inside the matrices, and its part of the destination is this task's alone.
            unsafe { multiply(nest, roles, &at, lens, accumulate) };
        }
        Ok(())
    })
}

/// # Safety
/// The product that starts where the forms are `at` has at least `m` rows and `n` lanes, of type `T`.
unsafe fn multiply<T: Element>(nest: &Bound<'_>, roles: &Roles, at: &[isize], [m, n]: [usize; 2], accumulate: bool) {
    let [rows, lanes, steps] = [Side::Rows, Side::Lanes, Side::Steps].map(|side| &roles.axes(nest, side)[0]);
    let [(a, a_row, a_col), (b, b_row, b_col), (c, c_row, c_col)] =
        [(0, rows, steps), (1, steps, lanes), (2, rows, lanes)].map(|(port, down, along)| {
            let (port, size) = (&nest.ports[port], size_of::<T>() as isize);
            (nest.address(port, at).cast::<T>(), down.steps[port.form] / size, along.steps[port.form] / size)
        });
    // SAFETY: The three matrices have these lengths, and elements of `T`. The crate takes a column stride before a
    // row stride, computes `c = alpha * c + beta * a * b`, and does not read `c` unless told to.
    unsafe {
        gemm::gemm(
            m,
            n,
            steps.len,
            c,
            c_col,
            c_row,
            accumulate,
            a,
            a_col,
            a_row,
            b,
            b_col,
            b_row,
            T::ONE,
            T::ONE,
            false,
            false,
            false,
            Parallelism::None,
        );
    }
}
