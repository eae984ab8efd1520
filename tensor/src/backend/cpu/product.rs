//! Runs a sum of products: by gemm, by the library's own tile, or as dot products.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::Range;

use smallvec::SmallVec;

use super::contract::{self, Contraction, NARROW};
use super::cutting::CACHED;
use super::fold::{Fold, dot_folder, folder};
use super::level::Level;
use super::matrices::Matrices;
use super::reduce::{self, Reduction};
use super::row::Body;
use super::scratch::Scratch;
use super::stream::{Each, Put};
use super::threads::Cpu;
use super::tile::{Multiplier, Slider, Tiles};
use super::window::Window;
use super::{convolve, correlate, direct, dots, gemm, map, tiny};
use crate::base::DType;
use crate::kernel::context::{Context, Fault};
use crate::kernel::nest::{Axis, Nest};
use crate::kernel::pairing::in_pairs;
use crate::kernel::roles::{self, Roles, Side};
use crate::math::methods::Arithmetic;
use crate::math::monoid::Sum;

/// The loops that multiply one compute type.
#[derive(Clone, Copy)]
pub struct Products {
    pub(crate) dtype: DType,
    tiles: &'static dyn Tiles,
    /// The loops for windows, which only `f32` and `f64` have.
    sliding: Option<(&'static dyn Tiles, dots::Run)>,
    fold: &'static dyn Fold,
    tiny: tiny::Loops,
    /// What an integer product runs under overflow checks.
    checked: Option<Checked>,
}

type Checked = unsafe fn(Cpu, &mut Nest, bool) -> Result<(), Fault>;

/// Takes a pair's terms in order, as Rust's own loop would, and stops at an overflow.
///
/// # Safety
/// As for [`run`], with two factors of type `C`. The `cpu` checks.
unsafe fn checked<C: Arithmetic>(cpu: Cpu, nest: &mut Nest, accumulate: bool) -> Result<(), Fault> {
    let body = Body::<(Each<C, C>, (Each<C, C>, ())), (Put<C, C>, ()), _>::new(
        PhantomData,
        #[inline(always)]
        |context: &Context, (left, (right, ())), _| {
            context.total_overflows(C::mul_overflows(context.isa, left, right));
            (C::wrapping_mul(context.isa, left, right), ())
        },
    );
    let job = Reduction { body: Some(&body), fold: folder::<C, Sum>(), accumulate, start: 0, cost: COST };
    // SAFETY: The nest's two sources are the body's, and its destination has the fold's type.
    unsafe { reduce::run(cpu, nest, job) }
}

impl Products {
    /// The loops for `C`. Those of `f32` and `f64` are compiled once, in the library.
    #[inline]
    pub fn of<C: Arithmetic>() -> Self {
        match const { C::DTYPE } {
            DType::F32 => single(),
            DType::F64 => double(),
            _ => Self::compile::<C>(),
        }
    }

    #[inline]
    fn compile<C: Arithmetic>() -> Self {
        let tiles = &Multiplier::<C>(PhantomData);
        let checked = if const { C::DTYPE.is_integer() } { Some(checked::<C> as Checked) } else { None };
        Self { dtype: C::DTYPE, tiles, sliding: None, fold: dot_folder::<C>(), tiny: tiny::multiply::<C>, checked }
    }

    /// Whether the tiles are as fast as gemm's. Those of complex numbers are unrolled only for 32-byte vectors.
    fn is_tuned(self, level: Level) -> bool {
        !self.is_complex() || level.registers().0 == 32
    }

    fn is_complex(self) -> bool {
        matches!(self.dtype, DType::Complex32 | DType::Complex64)
    }

    fn with_windows<C: Arithmetic>() -> Self {
        Self { sliding: Some((&Slider::<C>(PhantomData), dots::run::<C>)), ..Self::compile::<C>() }
    }
}

#[inline(never)]
fn single() -> Products {
    Products::with_windows::<f32>()
}

#[inline(never)]
fn double() -> Products {
    Products::with_windows::<f64>()
}

/// The gemm crate gets real matrices that fit in cache, if their shortest side is in this range. Otherwise the
/// library's own kernel measures faster: it starts sooner, and fetches ahead from main memory.
const GEMM_SIDES: Range<usize> = 16..1024;
/// Where that kernel is unrolled, with vectors of 32 bytes and more, it overtakes at this side.
const UNROLLED_SIDE: usize = 192;

/// A side of a result that two vectors cover.
const SKINNY: usize = 32;
/// A side of a result that may not repay transposing the factors.
const FEW: usize = 4;
/// The longest side of a product that is run without a plan.
const UNPLANNED_SIDE: usize = 128;

/// How a product of two factors is run.
#[derive(Clone, Debug)]
pub(crate) enum Method {
    Direct(Roles),
    Gemm(Roles),
    Tile(Roles),
    Window(Window),
    Dot,
    Tiny,
}

/// Chooses the method for a nest that is not empty, and arranges it for that.
pub(crate) fn plan(level: Level, nest: &mut Nest, products: Products, accumulate: bool) -> Method {
    if tiny::applies(nest) {
        return Method::Tiny;
    }
    if let Some(window) = products.sliding.and_then(|_| Window::find(nest)) {
        return Method::Window(window);
    }
    let [first, second, steps] = roles::extents(nest);
    // Tiles would transpose both factors if they are dense along the sum, which a few results cannot repay.
    let is_dense =
        |axis: &Axis| axis.len >= 32 && nest.ports[..2].iter().all(|port| nest.pace(port, axis) == port.size as isize);
    let is_few = first.min(second) <= FEW && first.max(second) <= 64;
    if first.min(second) < 2 || (is_few && nest.axes.iter().any(|axis| axis.reduced && is_dense(axis))) {
        return Method::Dot;
    }
    let streams = steps >= 64 && first.max(second).saturating_mul(steps).saturating_mul(products.dtype.size()) > CACHED;
    if first_is_wide(nest, [first, second], streams) {
        nest.ports.swap(0, 1);
    }
    let roles = Roles::assign(nest, 0b10);
    let least = [Side::Rows, Side::Lanes, Side::Steps].map(|side| roles.axes(nest, side)[0].len).into_iter().min();
    let is_tuned = products.is_tuned(level);
    let suits_gemm = match () {
        () if is_tuned && level.registers().0 >= 32 && least >= Some(UNROLLED_SIDE) => false,
        () if products.is_complex() => least >= Some(GEMM_SIDES.start / 2),
        () => !streams && least.is_some_and(|least| GEMM_SIDES.contains(&least)),
    };
    match () {
        () if is_tuned && !accumulate && direct::applies(level, nest, &roles, products.tiles) => Method::Direct(roles),
        () if suits_gemm && gemm::applies(nest, &roles, products.dtype) => Method::Gemm(roles),
        () if contract::pays(nest, &roles) => Method::Tile(roles),
        () => Method::Dot,
    }
}

/// Runs a product at once if it is so small that planning would count, and [`plan`] is sure to choose as this does.
///
/// # Safety
/// The matrices are valid and have the loops' type. Nothing else uses the result.
pub(crate) unsafe fn run_unplanned(
    level: Level,
    matrices: &Matrices,
    products: Products,
    accumulate: bool,
) -> Option<Result<(), Fault>> {
    let (Matrices { rows, lanes, steps, grids: [.., result] }, size) = (*matrices, products.dtype.size());
    if [rows, lanes, steps].iter().any(|len| !(1..=UNPLANNED_SIDE).contains(len)) {
        return None;
    }
    if rows * lanes * steps <= tiny::MOST {
        // SAFETY: The caller's promise.
        unsafe { tiny::run_one(matrices, products.tiny, accumulate) };
        return Some(Ok(()));
    }
    let is_tiled = rows > FEW && lanes >= NARROW && steps >= 2 && result.col == size as isize;
    // SAFETY: The caller's promise.
    (products.is_tuned(level) && !accumulate && is_tiled && direct::fits(matrices, size))
        .then(|| unsafe { direct::run_one(level, matrices, products.tiles, size) })
}

/// Which factor to load as vectors, given the number of results along each, and whether the larger is out of cache.
fn first_is_wide(nest: &Nest, [first, second]: [usize; 2], streams: bool) -> bool {
    if streams && first.min(second) <= SKINNY {
        // A skinny product reads its large factor where it lies, and transposes its small result instead.
        let large = &nest.ports[usize::from(second > first)];
        let is_dense = |axis: &Axis| !axis.reduced && axis.len > 1 && nest.pace(large, axis) == large.size as isize;
        return nest.axes.iter().any(is_dense) == (first >= second);
    }
    // It is the one that varies where the destination is densest, unless that wastes most lanes.
    let varies = |port: usize, axis: &Axis| nest.varies(&nest.ports[port], axis);
    let alone = nest.axes.iter().filter(|axis| !axis.reduced && axis.len > 1 && varies(0, axis) != varies(1, axis));
    let densest = alone.min_by_key(|axis| nest.pace(nest.destination(), axis).unsigned_abs());
    let dense_first = densest.is_some_and(|axis| varies(0, axis));
    let (lanes, rows) = if dense_first { (first, second) } else { (second, first) };
    dense_first != (lanes < NARROW && rows > lanes)
}

pub(crate) fn work(level: Level, nest: &Nest, products: Products, method: &Method) -> usize {
    match method {
        Method::Dot | Method::Tiny => map::work(nest, 1),
        // Its threads share no packing, so a few pay sooner: from about 50 µs, which is a side of 128 with AVX2.
        Method::Direct(_) => {
            let work = contract::work(nest, if products.is_complex() { 2 * COST } else { COST });
            Cpu::hastened(work, if level.registers().0 == 64 { 2 } else { 5 })
        }
        _ => contract::work(nest, COST),
    }
}

/// The cost of a multiplication and an addition.
const COST: usize = 2;

unsafe fn run_pair(cpu: Cpu, nest: &mut Nest, products: Products, accumulate: bool) -> Result<(), Fault> {
    let Products { dtype, tiles, sliding, fold, tiny, checked } = products;
    if let Some(checked) = checked.filter(|_| cpu.checks) {
        // SAFETY: The loops are those of the nest's type.
        return unsafe { checked(cpu, nest, accumulate) };
    }
    let method = plan(cpu.level, nest, products, accumulate);
    let job = Contraction { tiles, fold, accumulate, cost: COST };
    let work = work(cpu.level, nest, products, &method);
    // SAFETY: The caller's promise.
    unsafe {
        match &method {
            Method::Direct(roles) => direct::run(cpu, nest, roles, tiles, work),
            Method::Gemm(roles) => contract::pairwise(cpu, nest, roles, job, &|part, accumulate| {
                gemm::run(cpu, part, roles, dtype, accumulate, contract::work(part, COST))
            }),
            Method::Tile(roles) => contract::run(cpu, nest, roles, job),
            Method::Window(window) => match sliding.expect("no window is planned without its loops") {
                (_, dots) if window.positions == Side::Steps => correlate::run(cpu, nest, window, job, dots),
                (tiles, _) => convolve::run(cpu, nest, window.clone(), Contraction { tiles, ..job }),
            },
            Method::Tiny => {
                tiny::run(nest, tiny, accumulate);
                Ok(())
            }
            Method::Dot => reduce::run(cpu, nest, Reduction { body: None, fold, accumulate, start: 0, cost: 1 }),
        }
    }
}

/// # Safety
/// The nest's ports are valid at every position, and have the loops' type once widened.
/// Its destination has no edges, and an element for each kept position.
pub(crate) unsafe fn run(cpu: Cpu, nest: &mut Nest, products: Products, accumulate: bool) -> Result<(), Fault> {
    // SAFETY: The caller's promise. Each intermediate result is written before it is read, and outlives that.
    unsafe {
        if nest.volume() == 0 {
            return reduce::run_empty(cpu, nest, products.fold, accumulate);
        }
        if nest.ports.len() == 3 {
            return run_pair(cpu, nest, products, accumulate);
        }
        // Each intermediate result has one reader, after which its memory serves for another.
        let held = RefCell::new(SmallVec::<[Scratch; 8]>::new());
        let mut allocate = |bytes: usize| {
            let memory = Scratch::new(bytes)?;
            let first = memory.as_ptr();
            held.borrow_mut().push(memory);
            Ok(first)
        };
        in_pairs(nest, products.dtype.size(), &mut allocate, &mut |pair, last| {
            run_pair(cpu, pair, products, accumulate && last)?;
            held.borrow_mut().retain(|memory| pair.ports[..2].iter().all(|port| port.base != memory.as_ptr()));
            Ok(())
        })
    }
}
