//! The compiled loops of a stage.

use std::marker::PhantomData;

use half::{bf16, f16};

use crate::base::{DType, Element};
use crate::exec::cpu::body::context::{Context, Report};
use crate::exec::cpu::body::row::{Body, Rows};
use crate::exec::cpu::body::stream::{Each, Put};
use crate::exec::cpu::contract::micro_kernel::Tiles;
use crate::exec::cpu::contract::products::Products;
use crate::exec::cpu::decode::decoder::Decode;
use crate::exec::cpu::reduce::combine::Combine;
use crate::exec::cpu::reduce::fold::Fold;
use crate::exec::cpu::reduce::scan::Scan;
use crate::ir::problem::Task;
use crate::plan::schedule::Uses;
use crate::plan::target::Level;

/// What a stage's staged form calls.
#[derive(Clone, Copy)]
pub enum Code<'a> {
    /// This body gives the bits of its one argument.
    Copy(&'a dyn Rows),
    /// A body whose values are stored.
    Map(&'a dyn Rows),
    /// A body, and the operator that applies its values.
    Scatter(&'a dyn Rows, &'a dyn Combine),
    /// A body, its reduction, and perhaps a tile around both with its wide arguments.
    /// With no body, the one load is reduced as it is.
    Reduce(Option<&'a dyn Rows>, &'a dyn Fold, Option<(&'a dyn Tiles, u64)>),
    /// The loops that multiply.
    Product(&'static Products),
    /// A sum, and the decoder of its weights.
    Decode(&'a dyn Fold, &'a dyn Decode),
    /// The loops of a scan.
    Scan(&'a dyn Scan),
}

impl<'a> Code<'a> {
    /// What the planner needs to know of it.
    pub(crate) fn task(self) -> Task {
        match self {
            Self::Copy(_) => Task::Copy,
            Self::Map(_) => Task::Map,
            Self::Scatter(_, combine) => Task::Scatter(combine.kind().0, combine.kind().1),
            Self::Reduce(body, fold, tiles) => {
                Task::Reduce { reducer: fold.reducer(), has_body: body.is_some(), wide: tiles.map(|(_, wide)| wide) }
            }
            Self::Product(products) => Task::Product(products.dtype),
            Self::Decode(fold, _) => Task::Reduce { reducer: fold.reducer(), has_body: true, wide: None },
            Self::Scan(scan) => Task::Scan(scan.reducer()),
        }
    }

    /// The loops that a run of its stage calls.
    pub(crate) fn used_as(self, uses: Uses) -> Self {
        match uses {
            Uses::Stage => self,
            Uses::Checked => Self::Reduce(Some(self.products().checked().0), self.products().checked().1, None),
            Uses::Totals => Self::Reduce(None, self.fold().plain(), None),
            Uses::Conversion(DType::F16, _) => Self::Map(&Conversion::<f16, f32>(PhantomData)),
            Uses::Conversion(DType::Bf16, _) => Self::Map(&Conversion::<bf16, f32>(PhantomData)),
            Uses::Conversion(_, DType::F16) => Self::Map(&Conversion::<f32, f16>(PhantomData)),
            Uses::Conversion(..) => Self::Map(&Conversion::<f32, bf16>(PhantomData)),
            Uses::Zeros => unreachable!("the CPU's memory comes zeroed"),
        }
    }

    #[inline]
    pub(crate) fn body(self) -> Option<&'a dyn Rows> {
        match self {
            Self::Copy(body) | Self::Map(body) | Self::Scatter(body, _) => Some(body),
            Self::Reduce(body, ..) => body,
            Self::Product(_) | Self::Decode(..) | Self::Scan(_) => None,
        }
    }

    pub(crate) fn fold(self) -> &'a dyn Fold {
        if let Self::Reduce(_, fold, _) | Self::Decode(fold, _) = self { fold } else { self.products().fold }
    }

    pub(crate) fn tiles(self) -> &'a dyn Tiles {
        if let Self::Reduce(.., Some((tiles, _))) = self { tiles } else { self.products().tiles }
    }

    pub(crate) fn combine(self) -> &'a dyn Combine {
        if let Self::Scatter(_, combine) = self { combine } else { self.fold().in_order().expect("the order matters") }
    }

    pub(crate) fn products(self) -> &'static Products {
        if let Self::Product(products) = self { products } else { unreachable!("a method is planned for its task") }
    }
}

/// A body that converts between a half and `f32`.
struct Conversion<A, B>(PhantomData<fn(A) -> B>);

impl<A: Element, B: Element> Rows for Conversion<A, B> {
    unsafe fn row(&self, level: Level, ports: *const *mut u8, len: usize, report: &mut Report) {
        let body = Body::<(Each<A, f32>, ()), (Put<B, f32>, ()), _>::new(
            PhantomData,
            #[inline(always)]
            |_: &Context, value, _| value,
        );
        // SAFETY: The ports are this body's.
        unsafe { body.row(level, ports, len, report) }
    }
}
