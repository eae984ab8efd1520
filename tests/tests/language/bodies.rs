//! The body language that the three macros share.

use tensor::prelude::*;

const LIMIT: i32 = 7;

ufunc! {
    fn classify(n: i32) -> u8 {
        match n {
            i32::MIN..=-2 => 0,
            -1 | 0 => 1,
            LIMIT => 2,
            even if even % 2 == 0 => 3,
            small @ 1..5 => small as u8 + 10,
            _ => 4,
        }
    }

    fn smallest_factor(n: u32) -> u32 {
        for d in 2..n {
            if d * d > n { break; }
            if n % d != 0 { continue; }
            return d;
        }
        n
    }

    fn pairs_below(limit: i32) -> i32 {
        const SIDE: i32 = 4;
        let mut count = 0;
        'rows: for a in (1..=SIDE).rev() {
            let mut b = 0;
            loop {
                b += 1;
                if b > SIDE { continue 'rows; }
                if a * b < limit { count += 1; }
            }
        }
        count
    }

    fn fibonacci(n: u8) -> u64 {
        let mut pair = (0, 1);
        for _ in 0..n { pair = (pair.1, pair.0 + pair.1); }
        let (first, _) = pair;
        first
    }

    fn scramble(mut h: u32) -> u32 {
        h ^= h >> 4;
        h <<= 1u8;
        h |= 1;
        h %= 1000;
        !h.wrapping_mul(3).rotate_left(8) & 0xffff
    }

    fn factorial<T: Int>(n: T) -> T {
        let mut product = 1;
        for k in 1..=n { product *= k; }
        product
    }

    fn bit<T: Int>(n: T) -> T {
        match n { 0 => 0, 1..=3 => 1 << n, big if big > 9 => big >> 1, _ => n }
    }

    fn clear_negative(x: &mut f32) {
        if *x >= 0.0 { return; }
        *x = 0.0;
    }
}

#[test]
fn match_has_literals_ranges_alternatives_and_guards() {
    assert_eq!(classify(tensor![-5, -1, 7, 8, 3, 9]), tensor![0, 1, 2, 3, 13, 4]);
}

#[test]
fn loops_can_be_left_in_every_way() {
    assert_eq!(smallest_factor(tensor![2, 35, 37]), tensor![2, 5, 37]);
    assert_eq!(pairs_below(5), 8);
    assert_eq!(fibonacci(tensor![0, 10, 90]), tensor![0, 55, 2_880_067_194_370_816_120]);
    let mut x = tensor![-1.0, 2.0];
    clear_negative(&mut x);
    assert_eq!(x, tensor![0.0, 2.0]);
}

#[test]
fn bit_operators_and_compound_assignments_are_rusts() {
    // 0x123 ^ 0x12 = 305, then 610, 611 and 1833 = 0x729.
    assert_eq!(scramble(0x123), 0xd6ff);
}

#[test]
fn a_generic_integer_has_ranges_patterns_and_shifts() {
    assert_eq!(factorial(tensor![0u8, 5]), tensor![1, 120]);
    assert_eq!(factorial(20i64), 2_432_902_008_176_640_000);
    assert_eq!(bit(tensor![0i16, 3, 5, 20]), tensor![0, 8, 5, 10]);
}

#[test]
fn fuse_has_statements_and_several_results() {
    let x = tensor![1.0f32, 4.0];
    let (root, big) = fuse!((x.sqrt(), x > 2.0 && !x.is_nan()));
    assert_eq!((root, big), (tensor![1.0, 2.0], tensor![false, true]));
    let cube = fuse! {
        let mut power = 1.0;
        for _ in 0..3 { power *= x; }
        if power > 10.0 { return -power; }
        power
    };
    assert_eq!(cube, tensor![1.0, -64.0]);

    let mut y = tensor![8.0, 8.0];
    fuse!(y /= x);
    fuse!(let t = x + 1.0; y *= t;);
    fuse!(y -= y.min(f32::MAX) * 0.5);
    assert_eq!(y, tensor![8.0, 5.0]);
    assert_eq!(fuse!(LIMIT * 2), 14);
}

#[test]
fn a_comprehension_has_the_same_statements() {
    let (x, n) = (tensor![3, 1, 2], 2usize);
    let powers = comprehend!(
        [i] = {
            let mut power = 1;
            for _ in 0..x[i] {
                power *= 2;
            }
            match i {
                0 => -power,
                _ => power + LIMIT,
            }
        }
    );
    assert_eq!(powers, tensor![-8, 9, 11]);
    assert_eq!(comprehend!([i] = if i + 1 < n { x[i] } else { 0 }), tensor![3, 0, 0]);
}

#[test]
fn what_holds_an_index_is_compared_as_one() {
    let (x, n, bits) = (tensor![3, 1, 2], 3usize, u64::MAX - 2);
    assert_eq!(
        comprehend!(
            [i] = {
                let next = i + 1;
                if next < n { x[next] } else { x[i] }
            },
        ),
        tensor![1, 2, 2]
    );
    assert_eq!(comprehend!([i] = (bits >> i) & 1 == 1 for i in 0..3), tensor![true, false, true]);
}

#[test]
fn a_long_chain_keeps_its_order() {
    macro_rules! chain {
        ($x:ident: $($n:literal)*) => { fuse!($x $(- $n + $x - 1)*) };
    }
    let x = tensor![0, 1];
    assert_eq!(chain!(x: 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20), tensor![-230, -209]);
}

#[test]
fn associated_functions_are_methods() {
    let x = tensor![-2.0f32, 9.0];
    assert_eq!(fuse!(f32::max(x, 0.0).sqrt()), tensor![0.0, 3.0]);
    assert_eq!(fuse!(f32::from_bits(x.to_bits() & 0x7fff_ffff)), tensor![2.0, 9.0]);
    assert_eq!(fuse!(f64::from(x) + std::f64::consts::PI.floor()), tensor![1.0, 12.0]);
}
