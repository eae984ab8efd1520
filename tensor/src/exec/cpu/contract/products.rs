//! The loops that multiply each type.

use std::marker::PhantomData;

use super::dots;
use super::dots::DotLoop;
use super::micro_kernel::{Multiplier, Slider, Tiles};
use crate::base::DType;
use crate::exec::cpu::body::context::{Context, Report};
use crate::exec::cpu::body::row::{Body, Rows};
use crate::exec::cpu::body::stream::{Each, Put};
use crate::exec::cpu::reduce::fold::{Fold, dot_folder, folder};
use crate::math::methods::Arithmetic;
use crate::math::monoid::Sum;
use crate::plan::target::Level;

/// The loops that multiply one compute type.
pub struct Products {
    pub(crate) dtype: DType,
    pub(crate) tiles: &'static dyn Tiles,
    pub(crate) fold: &'static dyn Fold,
    /// The loops for windows, which only `f32` and `f64` have.
    windows: Option<(&'static dyn Tiles, DotLoop)>,
    /// For integers under overflow checks: a body that multiplies, and the sum of its values.
    checked: Option<(&'static dyn Rows, &'static dyn Fold)>,
}

/// A multiplication that reports overflow.
struct CheckedProduct<C>(PhantomData<fn() -> C>);

impl<C: Arithmetic> Rows for CheckedProduct<C> {
    unsafe fn row(&self, level: Level, ports: *const *mut u8, len: usize, report: &mut Report) {
        let body = Body::<(Each<C, C>, (Each<C, C>, ())), (Put<C, C>, ()), _>::new(
            PhantomData,
            #[inline(always)]
            |context: &Context, (left, (right, ())), _| {
                context.total_overflows(C::mul_overflows(context.isa, left, right));
                (C::wrapping_mul(context.isa, left, right), ())
            },
        );
        // SAFETY: The ports are this body's.
        unsafe { body.row(level, ports, len, report) }
    }
}

impl Products {
    /// The loops for `C`. Those of `f32` and `f64` are compiled once, in the library.
    #[inline]
    pub fn of<C: Arithmetic>() -> &'static Self {
        static SINGLE: Products = Products::with_windows::<f32>();
        static DOUBLE: Products = Products::with_windows::<f64>();
        if const { matches!(C::DTYPE, DType::F32) } {
            &SINGLE
        } else if const { matches!(C::DTYPE, DType::F64) } {
            &DOUBLE
        } else {
            const { &Self::compile::<C>() }
        }
    }

    const fn compile<C: Arithmetic>() -> Self {
        let checked = if C::DTYPE.is_integer() {
            Some((&CheckedProduct::<C>(PhantomData) as _, folder::<C, Sum>()))
        } else {
            None
        };
        Self { dtype: C::DTYPE, tiles: &Multiplier::<C>(PhantomData), fold: dot_folder::<C>(), windows: None, checked }
    }

    const fn with_windows<C: Arithmetic>() -> Self {
        Self { windows: Some((&Slider::<C>(PhantomData), dots::run::<C>)), ..Self::compile::<C>() }
    }

    pub(crate) fn windows(&self) -> (&'static dyn Tiles, DotLoop) {
        self.windows.expect("windows are planned only for these types")
    }

    pub(crate) fn checked(&self) -> (&'static dyn Rows, &'static dyn Fold) {
        self.checked.expect("only integers are checked")
    }
}
