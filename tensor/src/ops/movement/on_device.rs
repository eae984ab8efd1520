//! Masks on a device. A tensor there holds plain data, so these move its bits and need not know its type.

use crate::exec::cpu::code::Code;
use crate::exec::cpu::stage::map::Verbatim;
use crate::exec::device::common_device;
use crate::exec::launch::Launch;
use crate::ir::formula::Formula;
use crate::ir::problem::Broadcasting;
use crate::ir::view::{Usage, View};
use crate::layout::{Dyn, R1, Rank};
use crate::{Error, Tensor, TensorRef, comprehend};

impl<T, R: Rank> TensorRef<T, R> {
    /// `masked_fill`, with a mask of this shape. One of the two is on a device.
    #[track_caller]
    pub(super) fn fill_where(&mut self, mask: &TensorRef<bool, R>, value: &T) -> Result<(), Error> {
        const OPERATION: &str = "masked_fill";
        common_device(OPERATION, [self.residence(), mask.residence()].into_iter(), None)?;
        let target = View { usage: Usage::Update, ..self.bits().expect("a device holds numbers") };
        let operands =
            [mask.erased().typed::<bool>(), View::single(value, Usage::Scalar).of_type(target.dtype()), target];
        let (stage, unused) = (Broadcasting { shape: target.shape, ..Broadcasting::default() }, Verbatim(0));
        let formulas = &|| vec![Formula::select()];
        // SAFETY: The launch is on a device, which runs the formula alone. The three broadcast to this shape, and
        // the last is borrowed exclusively.
        unsafe {
            Launch { formulas, ..Launch::stage(OPERATION, &stage, &operands, &Code::Map(&unused), &unused) }
                .run(&mut [])
        }
    }
}

/// The row-major positions of the true flags of a mask on a device. Only their number comes to the host.
#[track_caller]
pub(super) fn true_positions(mask: &TensorRef<bool, Dyn>) -> Tensor<i64, R1> {
    let flags = mask.flatten();
    let ranks = flags.cumsum(0);
    let count = if flags.is_empty() { 0 } else { ranks.slice_axis(0, flags.len() - 1..).item() };
    // The `n`th is the first whose running count passes `n`.
    let len = flags.len() as i64;
    comprehend!([n] = {
        let mut low = 0i64;
        let mut high = len - 1;
        while low < high {
            let middle = (low + high) / 2;
            if ranks[clamp(middle)] > n { high = middle; } else { low = middle + 1; }
        }
        low
    } for n in 0..count)
}

/// For each axis of `shape`, the indices along it of some row-major positions.
#[track_caller]
pub(super) fn unravel(positions: &TensorRef<i64, R1>, shape: &[usize]) -> Vec<Tensor<i64, R1>> {
    let along = |axis: usize| {
        let (inside, len) = (shape[axis + 1..].iter().product::<usize>() as i64, shape[axis] as i64);
        crate::fuse!(positions / inside % len)
    };
    (0..shape.len()).map(along).collect()
}
