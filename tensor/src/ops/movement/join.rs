//! One tensor from several.

use std::mem;

use crate::base::{DType, OrPanic};
use crate::exec::device::common_device;
use crate::layout::{Axis, Dims, MAX_RANK, PerAxis, Rank, from_start, resolve_axis};
use crate::tensor::Assembly;
use crate::tensor::view_of;
use crate::{Error, Tensor, TensorLike, TensorView};

/// Parts that give each row of the result fewer bytes than this share its cache lines.
const NARROW_BYTES: usize = 256;
/// Such parts take turns on bands of about this size, which stay in the second-level cache.
const BAND_BYTES: usize = 128 << 10;
/// With fewer elements for each part, a band costs more to plan than to copy.
const LEAST_PIECE: usize = 256;
/// Parts that give each row fewer bytes than this would write each cache line many times.
const THIN_BYTES: usize = 32;
/// So would planes of numbers this small, which vector shuffles interleave faster if they have this many elements.
const CHANNEL_BYTES: usize = 4;
const LEAST_PLANE: usize = 4096;

/// Joins tensors end to end along `axis`. `parts` is an array, a `Vec`, a slice or an iterator of tensors,
/// views or references.
///
/// ```
/// use tensor::prelude::*;
///
/// let (a, b) = (tensor![[1, 2], [3, 4]], tensor![[5, 6]]);
/// assert_eq!(concat(0, [&a, &b]), tensor![[1, 2], [3, 4], [5, 6]]);
/// assert_eq!(concat(-1, [a.view(), b.t()]), tensor![[1, 2, 5], [3, 4, 6]]);
/// ```
///
/// # Panics
/// If there are no parts, or their shapes differ on another axis.
#[track_caller]
pub fn concat<T: Clone, R: Rank>(
    axis: impl Axis,
    parts: impl IntoIterator<Item: TensorLike<Element = T, Rank = R>>,
) -> Tensor<T, R> {
    let parts = Vec::from_iter(parts);
    try_concat(axis.position(), &Vec::from_iter(parts.iter().map(view_of))).or_panic()
}

/// Joins tensors of one shape along a new axis. `axis` is its place in the result, so -1 appends it.
///
/// ```
/// use tensor::prelude::*;
///
/// let (x, y) = (tensor![1, 2, 3], tensor![4, 5, 6]);
/// assert_eq!(stack(-1, [&x, &y]), tensor![[1, 4], [2, 5], [3, 6]]);
/// ```
///
/// # Panics
/// If there are no parts, or their shapes differ.
#[track_caller]
pub fn stack<T: Clone, R: Rank>(
    axis: impl Axis,
    parts: impl IntoIterator<Item: TensorLike<Element = T, Rank = R>>,
) -> Tensor<T, R::Larger> {
    let parts = Vec::from_iter(parts);
    try_stack(axis.position(), &Vec::from_iter(parts.iter().map(view_of))).or_panic()
}

fn try_concat<T: Clone, R: Rank>(axis: isize, parts: &[TensorView<'_, T, R>]) -> Result<Tensor<T, R>, Error> {
    let axis = resolve_axis("concat", axis, first_shape("concat", parts)?)?;
    check_shapes("concat", Some(axis), parts)?;
    join("concat", axis, parts)
}

fn try_stack<T: Clone, R: Rank>(axis: isize, parts: &[TensorView<'_, T, R>]) -> Result<Tensor<T, R::Larger>, Error> {
    let shape = first_shape("stack", parts)?;
    let axis = from_start(axis, shape.len() + 1).filter(|&axis| axis <= shape.len()).ok_or_else(|| {
        Error::shape("stack", format_args!("new axis {axis} is out of range for parts of shape {shape:?}"))
    })?;
    check_shapes("stack", None, parts)?;
    if shape.len() == MAX_RANK {
        return Err(Error::shape("stack", format_args!("parts of rank {} have no room for an axis", shape.len())));
    }
    join("stack", axis, &Vec::from_iter(parts.iter().map(|part| part.unsqueeze(axis))))
}

fn first_shape<'a, T, R: Rank>(
    operation: &'static str,
    parts: &'a [TensorView<'_, T, R>],
) -> Result<&'a [usize], Error> {
    parts.first().map(|first| first.axes().0).ok_or_else(|| Error::shape(operation, "there are no parts to join"))
}

/// Checks that the parts have one rank, and the same length on every axis but `free`.
fn check_shapes<T, R: Rank>(
    operation: &'static str,
    free: Option<usize>,
    parts: &[TensorView<'_, T, R>],
) -> Result<(), Error> {
    let first = parts[0].axes().0;
    let fits = |shape: &[usize]| {
        shape.len() == first.len() && (0..shape.len()).all(|axis| Some(axis) == free || shape[axis] == first[axis])
    };
    let Some(index) = parts.iter().position(|part| !fits(part.axes().0)) else { return Ok(()) };
    let shape = parts[index].shape();
    let rule = free.map_or("they must be equal".to_owned(), |axis| format!("only axis {axis} may differ"));
    Err(Error::shape(operation, format_args!("part {index} has shape {shape:?} and part 0 has {first:?}; {rule}")))
}

/// The parts have passed [`check_shapes`].
fn join<T: Clone, R: Rank>(
    operation: &'static str,
    axis: usize,
    parts: &[TensorView<'_, T, R>],
) -> Result<Tensor<T, R>, Error> {
    let mut shape = parts[0].shape();
    shape[axis] = parts.iter().map(|part| part.axes().0[axis]).fold(0, usize::saturating_add);
    let shape = shape.as_ref();
    let is_on_host = common_device(operation, parts.iter().map(|part| part.residence()), None)?.is_none();
    let mut joined =
        Assembly::new(operation, shape, parts.iter().find(|part| part.mirror().is_some()).unwrap_or(&parts[0]))?;
    let row_bytes = shape[axis..].iter().product::<usize>() * size_of::<T>();
    let are_channels = DType::includes::<T>()
        && row_bytes == parts.len() * size_of::<T>()
        && size_of::<T>() <= CHANNEL_BYTES
        && parts[0].len() >= LEAST_PLANE;
    let are_many = row_bytes >= NARROW_BYTES && row_bytes / parts.len() < THIN_BYTES && !mem::needs_drop::<T>();
    let thin = is_on_host && axis != 0 && (are_channels || are_many);
    let mut place = |mut corner: R::Shape, pieces: &[TensorView<'_, T, R>]| {
        let merged = thin.then(|| join_in_front(operation, axis, pieces)).transpose()?;
        let merged = merged.as_ref().map(|(merged, axes)| [merged.permute(axes)]);
        for piece in merged.as_ref().map_or(pieces, |merged| merged) {
            // SAFETY: pieces follow each other along `axis`, and bands along another.
            unsafe { joined.place(corner.as_ref(), piece) };
            corner[axis] += piece.axes().0[axis];
        }
        Ok(())
    };
    let mut corner = R::Shape::zeroed(shape.len());
    match bands(shape, axis, parts.len(), size_of::<T>()).filter(|_| is_on_host) {
        None => place(corner, parts)?,
        Some((across, width)) => (0..shape[across]).step_by(width).try_for_each(|start| {
            corner[across] = start;
            let band = start..shape[across].min(start + width);
            place(corner.clone(), &Vec::from_iter(parts.iter().map(|part| part.slice_axis(across, band.clone()))))
        })?,
    }
    Ok(joined.finish())
}

/// Joins the parts with `axis` moved to the front, where each is one run of memory. Also gives the permutation
/// that moves it back, so that one tiled copy can interleave them all.
fn join_in_front<T: Clone, R: Rank>(
    operation: &'static str,
    axis: usize,
    parts: &[TensorView<'_, T, R>],
) -> Result<(Tensor<T, R>, Dims), Error> {
    let mut forth: Dims = (0..parts[0].rank()).collect();
    let mut back = forth.clone();
    forth[..=axis].rotate_right(1);
    back[..=axis].rotate_left(1);
    Ok((join(operation, 0, &Vec::from_iter(parts.iter().map(|part| part.permute(&forth))))?, back))
}

/// If the parts are narrow, the axis to cut the result along, and the width of a band.
fn bands(shape: &[usize], axis: usize, parts: usize, element_size: usize) -> Option<(usize, usize)> {
    let (len, row) = (shape.iter().product::<usize>(), shape[axis..].iter().product::<usize>());
    let narrow = len != 0 && row * element_size / parts < NARROW_BYTES;
    let across = (0..axis).rev().max_by_key(|&outer| shape[outer]).filter(|_| narrow)?;
    let band = (BAND_BYTES / element_size.max(1)).max(parts.saturating_mul(LEAST_PIECE));
    (band < len).then(|| (across, band.div_ceil(len / shape[across])))
}
