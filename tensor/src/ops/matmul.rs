//! Matrix products.

use super::over::is_half;
use super::product::MatrixProduct;
use crate::base::{Convert, OrPanic};
use crate::glue::operand::{Form, Scalar, ScalarFor, Shaped};
use crate::{Broadcast, Dyn, Element, Error, Num, R0, R1, R2, R3, R4, R5, R6, R7, R8, Rank};
use crate::{Tensor, TensorRef, ufunc};

/// The rank of a matrix product: the larger of the two, less one if either is a vector, or [`Dyn`] if either is.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "no matrix product is known for the ranks `{Self}` and `{Right}`",
    note = "multiply by a tensor of rank 0 with `*`; in generic code, add the bound `{Self}: MatmulRank<{Right}>`"
)]
pub trait MatmulRank<Right: Rank>: Rank {
    /// The product's rank.
    type Product: Rank;
    /// What `dot` gives.
    #[doc(hidden)]
    type Dot: Form<Rank = Self::Product>;
}

macro_rules! product_ranks {
    ($($matrix:ident)*) => {
        $(
            product_ranks!(@one R1, $matrix => <$matrix as Rank>::Smaller);
            product_ranks!(@one $matrix, R1 => <$matrix as Rank>::Smaller);
        )*
        product_ranks!(@pairs [$($matrix)*] $($matrix)*);
    };
    (@pairs $all:tt $($left:ident)*) => { $(product_ranks!(@row $left $all);)* };
    (@row $left:ident [$($right:ident)*]) => {
        $(product_ranks!(@one $left, $right => <$left as Broadcast<$right>>::Output);)*
    };
    (@one $left:ident, $right:ident => $product:ty) => {
        #[diagnostic::do_not_recommend]
        impl MatmulRank<$right> for $left {
            type Product = $product;
            type Dot = Shaped<$product>;
        }
    };
}

product_ranks!(R2 R3 R4 R5 R6 R7 R8 Dyn);

#[diagnostic::do_not_recommend]
impl MatmulRank<R1> for R1 {
    type Product = R0;
    type Dot = Scalar;
}

// `C` is the compute type of `T`, so each rounds once.
ufunc! {
    fn round_into<T: Num, C: Num>(result: &mut T, product: C) { *result = product as T; }

    fn add_scaled<T: Num, C: Num>(result: &mut T, alpha: C, product: C) {
        *result = (*result as C).wrapping_add(alpha.wrapping_mul(product)) as T;
    }
}

impl<T: Num, R: Rank> TensorRef<T, R> {
    /// The matrix product, by NumPy's rules: the last two axes are matrices, and the others broadcast.
    /// A vector is a row on the left and a column on the right, and the result lacks that axis.
    ///
    /// Neither operand is copied, whatever its strides. Integers are exact, or wrap. Halves are summed
    /// in `f32` and rounded once.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// let a = tensor![[1, 2], [3, 4]];
    /// assert_eq!(a.matmul(&a.t()), tensor![[5, 11], [11, 25]]);
    /// assert_eq!(a.matmul(&tensor![1, -1]), tensor![-1, -1]);
    /// ```
    #[inline]
    #[track_caller]
    pub fn matmul<S: Rank>(&self, right: &TensorRef<T, S>) -> Tensor<T, R::Product>
    where
        R: MatmulRank<S>,
    {
        self.try_matmul(right).or_panic()
    }

    /// Gives an error where [`matmul`](Self::matmul) would panic.
    pub fn try_matmul<S: Rank>(&self, right: &TensorRef<T, S>) -> Result<Tensor<T, R::Product>, Error>
    where
        R: MatmulRank<S>,
    {
        MatrixProduct::new("matmul", self, right)?.stored()
    }

    /// Overwrites `result`, which has the product's shape and any strides, with [`matmul`](Self::matmul).
    ///
    /// It allocates no tensor. All but small products may allocate working memory.
    #[track_caller]
    pub fn matmul_into<S: Rank, O: Rank>(&self, right: &TensorRef<T, S>, result: &mut TensorRef<T, O>) {
        let product = MatrixProduct::new("matmul_into", self, right).or_panic();
        if const { is_half::<T>() } {
            product.stage(result, |result, sums| round_into::<T, T::Compute, _, _>(result, sums)).or_panic();
        } else {
            product.write(result, false).or_panic();
        }
    }

    /// Adds `alpha` times the [`matmul`](Self::matmul) of `left` and `right`, whose shape this tensor has.
    #[track_caller]
    pub fn add_matmul<A: Rank, B: Rank>(
        &mut self,
        alpha: impl ScalarFor<T>,
        left: &TensorRef<T, A>,
        right: &TensorRef<T, B>,
    ) {
        let (alpha, product) =
            (Convert::convert::<T::Compute>(alpha), MatrixProduct::new("add_matmul", left, right).or_panic());
        if !is_half::<T>() && alpha == T::Compute::ONE {
            return product.write(self, true).or_panic();
        }
        product.stage(self, |result, sums| add_scaled::<T, T::Compute, _, _, _>(result, alpha, sums)).or_panic();
    }

    /// The sum of the products of two vectors, as a scalar. Neither is conjugated.
    ///
    /// Other ranks, [`Dyn`] among them, give the tensor that [`matmul`](Self::matmul) gives. Matrices times a batch
    /// are refused, because NumPy's `dot` and `matmul` differ there.
    ///
    /// ```
    /// use tensor::prelude::*;
    ///
    /// assert_eq!(tensor![1, 2, 3].dot(&tensor![4, 5, 6]), 32);
    /// ```
    #[track_caller]
    pub fn dot<S: Rank>(&self, right: &TensorRef<T, S>) -> <R::Dot as Form>::Of<T>
    where
        R: MatmulRank<S>,
    {
        let (a, b) = (self.axes().0, right.axes().0);
        assert!(a.len() < 2 || b.len() < 3, "dot: of shapes {a:?} and {b:?}, the second is a batch, so use `matmul`");
        let product = MatrixProduct::new("dot", self, right).or_panic();
        R::Dot::try_make(|| product.scalar(), || product.stored()).or_panic()
    }
}
