//! A two-dimensional block of elements.

/// Where a block's elements are. The steps are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub(crate) first: *mut u8,
    pub(crate) col: isize,
    pub(crate) row: isize,
}

impl Grid {
    /// Dense rows, `pitch` bytes apart.
    #[inline(always)]
    pub(crate) fn rows(first: *mut u8, size: usize, pitch: usize) -> Self {
        Self { first, col: size as isize, row: pitch as isize }
    }

    #[inline(always)]
    pub(crate) fn at(self, col: usize, row: usize) -> *mut u8 {
        self.first
            .wrapping_offset(self.col.wrapping_mul(col as isize).wrapping_add(self.row.wrapping_mul(row as isize)))
    }

    /// The part of the block from an element on.
    #[inline(always)]
    pub(crate) fn from(self, col: usize, row: usize) -> Self {
        Self { first: self.at(col, row), ..self }
    }

    #[inline(always)]
    pub(crate) fn transposed(self) -> Self {
        Self { col: self.row, row: self.col, ..self }
    }
}
