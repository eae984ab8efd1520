//! The shortest paths between all pairs of towns: a matrix product with `min` for `+` and `+` for `*`.

use tensor::prelude::*;

const TOWNS: usize = 400;

fn main() {
    // One pair of towns in fifty is joined by a one-way road.
    let mut rng = Rng::seed(1);
    let length = rng.integers([TOWNS, TOWNS], 1..100);
    let chance = rng.uniform([TOWNS, TOWNS], 0.0..1.0);
    let road = comprehend!([i, j] =
        if i == j { 0.0 } else if chance[i, j] < 0.02 { length[i, j] as f32 } else { f32::INFINITY });

    // Each squaring doubles the number of roads that a path may take.
    let mut d = road.clone();
    for _ in 0..TOWNS.next_power_of_two().ilog2() {
        d = comprehend!([i, j] = min(d[i, k] + d[k, j] for k));
    }
    let longest = comprehend!(max(d[i, j] for i, j if d[i, j].is_finite()));
    println!("between the first five towns:\n{}\nthe longest trip is {longest}", d.slice(s![..5, ..5]));

    // Floyd and Warshall's method allows one more town as a stop in each round, and must agree.
    let mut check = road;
    comprehend!(check[i, j] min= check[i, stop] + check[stop, j] scan stop for i, j);
    assert_eq!(d, check);
}
