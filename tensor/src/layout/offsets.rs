//! Where the elements are, in logical order.

use std::ops::Range;

use super::{Geometry, Order, PerAxis, Rank, Strided, is_dense};

/// Each element's distance from the first, in row-major order of their positions.
#[derive(Clone)]
pub(crate) struct Offsets<R: Rank> {
    /// The logical indices that are left. In a contiguous layout they are the offsets too.
    left: Range<usize>,
    strided: Option<Rows<R>>,
}

/// A layout as equal rows, with a cursor at each end.
#[derive(Clone)]
struct Rows<R: Rank> {
    len: usize,
    step: isize,
    /// The merged axes that number the rows, fastest first. Any spare ones have length 1.
    outer: Geometry<R>,
    front: Cursor<R>,
    back: Cursor<R>,
}

/// The back cursor counts from the last element, so both move the same way with opposite signs.
#[derive(Clone)]
struct Cursor<R: Rank> {
    row: R::Shape,
    column: usize,
    /// From the element that the cursor started at.
    distance: isize,
}

impl<R: Rank> Cursor<R> {
    /// Moves `places` along the row, which must have that many left, and on to the next if it ends.
    #[inline(always)]
    fn advance(&mut self, places: usize, len: usize, step: isize, outer: &Geometry<R>) {
        self.column += places;
        self.distance = self.distance.wrapping_add(step.wrapping_mul(places as isize));
        if self.column < len {
            return;
        }
        self.column = 0;
        self.distance = self.distance.wrapping_sub(step.wrapping_mul(len as isize));
        for (index, (len, stride)) in self.row.as_mut().iter_mut().zip(outer.strided().axes()) {
            if *index + 1 < len {
                *index += 1;
                self.distance += stride;
                return;
            }
            self.distance -= stride * *index as isize;
            *index = 0;
        }
    }
}

impl<R: Rank> Offsets<R> {
    #[inline]
    pub(crate) fn new(layout: Strided<'_>) -> Self {
        let left = 0..layout.shape.iter().product();
        let strided = (!is_dense(layout.shape, layout.strides, Order::RowMajor)).then(|| Rows::new(layout));
        Self { left, strided }
    }
}

impl<R: Rank> Rows<R> {
    fn new(layout: Strided<'_>) -> Self {
        let rank = layout.shape.len();
        let mut runs = layout.runs();
        let (len, step) = runs.next().expect("a single element is contiguous");
        let outer = Geometry::from_axes(rank, runs.chain(std::iter::repeat((1, 0))).take(rank));
        let last = layout.axes().map(|(len, stride)| (len as isize - 1) * stride).sum();
        let start = Cursor { row: PerAxis::zeroed(rank), column: 0, distance: 0 };
        Self { len, step, outer: Geometry { offset: last, ..outer }, front: start.clone(), back: start }
    }

    /// The offset of the last element.
    #[inline]
    fn last(&self) -> isize {
        self.outer.offset
    }

    /// Puts the front cursor at a logical index.
    fn seek(&mut self, index: usize) {
        let Self { len, step, outer, front, .. } = self;
        let mut row = index / *len;
        front.column = index % *len;
        front.distance = front.column as isize * *step;
        for (index, (len, stride)) in front.row.as_mut().iter_mut().zip(outer.strided().axes()) {
            (*index, row) = (row % len, row / len);
            front.distance += *index as isize * stride;
        }
    }
}

impl<R: Rank> Iterator for Offsets<R> {
    type Item = isize;

    #[inline]
    fn next(&mut self) -> Option<isize> {
        let index = self.left.next()?;
        let Some(rows) = &mut self.strided else { return Some(index as isize) };
        let offset = rows.front.distance;
        rows.front.advance(1, rows.len, rows.step, &rows.outer);
        Some(offset)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }

    #[inline]
    fn nth(&mut self, n: usize) -> Option<isize> {
        self.left.start += n.min(self.left.len());
        if let Some(rows) = self.strided.as_mut().filter(|_| n != 0) {
            rows.seek(self.left.start);
        }
        self.next()
    }

    #[inline]
    fn fold<B, F: FnMut(B, isize) -> B>(self, mut state: B, mut f: F) -> B {
        let Some(mut rows) = self.strided else {
            return self.left.fold(state, |state, index| f(state, index as isize));
        };
        let mut left = self.left.len();
        while left != 0 {
            let (first, step, count) = (rows.front.distance, rows.step, left.min(rows.len - rows.front.column));
            // The first arm is a loop that vectorises.
            state = match step {
                1 => (0..count as isize).fold(state, |state, column| f(state, first + column)),
                _ => (0..count as isize).fold(state, |state, column| f(state, first + column * step)),
            };
            rows.front.advance(count, rows.len, step, &rows.outer);
            left -= count;
        }
        state
    }
}

impl<R: Rank> DoubleEndedIterator for Offsets<R> {
    #[inline]
    fn next_back(&mut self) -> Option<isize> {
        let index = self.left.next_back()?;
        let Some(rows) = &mut self.strided else { return Some(index as isize) };
        let offset = rows.last() - rows.back.distance;
        rows.back.advance(1, rows.len, rows.step, &rows.outer);
        Some(offset)
    }
}

impl<R: Rank> ExactSizeIterator for Offsets<R> {}
