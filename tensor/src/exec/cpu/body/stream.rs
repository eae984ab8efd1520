//! The types of a body's arguments and results. Lists of them are nested pairs: `(A, (B, ()))`.

use std::marker::PhantomData;

use super::store_barrier::StoreBarrier;
use crate::base::{DType, Element};
use crate::exec::cpu::memory::grid::Grid;

/// Marks a stream's types without owning any.
type Marker<T> = PhantomData<fn() -> T>;

/// A stored type and its compute type.
///
/// Kernels get these from a method call, which a trait of the user's can take over. So whatever reads an operand
/// as them takes both together, and checks that they agree.
pub struct Types<S, C>(pub(crate) PhantomData<(S, C)>);

impl<S, C> Clone for Types<S, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S, C> Copy for Types<S, C> {}

/// One argument of a body.
pub trait Input {
    /// What the body gets.
    type Value: Copy;
    /// What a loop keeps in registers.
    type Cursor: Copy;
    /// Whether its elements are `f16`.
    const HALF: bool = false;
    /// If it is a table, the bit of its elements' type.
    const TABLES: u32 = 0;

    /// # Safety
    /// `address` is the stream's port.
    unsafe fn open(address: *const u8) -> Self::Cursor;

    /// # Safety
    /// The port has an `n`th element. If `WIDENED`, one of `f16` has been replaced by one of `f32`.
    unsafe fn get<const WIDENED: bool>(cursor: Self::Cursor, n: usize) -> Self::Value;

    /// The cursor that many bytes on.
    #[inline(always)]
    fn moved(cursor: Self::Cursor, _bytes: isize) -> Self::Cursor {
        cursor
    }
}

/// Consecutive elements of type `S`, whose compute type is `C`.
pub struct Each<S, C>(pub Marker<(S, C)>);

impl<S: Element, C: Element> Input for Each<S, C> {
    type Value = C;
    type Cursor = *const S;
    const HALF: bool = matches!(S::DTYPE, DType::F16);

    #[inline(always)]
    unsafe fn open(address: *const u8) -> *const S {
        address.cast()
    }

    #[inline(always)]
    fn moved(cursor: *const S, bytes: isize) -> *const S {
        cursor.wrapping_byte_offset(bytes)
    }

    #[inline(always)]
    unsafe fn get<const WIDENED: bool>(cursor: *const S, n: usize) -> C {
        // SAFETY: The port has an `n`th element, of type `S`, or of type `C` if it has been widened.
        unsafe {
            if const { WIDENED && Self::HALF } {
                *cursor.cast::<C>().wrapping_add(n)
            } else {
                recast(S::to_compute(*cursor.add(n)))
            }
        }
    }
}

/// One value for every position.
pub struct Same<V>(pub Marker<V>);

impl<V: Copy> Input for Same<V> {
    type Value = V;
    type Cursor = V;

    #[inline(always)]
    unsafe fn open(address: *const u8) -> V {
        // SAFETY: The port holds one value, of type `V`.
        unsafe { *address.cast() }
    }

    #[inline(always)]
    unsafe fn get<const WIDENED: bool>(cursor: V, _: usize) -> V {
        cursor
    }
}

/// A value under another name for its type. Streams name a compute type apart from the stored type
/// so that rustc can infer either from the other.
#[inline(always)]
pub(crate) fn recast<A: Element, B: Element>(value: A) -> B {
    const { assert!(A::DTYPE as u8 == B::DTYPE as u8) };
    // SAFETY: Each element type has its own `DTYPE`, so these are one type.
    unsafe { *(&raw const value).cast() }
}

/// One result of a body.
pub trait Output {
    /// The type in memory.
    type Stored: Element;
    /// What the body gets of the element's previous value.
    type Old;
    /// What the body gives.
    type Value: Element;

    /// Whether the body gets that.
    const READS: bool;

    /// # Safety
    /// As for [`Input::get`].
    unsafe fn old<const WIDENED: bool>(first: *const Self::Stored, n: usize) -> Self::Old;
}

/// Elements that are overwritten.
pub struct Put<S, C>(pub Marker<(S, C)>);

impl<S: Element, C: Element> Output for Put<S, C> {
    type Stored = S;
    type Old = ();
    type Value = C;
    const READS: bool = false;

    #[inline(always)]
    unsafe fn old<const WIDENED: bool>(_: *const S, _: usize) {}
}

/// Elements that are read, then overwritten.
pub struct Update<S, C>(pub Marker<(S, C)>);

impl<S: Element, C: Element> Output for Update<S, C> {
    type Stored = S;
    type Old = C;
    type Value = C;
    const READS: bool = true;

    #[inline(always)]
    unsafe fn old<const WIDENED: bool>(first: *const S, n: usize) -> C {
        // SAFETY: The port has an `n`th element, which is initialised because the body updates it.
        unsafe { Each::<S, C>::get::<WIDENED>(first, n) }
    }
}

/// A list of [`Input`]s. Each function is the list's form of that trait's, with the same conditions.
#[allow(missing_docs)]
pub trait Inputs {
    type Values: Copy;
    type Cursors: Copy;
    const COUNT: usize;
    /// Those of `f16`, as bits.
    const HALVES: u64;
    const TABLES: u32;

    /// # Safety
    /// `ports` holds the port of each stream.
    unsafe fn open(ports: *const *mut u8) -> Self::Cursors;
    /// # Safety
    /// As for [`Input::get`], for each port.
    unsafe fn get<const WIDENED: bool>(cursors: Self::Cursors, n: usize) -> Self::Values;
    /// The same, except that the bits of `same` say which streams keep their `first` values.
    ///
    /// # Safety
    /// As for [`Input::get`], for each other port.
    unsafe fn beside(first: Self::Values, same: u64, cursors: Self::Cursors, n: usize) -> Self::Values;
    fn moved(cursors: Self::Cursors, bytes: &[isize]) -> Self::Cursors;
    /// Reads a row of a register tile's arguments, in its first lane. The bits of `wide` say which have lanes and no rows.
    ///
    /// # Safety
    /// There is a grid of values for each stream, with this step, and this row unless it is wide.
    unsafe fn in_row(arguments: *const Grid, wide: u64, step: usize, row: usize) -> Self::Values;
    /// The same row in another lane.
    ///
    /// # Safety
    /// As for that, and each wide grid has this lane.
    unsafe fn in_lane(row: Self::Values, arguments: *const Grid, wide: u64, step: usize, lane: usize) -> Self::Values;
}

impl Inputs for () {
    type Values = ();
    type Cursors = ();
    const COUNT: usize = 0;
    const HALVES: u64 = 0;
    const TABLES: u32 = 0;

    #[inline(always)]
    unsafe fn open(_: *const *mut u8) {}
    #[inline(always)]
    unsafe fn get<const WIDENED: bool>((): (), _: usize) {}
    #[inline(always)]
    unsafe fn beside((): (), _: u64, (): (), _: usize) {}
    #[inline(always)]
    fn moved((): (), _: &[isize]) {}
    #[inline(always)]
    unsafe fn in_row(_: *const Grid, _: u64, _: usize, _: usize) {}
    #[inline(always)]
    unsafe fn in_lane((): (), _: *const Grid, _: u64, _: usize, _: usize) {}
}

impl<A: Input, Rest: Inputs> Inputs for (A, Rest) {
    type Values = (A::Value, Rest::Values);
    type Cursors = (A::Cursor, Rest::Cursors);
    const COUNT: usize = 1 + Rest::COUNT;
    const HALVES: u64 = A::HALF as u64 | Rest::HALVES << 1;
    const TABLES: u32 = A::TABLES | Rest::TABLES;

    #[inline(always)]
    unsafe fn open(ports: *const *mut u8) -> Self::Cursors {
        // SAFETY: `ports` holds this stream's port, and then those of the rest.
        unsafe { (A::open(*ports), Rest::open(ports.add(1))) }
    }

    #[inline(always)]
    unsafe fn get<const WIDENED: bool>((first, rest): Self::Cursors, n: usize) -> Self::Values {
        // SAFETY: Every port of the list has an `n`th element.
        unsafe { (A::get::<WIDENED>(first, n), Rest::get::<WIDENED>(rest, n)) }
    }

    #[inline(always)]
    unsafe fn beside(first: Self::Values, same: u64, (own, rest): Self::Cursors, n: usize) -> Self::Values {
        // SAFETY: Every port that is read has an `n`th element.
        unsafe {
            (if same & 1 == 1 { first.0 } else { A::get::<false>(own, n) }, Rest::beside(first.1, same >> 1, rest, n))
        }
    }

    #[inline(always)]
    fn moved((first, rest): Self::Cursors, bytes: &[isize]) -> Self::Cursors {
        (A::moved(first, bytes[0]), Rest::moved(rest, &bytes[1..]))
    }

    #[inline(always)]
    unsafe fn in_row(arguments: *const Grid, wide: u64, step: usize, row: usize) -> Self::Values {
        // SAFETY: Each stream has a grid of its values, with this step, and this row unless it is wide.
        unsafe {
            let value = *(*arguments).at(if wide & 1 == 1 { 0 } else { row }, step).cast::<A::Value>();
            (value, Rest::in_row(arguments.add(1), wide >> 1, step, row))
        }
    }

    #[inline(always)]
    unsafe fn in_lane(row: Self::Values, arguments: *const Grid, wide: u64, step: usize, lane: usize) -> Self::Values {
        // SAFETY: Each wide stream has a grid of its values, with this step and this lane.
        unsafe {
            let value = if wide & 1 == 1 { *(*arguments).at(0, step).cast::<A::Value>().add(lane) } else { row.0 };
            (value, Rest::in_lane(row.1, arguments.add(1), wide >> 1, step, lane))
        }
    }
}

/// A list of [`Output`]s. Each function needs valid ports with an `n`th element.
#[allow(missing_docs)]
pub trait Outputs {
    type Olds;
    type Values;
    type Cursors: Copy;
    const COUNT: usize;
    /// Those of `f16`, and those that are read, as bits.
    const HALVES: u64;
    const READ: u64;
    /// The element sizes of the first four.
    const SIZES: [usize; 4];

    /// The first `fresh` ports are reached through `exclusive`.
    ///
    /// # Safety
    /// `ports` holds the port of each stream, and `fresh` is at most four.
    unsafe fn open(ports: *const *mut u8, exclusive: [*mut u8; 4], fresh: usize) -> Self::Cursors;
    fn moved(cursors: Self::Cursors, bytes: &[isize]) -> Self::Cursors;
    /// # Safety
    /// As for [`Output::old`], for each port.
    unsafe fn olds<const WIDENED: bool>(cursors: Self::Cursors, n: usize) -> Self::Olds;
    /// # Safety
    /// As for [`Input::get`], for each port, and nothing else uses those elements.
    unsafe fn set<const WIDENED: bool>(cursors: Self::Cursors, n: usize, values: Self::Values, barrier: StoreBarrier);
}

impl Outputs for () {
    type Olds = ();
    type Values = ();
    type Cursors = ();
    const COUNT: usize = 0;
    const HALVES: u64 = 0;
    const READ: u64 = 0;
    const SIZES: [usize; 4] = [0; 4];

    #[inline(always)]
    unsafe fn open(_: *const *mut u8, _: [*mut u8; 4], _: usize) {}
    #[inline(always)]
    fn moved((): (), _: &[isize]) {}
    #[inline(always)]
    unsafe fn olds<const WIDENED: bool>((): (), _: usize) {}
    #[inline(always)]
    unsafe fn set<const WIDENED: bool>((): (), _: usize, (): (), _: StoreBarrier) {}
}

impl<A: Output, Rest: Outputs> Outputs for (A, Rest) {
    type Olds = (A::Old, Rest::Olds);
    type Values = (A::Value, Rest::Values);
    type Cursors = (*mut A::Stored, Rest::Cursors);
    const COUNT: usize = 1 + Rest::COUNT;
    const HALVES: u64 = Each::<A::Stored, A::Value>::HALF as u64 | Rest::HALVES << 1;
    const READ: u64 = A::READS as u64 | Rest::READ << 1;
    const SIZES: [usize; 4] = [size_of::<A::Stored>(), Rest::SIZES[0], Rest::SIZES[1], Rest::SIZES[2]];

    #[inline(always)]
    unsafe fn open(ports: *const *mut u8, [a, b, c, d]: [*mut u8; 4], fresh: usize) -> Self::Cursors {
        // SAFETY: `ports` holds this stream's port, and then those of the rest.
        unsafe {
            let first = if fresh > 0 { a } else { *ports };
            (first.cast(), Rest::open(ports.add(1), [b, c, d, d], fresh.saturating_sub(1)))
        }
    }

    #[inline(always)]
    fn moved((first, rest): Self::Cursors, bytes: &[isize]) -> Self::Cursors {
        (first.wrapping_byte_offset(bytes[0]), Rest::moved(rest, &bytes[1..]))
    }

    #[inline(always)]
    unsafe fn olds<const WIDENED: bool>((first, rest): Self::Cursors, n: usize) -> Self::Olds {
        // SAFETY: Every port of the list has an `n`th element, which is initialised if it is read.
        unsafe { (A::old::<WIDENED>(first, n), Rest::olds::<WIDENED>(rest, n)) }
    }

    #[inline(always)]
    unsafe fn set<const WIDENED: bool>(
        (first, rest): Self::Cursors,
        n: usize,
        (value, values): Self::Values,
        barrier: StoreBarrier,
    ) {
        let value = if const { A::READS } { barrier.over(value) } else { value };
        // SAFETY: Only this loop uses the port's `n`th element, which has the stored type unless it has been widened.
        unsafe {
            if const { WIDENED && Self::HALVES & 1 == 1 } {
                *first.cast::<A::Value>().wrapping_add(n) = value;
            } else {
                *first.add(n) = A::Stored::from_compute(recast(value));
            }
            Rest::set::<WIDENED>(rest, n, values, barrier);
        }
    }
}
