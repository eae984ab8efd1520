//! The same elements, in the same logical order, under another shape.

use super::{Geometry, INFER, Order, PerAxis, Rank, Strided, checked_len, is_dense};
use crate::Error;

/// `target` with its [`INFER`] worked out, if it has as many elements as `shape`.
#[inline]
pub(crate) fn resolve_shape<R: Rank>(
    operation: &'static str,
    shape: &[usize],
    target: &[usize],
    element_size: usize,
) -> Result<R::Shape, Error> {
    let mut resolved = R::Shape::copy_of(target);
    if let Err(reason) = infer(shape.iter().product(), resolved.as_mut()) {
        return Err(mismatch(operation, shape, target, reason));
    }
    checked_len(operation, resolved.as_ref(), element_size)?;
    Ok(resolved)
}

#[inline]
fn infer(len: usize, target: &mut [usize]) -> Result<(), &'static str> {
    let known = target.iter().filter(|&&axis| axis != INFER).fold(1usize, |known, &axis| known.saturating_mul(axis));
    let mut open = target.iter_mut().filter(|axis| **axis == INFER);
    match (open.next(), open.next()) {
        (None, _) if known == len => {}
        (Some(_), Some(_)) => return Err("only one length can be inferred"),
        (Some(_), None) if known == 0 && len == 0 => return Err("any length would fit"),
        (Some(axis), None) if len.checked_rem(known) == Some(0) => *axis = len / known,
        _ => return Err("the numbers of elements differ"),
    }
    Ok(())
}

#[cold]
fn mismatch(operation: &'static str, shape: &[usize], target: &[usize], reason: &str) -> Error {
    let target = format!("{target:?}").replace(&INFER.to_string(), "INFER");
    Error::shape(operation, format_args!("cannot turn shape {shape:?} into {target}: {reason}"))
}

impl Strided<'_> {
    /// The view with the shape `target`, which [`resolve_shape`] gave, if any strides can express it.
    #[inline]
    pub(crate) fn reshape<R: Rank>(self, target: &[usize]) -> Option<Geometry<R>> {
        if is_dense(self.shape, self.strides, Order::RowMajor) {
            return Some(Geometry::row_major(target));
        }
        // Each new axis must lie inside one run, because no single stride crosses from one to the next.
        let mut reshaped = Geometry::blank(target.len());
        let mut runs = self.runs();
        let (mut left, mut stride) = (1, 1);
        for (axis, &len) in target.iter().enumerate().rev() {
            if left == 1 && len != 1 {
                (left, stride) = runs.next()?;
            }
            if left % len != 0 {
                return None;
            }
            reshaped.set(axis, len, stride);
            (left, stride) = (left / len, stride.wrapping_mul(len as isize));
        }
        Some(reshaped)
    }
}
