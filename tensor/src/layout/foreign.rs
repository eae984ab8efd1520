//! Checking strides that come from outside.

use super::{Dims, Geometry, Rank, Strided, checked_len};
use crate::Error;
use crate::base::Few;

/// Places a view in a slice of `available` elements, so that its lowest address is the slice's start.
/// If `exclusive`, no two positions may lead to one element.
pub(crate) fn place_in_slice<R: Rank>(
    given: Strided<'_>,
    available: usize,
    element_size: usize,
    exclusive: bool,
) -> Result<Geometry<R>, Error> {
    const OPERATION: &str = "from_slice_strided";
    let Strided { shape, strides } = given;
    let invalid = |problem| Error::shape(OPERATION, format_args!("shape {shape:?} with strides {strides:?} {problem}"));
    let len = checked_len(OPERATION, shape, element_size)?;
    if strides.len() != shape.len() {
        return Err(invalid("does not have one stride for each axis".to_owned()));
    }
    if len == 0 {
        return Ok(Geometry::row_major(shape));
    }

    let mut taken: Dims<_> = given.axes().filter(|&(len, _)| len > 1).collect();
    taken.sort_few_by_key(|(_, stride)| stride.unsigned_abs());
    let (mut reach, mut behind) = (1u128, 0u128);
    for &(len, stride) in &taken {
        let step = stride.unsigned_abs() as u128;
        // Stepping past all that the smaller strides reach is enough; the exact test is NP-hard.
        if exclusive && step < reach {
            return Err(invalid("overlaps or interleaves its axes, which a mutable view may not".to_owned()));
        }
        let extent = step * (len as u128 - 1);
        reach += extent;
        behind += if stride < 0 { extent } else { 0 };
    }
    // A slice of a zero-sized type can be longer than offsets can count.
    if reach > available.min(isize::MAX as usize) as u128 {
        return Err(invalid(format!("spans {reach} elements, but the data has {available}")));
    }
    // Strides that are never taken have not been checked, and must not overflow later arithmetic.
    let axes = given.axes().map(|(len, stride)| (len, if stride.unsigned_abs() > available { 1 } else { stride }));
    Ok(Geometry { offset: behind as isize, ..Geometry::from_axes(shape.len(), axes) })
}
