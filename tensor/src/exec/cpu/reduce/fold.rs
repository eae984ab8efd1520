//! A reduction of a block of values, with its type erased. It is compiled once for each operation and type, not for each
//! body.

use std::marker::PhantomData;

use super::combine::{By, Combine, combiner};
use super::fold_loops::{Absorbed, Across, Brief, Down, Plain, Scaled, Term, Times};
use crate::base::{DType, Element};
use crate::exec::cpu::memory::grid::Grid;
use crate::ir::formula::{Operator, Reducer};
use crate::math::methods::Arithmetic;
use crate::math::monoid::{Max, Min, Monoid, Sum};
use crate::plan::target::Level;

/// Which way a block is folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Each row into one accumulator.
    Across,
    /// Each column into one accumulator.
    Down,
}

/// A block of values to fold into accumulators.
#[derive(Clone, Copy)]
pub struct Folding {
    pub(crate) direction: Direction,
    /// The values, as dense rows. A product has two factors, and the second may be constant along a row.
    pub(crate) sources: [Grid; 2],
    pub(crate) cols: usize,
    pub(crate) rows: usize,
    pub(crate) accumulators: *mut u8,
    /// Whether the accumulators are yet to be initialised.
    pub(crate) fresh: bool,
    /// The reduced index's value at the corner.
    pub(crate) position: i64,
    /// Whether rows that are folded across are read four at a time. That changes the order of their values.
    pub(crate) abreast: bool,
    /// Whether those are so short that they take vectors of four.
    pub(crate) is_brief: bool,
}

/// A reduction, with its type erased.
pub trait Fold: Sync {
    /// # Safety
    /// The block is valid and not empty, and there is an accumulator for each of its rows or columns.
    unsafe fn fold(&self, level: Level, folding: &Folding);

    /// Combines `count` accumulators with those of later values.
    ///
    /// # Safety
    /// Both lists are initialised, and they do not overlap.
    unsafe fn merge(&self, level: Level, earlier: *mut u8, later: *mut u8, count: usize) {
        let sources = [Grid::rows(later, 0, 0); 2];
        let folding = Folding {
            direction: Direction::Down,
            sources,
            cols: count,
            rows: 1,
            accumulators: earlier,
            fresh: false,
            position: 0,
            abreast: false,
            is_brief: false,
        };
        // SAFETY: `later` is one row of `count` results, which `plain` folds, and `earlier` has a total for each.
        unsafe { self.plain().fold(level, &folding) }
    }

    /// The same reduction, for the planner.
    fn reducer(&self) -> Reducer;

    /// The reduction of this one's results.
    fn plain(&self) -> &dyn Fold;

    /// Its operator, if values may have to be taken in their logical order: a product of floats, or under overflow
    /// checks, a sum or a product of integers.
    fn in_order(&self) -> Option<&'static dyn Combine> {
        None
    }
}

/// The reduction of `C` by the term `T`.
pub(crate) struct Folder<C, T>(PhantomData<fn() -> (C, T)>);

impl<C: Element, T: Term<C>> Folder<C, T> {
    /// # Safety
    /// As for [`Fold::fold`].
    unsafe fn run(level: Level, folding: &Folding) {
        // SAFETY: The block is valid and not empty, and has an accumulator of `C` for each result of its direction.
        unsafe {
            match folding.direction {
                Direction::Across if const { matches!(C::DTYPE, DType::F32 | DType::F64) } && folding.is_brief => {
                    level.run_scalar(&Brief::<C, T>(folding, level, PhantomData))
                }
                Direction::Across => folding.run(level, &Across::<C, T>(folding, PhantomData), size_of::<C>()),
                Direction::Down => folding.run(level, &Down::<C, T>(folding, PhantomData), size_of::<C>()),
            }
        }
    }
}

macro_rules! folders {
    ($([$($generics:tt)*] $term:ty, $monoid:ty, |$level:ident, $folding:ident| $fold:expr;)*) => {$(
        impl<$($generics)*> Fold for Folder<C, $term> {
            unsafe fn fold(&self, $level: Level, $folding: &Folding) {
                // SAFETY: The block is valid and not empty, and has an accumulator of `C` for each result.
                unsafe { $fold }
            }

            fn reducer(&self) -> Reducer {
                <$monoid as Monoid<C>>::reducer()
            }

            fn plain(&self) -> &dyn Fold {
                &Folder::<C, Plain<$monoid>>(PhantomData)
            }

            fn in_order(&self) -> Option<&'static dyn Combine> {
                if const { <$monoid as Monoid<C>>::OPERATOR.keeps_order(C::DTYPE, true) } {
                    Some(combiner::<C, By<$monoid>>())
                } else {
                    None
                }
            }
        }
    )*};
}

folders! {
    [C: Element, M: Monoid<C>] Plain<M>, M, |level, folding| Self::run(level, folding);
    [C: Element, M: Monoid<C>] Absorbed<M>, M, |level, folding| Self::run(level, folding);
    [C: Arithmetic] Times, Sum, |level, folding| match folding.sources[1].col {
        0 => folding.run(level, &Down::<C, Scaled>(folding, PhantomData), size_of::<C>()),
        _ => Self::run(level, folding),
    };
}

/// The reduction of `C` by the monoid `M`. The commonest are compiled once, in the library.
#[inline]
pub fn shared_folder<C: Element, M: Monoid<C>>() -> &'static dyn Fold {
    static SINGLE: [&dyn Fold; 3] = [folder::<f32, Sum>(), folder::<f32, Min>(), folder::<f32, Max>()];
    static DOUBLE: [&dyn Fold; 3] = [folder::<f64, Sum>(), folder::<f64, Min>(), folder::<f64, Max>()];
    if const { matches!((C::DTYPE, M::OPERATOR), (DType::F32 | DType::F64, Operator::Sum | Operator::Min | Operator::Max)) }
    {
        let operator =
            const { matches!(M::OPERATOR, Operator::Min) as usize + 2 * matches!(M::OPERATOR, Operator::Max) as usize };
        (if const { matches!(C::DTYPE, DType::F32) } { &SINGLE } else { &DOUBLE })[operator]
    } else {
        folder::<C, M>()
    }
}

/// The same, compiled where it is used.
#[inline]
pub(crate) const fn folder<C: Element, M: Monoid<C>>() -> &'static dyn Fold {
    if const { M::TRANSFORMS } { &Folder::<C, Absorbed<M>>(PhantomData) } else { &Folder::<C, Plain<M>>(PhantomData) }
}

/// The sum of the products of two factors.
pub(crate) const fn dot_folder<C: Arithmetic>() -> &'static dyn Fold {
    &Folder::<C, Times>(PhantomData)
}
