//! Runs each row of docs/translation.md from "The array API standard" on, against what NumPy gave for it.

use std::collections::HashMap;

use tensor::prelude::*;
use tensor::ufuncs::*;
use tensor::{Dims, Error};

use crate::recorded::{Array, array, cases};

/// A cell's arrays. It is a method, so that it sees through `Deref`.
trait Outcome {
    fn outcome(&self) -> Vec<Array>;
}

macro_rules! outcomes {
    ($([$($generics:tt)*] $($ty:ty),* => |$x:pat_param| $arrays:expr;)*) => {
        $(outcomes!(@each [$($generics)*] [$($ty),*] $x, $arrays);)*
    };
    (@each $generics:tt [$($ty:ty),*] $x:pat_param, $arrays:expr) => { $(outcomes!(@one $generics $ty, $x, $arrays);)* };
    (@one [$($generics:tt)*] $ty:ty, $x:pat_param, $arrays:expr) => {
        impl<$($generics)*> Outcome for $ty {
            fn outcome(&self) -> Vec<Array> {
                let $x = self;
                $arrays
            }
        }
    };
}

outcomes! {
    [] bool, i32, i64, usize, f64, Complex<f64> => |x| vec![array(&Tensor::scalar(*x))];
    [] Dims => |x| x[..].outcome();
    [T: Element, R: Rank] Tensor<T, R>, TensorRef<T, R>, TensorView<'_, T, R> => |x| vec![array(x)];
    [A: Outcome] [A] => |x| x.iter().flat_map(A::outcome).collect();
    [A: Outcome, B: Outcome] (A, B) => |(a, b)| [a.outcome(), b.outcome()].concat();
    [A: Outcome, B: Outcome] (A, B, B, B) => |(a, b, c, d)| [a.outcome(), b.outcome(), c.outcome(), d.outcome()].concat();
}

fn key(code: &str) -> String {
    code.replace(|c: char| c.is_whitespace() || c == '\\', "")
}

fn ours() -> Result<HashMap<String, Vec<Array>>, Error> {
    let (mut a, b) = (tensor![[3.0f64, -1.0, 4.0], [1.5, 5.0, -9.0]], tensor![[2.0f64, 7.0, 1.0], [8.0, -2.0, 8.5]]);
    let (u, v) = (tensor![0.25f64, 0.5, 0.75], tensor![1.0f64, 6.0, -3.0]);
    let (w, m) = (tensor![0.0, f64::NAN, -2.0, f64::INFINITY], tensor![[4.0f64, 1.0], [1.0, 3.0]]);
    let (k, p, q) = (tensor![5i64, 2, 5, 1], tensor![true, false, true], tensor![true, false, false]);
    let z = tensor![Complex::new(1.0f64, 2.0), Complex::new(0.0, -3.0), Complex::new(0.5, 0.0)];
    let mut cells = HashMap::new();
    macro_rules! read {
        ($($cell:expr;)*) => { $(cells.insert(key(stringify!($cell)), $cell.outcome());)* };
    }
    read! {
        Tensor::arange(0i64, 6, 2);
        tensor![[1.0, 2.0]];
        Tensor::<f64, R2>::zeros([2, 3]).shape();
        a.zeros_like().shape();
        Tensor::<f64, R2>::eye(3);
        comprehend!([i, j] = (j == i + 1) as f64 for i in 0..2, j in 0..3);
        Tensor::full([2, 3], 7.0);
        a.full_like(7.0);
        Tensor::linspace(0.0, 1.0, 5);
        tensor::meshgrid([&u, &v]);
        Tensor::<f64, R2>::ones([2, 3]);
        a.ones_like();
        a.tril(0);
        a.triu(1);
        Tensor::<f64, R2>::zeros([2, 3]);
        a.zeros_like();
        a.cast::<i64>();
        f64::MAX;
        i32::MIN;
        f64::DTYPE == DType::F32;
        (std::f64::consts::E, std::f64::consts::PI);
        (f64::INFINITY, f64::NAN);
        v.slice(s![NewAxis, ..]);
        a.shape();
        (a.rank(), a.len());
        a.t();
        a.view().to(Device::Cpu)?;
        v.slice(s![1..2]).item();
        a.abs();
        u.acos();
        b.acosh();
        &a + &b;
        u.asin();
        a.asinh();
        a.atan();
        atan2(&a, &b);
        u.atanh();
        &k & 3;
        !&k;
        shl(&k, 1);
        &k | 3;
        shr(&k, 1);
        &k ^ 3;
        a.ceil();
        a.clamp(0.0, 2.0);
        z.conj();
        copysign(&a, &b);
        a.cos();
        a.cosh();
        &a / &b;
        eq(&a, 4.0);
        a.exp();
        a.exp_m1();
        a.floor();
        div_floor(&a, &b);
        gt(&a, &b);
        ge(&a, &b);
        hypot(&a, &b);
        z.im();
        w.is_finite();
        w.is_infinite();
        w.is_nan();
        lt(&a, &b);
        le(&a, &b);
        u.ln();
        u.log10();
        u.ln_1p();
        u.log2();
        logaddexp(&a, &b);
        logical_and(&p, &q);
        p.logical_not();
        logical_or(&p, &q);
        logical_xor(&p, &q);
        maximum(&a, &b);
        minimum(&a, &b);
        &a * &b;
        -&a;
        next_after(&a, &b);
        ne(&a, 4.0);
        a.clone();
        u.pow(&v);
        z.re();
        a.recip();
        rem_floor(&a, &b);
        b.round_ties_even();
        w.sign();
        fuse!(a.is_sign_negative());
        a.sin();
        a.sinh();
        u.sqrt();
        a.square();
        &a - &b;
        a.tan();
        a.tanh();
        a.trunc();
        a.take(1, [2, 0]);
        a.take_along_axis(1, b.argsort(1));
        (a.view(), v.broadcast_to(tensor::broadcast_shape(a.shape(), v.shape())?));
        tensor::broadcast_shape([2, 1], [3])?;
        v.broadcast_to([2, 3]);
        concat(1, [&a, &b]);
        a.unsqueeze(1);
        a.flip(1);
        stack(0, [&a, &b]).move_axis(-1, 0);
        a.permute([1, 0]);
        a.repeat(1, 2);
        a.reshape([3, INFER]);
        a.roll(1, 1);
        a.slice(s![..1]).squeeze(0);
        stack(1, [&a, &b]);
        a.tile([2, 1]);
        Vec::from_iter(a.axis_iter(1));
        a.argmax();
        a.argmin_axis(1);
        w.cast::<bool>().sum();
        p.nonzero();
        u.searchsorted(&v);
        u.searchsorted_right(&u);
        select(&p, &a, &b);
        b.isin(&v);
        (k.unique(), k.unique_indices().1, k.unique_inverse().1, k.unique_counts().1);
        k.unique_counts();
        k.unique_inverse();
        k.unique();
        k.argsort(0);
        a.sort(1);
        a.sort(1).flip(1);
        p.all();
        p.any();
        a.cumprod(1);
        a.cumsum(1);
        v.cumsum(0).pad((1, 0), Pad::Constant(0.0));
        a.diff(1);
        a.max();
        a.mean_axis(0);
        a.min_axes([1]);
        a.prod();
        a.std(1);
        a.sum_axis(0);
        a.var(0);
        m.matmul(&a);
        a.t();
        comprehend!([i, j] = sum(a[n, i] * b[n, j] for n));
        z.conj().dot(&z);
        u.roll(0, -1) * v.roll(0, 1) - u.roll(0, 1) * v.roll(0, -1);
        a.diagonal_at(1, -2, -1);
        a.square().sum().sqrt();
        a.abs().sum_axis(0).max();
        mul::outer(&u, &v);
        m.diagonal().sum();
        a.square().sum_axis(1).sqrt();
        a.median();
        a.median_axis(1);
        a.quantile(0.9);
        w.masked_select(!w.is_nan()).median();
        a.histogram([0.0, 2.0, 4.0]);
        a.histogram(Tensor::linspace(a.min(), a.max(), 5));
        u.searchsorted_right(&v);
        u.interp([0.0, 1.0], [10.0, 30.0]);
        v.repeat(0, [2, 0, 1]);
        a.all_close(&b);
        is_close(&a, &b, 0.5, 0.0);
    }
    #[cfg(feature = "linalg")]
    {
        use tensor::linalg;
        read! {
            linalg::cholesky(&m)?;
            linalg::det(&m)?.item();
            linalg::eig(&m)?.0.re().sort(0);
            linalg::eigh(&m)?.0;
            linalg::eigvals(&m)?.re().sort(0);
            linalg::eigvalsh(&m)?;
            linalg::inv(&m)?;
            linalg::svdvals(&a)?.max();
            linalg::matrix_power(&m, -2)?;
            linalg::matrix_rank(&a)?.item();
            linalg::pinv(&a)?;
            linalg::qr(&a)?.1.abs();
            linalg::slogdet(&m)?;
            linalg::solve(&m, &a)?;
            linalg::svd(&a)?.1;
            linalg::svd_full(&a)?.2.shape();
            linalg::svdvals(&a)?;
            linalg::lstsq(&a.t(), &v)?;
        }
    }
    #[cfg(feature = "fft")]
    {
        use tensor::fft;
        read! {
            fft::fft(&z, -1);
            fft::fft(&z.pad((0, 1), Pad::Constant(Complex::ZERO)), -1) / 4f64.sqrt();
            fft::ifft(&z, -1);
            fft::fftn(&a, [0, 1]);
            fft::ifftn(&a, [0, 1]);
            fft::rfft(&a, -1);
            fft::irfft(&z, -1, 5);
            fft::rfftn(&a, [0, 1]);
            fft::irfftn(&z, [0], 4);
            fft::irfft(&z.conj(), -1, 4) * 4.0;
            fft::rfft(&v, -1).conj() / 3.0;
            fft::fftfreq(5, 0.1);
            fft::rfftfreq(5, 0.1);
            fft::fftshift(&a, [0, 1]);
            fft::ifftshift(&a, [0, 1]);
        }
    }
    macro_rules! written {
        ($cell:expr) => {
            $cell;
            cells.insert(key(stringify!($cell)), a.outcome());
        };
    }
    written!(a.masked_assign(gt(&b, 2.0), &v));
    Ok(cells)
}

#[test]
fn each_row_gives_what_numpy_gave() {
    let (ours, recorded) = (ours().unwrap(), cases(include_str!("recorded/translations.jsonl")));
    let (_, tables) = include_str!("../../../docs/translation.md").split_once("## The array API standard").unwrap();
    let rows = tables.lines().filter_map(|line| line.strip_prefix("| `")?.strip_suffix("` |")?.split_once("` | `"));
    assert_eq!(rows.clone().count(), recorded.len(), "run record.py");
    for ((python, rust), case) in rows.zip(recorded) {
        assert_eq!(python, case.function, "run record.py");
        let is_off = rust.starts_with("fft::") && !cfg!(feature = "fft")
            || rust.starts_with("linalg::") && !cfg!(feature = "linalg");
        if !is_off {
            case.check(ours.get(&key(rust)).unwrap_or_else(|| panic!("`ours` lacks {rust}")), 1e-14);
        }
    }
}
