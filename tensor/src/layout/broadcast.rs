//! The shape that two others broadcast to.

use super::Dims;
use crate::Error;

/// The shape of an elementwise result of operands with these shapes.
///
/// ```
/// assert_eq!(tensor::broadcast_shape([4, 1], [3])?[..], [4, 3]);
/// assert!(tensor::broadcast_shape([4], [3]).is_err());
/// # Ok::<(), tensor::Error>(())
/// ```
pub fn broadcast_shape(left: impl AsRef<[usize]>, right: impl AsRef<[usize]>) -> Result<Dims, Error> {
    common_shape("broadcast_shape", left.as_ref(), right.as_ref())
}

pub(crate) fn common_shape(operation: &'static str, left: &[usize], right: &[usize]) -> Result<Dims, Error> {
    let (longer, shorter) = if left.len() < right.len() { (right, left) } else { (left, right) };
    let mut shape = Dims::from(longer);
    for (len, &other) in shape.iter_mut().rev().zip(shorter.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return Err(Error::shape(operation, format_args!("shapes {left:?} and {right:?} do not broadcast")));
        }
    }
    Ok(shape)
}
