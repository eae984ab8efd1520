//! Writes that collide, with every operator.

use tensor::__private::{Strategy, finely};
use tensor::prelude::*;
use tensor_tests::oracle::*;
use tensor_tests::{every_layout, everywhere};

macro_rules! operators {
    ($($name:ident: $ty:ty, [$($operator:tt)*], $make:expr, $apply:expr $(, $large:expr)*;)*) => {$(
        #[test]
        fn $name() {
            every_layout(&[[70, 9] $(, $large)*], |t, [n, width]| {
                let (x, bin) = (t.input_with::<$ty, _>([n, width], $make), t.input_with([n], |rng| rng.u8(..7)));
                let apply: fn(f64, f64) -> f64 = $apply;
                check!(t, "scatter", $ty: y[7, width], { y[bin[i], d] $($operator)* x[i, d] for i, d },
                    for [i, d] in points([n, width]) {
                        y[[bin.whole([i]), d]] = apply(y[[bin.whole([i]), d]], x.at([i, d]));
                    });
            });
        }
    )*};
}

fn near_one(rng: &mut fastrand::Rng) -> f64 {
    0.9995 + rng.f64() / 1000.0
}

fn sometimes_nan(rng: &mut fastrand::Rng) -> f32 {
    if rng.u8(..100) == 0 { f32::NAN } else { rng.f32() - 0.5 }
}

operators! {
    added: f64, [+=], |rng| rng.f64(), |a, b| a + b, [70_000, 2];
    subtracted: i32, [-=], |rng| rng.i32(-9..9), |a, b| a - b;
    multiplied: f64, [*=], near_one, |a, b| a * b;
    divided: f64, [/=], near_one, |a, b| a / b;
    least: f32, [min=], sometimes_nan, |a, b| min([2], |[n]| [a, b][n as usize]);
    greatest: i16, [max=], |rng| rng.i16(..), f64::max;
    halves_round_once: f16, [+=], |rng| f16::from_f32(rng.f32()), |a, b| a + b;
}

#[test]
fn a_histogram_of_pairs() {
    every_layout(&[[300], [140_000]], |t, [n]| {
        inputs!(t, i8: a[n], b[n]);
        check!(t, "scatter", u32: counts[5, 6], { counts[clamp(a[i]), pad(b[i])] += 1 for i },
        for i in (0..n).filter(|&i| (0..6).contains(&b.whole([i]))) {
            counts[[a.whole([i]).clamp(0, 4), b.whole([i])]] += 1.0;
        });
    });
}

#[test]
fn polynomials_are_multiplied() {
    every_layout(&[[3, 20, 55]], |t, [batch, m, n]| {
        inputs!(t, f64: w[batch, m], h[n]);
        check!(t, "scatter", f64: c[batch, m + n], { c[s, j + k] += w[s, j] * h[k] for s, j, k },
            points([batch, m, n]).for_each(|[s, j, k]| c[[s, j + k]] += w.at([s, j]) * h.at([k])));
    });
}

#[test]
fn a_transposed_convolution() {
    every_layout(&[[4, 5, 20, 3]], |t, [inner, outer, len, taps]| {
        inputs!(t, f32: x[inner, len], kernel[inner, outer, taps]);
        check!(t, "scatter", f32: y[outer, 2 * len], { y[f, wrap(2 * i + k - 1)] += x[c, i] * kernel[c, f, k] for f, c, i, k },
        for [f, c, i, k] in points([outer, inner, len, taps]) {
            y[[f, (2 * i + k - 1).rem_euclid(2 * len)]] += x.at([c, i]) * kernel.at([c, f, k]);
        });
    });
}

#[test]
fn a_whole_index_that_collides_is_reduced() {
    every_layout(&[[20, 30]], |t, [m, n]| {
        inputs!(t, f32: x[m, n]);
        check!(t, "reduce", f32: y[n], { y[j] max= x[i, j] for i, j },
            points([m, n]).for_each(|[i, j]| y[[j]] = y[[j]].max(x.at([i, j]))));
        let step = t.rng().i64(0..2);
        check!(t, "scatter", f32: y[m + 1], { y[step * i] -= x[i, j] for i, j },
            points([m, n]).for_each(|[i, j]| y[[step * i]] -= x.at([i, j])));
    });
}

#[test]
fn a_costly_formula() {
    every_layout(&[[300], [5000]], |t, [n]| {
        let (x, bin) = (t.input_with::<f64, _>([n], |rng| rng.f64()), t.input_with([n], |rng| rng.u8(..9)));
        check!(t, "scatter", f64: y[7], { y[pad(bin[i])] += x[i].exp() * x[clamp(i + 1)].cos() for i },
        for i in (0..n).filter(|&i| bin.whole([i]) < 7) {
            y[[bin.whole([i])]] += x.at([i]).exp() * x.at([(i + 1).min(n - 1)]).cos();
        });
    });
}

#[test]
fn many_chunks_do_not_add_up_their_roundings() {
    for (device, len) in everywhere().into_iter().flat_map(|device| [(device, 4000), (device, 16_411)]) {
        let x = Tensor::<f64, R3>::full([len, 1, 1], 0.3).to(device).unwrap();
        let (mut y, one) = (tensor![17_000.0].to(device).unwrap(), 1);
        finely(|| Strategy::Staged.force(|| comprehend!(y[i % one] += logsumexp(x[i, j, k] for k) for i, j)));
        assert_close!(y[0], 17_000.0 + len as f64 * 0.3, rtol = 32.0 * f64::EPSILON, atol = 0.0);
    }
}

#[test]
fn nor_do_chunks_that_meet_along_two_axes() {
    for device in everywhere() {
        let points = comprehend!([i, d] = (i % 2) as f32 for i in 0..120, d in 0..2).to(device).unwrap();
        let mut whole = Tensor::<f32, R1>::full([6], 17_000.0).to(device).unwrap();
        let mut bins = whole.slice_mut(s![..;-2]);
        finely(|| {
            Strategy::Staged.force(|| {
                comprehend! {
                    let distance[i, j] = sum((points[i, d] - points[j, d]).powi(2) for d);
                    bins[distance[i, j] as i64] += 0.3 for i, j;
                }
            })
        });
        let full = (17_000.0 + 7200.0 * f64::from(0.3f32)) as f32;
        let expected = tensor![17_000.0, full, 17_000.0, 17_000.0, 17_000.0, full];
        assert_close!(whole.to(Device::Cpu).unwrap(), expected, rtol = 4.0 * f32::EPSILON, atol = 0.0);
    }
}
