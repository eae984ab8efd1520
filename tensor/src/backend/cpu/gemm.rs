//! Hands plain matrix products of floats and complex numbers to the gemm crate.
//!
//! The crate's own threads wait as rayon does, by running other jobs, so it is called serially inside our tasks.

use gemm::Parallelism;
use num_complex::Complex;

use super::cutting::even;
use super::threads::{Cpu, share};
use crate::base::{DType, Element};
use crate::kernel::context::Fault;
use crate::kernel::nest::{Axis, Forms, Nest, seek};
use crate::kernel::roles::{Roles, Side};

/// Each band packs the other factor again, which this many rows or lanes repay.
const BAND: usize = 128;
/// The most tasks that a batch is cut into.
const TASKS: usize = 32;

/// Whether the product is of matrices with one stride along each side, in a type that the crate has.
pub(super) fn applies(nest: &Nest, roles: &Roles, dtype: DType) -> bool {
    let [rows, lanes, steps] = [Side::Rows, Side::Lanes, Side::Steps].map(|side| roles.axes(nest, side));
    // The crate does not say that it takes a zero stride.
    let moves = |port: usize, side: &[Axis]| side[0].steps[nest.ports[port].form] != 0;
    matches!(dtype, DType::F32 | DType::F64 | DType::Complex32 | DType::Complex64)
        && nest.ports.iter().all(|port| port.edges.is_empty() && port.widen.is_none())
        && [rows, lanes, steps].iter().all(|side| side.len() == 1)
        && (moves(0, rows) && moves(0, steps) && moves(1, lanes) && moves(1, steps))
}

/// # Safety
/// As for [`contract::run`](super::contract::run), and the crate [`applies`].
pub(super) unsafe fn run(
    cpu: Cpu,
    nest: &Nest,
    roles: &Roles,
    dtype: DType,
    accumulate: bool,
    work: usize,
) -> Result<(), Fault> {
    let multiply = match dtype {
        DType::F32 => multiply::<f32>,
        DType::F64 => multiply::<f64>,
        DType::Complex32 => multiply::<Complex<f32>>,
        _ => multiply::<Complex<f64>>,
    };
    let [rows, lanes, count] = [Side::Rows, Side::Lanes, Side::Batch].map(|side| roles.len(nest, side));
    // A task is a band of one product. The crate's rounding may depend on its size, so that follows from the sizes alone.
    let (side, len) = if rows >= lanes { (Side::Rows, rows) } else { (Side::Lanes, lanes) };
    let wanted = if Cpu::is_small(work / count) { 1 } else { TASKS.div_ceil(count) };
    let band = even(len, len.div_ceil(wanted).max(BAND), BAND / 2);
    let bands = len.div_ceil(band);
    share(cpu.threads(work), count * bands, &|tasks| {
        for task in tasks {
            let (mut at, first) = (Forms::from_slice(&nest.origin), task % bands * band);
            seek(&mut at, roles.axes(nest, Side::Batch), task / bands);
            seek(&mut at, roles.axes(nest, side), first);
            let own = band.min(len - first);
            let lens = if rows >= lanes { [own, lanes] } else { [rows, own] };
            // SAFETY: The band is inside the matrices, and its part of the destination is this task's alone.
            unsafe { multiply(nest, roles, &at, lens, accumulate) };
        }
        Ok(())
    })
}

/// # Safety
/// The product that starts where the forms are `at` has at least `m` rows and `n` lanes, of type `T`.
unsafe fn multiply<T: Element>(nest: &Nest, roles: &Roles, at: &[isize], [m, n]: [usize; 2], accumulate: bool) {
    let [rows, lanes, steps] = [Side::Rows, Side::Lanes, Side::Steps].map(|side| &roles.axes(nest, side)[0]);
    let [(a, a_row, a_col), (b, b_row, b_col), (c, c_row, c_col)] =
        [(0, rows, steps), (1, steps, lanes), (2, rows, lanes)].map(|(port, down, along)| {
            let (port, size) = (&nest.ports[port], size_of::<T>() as isize);
            (
                port.base.wrapping_offset(at[port.form]).cast::<T>(),
                down.steps[port.form] / size,
                along.steps[port.form] / size,
            )
        });
    // SAFETY: The caller vouches for the matrices. The crate takes a column stride before a row stride,
    // computes `c = alpha * c + beta * a * b`, and does not read `c` unless told to.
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
