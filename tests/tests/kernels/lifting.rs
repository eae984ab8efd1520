//! Lowering moves parts of a body into temporaries. `#[host]` runs the same text as it was written,
//! so the two must agree, and neither may fail on what is never reached.

use tensor::prelude::*;

macro_rules! agree {
    ($({ $($text:tt)* })*) => {$(
        assert_eq!(comprehend!($($text)*), comprehend!(#[host] $($text)*), "{}", stringify!($($text)*));
    )*};
}

fn operands() -> (Tensor<i64, R1>, Tensor<i64, R2>, Tensor<i64, R1>) {
    let a = Tensor::from_fn([5, 5], |[i, j]| (i * 7 + j * 3) as i64 % 11 - 4);
    (tensor![3, 0, -2, 4, 1], a, tensor![4, 9, 0, -1, 2])
}

#[test]
fn conditions_guard_what_is_lifted() {
    let (x, a, ids) = operands();
    let (zero, n) = (0i64, 5i64);
    agree! {
        { [i] = if ids[i] >= 0 && ids[i] < 5 { sum(a[ids[i], k] * x[k] for k) } else { 0 } }
        { [i] = if ids[i] < 0 || ids[i] > 4 || a[ids[i], 0] > 0 { 1 } else { 0 } }
        { [i] = match ids[i] { 0..=4 => max(a[ids[i], k] for k), _ => -1 } }
        { [i, j] = if j < i { sum(a[i - j - 1, k] for k) } else { x[j] + x[i] } }
        { [i] = if zero != 0 { sum(x[k] / zero for k) } else { x[i] } }
        { [i] = if zero != 0 { x[i / zero] + x[n / zero] } else { x[i] } }
        { [i] = if zero != 0 { argmax(x[k] for k in 0..zero) } else { x[i] } }
        { [i] = if i > 9 { sum(x[k] for k in 0..99) } else { x[i] } }
        { [i] = if x[i] != 0 { if 4 / x[i] > 1 { sum(a[k, i] % x[i] for k) } else { 1 } } else { 2 } }
        { [i] = if any(a[i, k] > 5 for k) { sum(a[i, k] for k if a[k, i] > 0) } else { 0 } }
        { [i] = sum(sum(a[k, l] / x[k] for l) for k if x[k] != 0) + x[i] }
        { [i] = sum(x[ids[ids[k]]] for k if k == 0 || k == 2) + x[i] }
        { [i] = { let d = x[i]; if d == 0 { 0 } else { sum(a[i, k] / d for k) + sum(a[k, i] / x[i] for k) } } }
        { [i] = { let mut s = 0; for _ in 0..x[i] { s += sum(a[i, k] / x[i] for k); } s } }
        { [i] = { let mut s = 0; while s < x[i] { s += 1 + (a[i, 0] / x[i]).abs(); } s } }
        { [i, j] = { if x[i] == 0 { return 0; } a[i, j] + sum(a[i, k] / x[i] for k) + 100 / x[i] } }
        { [i] = { if ids[i] < 0 || ids[i] > 4 { return -1; } x[ids[i]] } }
        { [i] = { if i == 0 { return x[i]; } x[i - 1] } }
        { [i] = { let mut s = 0; for k in 0..9 { if x[i] == 0 || k > 4 { break; } s += x[k] + 8 / x[i]; } s } }
    }
}

#[test]
fn a_side_that_is_not_taken_loads_nothing() {
    let (x, a, ids) = operands();
    agree! {
        { [i] = sum(a[ids[k], wrap(k + i)] * a[k, ids[k]] for k if ids[k] >= 0 && ids[k] < 5) + x[i] }
        { [i] = sum(a[k, wrap(l - i)] / x[k] for k, l in 0..5 if x[k] != 0 && l != i) + x[i] }
        { [i] = min(a[ids[i], l] + a[l, k] for k, l if ids[i] >= 0 && ids[i] < 5 && x[k] > 0) }
        { [i] = sum(x[k] for k if ids[k] < 0 || ids[k] > 4 || a[ids[k], wrap(i - k)] > 0) + x[i] }
        { [i, j] = 1 + if ids[j] == j { a[j, ids[j]] } else { a[wrap(ids[j]), clamp(i - j)] } * a[i, j] }
        { [i] = sum(a[l, k] for k, l in k..i if x[i] != 0 && 6 / x[i] > k) }
    }
}

#[test]
fn a_filtered_scatter_skips_its_rows() {
    let (x, a, ids) = operands();
    let (w, h) = (x.cast::<f64>(), a.cast::<f64>());
    agree! {
        { let y[i, d] = a[i, d]; y[ids[k], d] += a[k, d] / x[k] for k, d if x[k] != 0 && ids[k] < 5 && ids[k] >= 0; y }
        { let y[i, d] = a[i, d]; y[wrap(ids[k] + l), d] min= a[ids[l], d] for k, l in 0..5, d if k > 1 && ids[l] == 4 - 2 * l; y }
        { let y[i, d] = h[i, d]; y[wrap(ids[k]), d] -= h[k, d] * (w[k] * w[k]).sqrt() for k, d if w[k] < 3.5; y }
    }
    let mut y = a.clone();
    let outside = try_comprehend!(y[ids[k], d] += a[k, d] for k, d if ids[k] >= 0).unwrap_err().to_string();
    assert!(outside.contains("9"), "{outside}");
    let (w, h) = (Tensor::<f32, R1>::ones([4096]), Tensor::<f32, R2>::ones([4096, 16]));
    let plan = explain!([k, d] = if w[k] < 2.0 { h[k, d] * w[k].exp() } else { 0.0 }).to_string();
    assert!(plan.contains("t0[k] = w[k].exp()"), "{plan}");
}

#[test]
fn loops_and_quotients_with_fewer_indices_are_lifted() {
    let (x, a, _) = operands();
    let (zero, two) = (0i64, 2i64);
    agree! {
        { [i, j] = a[i, j] * sum(x[k] for k in 0..x[i]) }
        { [i, j] = a[i, j] + sum(a[k, l] for k in 0..x[0], l in k..x[3]) }
        { [i, j] = if x[i] != 0 { a[i, j] + sum(x[k] for k in 0..4 / x[i]) } else { 0 } }
        { [i, j] = sum(a[p, q] for p in i / two..(i + 3) / two, q in j / two..(j + 5) / two) for i in 0..5, j in 0..5 }
        { [i, j] = sum(a[p, q] + a[i, j] for p in 0..x[i] * zero, q in 0..x[j] / zero) }
        { [i, j] = sum(a[j, k] for k if (i - k) % two == 0) + x[i] }
        { [i, j] = if zero != 0 { a[i, i % zero + j % two] } else { a[i, j] } }
    }
}

#[test]
fn a_loop_is_not_repeated_for_indices_that_it_lacks() {
    let (x, ends) = (Tensor::<f32, R2>::ones([300, 200]), Tensor::<i64, R1>::full([300], 100));
    let plan = explain!([i, j] = x[i, j] / sum(x[i, k] for k in 0..ends[i])).to_string();
    assert!(plan.contains("t0[i] = "), "{plan}");
}

#[test]
fn nothing_is_evaluated_for_an_empty_range() {
    let (x, a, ids) = operands();
    let zero = 0i64;
    agree! {
        { [i, j] = 100 / x[i] / x[i] + j for j in 0..zero }
        { [i, j] = x[ids[i]] + j for j in 0..zero }
        { [i, j] = sum(a[i, k] / x[k] for k) + j for j in 0..zero }
        { [i] = argmax(x[k] for k in 0..zero) + i for i in 0..zero }
        { [i] = sum(k * (100 / x[i] / x[i]) for k in 0..zero) }
        { [i] = sum(k * x[ids[i]] for k in 0..zero) }
        { [i] = sum(k + 100 / x[i] for k in 0..x[i]) }
        { [i] = sum(k + x[i - 1] for k in 0..i) + x[i] }
        { [i] = sum(k + 100 / i for k in 0..i) + x[i] }
        { [i] = sum(argmax(x[l] for l in 0..i) for k in 0..i) + x[i] }
    }
}

#[test]
fn ranges_that_vary() {
    let (x, a, _) = operands();
    agree! {
        { [i] = sum(x[k] for k in i..5) + x[i] }
        { [i] = sum(x[k] for k in 4 - i..i) + x[i] }
        { [i] = sum(a[k, l] for k in 0..=i, l in k..=i) + x[i] }
        { [i] = sum(a[k, l] for k, l in 0..k) + x[i] }
        { [i] = sum(sum(a[k, l] * l for l in k..i) for k in 0..i) + x[i] }
        { [i] = argmin(x[k] for k in i..5) + x[i] }
        { [i] = argmax(k * k for k in -3..2) + x[i] }
        { [i, j] = min(a[i, k] + a[k, j] for k in i.min(j)..=i.max(j)) }
        { [i, j] = prod(x[k] + 3 for k in i..j) + a[i, j] }
        { [i] = sum(1 for k in 2 * i..3 * i + 1) for i in -2..4 }
        { [i] = sum(x[k] for k in 0..argmax(a[i, l] for l)) }
        { [i] = sum(x[wrap(k)] * x[pad(k - i, 2)] for k in -i..=2 * i) + x[i] }
        { [i] = sum(x[k / 2] for k in i..2 * i) + x[i] }
    }
}

#[test]
fn subscripts_and_names() {
    let (x, a, ids) = operands();
    let (back, one) = (-1i32, 1usize);
    agree! {
        { [i] = x[4 - i] }
        { [i] = x[4 + back * i] + x[i - i] }
        { [i] = x[2 * (i + 1) - one] }
        { [i] = a[i, 4 - i] + a[one - 1, i] }
        { [i, j] = x[i + j] for j in 0..2 }
        { [i, j] = x[j] for i in 0..2 }
        { [i, j] = sum(x[k] for k) for i in 0..2, j in 0..3 }
        { [i, j] = sum(a[j, k] for k) for i in 3..5 }
        { [j, i] = sum(a[i, k] * a[k, j] for k in 1..4) for i in 2..4, j in 1..5 }
        { [i] = sum(x[i] * x[i] for k in 0..3) }
        { [i] = sum(x[i] * x[k] * x[l] * a[i, i] for k, l, m in 0..2) }
        { [i] = sum(a[i, k] * k * i for k) }
        { [i] = sum(a[i, k] for k) - sum(a[k, i] for k) + sum(a[i, k] for k in 0..2) }
        { [i] = x[argmax(a[i, k] for k)] + a[argmin(x[k] for k), i] }
        { [i] = x[pad(ids[i], x[i])] + x[pad(ids[i], 7)] + x[pad(ids[i], 8)] + x[pad(ids[i])] }
        { [i] = x[pad(i - 1, 1)] * x[pad(i - 1, 2)] + x[wrap(i - 1)] * x[clamp(i - 1)] + x[i] }
        { let t[i] = x[i] for i in 1..4; [i] = t[wrap(i)] + t[clamp(ids[i])] + t[reflect(i)] + t[pad(i)] + x[i] }
        { let t[i] = sum(a[i, k] for k); [i] = t[i] }
        { let t[i, j] = a[i, j]; [j, i] = t[i, j] }
        { let t[i] = x[i]; let t[i] = t[4 - i]; t[i] -= sum(a[i, k] for k) for i; t }
        { let t[i] = x[i]; t[i] = sum(t[i] * a[i, k] for k) for i; t[i] *= a[i, k] for i, k; t }
        { let t[i] = x[i] for i in 1..4; t[clamp(ids[i])] max= i for i; t[2] += 1; t }
        { let t[i, i] = x[i]; t[i, j] += sum(a[i, k] * a[k, j] for k) for i, j; [i] = sum(t[i, k] for k) }
        { let t[i] = 4 - i for i in 0..5; [i] = x[t[i]] + t[t[i]] }
        { let s[] = sum(x[k] for k); [i] = x[i] - s[] }
    }
}

#[test]
fn variables_keep_their_meaning() {
    let (x, a, ids) = operands();
    let short = [7i64, 8];
    // `#[host]` leaves a subscript that is only a variable to Rust, so these have their values written out.
    let scaled = comprehend!([i] = { let k = i; if k < 2 { sum(short[k] * a[i, l] for l) } else { 0 } });
    assert_eq!(scaled, tensor![-7, 96, 0, 0, 0]);
    assert_eq!(
        comprehend!(
            [i] = {
                let k = i - 1;
                if k >= 0 { x[k] } else { x[i] }
            }
        ),
        tensor![3, 3, 0, -2, 4]
    );
    agree! {
        { [i] = { let id = ids[i]; let inside = id >= 0 && 2 * id < 9; if inside { sum(a[id, k] for k) } else { id } } }
        { [i] = { let mut s = x[i]; let old = s; s += 1; sum(old * x[k] + s for k) } }
        { [i] = { let s = x[i]; let s = s * s; sum(s - x[k] for k if x[k] < s) } }
        { [i] = { let top = max(a[i, k] for k); argmin((a[i, k] - top + 3).abs() for k) } }
        { [i] = sum({ let d = a[i, k]; if d == 0 { 0 } else { sum(x[l] / d for l) } } for k) }
        { [i] = { let n = x[i]; sum(x[k] for k in 0..n) } }
        { [i] = { let (p, q) = (x[i], i); sum(p * a[q, k] for k) } }
    }
}

#[test]
fn a_mask_guards_a_gather_that_lacks_its_indices() {
    let (x, a, ids) = operands();
    let (zero, huge) = (0i64, tensor![4, u64::MAX, 0, 7, 2]);
    agree! {
        { [i] = sum(x[ids[k]] for k in 0..7 if k < 5 && k % 2 == 0 && a[i, k] > 0) }
        { [i] = sum(x[huge[k]] * a[i, k] for k if k % 2 == 0 && a[i, k] > 0) }
        { [i, k] = if a[i, k] > 99 { x[k / zero] } else { a[i, k] } }
        { [i, k] = if a[i, k] > 0 && k % 2 == 0 { x[(ids[ids[k]] + 4) % 5] } else { 0 } }
    }
    // The tables have a value there too, so the body has to find each fault.
    let errors = [
        (try_comprehend!([i] = sum(x[ids[k]] for k in 0..7 if k > 4 && a[i, 0] > 0)), "`ids[k]` is out of bounds"),
        (try_comprehend!([i] = sum(x[ids[k]] for k if a[i, k] > 0)), "`x[ids[k]]` is out of bounds"),
        (try_comprehend!([i] = sum(x[k % zero] for k if a[i, k] > 0)), "zero"),
        (try_comprehend!([i] = sum(x[clamp(huge[k])] for k if a[i, k] > 0)), "overflow"),
    ];
    for (result, part) in errors {
        let message = result.expect_err(part).to_string();
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_band_is_cut_short_at_either_end() {
    for n in [0, 1, 2, 5, 300] {
        let (a, no_end) = (Tensor::from_fn([n, n], |[i, j]| (i * 7 + j * 3) as i64 % 11 - 4), i64::MAX);
        agree! {
            { [i, j] = sum(a[p, q] for p in (i - 1).max(0)..(i + 2).min(n), q in (j - 2).max(0)..=j) for i in 0..n, j in 0..n }
            { [i, j] = max(a[i, q] * q for q in (j - 3).max(1).max(i - 9)..(j + 1).min(no_end)) for j in 0..n }
            { [i] = sum(a[p, q] for p in i..(i + 3).min(n), q in (p - 1).max(0)..(p + 1).min(n - 1) if p != q) for i in 0..n }
        }
    }
}
