//! The micro-kernel, or register tile: a few rows by a few vectors of totals, which stay in registers along the reduced axis.
//!
//! Each argument is either *wide*, with a vector for each step, or gives one value to each row.
//! Both kinds are loaded once for the whole tile, which is what lets arithmetic run at full speed.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use crate::base::Element;
use crate::exec::cpu::body::context::{Context, Report};
use crate::exec::cpu::body::dispatch::{Compiled, Simd};
use crate::exec::cpu::body::row::Body;
use crate::exec::cpu::body::stream::{Inputs, Put};
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::prefetch::Prefetcher;
use crate::exec::cpu::memory::scratch::Aligned;
use crate::math::methods::Arithmetic;
use crate::math::monoid::{Monoid, Sum};
use crate::plan::cpu::tile_shapes::{MAX_ROWS, TileKind, vector_lanes};
use crate::plan::target::Level;

/// One run of a tile.
#[derive(Clone, Copy)]
pub struct Tile {
    /// Each argument, in its compute type. Its columns are the tile's lanes or rows, and its rows the steps.
    pub(crate) arguments: *const Grid,
    pub(crate) steps: usize,
    pub(crate) rows: usize,
    pub(crate) lanes: usize,
    /// Dense rows of totals.
    pub(crate) totals: Grid,
    /// Whether those are yet to be initialised.
    pub(crate) fresh: bool,
    pub(crate) report: *mut Report,
    /// It moves on with each step.
    pub(crate) ahead: *mut Prefetcher,
}

/// A compiled tile, with its types erased.
pub trait Tiles: Sync {
    /// The rows and lanes of the best tile for an area, which it may exceed.
    fn shape(&self, level: Level, rows: usize, lanes: usize) -> (usize, usize);

    /// # Safety
    /// The tile has one of this kernel's shapes, and its memory is valid for all of that shape.
    unsafe fn run(&self, level: Level, tile: &Tile);
}

/// How a tile's totals grow.
trait Step<C: Element> {
    type Monoid: Monoid<C>;
    /// Whether to update one row at a time, which needs fewer registers but vectorises only for floats.
    const BY_ROW: bool;

    /// What a row has at one step, for all its lanes.
    type Row: Copy;

    /// Read in the loop over lanes, that could end up behind a branch of the body, and be gathered for each vector.
    ///
    /// # Safety
    /// The tile's arguments have this step and row.
    unsafe fn row(&self, step: usize, row: usize) -> Self::Row;

    /// # Safety
    /// They have this lane too.
    unsafe fn step(&self, context: &Context, total: C, step: usize, row: Self::Row, lane: usize) -> C;
}

/// Each row is its own array: an array of arrays would not be kept in registers.
///
/// # Safety
/// The tile has this shape, and its memory, which `kernel` reads, is valid for all of that.
#[inline(always)]
unsafe fn accumulate<C: Element, S: Step<C>, L: Simd, const ROWS: usize, const LANES: usize>(tile: &Tile, kernel: &S) {
    let (context, Tile { steps, totals, fresh, .. }) = (Context::unguarded(L::ISA), *tile);
    // The rows leave their arrays whole, through an address that the compiler cannot follow. With a use for
    // each lane, it would lose track of which memory they are, and never make them registers.
    // Aligning this aligns the whole frame. A spilled vector could otherwise straddle two pages, which is slow.
    let mut spare = MaybeUninit::<Aligned<[[C; LANES]; ROWS]>>::uninit();
    let spare = Grid::rows(std::hint::black_box(spare.as_mut_ptr()).cast(), size_of::<C>(), size_of::<[C; LANES]>());
    let target = if fresh { totals } else { spare };
    macro_rules! each_lane {
        ($lane:ident => $body:expr) => {{
            let mut $lane = 0;
            while $lane < LANES {
                $body;
                $lane += 1;
            }
        }};
    }
    macro_rules! tile {
        ($($row:literal $name:ident $given:ident)*) => {{
            $(let mut $name = [S::Monoid::identity(); LANES];)*
            let (mut step, mut ahead) = (0, *tile.ahead);
            while step < steps {
                ahead.step();
                if const { S::BY_ROW && L::REGISTERS < 32 } {
                    $(if const { $row < ROWS } {
                        let $given = kernel.row(step, $row);
                        each_lane!(lane => $name[lane] = kernel.step(&context, $name[lane], step, $given, lane));
                    })*
                } else {
                    $(let $given = kernel.row(step, const { if $row < ROWS { $row } else { 0 } });)*
                    each_lane!(lane => {
                        $(if const { $row < ROWS } {
                            $name[lane] = kernel.step(&context, $name[lane], step, $given, lane);
                        })*
                    });
                }
                step += 1;
            }
            *tile.ahead = ahead;
            $(if const { $row < ROWS } {
                *target.at(0, $row).cast::<[C; LANES]>() = $name;
            })*
        }};
    }
    // SAFETY: The arguments and the totals cover `ROWS` by `LANES`, and the report and the prefetcher are live.
    unsafe {
        tile!(0 a u 1 b v 2 c w 3 d x 4 e y 5 f z);
        for row in 0..if fresh { 0 } else { ROWS } {
            let (mut total, new) = (*totals.at(0, row).cast::<[C; LANES]>(), spare.at(0, row).cast::<C>());
            each_lane!(lane => total[lane] = S::Monoid::combine(L::ISA, total[lane], *new.add(lane)));
            *totals.at(0, row).cast::<[C; LANES]>() = total;
        }
        context.close(&mut *tile.report);
    }
}

/// [`accumulate`] with a width in vectors, which stable Rust cannot turn into an array length by arithmetic.
///
/// # Safety
/// As for [`accumulate`], with the lanes of that many vectors.
#[inline(always)]
unsafe fn in_vectors<C: Element, S: Step<C>, L: Simd, const ROWS: usize, const VECTORS: usize>(
    tile: &Tile,
    kernel: &S,
) {
    macro_rules! widths {
        ($($lanes:literal)*) => {
            $(if const { VECTORS * vector_lanes(C::DTYPE, L::BYTES) == $lanes } {
                // SAFETY: The tile is valid, and its vectors have this many lanes in all.
                unsafe { accumulate::<C, S, L, ROWS, $lanes>(tile, kernel) }
            })*
        };
    }
    widths!(1 2 4 8 16 32 64);
}

/// A body, reduced by `M`. The bits of `WIDE` say which of its arguments are wide.
pub struct Tiled<'a, B, M, const WIDE: u64>(&'a B, PhantomData<fn() -> M>);

impl<'a, B, M, const WIDE: u64> Tiled<'a, B, M, WIDE> {
    /// The tile around `body`.
    pub fn new(body: &'a B) -> Self {
        Self(body, PhantomData)
    }
}

struct Stepping<I, F, M, const WIDE: u64>(F, *const Grid, PhantomData<(I, M)>);

impl<I: Inputs, C: Element, F, M: Monoid<C>, const WIDE: u64> Step<C> for Stepping<I, F, M, WIDE>
where
    F: Fn(&Context, I::Values, ((), ())) -> (C, ()),
{
    type Monoid = M;
    const BY_ROW: bool = false;
    type Row = I::Values;

    #[inline(always)]
    unsafe fn row(&self, step: usize, row: usize) -> I::Values {
        // SAFETY: Each of the body's arguments has a grid, with this step, and this row unless it is wide.
        unsafe { I::in_row(self.1, WIDE, step, row) }
    }

    #[inline(always)]
    unsafe fn step(&self, context: &Context, total: C, step: usize, row: I::Values, lane: usize) -> C {
        // SAFETY: Each of the wide ones has this lane.
        let values = unsafe { I::in_lane(row, self.1, WIDE, step, lane) };
        M::absorb(context.isa, total, (self.0)(context, values, ((), ())).0)
    }
}

impl<I: Inputs, C: Element, F, M: Monoid<C>, const WIDE: u64> Compiled
    for (&Tile, Stepping<I, F, M, WIDE>, PhantomData<C>)
where
    F: Fn(&Context, I::Values, ((), ())) -> (C, ()),
{
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        // SAFETY: The tile is valid, and has the one shape that `TileKind::Body` gives at this level.
        unsafe {
            if const { L::REGISTERS < 32 } {
                in_vectors::<C, _, L, 4, 2>(self.0, &self.1)
            } else {
                in_vectors::<C, _, L, 6, 2>(self.0, &self.1)
            }
        }
    }
}

impl<I: Inputs, C: Element, F, M: Monoid<C>, const WIDE: u64> Tiles for Tiled<'_, Body<I, (Put<C, C>, ()), F>, M, WIDE>
where
    F: Fn(&Context, I::Values, ((), ())) -> (C, ()) + Copy + Sync,
{
    fn shape(&self, level: Level, rows: usize, lanes: usize) -> (usize, usize) {
        TileKind::Body.shape(level, C::DTYPE, rows, lanes)
    }

    unsafe fn run(&self, level: Level, tile: &Tile) {
        let stepping = Stepping::<I, F, M, WIDE>(self.0.function, tile.arguments, PhantomData);
        // SAFETY: The tile is valid, has this kernel's shape at this level, and its arguments are the body's.
        unsafe { level.run(&(tile, stepping, PhantomData::<C>)) }
    }
}

/// The sum of products. Its second argument is wide.
pub(crate) struct Multiplier<C>(pub PhantomData<fn() -> C>);

/// The same where each step's vectors are somewhere of their own. The wide argument is a list of those addresses,
/// and its `col` is added to each.
pub(crate) struct Slider<C>(pub PhantomData<fn() -> C>);

struct Multiplying<'a, C, const ROWS: usize, const VECTORS: usize, const LISTED: bool>(&'a Tile, PhantomData<C>);

/// The two factors, and the offset of each row in the first.
struct Factors<const LISTED: bool>([Grid; 2], [isize; MAX_ROWS]);

impl<C: Arithmetic, const LISTED: bool> Step<C> for Factors<LISTED> {
    type Monoid = Sum;
    const BY_ROW: bool = !C::DTYPE.is_integer();
    type Row = C;

    #[inline(always)]
    unsafe fn row(&self, step: usize, row: usize) -> C {
        // SAFETY: The narrow factor has this row at this step.
        unsafe { *self.0[0].at(0, step).wrapping_offset(self.1[row]).cast() }
    }

    #[inline(always)]
    unsafe fn step(&self, context: &Context, total: C, step: usize, value: C, lane: usize) -> C {
        // SAFETY: The wide factor, listed or not, has this lane at this step.
        unsafe {
            let wide = &self.0[1];
            let vector = if LISTED {
                (*wide.first.cast::<*mut u8>().add(step)).wrapping_offset(wide.col)
            } else {
                wide.at(0, step)
            };
            C::accumulate(context.isa, value, *vector.cast::<C>().add(lane), total)
        }
    }
}

impl<C: Arithmetic, const ROWS: usize, const VECTORS: usize, const LISTED: bool>
    Multiplying<'_, C, ROWS, VECTORS, LISTED>
{
    /// Whether a level ever asks for this shape. No other is compiled for it.
    const fn is_used(registers: usize) -> bool {
        if LISTED {
            VECTORS == 1 || VECTORS == TileKind::Window.widest(C::DTYPE, registers, ROWS)
        } else {
            VECTORS <= TileKind::Product.widest(C::DTYPE, registers, ROWS)
        }
    }
}

impl<C: Arithmetic, const ROWS: usize, const VECTORS: usize, const LISTED: bool> Compiled
    for Multiplying<'_, C, ROWS, VECTORS, LISTED>
{
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        if const { Self::is_used(L::REGISTERS) } {
            // SAFETY: The tile is valid, has two arguments, and `by_shape!` has matched its rows and vectors.
            unsafe {
                let factors = [*self.0.arguments, *self.0.arguments.add(1)];
                // Knowing that these are multiples, the compiler would add them up again at every step.
                let offset = |row: isize| std::hint::black_box(factors[0].col.wrapping_mul(row));
                let offsets = [0, factors[0].col, offset(2), offset(3), offset(4), offset(5)];
                in_vectors::<C, _, L, ROWS, VECTORS>(self.0, &Factors::<LISTED>(factors, offsets))
            }
        }
    }
}

/// Runs a tile of `C` with the loop for its shape, which is one of these rows and vectors.
macro_rules! by_shape {
    ($level:ident, $tile:ident, $listed:literal: $($rows:literal $vectors:literal),*) => {
        match ($tile.rows, $tile.lanes >> vector_lanes(C::DTYPE, $level.registers().0).ilog2()) {
            $(($rows, $vectors) => $level.run(&Multiplying::<C, $rows, $vectors, $listed>($tile, PhantomData)),)*
            shape => unreachable!("there is no tile of shape {shape:?}"),
        }
    };
}

impl<C: Arithmetic> Tiles for Multiplier<C> {
    fn shape(&self, level: Level, rows: usize, lanes: usize) -> (usize, usize) {
        TileKind::Product.shape(level, C::DTYPE, rows, lanes)
    }

    unsafe fn run(&self, level: Level, tile: &Tile) {
        // SAFETY: The tile is valid for its shape, and the loop is the one for that shape.
        unsafe { by_shape!(level, tile, false: 6 4, 6 2, 6 1, 4 4, 4 2, 4 1, 2 4, 2 2, 2 1) }
    }
}

impl<C: Arithmetic> Tiles for Slider<C> {
    fn shape(&self, level: Level, rows: usize, lanes: usize) -> (usize, usize) {
        TileKind::Window.shape(level, C::DTYPE, rows, lanes)
    }

    unsafe fn run(&self, level: Level, tile: &Tile) {
        // SAFETY: The tile is valid for its shape, its wide argument is a list, and the loop is the one for that shape.
        unsafe { by_shape!(level, tile, true: 6 4, 6 2, 6 1, 4 4, 4 2, 4 1, 2 4, 2 1, 1 4, 1 1) }
    }
}
