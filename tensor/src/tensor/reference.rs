//! What every tensor type dereferences to.

use std::{ptr, slice};

use super::header::Header;
use super::{TensorView, TensorViewMut};
use crate::Device;
use crate::layout::{Dyn, Geometry, Order, Rank, Strided, is_dense};

/// The elements of any tensor or view: what they all dereference to, as a `Vec` does to a slice.
///
/// Functions take `&TensorRef` or `&mut TensorRef` to accept them all. The type is unsized, so a
/// mutable reference can change the elements but never the pointer, shape, strides or device.
///
/// ```
/// use tensor::prelude::*;
///
/// fn corner(x: &TensorRef<i32, R2>) -> i32 {
///     x[[0, x.shape()[1] - 1]]
/// }
///
/// let x = tensor![[1, 2], [3, 4]];
/// assert_eq!(corner(&x), 2);
/// assert_eq!(corner(&x.t()), 3);
/// ```
#[repr(C)]
pub struct TensorRef<T, R: Rank = Dyn> {
    pub(super) header: Header<T, R>,
    /// Forbids `mem::swap`, which would leave one tensor pointing into another's buffer.
    _unsized: [()],
}

impl<T, R: Rank> TensorRef<T, R> {
    /// # Safety
    /// The header's elements can be read for as long as it is borrowed.
    #[inline]
    pub(super) unsafe fn new(header: &Header<T, R>) -> &Self {
        let wide = ptr::slice_from_raw_parts(ptr::from_ref(header).cast::<()>(), 0);
        // SAFETY: `Self` is `repr(C)`: a header, then a tail of no size.
        unsafe { &*(wide as *const Self) }
    }

    /// # Safety
    /// Nothing else can reach the header's elements for as long as it is borrowed.
    #[inline]
    pub(super) unsafe fn new_mut(header: &mut Header<T, R>) -> &mut Self {
        let wide = ptr::slice_from_raw_parts_mut(ptr::from_mut(header).cast::<()>(), 0);
        // SAFETY: `Self` is `repr(C)`: a header, then a tail of no size.
        unsafe { &mut *(wide as *mut Self) }
    }

    /// The length of each axis: an array for a static rank, so `let [m, n] = x.shape();` works.
    #[inline]
    pub fn shape(&self) -> R::Shape {
        self.header.shape.clone()
    }

    /// For each axis, the distance in memory between neighbours along it, in elements.
    #[inline]
    pub fn strides(&self) -> R::Strides {
        self.header.strides.clone()
    }

    /// The shape and the strides, without a copy.
    #[inline]
    pub(crate) fn axes(&self) -> (&[usize], &[isize]) {
        (self.header.shape.as_ref(), self.header.strides.as_ref())
    }

    /// What the geometry of a view is made from.
    #[inline]
    pub(crate) fn layout(&self) -> Strided<'_> {
        self.header.layout()
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.axes().0.len()
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.axes().0.iter().product()
    }

    /// Whether there are no elements, because some axis has length 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.axes().0.contains(&0)
    }

    /// Where the elements live.
    #[inline]
    pub fn device(&self) -> Device {
        self.header.residence.device()
    }

    /// Whether the elements fill a block of memory in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let (shape, strides) = self.axes();
        is_dense(shape, strides, Order::RowMajor)
    }

    /// The address of the element at position zero. The others are found through the strides.
    ///
    /// Every read on the host starts here, so a tensor on a device is downloaded, unless it has been already.
    #[inline]
    #[track_caller]
    pub fn as_ptr(&self) -> *const T {
        self.header.residence.reach(false);
        self.header.first.as_ptr()
    }

    /// Like [`as_ptr`](Self::as_ptr), for writing. The next kernel on a device uploads the tensor again.
    #[inline]
    #[track_caller]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.header.residence.reach(true);
        self.header.first.as_ptr()
    }

    /// The elements as a slice, if they are [contiguous](Self::is_contiguous).
    #[inline]
    pub fn as_slice(&self) -> Option<&[T]> {
        self.view().as_slice()
    }

    /// The elements as a mutable slice, if they are [contiguous](Self::is_contiguous).
    #[inline]
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        // SAFETY: contiguous elements form a slice, which borrows them from `self`.
        self.is_contiguous().then(|| unsafe { slice::from_raw_parts_mut(self.as_mut_ptr(), self.len()) })
    }

    /// A view of all the elements, through which they can be changed.
    #[inline]
    pub fn view_mut(&mut self) -> TensorViewMut<'_, T, R> {
        // SAFETY: the view borrows `self` exclusively.
        unsafe { TensorViewMut::new(self.header.clone()) }
    }

    /// A view of some of the elements, through which they can be changed.
    ///
    /// # Safety
    /// Each position of `geometry` leads from this tensor's first element to one of its own, and no two to the same.
    pub(crate) unsafe fn select_mut<S: Rank>(&mut self, geometry: Geometry<S>) -> TensorViewMut<'_, T, S> {
        // SAFETY: the geometry leads to distinct elements of `self`, which the view borrows exclusively.
        unsafe { TensorViewMut::new(self.header.select(geometry)) }
    }

    /// A view of all the elements.
    #[inline]
    pub fn view(&self) -> TensorView<'_, T, R> {
        // SAFETY: the view borrows `self`.
        unsafe { TensorView::new(self.header.clone()) }
    }
}
