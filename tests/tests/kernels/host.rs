//! `#[host]` kernels, which take any Rust and may panic anywhere.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

/// Its owner's count shows how many clones are alive.
type Token = Arc<()>;

fn issue(token: &Token, n: i64) -> Token {
    assert!(n != 60, "the body fails halfway");
    token.clone()
}

fn square(n: i64) -> i64 {
    n * n
}

ufunc! {
    #[host] fn pair(token: &Token, n: i64) -> (Token, Token) { (token.clone(), issue(token, n)) }
    #[host(parallel)] fn pair_in_parallel(token: &Token, n: i64) -> (Token, Token) { (token.clone(), issue(token, n)) }
    #[host] fn renew(slot: &mut Token, n: i64) { *slot = issue(slot, n); }
    #[host(parallel)] fn add_square(total: &mut i64, n: i64) { *total += square(n); }
}

#[test]
fn any_layout_is_walked() {
    every_layout(&[[7, 12]], |t, [m, n]| {
        if t.device() != Device::Cpu {
            return;
        }
        let (m, n) = (m.min(50), n.min(50));
        inputs!(t, i64: a[m, n], b[n]);
        check!(t, "host", { #[host] [i] = sum(square(a[i, k]) * b[wrap(k + i)] for k if k != i) },
            table([m], |[i]| sum([n], |[k]| a.at([i, k]).powi(2) * b.at([(k + i) % n]) * f64::from(k != i))));
        t.check_into::<i64, _>(
            [m, n],
            |y| comprehend!(#[host(parallel)] y[i, k / 2] += square(a[i, k]) for i, k in 0..n),
            |y| points([m, n]).for_each(|[i, k]| y[[i, k / 2]] += a.at([i, k]).powi(2)),
        );
        t.check_into::<i64, _>(
            [m, n],
            |y| add_square(y, &b),
            |y| points([m, n]).for_each(|[i, k]| y[[i, k]] += b.at([k]).powi(2)),
        );
    });
}

#[test]
fn the_order_is_logical() {
    let (x, mut seen) = (tensor![[1, 2], [3, 4]], Vec::new());
    let x = x.t();
    comprehend!(#[host] [i, j] = seen.push(x[i, j]));
    assert_eq!(seen, [1, 3, 2, 4]);
}

#[test]
fn a_panic_drops_each_value_once() {
    let (token, n) = (Token::default(), Tensor::from_fn([100], |[i]| i as i64));
    let mut slots = Tensor::full([100], token.clone());
    let fails = |kernel: &mut dyn FnMut()| {
        assert!(catch_unwind(AssertUnwindSafe(kernel)).is_err());
        Arc::strong_count(&token) - 101
    };
    assert_eq!(fails(&mut || drop(pair(&token, &n))), 0);
    assert_eq!(fails(&mut || renew(&mut slots, &n)), 0);
    assert_eq!(
        fails(&mut || drop(comprehend!(
            #[host]
            [i] = issue(&token, n[i])
        ))),
        0
    );
    assert_eq!(fails(&mut || comprehend!(#[host] slots[i] = issue(&token, n[i]) for i)), 0);
    assert_eq!(
        fails(&mut || drop(comprehend!(
            #[host(parallel)]
            [i] = issue(&token, n[i])
        ))),
        0
    );
    assert_eq!(fails(&mut || drop(pair_in_parallel(&token, &n))), 0);
}

#[test]
fn errors_pass_through_the_body() {
    let (mut words, ids) = (vec!["a".to_owned(), "b".to_owned()], [1, 1, 2]);
    let outside = try_comprehend!(
        #[host]
        [i] = words[ids[i]].clone()
    )
    .unwrap_err()
    .to_string();
    assert!(outside.contains("it reaches 2 on axis 0 of `words`"), "{outside}");
    let twice = try_comprehend!(#[host] words[ids[i]] = i.to_string() for i in 0..2).unwrap_err().to_string();
    assert!(twice.contains("twice"), "{twice}");
    assert_eq!(words, ["a", "b"]);
}
