//! The types of a body's arguments and results. Lists of them are nested pairs: `(A, (B, ()))`.

use std::marker::PhantomData;

use super::copy::Grid;
use crate::base::Element;

/// Marks a stream's types without owning any.
type Types<T> = PhantomData<fn() -> T>;

/// One argument of a body.
pub trait Input {
    /// What the body gets.
    type Value: Copy;
    /// What a loop keeps in registers.
    type Cursor: Copy;

    /// # Safety
    /// `address` is the stream's port.
    unsafe fn open(address: *const u8) -> Self::Cursor;

    /// # Safety
    /// The port has an `n`th element.
    unsafe fn get(cursor: Self::Cursor, n: usize) -> Self::Value;
}

/// Consecutive elements of type `S`, whose compute type is `C`.
pub struct Each<S, C>(pub Types<(S, C)>);

impl<S: Element, C: Element> Input for Each<S, C> {
    type Value = C;
    type Cursor = *const S;

    #[inline(always)]
    unsafe fn open(address: *const u8) -> *const S {
        address.cast()
    }

    #[inline(always)]
    unsafe fn get(cursor: *const S, n: usize) -> C {
        // SAFETY: The caller's promise.
        recast(S::to_compute(unsafe { *cursor.add(n) }))
    }
}

/// One value for every position.
pub struct Same<V>(pub Types<V>);

impl<V: Copy> Input for Same<V> {
    type Value = V;
    type Cursor = V;

    #[inline(always)]
    unsafe fn open(address: *const u8) -> V {
        // SAFETY: The caller's promise.
        unsafe { *address.cast() }
    }

    #[inline(always)]
    unsafe fn get(cursor: V, _: usize) -> V {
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

    /// # Safety
    /// `element` is in the stream's port.
    unsafe fn old(element: *const Self::Stored) -> Self::Old;
}

/// Elements that are overwritten.
pub struct Put<S, C>(pub Types<(S, C)>);

impl<S: Element, C: Element> Output for Put<S, C> {
    type Stored = S;
    type Old = ();
    type Value = C;

    #[inline(always)]
    unsafe fn old(_: *const S) {}
}

/// Elements that are read, then overwritten.
pub struct Update<S, C>(pub Types<(S, C)>);

impl<S: Element, C: Element> Output for Update<S, C> {
    type Stored = S;
    type Old = C;
    type Value = C;

    #[inline(always)]
    unsafe fn old(element: *const S) -> C {
        // SAFETY: The caller's promise.
        unsafe { Each::<S, C>::get(element, 0) }
    }
}

/// A list of [`Input`]s. Each function is the list's form of that trait's, with the same conditions.
#[allow(missing_docs, clippy::missing_safety_doc)]
pub trait Inputs {
    type Values;
    type Cursors: Copy;
    const COUNT: usize;

    unsafe fn open(ports: *const *mut u8) -> Self::Cursors;
    unsafe fn get(cursors: Self::Cursors, n: usize) -> Self::Values;
    /// Reads from a [`Tile`](super::tile::Tile)'s arguments. The bits of `wide` say which are.
    unsafe fn in_tile(arguments: *const Grid, wide: u64, step: usize, row: usize, lane: usize) -> Self::Values;
}

impl Inputs for () {
    type Values = ();
    type Cursors = ();
    const COUNT: usize = 0;

    #[inline(always)]
    unsafe fn open(_: *const *mut u8) {}
    #[inline(always)]
    unsafe fn get((): (), _: usize) {}
    #[inline(always)]
    unsafe fn in_tile(_: *const Grid, _: u64, _: usize, _: usize, _: usize) {}
}

impl<A: Input, Rest: Inputs> Inputs for (A, Rest) {
    type Values = (A::Value, Rest::Values);
    type Cursors = (A::Cursor, Rest::Cursors);
    const COUNT: usize = 1 + Rest::COUNT;

    #[inline(always)]
    unsafe fn open(ports: *const *mut u8) -> Self::Cursors {
        // SAFETY: The caller's promise.
        unsafe { (A::open(*ports), Rest::open(ports.add(1))) }
    }

    #[inline(always)]
    unsafe fn get((first, rest): Self::Cursors, n: usize) -> Self::Values {
        // SAFETY: The caller's promise.
        unsafe { (A::get(first, n), Rest::get(rest, n)) }
    }

    #[inline(always)]
    unsafe fn in_tile(arguments: *const Grid, wide: u64, step: usize, row: usize, lane: usize) -> Self::Values {
        // SAFETY: The caller's promise.
        unsafe {
            let (row_of_grid, lane_of_grid) = if wide & 1 == 1 { (0, lane) } else { (row, 0) };
            let value = *(*arguments).at(row_of_grid, step).cast::<A::Value>().add(lane_of_grid);
            (value, Rest::in_tile(arguments.add(1), wide >> 1, step, row, lane))
        }
    }
}

/// A list of [`Output`]s. Each function needs valid ports with an `n`th element.
#[allow(missing_docs, clippy::missing_safety_doc)]
pub trait Outputs {
    type Olds;
    type Values;
    type Cursors: Copy;
    const COUNT: usize;
    /// The element sizes of the first four.
    const SIZES: [usize; 4];

    /// The first `fresh` ports are reached through `exclusive`.
    unsafe fn open(ports: *const *mut u8, exclusive: [*mut u8; 4], fresh: usize) -> Self::Cursors;
    unsafe fn olds(cursors: Self::Cursors, n: usize) -> Self::Olds;
    unsafe fn set(cursors: Self::Cursors, n: usize, values: Self::Values);
}

impl Outputs for () {
    type Olds = ();
    type Values = ();
    type Cursors = ();
    const COUNT: usize = 0;
    const SIZES: [usize; 4] = [0; 4];

    #[inline(always)]
    unsafe fn open(_: *const *mut u8, _: [*mut u8; 4], _: usize) {}
    #[inline(always)]
    unsafe fn olds((): (), _: usize) {}
    #[inline(always)]
    unsafe fn set((): (), _: usize, (): ()) {}
}

impl<A: Output, Rest: Outputs> Outputs for (A, Rest) {
    type Olds = (A::Old, Rest::Olds);
    type Values = (A::Value, Rest::Values);
    type Cursors = (*mut A::Stored, Rest::Cursors);
    const COUNT: usize = 1 + Rest::COUNT;
    const SIZES: [usize; 4] = [size_of::<A::Stored>(), Rest::SIZES[0], Rest::SIZES[1], Rest::SIZES[2]];

    #[inline(always)]
    unsafe fn open(ports: *const *mut u8, [a, b, c, d]: [*mut u8; 4], fresh: usize) -> Self::Cursors {
        // SAFETY: The caller's promise.
        unsafe {
            let first = if fresh > 0 { a } else { *ports };
            (first.cast(), Rest::open(ports.add(1), [b, c, d, d], fresh.saturating_sub(1)))
        }
    }

    #[inline(always)]
    unsafe fn olds((first, rest): Self::Cursors, n: usize) -> Self::Olds {
        // SAFETY: The caller's promise.
        unsafe { (A::old(first.add(n)), Rest::olds(rest, n)) }
    }

    #[inline(always)]
    unsafe fn set((first, rest): Self::Cursors, n: usize, (value, values): Self::Values) {
        // SAFETY: The caller's promise.
        unsafe {
            *first.add(n) = A::Stored::from_compute(recast(value));
            Rest::set(rest, n, values);
        }
    }
}
