//! Bounds the work of one expansion.
//!
//! Several passes copy a part of the tree: `logsumexp` its body, a derivative its operands, a range its bounds.
//! Nested, these take exponential time. Every such pass has to make nodes, so one count covers them all, and
//! unwinding ends the pass that exceeds it without a `Result` in each. Procedural macros always unwind.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use proc_macro2::Span;
use syn::{Error, Result};

/// The work of looking at a node, and that of making one, as a tree or as text.
pub const VISIT: usize = 1;
pub const MAKE: usize = 16;

/// What any input may spend, which takes a few seconds, and what each of its tokens adds.
const BASE: usize = 30_000_000;
const PER_TOKEN: usize = 4_000;

thread_local! {
    static LEFT: Cell<usize> = const { Cell::new(0) };
}

struct Exhausted;

pub fn spend(work: usize) {
    LEFT.set(LEFT.get().checked_sub(work).unwrap_or_else(|| resume_unwind(Box::new(Exhausted))));
}

/// Runs the passes for an input of this many tokens.
pub fn within<T>(tokens: usize, passes: impl FnOnce() -> Result<T>) -> Result<T> {
    LEFT.set(BASE.saturating_add(PER_TOKEN.saturating_mul(tokens)));
    catch_unwind(AssertUnwindSafe(passes)).unwrap_or_else(|payload| {
        if !payload.is::<Exhausted>() {
            resume_unwind(payload);
        }
        let message = "this kernel's expansion is too large; give its inner reductions statements of their own with \
            `let`, or split it into several kernels";
        Err(Error::new(Span::call_site(), message))
    })
}
