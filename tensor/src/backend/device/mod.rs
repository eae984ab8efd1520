//! Runs loop nests on CUDA and OpenCL devices, from one planner and one renderer.
//!
//! [`plan`] picks a scheme for a nest, [`draft`] splits it into a recipe and the numbers of one launch,
//! [`render`] turns a new recipe into source, and the [`Launcher`] queues the kernel.

mod draft;
mod launcher;
mod plan;
mod product;
mod recipe;
mod render;

pub(crate) use launcher::{Launcher, venue};
use smallvec::SmallVec;

use crate::base::DType;
use crate::base::formula::{Formula, Operator, Reducer};
use crate::kernel::nest::Nest;

/// What a port of a nest leads to.
#[derive(Clone, Copy)]
pub(crate) enum Typing {
    /// Elements, a scalar or an index, of this stored type.
    Element(DType),
    /// A `Span`.
    Bounds,
    /// A `Buffer`.
    Table,
}

/// What becomes of a body's values.
#[derive(Clone, Copy)]
pub(crate) enum Task {
    Map,
    /// An assignment to this access, which may turn out to write an element twice.
    CheckedMap(&'static str),
    /// It is `checked` for overflow, and `crowded` if an element may be written many times.
    Scatter {
        operator: Operator,
        checked: bool,
        crowded: bool,
    },
    /// `wide` gives the ports that vary along the lanes of a tile, and `start` the first position.
    Reduce {
        reducer: Reducer,
        wide: Option<u64>,
        accumulate: bool,
        start: i64,
    },
    /// A sum of the products of the sources, in this compute type.
    Product {
        dtype: DType,
        accumulate: bool,
        checked: bool,
    },
    /// Running results along the second of three axes.
    Scan(Reducer),
}

/// A nest whose addresses are those of a [`Launcher`]'s operands on the host.
pub(crate) struct Work {
    pub nest: Nest,
    pub types: SmallVec<[Typing; 16]>,
    pub formula: Formula,
    pub task: Task,
}
