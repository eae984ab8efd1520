//! Checks the arguments and the results of a ufunc over axes against the shapes in its signature.

use std::fmt::Arguments;

use crate::base::Error;
use crate::layout::Rank;
use crate::tensor::{TensorRef, TensorView, TensorViewMut};

/// One entry of a declared shape.
#[derive(Clone, Copy)]
pub enum Extent {
    /// `...`
    Run,
    /// A size, by its name and its number.
    Size(&'static str, usize),
    /// An expression, and its value.
    Is(&'static str, i128),
    /// `_`, or an expression whose sizes are not known yet.
    Any,
}

/// A parameter or a result, as the ufunc's name and its own declaration.
#[derive(Clone, Copy)]
pub struct Declared(pub &'static str, pub &'static str);

impl Declared {
    #[cold]
    fn error(self, shape: &[usize], why: Arguments<'_>) -> Error {
        Error::shape(self.0, format_args!("{} has shape {shape:?}, but {why}", self.1))
    }

    #[inline]
    fn expect_rank<S: Rank>(self, shape: &[usize]) -> Result<(), Error> {
        let wanted = S::AXES.filter(|&axes| axes != shape.len());
        wanted.map_or(Ok(()), |axes| Err(self.error(shape, format_args!("needs rank {axes}"))))
    }

    /// An argument with the rank that the block is compiled for.
    #[inline]
    pub fn ranked<T, R: Rank, S: Rank>(self, x: TensorView<'_, T, R>) -> Result<TensorView<'_, T, S>, Error> {
        self.expect_rank::<S>(x.axes().0).and_then(|()| x.into_rank())
    }

    /// The same for writing.
    #[inline]
    pub fn ranked_mut<T, R: Rank, S: Rank>(self, x: &mut TensorRef<T, R>) -> Result<TensorViewMut<'_, T, S>, Error> {
        self.expect_rank::<S>(x.axes().0).and_then(|()| x.view_mut().into_rank())
    }

    /// Fails unless a result has the shape of its destination.
    pub fn fits<T, R: Rank, S: Rank>(self, result: &TensorRef<T, R>, out: &TensorRef<T, S>) -> Result<(), Error> {
        let (ours, theirs) = (result.axes().0, out.axes().0);
        if ours == theirs { Ok(()) } else { Err(self.error(ours, format_args!("its destination has {theirs:?}"))) }
    }
}

/// Nothing implements it.
#[diagnostic::on_unimplemented(
    message = "this ufunc takes whole tensors, so a kernel cannot call it on elements",
    note = "call it before the kernel, and subscript its result"
)]
pub trait Elementwise {}

/// What each of `N` sizes and `...` have turned out to be, and where.
pub struct Sizes<'a, const N: usize> {
    sizes: [Option<(usize, &'static str)>; N],
    run: Option<(&'a [usize], &'static str)>,
}

impl<const N: usize> Default for Sizes<'_, N> {
    #[inline]
    fn default() -> Self {
        Self { sizes: [None; N], run: None }
    }
}

impl<'a, const N: usize> Sizes<'a, N> {
    /// Fails unless a tensor has these extents. Those that are new take their lengths from it.
    #[inline(always)]
    pub fn bind<T, R: Rank>(&mut self, own: Declared, extents: &[Extent], x: &'a TensorRef<T, R>) -> Result<(), Error> {
        let (shape, has_run) = (x.axes().0, extents.iter().any(|own| matches!(own, Extent::Run)));
        let least = extents.len() - usize::from(has_run);
        if shape.len() < least || (shape.len() > least && !has_run) {
            return Err(own.error(shape, format_args!("needs rank {least}{}", if has_run { " or more" } else { "" })));
        }
        let mut rest = shape;
        for &extent in extents {
            let lens;
            (lens, rest) = rest.split_at(if matches!(extent, Extent::Run) { shape.len() - least } else { 1 });
            match extent {
                Extent::Run => match *self.run.get_or_insert((lens, own.1)) {
                    (run, other) if run != lens => {
                        let why = format_args!("`...` is {run:?} in {other}, and nothing is broadcast");
                        return Err(own.error(shape, why));
                    }
                    _ => {}
                },
                Extent::Size(name, n) => match *self.sizes[n].get_or_insert((lens[0], own.1)) {
                    (len, other) if len != lens[0] => {
                        return Err(own.error(shape, format_args!("`{name}` is {len} in {other}")));
                    }
                    _ => {}
                },
                Extent::Is(text, len) if len.max(0) != lens[0] as i128 => {
                    return Err(own.error(shape, format_args!("needs {} for `{text}`", len.max(0))));
                }
                Extent::Is(..) | Extent::Any => {}
            }
        }
        Ok(())
    }

    /// The size with this number, which a parameter has.
    #[inline]
    pub fn get(&self, n: usize) -> usize {
        self.sizes[n].map_or(0, |own| own.0)
    }
}
