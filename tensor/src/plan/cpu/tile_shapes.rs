//! The shapes of the register tiles that are compiled for each level.

use crate::base::DType;
use crate::plan::target::Level;

/// The most rows in a tile, and the most bytes in one of them.
pub(crate) const MAX_ROWS: usize = 6;
pub(crate) const MAX_ROW_BYTES: usize = 256;

/// The elements in a vector. Narrow integers count as 32 bits, to keep the tiles few and small.
pub(crate) const fn vector_lanes(dtype: DType, vector_bytes: usize) -> usize {
    vector_bytes / if dtype.size() < 4 { 4 } else { dtype.size() }
}

#[derive(Clone, Copy)]
pub(crate) enum TileKind {
    /// Around a body. It is small enough to leave registers for the body's own values.
    Body,
    Product,
    /// A product's, over a window. Its shapes never exceed the rows.
    Window,
}

impl TileKind {
    /// The most vectors in a row of a tile that has that many rows.
    pub const fn widest(self, dtype: DType, registers: usize, rows: usize) -> usize {
        match self {
            Self::Product if registers >= 32 && !matches!(dtype, DType::Complex32 | DType::Complex64) => 4,
            Self::Window if registers >= 32 || rows <= 2 => 4,
            _ => 2,
        }
    }

    /// The rows and lanes of the best tile for an area, which it may exceed.
    #[inline]
    pub fn shape(self, level: Level, dtype: DType, rows: usize, lanes: usize) -> (usize, usize) {
        let (bytes, registers) = level.registers();
        let rows = match self {
            Self::Body if registers >= 32 => MAX_ROWS,
            Self::Body => 4,
            _ if rows == 8 => 4,
            Self::Product => rows.min(MAX_ROWS).next_multiple_of(2),
            Self::Window => (rows.min(MAX_ROWS) & !1).max(1),
        };
        let (vector, widest) = (vector_lanes(dtype, bytes), self.widest(dtype, registers, rows));
        let vectors = match self {
            // Three vectors are better run as two and one than as four.
            Self::Product => 1 << lanes.div_ceil(vector).clamp(1, widest).ilog2(),
            Self::Window if lanes <= vector => 1,
            _ => widest,
        };
        (rows, vectors * vector)
    }

    pub fn largest(self, level: Level, dtype: DType) -> (usize, usize) {
        self.shape(level, dtype, 1 << 20, 1 << 20)
    }
}
