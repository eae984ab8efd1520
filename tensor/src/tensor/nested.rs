//! Tensors from nested `Vec`s and arrays.

use super::Tensor;
use crate::layout::{Dims, R0, Rank};
use crate::{Element, Error};

pub trait Sealed {}

/// `Vec`s and arrays, nested to any depth around numbers, `bool`s, `char`s or strings: what
/// [`Tensor::from_nested`] takes.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a nest of `Vec`s or arrays around numbers or strings",
    note = "for other elements, use `Tensor::from_vec` or `tensor!`"
)]
pub trait Nested: Sealed + Sized {
    /// What is innermost.
    type Element;
    /// The depth.
    type Rank: Rank;

    /// Appends the shape that `sample` has if it is not ragged. Inside an empty row there is no sample.
    #[doc(hidden)]
    fn measure(sample: Option<&Self>, shape: &mut Vec<usize>);

    #[doc(hidden)]
    fn pour(self, shape: &[usize], elements: &mut Vec<Self::Element>) -> Result<(), Ragged>;
}

/// A row whose length differs from the first of its depth.
pub struct Ragged {
    /// Innermost first.
    position: Vec<usize>,
    len: usize,
}

macro_rules! leaves {
    ($([$($generics:tt)*] $ty:ty;)*) => {$(
        impl<$($generics)*> Sealed for $ty {}

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Nested for $ty {
            type Element = Self;
            type Rank = R0;

            fn measure(_: Option<&Self>, _: &mut Vec<usize>) {}

            #[inline]
            fn pour(self, _: &[usize], elements: &mut Vec<Self>) -> Result<(), Ragged> {
                elements.push(self);
                Ok(())
            }
        }
    )*};
}

leaves! {
    [T: Element] T;
    [] char;
    [] String;
    [] &str;
}

macro_rules! rows {
    ($([$($generics:tt)*] $ty:ty, $unsampled:expr;)*) => {$(
        impl<Row: Nested, $($generics)*> Sealed for $ty {}

        #[diagnostic::do_not_recommend]
        impl<Row: Nested, $($generics)*> Nested for $ty {
            type Element = Row::Element;
            type Rank = <Row::Rank as Rank>::Larger;

            fn measure(sample: Option<&Self>, shape: &mut Vec<usize>) {
                shape.push(sample.map_or($unsampled, |rows| rows.len()));
                Row::measure(sample.and_then(|rows| rows.first()), shape);
            }

            fn pour(self, shape: &[usize], elements: &mut Vec<Row::Element>) -> Result<(), Ragged> {
                if self.len() != shape[0] {
                    return Err(Ragged { position: Vec::new(), len: self.len() });
                }
                for (index, row) in self.into_iter().enumerate() {
                    row.pour(&shape[1..], elements).map_err(|mut ragged| {
                        ragged.position.push(index);
                        ragged
                    })?;
                }
                Ok(())
            }
        }
    )*};
}

rows! {
    [] Vec<Row>, 0;
    [const N: usize] [Row; N], N;
}

impl<T, R: Rank> Tensor<T, R> {
    /// Moves the elements out of nested `Vec`s or arrays, whose depth is the rank. Ragged rows are an error.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(Tensor::from_nested(vec![vec![1, 2], vec![3, 4]])?, tensor![[1, 2], [3, 4]]);
    /// assert!(Tensor::from_nested(vec![vec![1, 2], vec![3]]).is_err());
    /// # Ok::<(), tensor::Error>(())
    /// ```
    pub fn from_nested<N: Nested<Element = T, Rank = R>>(rows: N) -> Result<Self, Error> {
        let mut shape = Vec::new();
        N::measure(Some(&rows), &mut shape);
        // The shape is only a claim until every row has been seen, so nothing is reserved for it.
        let mut elements = Vec::new();
        rows.pour(&shape, &mut elements).map_err(|Ragged { position, len }| {
            let (first, position) = (shape[position.len()], position.into_iter().rev().collect::<Dims>());
            Error::shape("from_nested", format_args!("row {position:?} has length {len}, but the first has {first}"))
        })?;
        elements.shrink_to_fit();
        Tensor::from_vec(shape, elements)?.into_rank()
    }
}
