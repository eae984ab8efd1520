//! The loops that are compiled around a decoder.
//!
//! A decoder is a closure of a stage's loads and a line. It gives another, of an outer position and some lanes, which
//! gives the weights there.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::integers::{IntegerLoops, IntegerProducts};
use super::lanes::{LANES, Lanes};
use super::sinks::{Across, Along, Sink, Stored};
use crate::base::{DType, Element};
use crate::exec::cpu::body::context::{Context, Report};
use crate::exec::cpu::body::dispatch::{Baseline, Compiled, Simd, shared};
use crate::exec::cpu::body::stream::Inputs;
use crate::exec::cpu::contract::products::Products;
use crate::ir::decoding::is_decoded;
use crate::math::Isa;
use crate::math::methods::Arithmetic;
use crate::plan::cpu::decoded::FUSED_ROWS;
use crate::plan::target::Level;

/// What a pass does with its weights.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    /// It stores them in elements of this size, a row for each line.
    Store(usize),
    /// It multiplies them with this many rows of the input, one or [`FUSED_ROWS`], and adds to those rows' totals.
    Multiply(usize),
    /// It stores their scales instead, a row for each outer position.
    Scales,
}

/// One run of a decoder, over a box of its three indices' values.
pub struct Pass {
    pub(crate) purpose: Use,
    /// The stage's loads.
    pub(crate) ports: *const *mut u8,
    pub(crate) lines: Range<i64>,
    pub(crate) outer: Range<i64>,
    pub(crate) lanes: Range<i64>,
    /// Unless these are whole vectors from an aligned start, how many they are padded to with zeros.
    pub(crate) padded: Option<usize>,
    /// How many lines ahead to prefetch.
    pub(crate) lead: isize,
    pub(crate) input: *const u8,
    pub(crate) input_pitch: usize,
    pub(crate) target: *mut u8,
    pub(crate) target_pitch: usize,
    /// The bytes from the target's start to its end.
    pub(crate) target_bytes: usize,
    pub(crate) report: *mut Report,
}

/// A compiled decoder, with its types erased.
pub trait Decode: Sync {
    /// Runs a pass, and says whether every weight fitted.
    ///
    /// # Safety
    /// The ports are the decoder's, its terms are inside their axes over the box, and its dense operands are dense.
    /// The input and the target are valid for the purpose, which the plan's form has, and nothing else uses the target.
    /// The level has variants.
    unsafe fn run(&self, level: Level, pass: &Pass) -> bool;

    /// The loops that multiply the weights' type.
    fn products(&self) -> &'static Products;

    /// Those for weights of `i32`.
    fn integers(&self) -> &'static dyn IntegerLoops;
}

/// A decoder of weights and one of their scales. Its lanes are `INTERLEAVE` positions apart, and are summed unless it is
/// `ACROSS`. It has an outer index if it is `BLOCKED`, and is `PLAIN` if it only reads a matrix.
pub struct Decoder<I, C, W, S, const INTERLEAVE: usize, const ACROSS: bool, const BLOCKED: bool, const PLAIN: bool>(
    W,
    S,
    PhantomData<fn(I) -> C>,
);

impl<I: Inputs, C, W, S, const INTERLEAVE: usize, const ACROSS: bool, const BLOCKED: bool, const PLAIN: bool>
    Decoder<I, C, W, S, INTERLEAVE, ACROSS, BLOCKED, PLAIN>
{
    /// All the closures must be `#[inline(always)]`, or they will not vectorise.
    #[inline(always)]
    pub fn new<V, T>(_: PhantomData<I>, weights: W, scales: S) -> Self
    where
        W: Fn(I::Values, Lanes, i64) -> V,
        S: Fn(I::Values, Lanes, i64) -> T,
        V: Fn(&Context, i64, Lanes) -> [C; LANES],
        T: Fn(&Context, i64, Lanes) -> [f32; LANES],
    {
        Self(weights, scales, PhantomData)
    }
}

/// Gives the inner closure of a decoder its signature.
#[inline(always)]
pub fn line<C, V: Fn(&Context, i64, Lanes) -> [C; LANES]>(closure: V) -> V {
    closure
}

/// A weight in the type that a closure would give, which is that of its products.
#[inline(always)]
pub fn weight<C: Element, V: Element>(_: impl FnOnce() -> C, value: V) -> C {
    V::convert(value)
}

/// The scales of a decoder that has none.
pub fn unscaled<V>(_: V, _: Lanes, _: i64) -> impl Fn(&Context, i64, Lanes) -> [f32; LANES] + use<V> {
    |_, _, _| [1.0; LANES]
}

/// The position of the first lane of a vector.
#[inline(always)]
fn position(interleave: usize, vector: usize) -> i64 {
    (vector / interleave * (LANES * interleave) + vector % interleave) as i64
}

/// A pass over whole vectors, into the sink `K`.
struct Vectors<'a, I, W, K, const INTERLEAVE: usize, const BLOCKED: bool>(
    &'a W,
    &'a Pass,
    &'a Cell<bool>,
    PhantomData<(I, K)>,
);

impl<I: Inputs, C, W, V, K: Sink<C>, const INTERLEAVE: usize, const BLOCKED: bool> Compiled
    for Vectors<'_, I, W, K, INTERLEAVE, BLOCKED>
where
    W: Fn(I::Values, Lanes, i64) -> V + Copy,
    V: Fn(&Context, i64, Lanes) -> [C; LANES],
{
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, [target, ..]: [*mut u8; 4]) {
        // On x86-64, the planner decodes nothing at the baseline.
        if const { cfg!(target_arch = "x86_64") && L::BYTES < 32 } {
            unreachable!("the baseline has no whole vectors");
        }
        let (decoder, pass, context) = (*self.0, self.1, Context::new(L::ISA));
        let group: usize = const { if INTERLEAVE.is_multiple_of(4) { 4 } else { 2 } };
        let [start, end] = [pass.lanes.start, pass.lanes.end].map(|position| position as usize / LANES);
        let (groups, lead, mut fits) = (start / group..end / group, Some(pass.lead), true);
        let (lines, outer) = (pass.lines.clone(), pass.outer.clone());
        let lanes = Lanes { step: INTERLEAVE as i64, ..Lanes::single(0, L::BYTES) };
        // SAFETY: The ports are the decoder's, each vector is in the box, and the sink's memory is valid for all of that.
        unsafe {
            let (loads, mut line) = (I::open(pass.ports), lines.start);
            while line < lines.end {
                let weights = decoder(I::get::<false>(loads, 0), lanes, line);
                let (mut sink, mut n, mut at) = (K::start(pass, target, (line - lines.start) as usize), 0, outer.start);
                macro_rules! take {
                    ($first:expr, $turn:literal; $($k:literal)*) => {{$(
                        let first = position(INTERLEAVE, $first + $k);
                        let values = shared(&weights, &context, at, Lanes { first, lead: if $k == 0 { lead } else { None }, ..lanes });
                        sink.take(L::ISA, $turn + $k, n, values);
                        n += 1;
                    )*}};
                }
                macro_rules! take_group {
                    ($first:expr) => {{
                        take!($first, 0; 0 1);
                        if const { INTERLEAVE.is_multiple_of(4) } {
                            take!($first, 0; 2 3);
                        }
                    }};
                }
                // A block is often just one group, whose positions are then constants.
                while const { BLOCKED && K::IS_LIGHT && !INTERLEAVE.is_multiple_of(4) }
                    && (start, end) == (0, 2)
                    && at + 1 < outer.end
                {
                    take!(0, 0; 0 1);
                    at += 1;
                    take!(0, 2; 0 1);
                    at += 1;
                }
                while const { BLOCKED } && (start, end) == (0, group) && at < outer.end {
                    take_group!(0);
                    at += 1;
                }
                while at < outer.end {
                    let mut next = groups.start;
                    while const { !BLOCKED && K::IS_LIGHT && !INTERLEAVE.is_multiple_of(4) } && next + 1 < groups.end {
                        std::hint::assert_unchecked(next < 1 << 27);
                        take!(2 * next, 0; 0 1);
                        take!(2 * next + 2, 2; 0 1);
                        next += 2;
                    }
                    while next < groups.end {
                        // A position is less than 2^31. Knowing that, the compiler can divide it exactly.
                        std::hint::assert_unchecked(next < 1 << 27);
                        take_group!(next * group);
                        next += 1;
                    }
                    if const { INTERLEAVE % 2 == 1 } && end % 2 == 1 {
                        take!(end - 1, 0; 0);
                    }
                    at += 1;
                    if const { !BLOCKED } {
                        break;
                    }
                }
                fits &= sink.finish::<L>();
                line += 1;
            }
            self.2.set(fits);
            context.close(&mut *pass.report);
        }
    }
}

/// A pass that stores scales.
struct Scales<'a, I, S>(&'a S, &'a Pass, PhantomData<I>);

impl<I: Inputs, S, T> Compiled for Scales<'_, I, S>
where
    S: Fn(I::Values, Lanes, i64) -> T + Copy,
    T: Fn(&Context, i64, Lanes) -> [f32; LANES],
{
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, [target, ..]: [*mut u8; 4]) {
        let (decoder, pass, context, lanes) = (*self.0, self.1, Context::new(L::ISA), Lanes::single(0, L::BYTES));
        let (lines, outer, pitch) = (pass.lines.clone(), pass.outer.clone(), pass.target_pitch);
        // SAFETY: The ports are the decoder's, and the target has a row for each outer position, with a scale for each line.
        unsafe {
            let loads = I::open(pass.ports);
            for (n, line) in lines.enumerate() {
                let (scales, mut target) =
                    (decoder(I::get::<false>(loads, 0), lanes, line), target.cast::<f32>().add(n));
                for at in outer.clone() {
                    *target = scales(&context, at, lanes)[0];
                    target = target.wrapping_byte_add(pitch);
                }
            }
            context.close(&mut *pass.report);
        }
    }
}

/// Part of one vector: the line, the outer position, and the positions of the lanes.
struct Partial<'a, I, W, C, const INTERLEAVE: usize>(
    &'a W,
    &'a Pass,
    [i64; 2],
    Range<i64>,
    *mut [C; LANES],
    PhantomData<I>,
);

impl<I: Inputs, C, W, V, const INTERLEAVE: usize> Compiled for Partial<'_, I, W, C, INTERLEAVE>
where
    W: Fn(I::Values, Lanes, i64) -> V,
    V: Fn(&Context, i64, Lanes) -> [C; LANES],
{
    #[inline(always)]
    unsafe fn run<L: Simd>(&self, _: [*mut u8; 4]) {
        let (&Self(decoder, pass, [line, at], ref positions, values, _), context) = (self, Context::new(L::ISA));
        let lanes =
            Lanes { step: INTERLEAVE as i64, end: Some(positions.end), ..Lanes::single(positions.start, L::BYTES) };
        // SAFETY: The ports are the decoder's, each lane's position is in the box, and the values and the report are lent.
        unsafe {
            values.write(decoder(I::get::<false>(I::open(pass.ports), 0), lanes, line)(&context, at, lanes));
            context.close(&mut *pass.report);
        }
    }
}

/// Decodes that into some values.
type Decodes<'a, C> = &'a dyn Fn([i64; 2], Range<i64>, &mut [C; LANES]);

/// A pass whose vectors are not whole, or not aligned. It is compiled once for each type, and not for each decoder.
///
/// # Safety
/// As for [`Decode::run`].
unsafe fn in_parts<C: Element, K: Sink<C>>(pass: &Pass, interleave: usize, decode: Decodes<'_, C>) -> bool {
    let (vectors, step, mut fits) = (pass.padded.unwrap_or(0) / LANES, interleave as i64, true);
    // SAFETY: The sink's memory is valid for the padded lanes of every line.
    unsafe {
        for (n, line) in pass.lines.clone().enumerate() {
            let mut sink = K::start(pass, pass.target, n);
            for (block, at) in pass.outer.clone().enumerate() {
                for vector in 0..vectors {
                    let (mut first, mut filled) = (pass.lanes.start + position(interleave, vector), 0);
                    let [mut values, mut part] = [[C::ZERO; LANES]; 2];
                    while filled < LANES && first < pass.lanes.end {
                        let end = pass.lanes.end.min((first / (LANES as i64 * step) + 1) * LANES as i64 * step);
                        let count = ((end - first) as usize).div_ceil(interleave).min(LANES - filled);
                        decode([line, at], first..end.min(first + count as i64 * step), &mut part);
                        values[filled..][..count].copy_from_slice(&part[..count]);
                        (first, filled) = (first + count as i64 * step, filled + count);
                    }
                    sink.take(Isa::BASELINE, 0, block * vectors + vector, values);
                }
            }
            fits &= sink.finish::<Baseline>();
        }
    }
    fits
}

impl<
    I: Inputs,
    C: Arithmetic,
    W,
    V,
    S,
    const INTERLEAVE: usize,
    const ACROSS: bool,
    const BLOCKED: bool,
    const PLAIN: bool,
> Decoder<I, C, W, S, INTERLEAVE, ACROSS, BLOCKED, PLAIN>
where
    W: Fn(I::Values, Lanes, i64) -> V + Copy,
    V: Fn(&Context, i64, Lanes) -> [C; LANES],
{
    /// # Safety
    /// As for [`Decode::run`], and the sink is that of the pass's purpose.
    unsafe fn run_into<K: Sink<C>>(&self, level: Level, pass: &Pass) -> bool {
        // SAFETY: The pass is valid for this decoder and this sink, nothing else uses its target, and the level has variants.
        unsafe {
            if pass.padded.is_some() {
                return in_parts::<C, K>(pass, INTERLEAVE, &|place, lanes, values| {
                    Level::run_variant(&Partial::<I, W, C, INTERLEAVE>(
                        &self.0,
                        pass,
                        place,
                        lanes,
                        values,
                        PhantomData,
                    ))
                });
            }
            let (fits, target) = (Cell::new(true), pass.exclusive());
            level.run_into(
                &Vectors::<I, W, K, INTERLEAVE, BLOCKED>(&self.0, pass, &fits, PhantomData),
                [target, &mut [], &mut [], &mut []],
            );
            fits.get()
        }
    }
}

impl Pass {
    /// # Safety
    /// Nothing else uses the target while the result lives.
    #[inline(always)]
    unsafe fn exclusive<'a>(&self) -> &'a mut [MaybeUninit<u8>] {
        // SAFETY: The target has that many bytes, which are this pass's alone.
        unsafe { std::slice::from_raw_parts_mut(self.target.cast(), self.target_bytes) }
    }
}

impl<
    I: Inputs,
    C: Arithmetic,
    W,
    V,
    S,
    T,
    const INTERLEAVE: usize,
    const ACROSS: bool,
    const BLOCKED: bool,
    const PLAIN: bool,
> Decode for Decoder<I, C, W, S, INTERLEAVE, ACROSS, BLOCKED, PLAIN>
where
    W: Fn(I::Values, Lanes, i64) -> V + Copy + Sync,
    S: Fn(I::Values, Lanes, i64) -> T + Copy + Sync,
    V: Fn(&Context, i64, Lanes) -> [C; LANES],
    T: Fn(&Context, i64, Lanes) -> [f32; LANES],
{
    unsafe fn run(&self, level: Level, pass: &Pass) -> bool {
        // Only the loops that a plan can ask for are compiled.
        macro_rules! sinks {
            ($($condition:expr, $purpose:pat => $sink:ty;)*) => {$(
                if const { (PLAIN || is_decoded(C::DTYPE, I::TABLES)) && $condition } {
                    if matches!(pass.purpose, $purpose) {
                        // SAFETY: The pass is valid, and this is the sink for its purpose.
                        return unsafe { self.run_into::<$sink>(level, pass) };
                    }
                }
            )*};
        }
        sinks! {
            ACROSS, Use::Multiply(1) => Across<C, 1>;
            ACROSS, Use::Multiply(_) => Across<C, FUSED_ROWS>;
            !ACROSS && !is_narrowed::<C>(), Use::Multiply(1) => Along<C, 1>;
            !ACROSS && !is_narrowed::<C>(), Use::Multiply(_) => Along<C, FUSED_ROWS>;
            is_narrowed::<C>(), Use::Store(1) => Stored<i8>;
            is_narrowed::<C>(), Use::Store(2) => Stored<i16>;
            !(PLAIN && ACROSS), Use::Store(_) => Stored<C>;
        }
        assert!(const { is_narrowed::<C>() } && pass.purpose == Use::Scales, "the decoder has no such loop");
        if const { is_narrowed::<C>() } {
            // SAFETY: The pass is valid for storing scales, and nothing else uses its target.
            unsafe {
                level.run_into(
                    &Scales::<I, S>(&self.1, pass, PhantomData),
                    [pass.exclusive(), &mut [], &mut [], &mut []],
                );
            }
        }
        true
    }

    fn products(&self) -> &'static Products {
        Products::of::<C>()
    }

    fn integers(&self) -> &'static dyn IntegerLoops {
        if const { is_narrowed::<C>() } {
            &IntegerProducts::<C>(PhantomData)
        } else {
            unreachable!("the weights are not `i32`")
        }
    }
}

/// Whether weights of a type are stored in fewer bytes where their values allow.
const fn is_narrowed<C: Element>() -> bool {
    matches!(C::DTYPE, DType::I32)
}
