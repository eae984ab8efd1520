//! Ufuncs and `fuse!`, on random ranks, broadcasts and element types.

use tensor::prelude::*;
use tensor_tests::oracle::*;
use tensor_tests::{Trial, Value, every_layout};

ufunc! {
    fn blend<T: Num>(a: T, b: T, c: T) -> T { a * b + c }

    fn choose(flag: bool, a: bool, b: bool) -> bool { if flag { a } else { !b } }

    fn split(x: f32, n: i16) -> (f64, bool, i16, f16, Complex<f32>) {
        (x as f64 * 2.0, n < 0, n * n, x as f16, Complex::new(x, n as f32))
    }

    fn beside(k: i16, scale: f32, x: f32) -> (f32, f64) { (scale * x + k as f32, x as f64) }

    fn step(g: bf16, w: &mut f32, m: &mut f32, rate: f32) -> f32 {
        *m = 0.5 * *m + g;
        *w -= rate * *m;
        *w * g
    }

    fn many(
        a: i32, b: i32, c: i32, d: i32, e: i32, f: i32, g: i32, h: i32,
        i: i32, j: i32, k: i32, l: i32, m: i32, n: i32, o: i32, p: i32
    ) -> i32 {
        a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h
            + 9 * i + 10 * j + 11 * k + 12 * l + 13 * m + 14 * n + 15 * o + 16 * p
    }
}

/// A shape of random rank with these lengths among its own.
fn any_rank(t: &Trial, lens: &[i64]) -> Vec<i64> {
    let (mut shape, mut rng) = (lens.to_vec(), t.rng());
    shape.extend([1, 1, 2].into_iter().filter(|_| rng.bool()));
    rng.shuffle(&mut shape);
    let rank = rng.usize(..4 * shape.len());
    shape.truncate(rank);
    shape
}

/// A shape that broadcasts to `shape`.
fn part(t: &Trial, shape: &[i64]) -> Vec<i64> {
    let mut rng = t.rng();
    let dropped = if rng.u8(..3) == 0 { rng.usize(..=shape.len()) } else { 0 };
    shape[dropped..].iter().map(|&len| if rng.u8(..4) == 0 { 1 } else { len }).collect()
}

macro_rules! types {
    ($($name:ident: $ty:ty;)*) => {$(
        #[test]
        fn $name() {
            every_layout(&[[3, 10, 20 + size_of::<$ty>() as i64]], |t, lens| {
                let shape = any_rank(t, &lens);
                let [a, b, c] = [part(t, &shape), shape.clone(), part(t, &shape)].map(|lens| t.input::<$ty, _>(lens));
                let expected = table(shape.clone(), |at| a.spread(&at) * b.spread(&at) + c.spread(&at));
                t.check(|| blend(&a, &b, &c), expected.clone());
                t.check_into::<$ty, _>(shape, |out| blend::call_into(out, &a, &b, &c), |out| *out = expected);
            });
        }
    )*};
}

types! {
    bytes: u8;
    short_integers: i16;
    long_integers: i64;
    the_longest_integers: i128;
    halves: f16;
    brain_floats: bf16;
    single_precision: f32;
    double_precision: f64;
    complex_single_precision: Complex<f32>;
    complex_double_precision: Complex<f64>;
}

#[test]
fn booleans_of_different_static_ranks() {
    every_layout(&[[4, 9, 65]], |t, [l, m, n]| {
        inputs!(t, bool: flag[l, 1, n], a[m, 1], b[n]);
        let pick = |[i, j, k]: [i64; 3]| if flag.at([i, 0, k]) > 0.0 { a.at([j, 0]) } else { 1.0 - b.at([k]) };
        t.check(|| choose(&flag, &a, &b), table([l, m, n], pick));
    });
}

#[test]
fn an_owned_operand_may_hold_the_result() {
    every_layout(&[[17, 50]], |t, [m, n]| {
        inputs!(t, f32: a[m, n], b[n], c[m, n]);
        let expected = table([m, n], |[i, j]| a.at([i, j]) * b.at([j]) + c.at([i, j]));
        t.check(|| blend(a.to_owned(), &b, &c), expected.clone());
        t.check(|| blend(a.to_order(Order::ColumnMajor), b.to_owned(), c.to_owned()), expected);
    });
}

#[test]
fn a_long_owned_operand_is_overwritten_beside_ports_of_other_sizes() {
    every_layout(&[[2, 1300]], |t, [m, n]| {
        inputs!(t, f32: x[m, n]);
        inputs!(t, i16: k[m, n]);
        t.check(|| beside(&k, 0.5, x.to_owned()).0, table([m, n], |at| 0.5 * x.at(at) + k.at(at)));
        t.check(|| beside(&k, 0.5, x.to_owned()).1, table([m, n], |at| x.at(at)));
    });
}

#[test]
fn a_tuple_of_mixed_types() {
    every_layout(&[[19, 50]], |t, [m, n]| {
        inputs!(t, f32: x[m, n]);
        inputs!(t, i16: k[m, 1]);
        let (real, whole) = (|at: [i64; 2]| x.at(at), |[i, _]: [i64; 2]| k.at([i, 0]));
        t.check(|| split(&x, &k).0, table([m, n], |at| 2.0 * real(at)));
        t.check(|| split(&x, &k).1, table([m, n], |at| f64::from(whole(at) < 0.0)));
        t.check(|| split(&x, &k).2, table([m, n], |at| whole(at).powi(2)));
        t.check(|| split(x.to_owned(), &k).3, table([m, n], real));
        t.check(|| split(x.to_owned(), &k).4, table([m, n], |at| Complex::new(real(at), whole(at))));
    });
}

#[test]
fn mutable_parameters_beside_a_result() {
    every_layout(&[[18, 49]], |t, [m, n]| {
        inputs!(t, bf16: g[m, n]);
        let kernel = |state: &mut TensorViewMut<'_, f32, R3>| {
            let mut parts = state.axis_iter_mut(1);
            let [mut w, mut momentum, mut out] = std::array::from_fn(|_| parts.next().unwrap());
            let change = step(&g, &mut w, &mut momentum, 0.25);
            fuse!(out *= change);
        };
        t.check_into([m, 3, n], kernel, |state| {
            for [i, j] in points([m, n]) {
                state[[i, 1, j]] = 0.5 * state[[i, 1, j]] + g.at([i, j]);
                state[[i, 0, j]] -= 0.25 * state[[i, 1, j]];
                state[[i, 2, j]] *= state[[i, 0, j]] * g.at([i, j]);
            }
        });
    });
}

#[test]
fn sixteen_operands() {
    every_layout(&[[9, 13]], |t, [m, n]| {
        let x: [_; 16] = std::array::from_fn(|_| t.input::<i32, _>([m.min(150), n.min(150)]));
        let [a, b, c, d, e, f, g, h, i, j, k, l, o, p, q, r] = &x;
        let expected = table([m.min(150), n.min(150)], |at| sum([16], |[n]| (n + 1) as f64 * x[n as usize].at(at)));
        t.check(|| many(a, b, c, d, e, f, g, h, i, j, k, l, o, p, q, r), expected);
    });
}

#[test]
fn fuse_mixes_types_and_ranks() {
    every_layout(&[[5, 7, 33]], |t, lens| {
        let (shape, alpha) = (any_rank(t, &lens), f32::random(&mut t.rng()));
        let (x, n) = (t.input::<f16, _>(shape.clone()), t.input::<u8, _>(part(t, &shape)));
        let value = |at: Vec<i64>| if x.spread(&at) > 0.0 { alpha.wide() * x.spread(&at) } else { n.spread(&at) };
        t.check(|| fuse!(if x > 0.0 { alpha * x } else { n as f32 }), table(shape.clone(), value));
        t.check_into::<bf16, _>(
            shape.clone(),
            |y| fuse!(y -= y * if x > 0.0 { alpha * x } else { n as f32 }),
            |y| points(shape).for_each(|at| y[at.clone()] *= 1.0 - value(at.clone())),
        );
    });
}

#[test]
fn large_transposed_operands() {
    every_layout(&[[50, 70], [257, 513], [2000, 49]], |t, [m, n]| {
        inputs!(t, f32: a[m, n], b[n, m]);
        inputs!(t, u8: c[n, m]);
        let (b, c) = (b.t(), c.t());
        t.check(|| fuse!(a + b * c as f32), table([m, n], |at| a.at(at) + b.at(at) * c.at(at)));
    });
}
