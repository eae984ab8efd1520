//! The compiled parts of a comprehension's stages, and how one stage is run.

use std::marker::PhantomData;

use half::{bf16, f16};
use smallvec::SmallVec;

use super::capture::Types;
use super::in_body::Table;
use crate::backend::cpu::combine::{Combine, Operator, combiner};
use crate::backend::cpu::contract::{self, Contraction};
use crate::backend::cpu::fold::{Fold, folder};
use crate::backend::cpu::position::finder;
use crate::backend::cpu::product::{self, Products};
use crate::backend::cpu::reduce::{self, Reduction};
use crate::backend::cpu::row::{Body, Rows};
use crate::backend::cpu::scatter::{self, Scatter};
use crate::backend::cpu::scratch::with_small_scratch;
use crate::backend::cpu::stream::{Each, Put, Same, Update};
use crate::backend::cpu::tile::Tiles;
use crate::backend::cpu::{Cpu, Matrices, map};
use crate::base::{DType, Element};
use crate::kernel::bind::{Binder, Buffer, Extent, filling};
use crate::kernel::collisions::has_few_writes;
use crate::kernel::context::{Context, Fault};
use crate::kernel::nest::{Flow, Nest};
use crate::kernel::program::{Access, Kind, Load, Stage, Subscript};
use crate::kernel::ranges::Span;
use crate::kernel::roles::Roles;
use crate::math::methods::{Arithmetic, Compare};
use crate::math::monoid::{Extreme, Monoid};

/// The loops of one stage.
#[derive(Clone, Copy)]
pub enum Code<'a> {
    /// A body whose values are stored.
    Map(&'a dyn Rows),
    /// A body, and the operator that applies its values.
    Scatter(&'a dyn Rows, &'a dyn Combine),
    /// A body, its reduction, and perhaps a tile around both with its wide arguments.
    /// With no body, the one load is reduced as it is.
    Reduce(Option<&'a dyn Rows>, &'a dyn Fold, Option<(&'a dyn Tiles, u64)>),
    /// The loops that multiply.
    Product(Products),
}

macro_rules! witnesses {
    ($($(#[$doc:meta])* $name:ident $(<const $n:ident>)? -> $stream:ty;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name<$(const $n: usize,)? S, C>(_: Types<S, C>) -> PhantomData<$stream> {
            PhantomData
        }
    )*};
}

witnesses! {
    /// The stream of an operand's elements.
    each -> Each<S, C>;
    /// The stream of a whole operand.
    table<const N> -> Table<S, C, N>;
    /// The stream that overwrites an operand.
    put -> Put<S, C>;
    /// The stream that updates an operand.
    update -> Update<S, C>;
    /// The stream of values that have yet to be combined with an operand.
    values -> Put<C, C>;
}

/// The stream of an index's values.
pub const INDEX: PhantomData<Each<i64, i64>> = PhantomData;
/// The stream of an index's range.
pub const BOUNDS: PhantomData<Same<Span>> = PhantomData;

/// An operand's element type.
#[inline]
pub fn dtype<S: Element, C>(_: Types<S, C>) -> DType {
    S::DTYPE
}

/// Stands for a value of an operand's compute type in code that only has its types checked.
pub fn sample<S, C>(_: Types<S, C>) -> C {
    unreachable!("this is never run")
}

/// Makes an operand's compute type that of a closure's value.
#[inline]
pub fn gives<S, C>(_: Types<S, C>, _: impl FnOnce() -> C) {}

/// The reduction of an operand's compute type by `M`.
#[inline]
pub fn fold<M: Monoid<C>, S, C: Element>(_: Types<S, C>) -> &'static dyn Fold {
    folder::<C, M>()
}

/// The position of the extreme.
#[inline]
pub fn find<M: Extreme<C>, S, C: Compare>(_: Types<S, C>) -> &'static dyn Fold {
    finder::<C, M>()
}

/// The operator `O` on an operand's compute type.
#[inline]
pub fn combine<O: Operator<C>, S, C: Element>(_: Types<S, C>) -> &'static dyn Combine {
    combiner::<C, O>()
}

/// The loops that multiply an operand's compute type.
#[inline]
pub fn products<S, C: Arithmetic>(_: Types<S, C>) -> Products {
    Products::of::<C>()
}

fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::Bf16)
}

/// A stage, about to run on some part of its ranges.
pub(super) struct Job<'a> {
    pub binder: Binder<'a>,
    pub stage: &'static Stage,
    pub code: Code<'a>,
    /// Its own destination, or that of the next stage.
    pub store: &'static Access,
    pub accumulate: bool,
}

impl Job<'_> {
    pub fn bind(&self, nest: &mut Nest) {
        self.binder.bind(nest, self.stage, self.store, if self.stage.updates { Flow::Update } else { Flow::Write });
        match self.code {
            Code::Product(products) => self.widen(nest, |_| products.dtype),
            Code::Reduce(None, ..) => self.widen_halves(nest),
            _ => {}
        }
    }

    fn widen(&self, nest: &mut Nest, to: impl Fn(DType) -> DType) {
        for (port, load) in nest.ports.iter_mut().zip(self.stage.loads) {
            if let Load::Element(access) = load {
                let from = self.binder.buffers[access.operand].dtype;
                port.widen = Some((from, to(from))).filter(|(from, to)| from != to);
            }
        }
    }

    fn widen_halves(&self, nest: &mut Nest) {
        self.widen(nest, |from| if is_half(from) { DType::F32 } else { from });
    }

    /// Its operands, if it is the product of two whole matrices of this type.
    fn matrices(&self, dtype: DType) -> Option<Matrices> {
        let [Load::Element(first), Load::Element(second)] = self.stage.loads else { return None };
        let (&[_, _], &[step]) = (self.stage.kept, self.stage.reduced) else { return None };
        let Binder { spans, buffers, .. } = self.binder;
        // A matrix's two indices, each with its stride.
        let whole = |access: &Access| {
            let buffer = &buffers[access.operand];
            let ([first, second], true) = (access.subscripts, buffer.dtype == dtype) else { return None };
            let axis = |subscript: &Subscript, extent: &Extent| {
                subscript.bare().filter(|&index| spans[index] == extent.span).map(|index| (index, extent.stride))
            };
            Some((buffer.base, [axis(first, &buffer.axes[0])?, axis(second, &buffer.axes[1])?]))
        };
        let (first, second, (result, [(row, row_step), (lane, lane_step)])) =
            (whole(first)?, whole(second)?, whole(self.store)?);
        let place = |(base, [a, b]): (*mut u8, [(usize, isize); 2]), indices: [usize; 2]| match indices {
            _ if indices == [a.0, b.0] => Some((base, [a.1, b.1])),
            _ if indices == [b.0, a.0] => Some((base, [b.1, a.1])),
            _ => None,
        };
        let (left, right) = if place(first, [row, step]).is_some() { (first, second) } else { (second, first) };
        let placements = [place(left, [row, step])?, place(right, [step, lane])?, (result, [row_step, lane_step])];
        (row != lane).then(|| Matrices::new([row, lane, step].map(|index| spans[index].len), placements))
    }

    /// Arranges the nest for a tile, if there is one and it pays.
    pub fn tiled(&self, cpu: Cpu, nest: &mut Nest) -> Option<Roles> {
        let Code::Reduce(_, fold, Some((_, wide))) = self.code else { return None };
        let roles = (nest.volume() > 0 && fold.in_order(cpu.checks).is_none())
            .then(|| Roles::assign(nest, wide))
            .filter(|roles| contract::pays(nest, roles))?;
        self.widen_halves(nest);
        Some(roles)
    }

    pub fn scatter<'a>(&self, body: &'a dyn Rows, combine: &'a dyn Combine) -> Scatter<'a> {
        let Binder { sized, spans, buffers, .. } = self.binder;
        let buffer = &buffers[self.store.operand];
        // Private copies are merged into the whole buffer, so no other chunk may be writing a part of it.
        let is_shared = |(subscript, extent): (&Subscript, &Extent)| {
            subscript.bare().is_some_and(|index| spans[index] != sized.spans[index] && spans[index] != extent.span)
        };
        let dense = buffer.dense_len().filter(|_| !self.store.subscripts.iter().zip(&buffer.axes).any(is_shared));
        let reach = (!has_few_writes(&self.binder, self.stage)).then(|| buffer.reach());
        Scatter { body: Some(body), combine, dense, reach, cost: self.stage.cost }
    }

    /// # Safety
    /// The buffers are valid, the ranges have been checked, and the code is the stage's.
    /// What it reads has been written, and no other thread uses what it writes.
    pub unsafe fn run(&self, cpu: Cpu) -> Result<(), Fault> {
        let Self { stage, accumulate, .. } = *self;
        if stage.kind == Kind::Scatter && is_half(self.binder.buffers[self.store.operand].dtype) {
            // SAFETY: The caller's promise.
            return unsafe { self.scatter_halves(cpu) };
        }
        if let Code::Product(products) = self.code
            && !(cpu.checks && products.dtype.is_integer())
            && let Some(matrices) = self.matrices(products.dtype)
            // SAFETY: The caller's promise, and each subscript covers exactly its axis.
            && let Some(outcome) = unsafe { product::run_unplanned(cpu.level, &matrices, products, accumulate) }
        {
            return outcome;
        }
        let mut nest = Nest::default();
        self.bind(&mut nest);
        let (tiled, cost) = (self.tiled(cpu, &mut nest), stage.cost);
        // SAFETY: The caller's promise. Binding gave an edge to each subscript that might leave its axis.
        unsafe {
            match (self.code, tiled) {
                (Code::Map(body), _) => map::run(cpu, &mut nest, body, cost),
                (Code::Scatter(body, combine), _) => scatter::run(cpu, &mut nest, &self.scatter(body, combine)),
                (Code::Reduce(_, fold, Some((tiles, _))), Some(roles)) => {
                    contract::run(cpu, &nest, &roles, Contraction { tiles, fold, accumulate, cost })
                }
                (Code::Reduce(body, fold, _), _) => {
                    let start = stage.reduced.first().map_or(0, |&index| self.binder.spans[index].start);
                    reduce::run(cpu, &mut nest, Reduction { body, fold, accumulate, start, cost })
                }
                (Code::Product(products), _) => product::run(cpu, &mut nest, products, accumulate),
            }
        }
    }

    /// Scatters into an `f32` copy of the destination, so that each element rounds once.
    unsafe fn scatter_halves(&self, cpu: Cpu) -> Result<(), Fault> {
        let mut buffers: SmallVec<[Buffer; 8]> = self.binder.buffers.iter().cloned().collect();
        let (operand, narrow) = (self.store.operand, &self.binder.buffers[self.store.operand]);
        // In a chunk, only the part of the destination that the chunk writes may be touched.
        let mut narrow = narrow.clone();
        for (axis, subscript) in self.store.subscripts.iter().enumerate() {
            if let Some(index) = subscript.bare() {
                narrow.restrict(axis, self.binder.spans[index]);
            }
        }
        buffers[operand] = Buffer { dtype: DType::F32, ..narrow.clone() };
        with_small_scratch(buffers[operand].pack(), &mut |memory| {
            buffers[operand].base = memory;
            // SAFETY: The caller's promise; the copy has the same positions.
            unsafe {
                convert(cpu, &narrow, &buffers[operand])?;
                Job { binder: Binder { buffers: &buffers, ..self.binder }, ..*self }.run(cpu)?;
                convert(cpu, &buffers[operand], &narrow)
            }
        })
    }
}

/// Copies between a half and `f32`.
unsafe fn convert(cpu: Cpu, source: &Buffer, target: &Buffer) -> Result<(), Fault> {
    fn body<A: Element, B: Element>() -> impl Rows {
        Body::<(Each<A, f32>, ()), (Put<B, f32>, ()), _>::new(
            PhantomData,
            #[inline(always)]
            |_: &Context, value, _| value,
        )
    }
    let body: &dyn Rows = match (source.dtype, target.dtype) {
        (DType::F16, _) => &body::<f16, f32>(),
        (DType::Bf16, _) => &body::<bf16, f32>(),
        (_, DType::F16) => &body::<f32, f16>(),
        _ => &body::<f32, bf16>(),
    };
    // SAFETY: The caller vouches for both buffers.
    unsafe { map::run(cpu, &mut filling(Some(source), target), body, 8) }
}
