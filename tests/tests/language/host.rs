//! `#[host]` ufuncs and comprehensions, and lifted functions.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

use tensor::prelude::*;

fn strings<const N: usize>(words: [&str; N]) -> Tensor<String, R1> {
    Tensor::from_fn([N], |[i]| words[i].to_owned())
}

#[derive(Clone, Debug, PartialEq)]
struct Point {
    x: i32,
    y: i32,
}

ufunc! {
    #[host] fn show<T: Display>(value: &T, width: usize) -> String { format!("{value:>width$}") }
    #[host] fn share(value: Rc<i32>) -> (Rc<i32>, usize) { let count = Rc::strong_count(&value); (value, count) }
    #[host] fn append(text: &mut String, tail: &str) { text.push_str(tail); }
    #[host] fn parse(text: &str) -> Option<i32> { text.parse().ok() }
    #[host] fn flip(Point { x, y }: Point) -> Point { Point { x: y, y: x } }
    #[host] fn parity(n: u32) -> &'static str { if n < 2 { ["even", "odd"][n as usize] } else { parity(n - 2) } }

    #[host]
    #[reduce(identity = String::new())]
    fn longer(a: String, b: String) -> String { if b.len() > a.len() { b } else { a } }

    fn root(x: f64) -> f64 = f64::sqrt;
    fn trimmed(text: &str) -> usize = |text: &str| text.trim().len();
}

#[test]
fn any_type_goes_in_and_comes_out() {
    assert_eq!(show(tensor![1.5, 10.0], 3), strings(["1.5", " 10"]));
    assert_eq!(show(&strings(["a"]), tensor![1, 2]), strings(["a", " a"]));
    assert_eq!(parse(tensor!["7", "x"]), tensor![Some(7), None]);
    assert_eq!(flip(tensor![Point { x: 1, y: 2 }]), tensor![Point { x: 2, y: 1 }]);
    assert_eq!(parity(tensor![4, 7]), tensor!["even", "odd"]);
    let (values, counts) = share(&tensor![Rc::new(5)]);
    assert_eq!((*values[0], counts[0]), (5, 2));
}

#[test]
fn host_ufuncs_have_every_form() {
    let mut words = strings(["a", "bcd", "ef"]);
    assert_eq!(longer::reduce(&words, 0).into_vec(), ["bcd"]);
    assert_eq!(longer::scan(&words, 0), strings(["a", "bcd", "bcd"]));
    assert_eq!(longer::outer(&words, &words)[[0, 2]], "ef");
    assert_eq!(comprehend!(#[host] longer(words[i].clone() for i)), "bcd");
    append(&mut words, "!");
    assert_eq!(words, strings(["a!", "bcd!", "ef!"]));
    show::call_into(&mut words, tensor![1, 2, 3], 2);
    assert_eq!(words, strings([" 1", " 2", " 3"]));
}

#[test]
fn a_path_or_a_closure_is_lifted() {
    assert_eq!(root(tensor![4.0, 9.0]), tensor![2.0, 3.0]);
    assert_eq!(trimmed(" ab "), 2);
}

#[test]
fn a_host_comprehension_runs_in_logical_order() {
    let (x, mut seen) = (tensor![[1, 2], [3, 4]], Vec::new());
    let counts = comprehend!(#[host] [j, i] = { seen.push(x[i, j]); seen.len() });
    assert_eq!((seen, counts), (vec![1, 3, 2, 4], tensor![[1, 2], [3, 4]]));
}

#[test]
fn a_host_comprehension_leaves_rusts_own_indexing_alone() {
    let (words, prices) = (strings(["tea", "jam"]), HashMap::from([("tea", 2), ("jam", 5)]));
    let log = Rc::new(RefCell::new(0));
    let labels = comprehend!(
        #[host]
        [i] = {
            *log.borrow_mut() += 1;
            format!("{}{}", &words[i][..1], prices[&words[i].as_str()])
        }
    );
    assert_eq!((labels, log.take()), (strings(["t2", "j5"]), 2));
}

#[test]
fn a_host_block_has_temporaries_fields_and_writes() {
    let (points, mut names) = (vec![Point { x: 1, y: 5 }, Point { x: 3, y: 2 }], strings(["a", "b"]));
    let (area, largest) = comprehend! {
        #[host]
        let area[i] = points[i].x * points[i].y;
        let largest = argmax(area[i] for i);
        names[i] += if i == largest { "*" } else { "" } for i;
        (area, largest)
    };
    assert_eq!((area, largest, names), (tensor![5, 6], 1, strings(["a", "b*"])));
}

#[test]
fn a_host_fuse_reads_each_variable_by_element() {
    let (words, widths, unit) = (strings(["a", "bcd"]), tensor![[1], [2]], "cm");
    assert_eq!(
        fuse!(
            #[host]
            words.len()
                * widths
        ),
        tensor![[1, 3], [2, 6]]
    );
    assert_eq!(
        fuse!(
            #[host]
            format!("{words} {}{unit} {n}", words.len(), n = 0)
        ),
        strings(["a 1cm 0", "bcd 3cm 0"])
    );
    assert_eq!(
        fuse!(
            #[host]
            unit.len()
        ),
        2
    );

    let (x, y) = (tensor![1, 2], 7);
    let (points, large) = fuse!(#[host(parallel)] let y = y + x; (Point { x, y }, y > 8));
    assert_eq!(large, tensor![false, true]);
    assert_eq!(
        fuse!(
            #[host]
            (points).x
                * (points).y
        ),
        tensor![8, 18]
    );
    let counts = fuse!(
        #[host]
        words.bytes().filter(|x| *x > 0).count() as i32
            + if let Some(x) = i32::checked_sub(x, y) { x } else { x }
    );
    assert_eq!(counts, tensor![-5, -2]);
}

#[test]
fn a_host_fuse_writes_in_place() {
    let (mut words, tails) = (strings(["a", "b"]), ["x", "yz"]);
    fuse!(
        #[host]
        words += tails
    );
    fuse!(
        #[host]
        words = words.to_uppercase()
    );
    assert_eq!(words, strings(["AX", "BYZ"]));
}

#[test]
#[rustfmt::skip]
fn a_host_access_that_always_runs_shortens_the_range() {
    let x = tensor![1, 2, 4];
    assert_eq!(comprehend!(#[host] [i] = x[i] | x[i + 1]), tensor![3, 6]);
    let points = comprehend!(#[host] [i] = Point { x: x[i], y: x[i + 1] });
    assert_eq!(points, tensor![Point { x: 1, y: 2 }, Point { x: 2, y: 4 }]);
    let pairs = tensor![(false, 2), (true, 4)];
    assert_eq!(comprehend!(#[host] [i] = (x[i] > 1 && x[i] != 9, x[i + 1])), pairs);
    assert_eq!(comprehend!(#[host] [i] = { let big = x[i] > 1 && x[i] < 9; (big, x[i + 1]) }), pairs);
}

#[test]
#[rustfmt::skip]
fn a_host_access_that_may_not_run_shortens_nothing() {
    let (x, steps) = (tensor![1, 2, 4], tensor![1, 2, 0]);
    assert_eq!(comprehend!(#[host] [i] = i < 2 && x[i + 1] > x[i]), tensor![true, true, false]);
    assert_eq!(comprehend!(#[host] [i] = i == 2 || x[i + 1] > x[i]), tensor![true, true, true]);
    assert_eq!(comprehend!(#[host] [i] = if i < 2 { x[i + 1] - x[i] } else { 0 }), steps);
    assert_eq!(comprehend!(#[host] [i] = if i == 2 { 0 } else if x[i + 1] > 2 { x[i] } else { 1 }), steps);
    assert_eq!(comprehend!(#[host] [i] = (i..2).take(1).fold(0, |total, _| total + x[i + 1] - x[i])), steps);
    assert_eq!(comprehend!(#[host] [i] = { if i == 2 { return 0; } x[i + 1] - x[i] }), steps);
}
