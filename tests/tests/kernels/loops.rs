//! Loops and branches that stay in a body, whose subscripts are tested once for many steps or lanes.

use tensor::__private::Strategy;
use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

#[test]
fn ranges_from_data() {
    every_layout(&[[5, 7], [60, 300]], |t, [rows, len]| {
        inputs!(t, f64: x[rows, 2 * len]);
        let ends = t.input_with([rows + 1], |rng| rng.u32(..=len as u32));
        let over = |i: i64, term: &dyn Fn(i64) -> f64| (ends.whole([i])..ends.whole([i + 1])).map(term).sum::<f64>();
        t.check(
            || comprehend!([i] = sum((x[i, k] * x[i, k]).sqrt() * x[rows - 1 - i, 2 * len - 1 - 2 * k] for k in ends[i]..ends[i + 1]) for i in 0..rows),
            table([rows], |[i]| over(i, &|k| x.at([i, k]).abs() * x.at([rows - 1 - i, 2 * len - 1 - 2 * k]))),
        );
        // Some rows leave an axis, by a boundary mode or where the filter fails.
        t.check(
            || comprehend!([i] = sum(x[pad(i - 1), k - 3] + x[i, wrap(k - 9)] for k in ends[i]..ends[i + 1] if k >= 3) for i in 0..rows),
            table([rows], |[i]| {
                let above = |k: i64| if i == 0 { 0.0 } else { x.at([i - 1, k - 3]) };
                over(i, &|k| if k >= 3 { above(k) + x.at([i, (k - 9).rem_euclid(2 * len)]) } else { 0.0 })
            }),
        );
    });
}

#[test]
fn rows_that_share_a_filter_or_an_arm() {
    every_layout(&[[9, 5], [300, 20]], |t, [len, width]| {
        inputs!(t, f32: x[len, width], e[4, width]);
        // A position is outside wherever its kind leaves it unused.
        let (kind, ends) = (t.input_with([len], |rng| rng.u8(..6)), t.input_with([4], |rng| rng.u32(..=len as u32)));
        let total = |b: i64, d: i64| {
            let terms = (ends.whole([b])..ends.whole([b + 1])).filter(|&p| kind.whole([p]) < 4 && x.at([p, d]) > 0.0);
            terms.map(|p| e.at([kind.whole([p]), d])).sum::<f64>()
        };
        t.check(
            || comprehend!([b, d] = sum(e[kind[p], d] for p in ends[b]..ends[b + 1] if kind[p] < 4 && x[p, d] > 0.0) for b in 0..3),
            table([3, width], |[b, d]| total(b, d)),
        );
        t.check(
            || comprehend!([p, d] = match kind[p] { 4 => 1.0, own if own < 4 => e[own, d] - x[p, d], _ => x[p, d] }),
            table([len, width], |[p, d]| match kind.whole([p]) {
                4 => 1.0,
                5 => x.at([p, d]),
                own => e.at([own, d]) - x.at([p, d]),
            }),
        );
    });
}

#[test]
fn a_fault_is_that_of_the_first_step_that_meets_one() {
    let (x, scale) = ([1i64; 10], i64::MAX / 2);
    let total = |ends: [i64; 2]| try_comprehend!([i] = sum(x[k] for k in ends[i]..ends[i + 1]) for i in 0..1);
    assert_eq!(total([0, 10]).unwrap(), tensor![10]);
    assert_eq!(total([20, 20]).unwrap(), tensor![0]);
    for (ends, part) in [([4, 11], "reaches 10 on"), ([4, 1 << 50], "reaches 10 on"), ([-1, 5], "reaches -1 on")] {
        let error = total(ends).unwrap_err().to_string();
        assert!(error.contains(part), "{error}");
    }
    // Wrapped, the first subscript would be 5 and the last 1.
    let ends = [0i64, 5];
    assert!(try_comprehend!([i] = sum(x[k * scale + 5] for k in ends[i]..ends[i + 1]) for i in 0..1).is_err());
}

#[test]
fn a_variable_that_the_loop_changes_is_tested_in_each_step() {
    let (x, steps) = (tensor![1, 2, 4, 8, 16, 32], [3usize, 4]);
    let walk = |count: usize| {
        try_comprehend!([i] = {
            let (mut total, mut skipped) = (0, 0usize);
            for k in (0..steps[i]).rev() {
                total += x[k] + x[k + skipped];
                skipped += 3;
            }
            total
        } for i in 0..count)
    };
    let error = walk(1).unwrap_err().to_string();
    assert!(error.contains("reaches 6 on"), "{error}");
    let early = comprehend!(
        [i] = {
            let mut total = 0;
            for k in 0..=steps[i] * 2 {
                if total > 10 {
                    break;
                }
                total += x[k];
            }
            total
        }
    );
    assert_eq!(early, tensor![15, 15]);
}

#[test]
fn the_arms_of_a_match_fault_only_where_they_are_taken() {
    let (kind, at, x) = ([0u8, 1, 2, 7], [1i32, 9, 9, 2], tensor![[1, 2, 3], [4, 5, 6]]);
    let pick = |last: u8| {
        Strategy::Direct.force(|| {
            try_comprehend!([n] = match kind[n] { 0 => x[at[n], at[n]], 1 => -1, other if other == last => x[1, at[n]], _ => -2 })
        })
    };
    assert_eq!(pick(7).unwrap(), tensor![5, -1, -2, 6]);
    assert!(pick(2).unwrap_err().to_string().contains("reaches 9 on axis 1"));
}
