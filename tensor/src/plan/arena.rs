//! Lays out scratch memory, as offsets.

const ALIGN: usize = 64;
/// The most scratch memory that a method takes from the stack.
pub(crate) const STACK: usize = 160 << 10;
/// A thread keeps no larger buffer for later kernels.
pub(crate) const KEPT: usize = 8 << 20;

/// Hands out aligned parts of a scratch buffer, as offsets.
#[derive(Default)]
pub(crate) struct Carver {
    pub bytes: usize,
}

impl Carver {
    #[inline]
    pub fn take(&mut self, bytes: usize) -> usize {
        let start = self.bytes;
        self.bytes = start.saturating_add(bytes.checked_next_multiple_of(ALIGN).unwrap_or(usize::MAX));
        start
    }
}

/// A pitch for rows of that many bytes. An odd number of cache lines spreads the rows over the cache's sets.
pub(crate) fn odd_lines(bytes: usize) -> usize {
    bytes.next_multiple_of(ALIGN) | ALIGN
}

/// An operand that lives in scratch memory.
#[derive(Clone, Copy)]
pub(crate) struct Temporary {
    pub operand: usize,
    pub bytes: usize,
    /// Whether it has to start as zeros.
    pub zeroed: bool,
    /// Where its first element would be, in bytes from its memory, if that has only a recurrence's last steps.
    pub shift: isize,
}

/// The temporaries that exist together. The CPU carves them from one buffer, in order.
#[derive(Default)]
pub(crate) struct Arena(pub Vec<Temporary>);

impl Arena {
    /// Makes room for an operand, which may be there already.
    pub fn add(&mut self, operand: usize, bytes: usize, zeroed: bool) {
        match self.0.iter_mut().find(|own| own.operand == operand) {
            Some(own) => own.bytes = own.bytes.max(bytes),
            None => self.0.push(Temporary { operand, bytes, zeroed, shift: 0 }),
        }
    }
}
