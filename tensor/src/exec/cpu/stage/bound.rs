//! A nest with the addresses of one call.

use std::ops::Deref;

use crate::ir::collisions::Writes;
use crate::ir::nest::{Edge, Nest, Port};

/// A nest is *valid* where each port has an element of its type at every position, the tables of its edges have been
/// written, and no other thread uses what it writes. Binding a schedule's nest to the operands that it was planned
/// for gives that, since each subscript that might leave its axis has an edge, which is checked when it is reached.
#[derive(Clone, Copy)]
pub(crate) struct Bound<'a> {
    pub nest: &'a Nest,
    /// Each form's value at the corner of the current chunk.
    pub origin: &'a [isize],
    /// For each form of a port or a table, the address that it is an offset from.
    pub bases: &'a [*mut u8],
    pub fills: &'a [*const u8],
}

// SAFETY: It only holds addresses. Each executor gives its threads their own parts of what is written.
unsafe impl Sync for Bound<'_> {}

impl Deref for Bound<'_> {
    type Target = Nest;

    #[inline]
    fn deref(&self) -> &Nest {
        self.nest
    }
}

impl Bound<'_> {
    #[inline]
    pub fn base(&self, port: &Port) -> *mut u8 {
        self.bases[port.form]
    }

    /// A port's element where the forms are `at`, leaving out what its edges add.
    #[inline]
    pub fn address(&self, port: &Port, at: &[isize]) -> *mut u8 {
        self.base(port).wrapping_offset(at[port.form])
    }

    /// What `pad` reads of a port.
    #[inline]
    pub fn fill(&self, port: &Port) -> *mut u8 {
        static ZERO: u128 = 0;
        port.fill.map_or((&raw const ZERO).cast(), |fill| self.fills[fill]).cast_mut()
    }

    /// An edge's subscript, counted from its axis's first position, where its form is `value`.
    ///
    /// # Safety
    /// The nest is valid, and `value` is the form at one of its positions.
    #[inline(always)]
    pub unsafe fn position(&self, edge: &Edge, value: isize) -> i64 {
        if edge.table.is_none() {
            return value as i64;
        }
        // SAFETY: The form is the offset of an element of the table, which has been written.
        unsafe { self.bases[edge.form].offset(value).cast::<i64>().read() }.saturating_sub(edge.site.position)
    }

    /// Its destination's writes.
    ///
    /// # Safety
    /// The nest is valid.
    pub unsafe fn writes(&self) -> Writes<'_, impl Fn(&Edge, isize) -> i64> {
        // SAFETY: `Writes` asks only about positions of the nest.
        let position = |edge: &Edge, value| unsafe { self.position(edge, value) };
        Writes { nest: self.nest, origin: self.origin, position }
    }
}
