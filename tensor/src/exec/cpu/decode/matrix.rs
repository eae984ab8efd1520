//! The decoders of a plain matrix of halves or of `f32`.

use std::marker::PhantomData;

use half::{bf16, f16};

use super::decoder::{Decode, Decoder, line, unscaled};
use super::lanes::{Lanes, Pace};
use super::tasks;
use crate::base::{DType, Element};
use crate::exec::cpu::body::table::Table;
use crate::exec::cpu::stage::bound::Bound;
use crate::ir::fault::Fault;
use crate::plan::cpu::decoded::Decoded;
use crate::plan::target::Level;

/// # Safety
/// The nest is a valid product of two factors, and the plan is its own.
pub(crate) unsafe fn run(level: Level, nest: &Bound<'_>, plan: &Decoded, threads: usize) -> Result<(), Fault> {
    let decoder: &dyn Decode = match (nest.ports[1 - plan.input].widen, plan.is_across) {
        (Some((DType::F16, _)), false) => &decoder::<f16, false>(),
        (Some((DType::F16, _)), true) => &decoder::<f16, true>(),
        (Some(_), false) => &decoder::<bf16, false>(),
        (Some(_), true) => &decoder::<bf16, true>(),
        (None, false) => &decoder::<f32, false>(),
        (None, true) => unreachable!("tiles read such a matrix where it lies"),
    };
    // SAFETY: The nest is valid, and this is the decoder for its weights' type and their lanes.
    unsafe { tasks::run(level, nest, plan, threads, decoder) }
}

/// Its one port is a table whose axes are the lines and the lanes, which are dense.
fn decoder<S: Element, const ACROSS: bool>() -> impl Decode {
    Decoder::<(Table<S, f32, 2>, ()), f32, _, _, 1, ACROSS, false, true>::new(
        PhantomData,
        #[inline(always)]
        |(table, ()), _, position| {
            let (table, start) = (table.packed(0, 1), table.along(0, position));
            line(
                #[inline(always)]
                // SAFETY: A pass is inside the matrix, whose lanes are dense.
                move |_, _, lanes: Lanes| unsafe {
                    table.vector(
                        lanes,
                        (Pace::Dense, true),
                        Some(0),
                        #[inline(always)]
                        |lane| start + table.along(1, lane),
                    )
                },
            )
        },
        unscaled,
    )
}
