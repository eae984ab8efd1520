//! Hands plain matrix products of floats and complex numbers to the gemm crate.

use gemm::Parallelism;
use num_complex::Complex;

use super::threads::{Cpu, share};
use crate::base::recording::in_pool;
use crate::base::{DType, Element};
use crate::kernel::context::Fault;
use crate::kernel::nest::{Axis, Forms, Nest, seek};
use crate::kernel::roles::{Roles, Side};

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
    let (threads, count) = (cpu.threads(work), roles.len(nest, Side::Batch));
    // Threads share out the batch if it is long enough, else each product.
    let batched = count >= 4 * threads || count.is_multiple_of(threads);
    let parallelism =
        if batched || cpu.threads(work / count) == 1 { Parallelism::None } else { Parallelism::Rayon(threads) };
    share(if matches!(parallelism, Parallelism::None) { threads } else { 1 }, count, &|tasks| {
        for task in tasks {
            let mut at = Forms::from_slice(&nest.origin);
            seek(&mut at, roles.axes(nest, Side::Batch), task);
            // SAFETY: The caller's promise, and each task has its own matrix of the destination.
            in_pool(|| unsafe { multiply(nest, roles, &at, accumulate, parallelism) });
        }
        Ok(())
    })
}

unsafe fn multiply<T: Element>(nest: &Nest, roles: &Roles, at: &[isize], accumulate: bool, parallelism: Parallelism) {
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
    let (m, n, k) = (rows.len, lanes.len, steps.len);
    // SAFETY: The caller vouches for the matrices. The crate takes a column stride before a row stride,
    // computes `c = alpha * c + beta * a * b`, and does not read `c` unless told to.
    unsafe {
        gemm::gemm(
            m,
            n,
            k,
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
            parallelism,
        );
    }
}
