//! `scan`: its types, its `#[host]` form, and reads of steps that have not run.

use tensor::prelude::*;
use tensor_tests::everywhere;

#[track_caller]
fn assert_fails<T>(result: Result<T, tensor::Error>, part: &str) {
    let message = result.err().expect("it should have failed").to_string();
    assert!(message.contains(part), "{message}");
}

#[test]
fn types_follow_through_the_cycle() {
    fn smooth<T: Float>(x: &TensorRef<T, R1>, keep: T) -> Tensor<T, R1> {
        comprehend!(let y[t]: T = keep * y[pad(t - 1)] + x[t] scan t; y)
    }
    assert_eq!(smooth(&tensor![4.0f32, 0.0, 1.0], 0.5), tensor![4.0, 2.0, 2.0]);
    let fibonacci = comprehend!(let f[n]: u64 = if n < 2 { 1 } else { f[n - 1] + f[n - 2] } scan n in 0..6; f);
    assert_eq!(fibonacci, tensor![1, 1, 2, 3, 5, 8]);
    let flags = [false, true, false];
    assert_eq!(comprehend!([t] = flags[t] scan t), tensor![false, true, false]);
    assert_eq!(comprehend!(let seen[t] = seen[pad(t - 1)] || flags[t] scan t; seen), tensor![false, true, true]);
    let (turn, x) = (Complex::new(0.0, 1.0), [1.0f64, 0.0]);
    assert_eq!(comprehend!(let z[t] = turn * z[pad(t - 1)] + x[t] scan t; z), tensor![Complex::new(1.0, 0.0), turn]);
}

#[test]
fn a_state_machine() {
    let (next, input) = (tensor![[0u8, 1], [2, 1], [0, 0]], [1, 1, 0, 1]);
    assert_eq!(comprehend!(let s[t]: u8 = next[s[pad(t - 1)], input[t]] scan t; s), tensor![1, 1, 2, 0]);
}

#[test]
fn a_step_that_has_not_run_is_never_read() {
    for device in everywhere() {
        let (x, from) = (tensor![1, 2, 3].to(device).unwrap(), tensor![0, 0, 2].to(device).unwrap());
        let delayed = |lag: i64| try_comprehend!(let y[t] = x[t] + y[pad(t - lag)] scan t; y);
        assert_eq!(delayed(2).unwrap().to_vec(), [1, 2, 4]);
        assert_fails(delayed(0), "has not run");
        assert_fails(delayed(-1), "has not run");
        assert_fails(try_comprehend!(let y[t] = x[t] + if t > 0 { y[from[t]] } else { 0 } scan t; y), "has not run");
        assert_fails(try_comprehend!(let y[t] = x[t] + y[wrap(t - 1)] scan t; y), "has not run");
        assert_fails(try_comprehend!(let y[t] = x[t] + y[clamp(t - 1)] scan t; y), "has not run");
        assert_fails(try_comprehend!(let y[t] = x[t] + sum(y[k] for k in 0..3) scan t; y), "has not run");
        assert_fails(try_comprehend!(let y[t] = x[t] + y[t - 1] scan t; y), "out of bounds");
        let parents = try_comprehend!(let y[t] = x[t] + if from[t] as i64 >= t { 0 } else { y[from[t]] } scan t; y);
        assert_eq!(parents.unwrap().to_vec(), [1, 3, 3]);
    }
}

#[test]
fn overlaps_are_found_before_the_first_write() {
    let mut p = tensor![[1, 2], [3, 4], [5, 6]];
    let mut copy = |to: usize, from: usize| try_comprehend!(p[to + i, j] = p[from + i, j] for i in 0..2, j);
    assert_fails(copy(0, 1), "may read what");
    assert_eq!(p, tensor![[1, 2], [3, 4], [5, 6]]);
}

#[test]
fn on_the_host() {
    let words = ["a", "b", "c"].map(String::from);
    let joined = comprehend! { #[host]
        let line[t]: String = if t == 0 { words[t].clone() } else { format!("{} {}", line[t - 1], words[t]) } scan t;
        line
    };
    assert_eq!(joined.to_vec(), ["a", "a b", "a b c"]);
    let (x, mut d) = (tensor![[1.0, 2.0], [3.0, 4.0]], tensor![[0, 9, 1], [9, 0, 9], [9, 2, 0]]);
    let halve = |value: f64| value / 2.0;
    let (h, g) = comprehend! { #[host]
        scan t in (0..2).rev() {
            let h[t, j] = halve(g[pad(t + 1), j]) + x[t, j];
            let g[t, j] = sum(h[t, k] for k) + x[t, j];
        }
        (h, g)
    };
    assert_eq!((h, g), (tensor![[6.0, 7.5], [3.0, 4.0]], tensor![[14.5, 15.5], [10.0, 11.0]]));
    comprehend!(#[host] d[i, j] min= d[i, k] + d[k, j] scan k for i, j);
    assert_eq!(d, tensor![[0, 3, 1], [9, 0, 9], [9, 2, 0]]);
    comprehend!(#[host] d[i, j] = d[i, j - 1] scan s in 0..1 for i, j in (1..3).step_by(1) if i != 1);
    assert_eq!(d, tensor![[0, 0, 3], [9, 0, 9], [9, 9, 2]]);
    assert_eq!(comprehend!(#[host] [...] = sum(halve(x[..., k]) for k)), tensor![1.5, 3.5]);
    let from = [0, 1];
    assert_fails(
        try_comprehend!(#[host] let y[t]: i32 = if t > 0 { y[from[t]] } else { 0 } scan t in 0..2; y),
        "has not run",
    );
}
