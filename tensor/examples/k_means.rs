//! Finds the centres of clouds of points with k-means.

use tensor::prelude::*;

const POINTS: usize = 100_000;

fn main() {
    let mut rng = Rng::seed(1);
    let truth = tensor![[0.0f32, 0.0], [9.0, 1.0], [2.0, 8.0], [10.0, 11.0]];
    let [clouds, dimensions] = truth.shape();
    let cloud = rng.integers(POINTS, 0..clouds);
    let noise = rng.normal([POINTS, dimensions], 0.0f32, 1.0);
    let x = comprehend!([n, d] = truth[cloud[n], d] + noise[n, d]);

    // Each first guess is the point that lies furthest from the guesses so far.
    let mut c = x.take(0, [0]);
    for _ in 1..clouds {
        let furthest = comprehend!(argmax(min(sum((x[n, d] - c[k, d]).powi(2) for d) for k) for n));
        c = concat(0, [c, x.take(0, [furthest])]);
    }

    for round in 1..=100 {
        let label = comprehend!([n] = argmin(sum((x[n, d] - c[k, d]).powi(2) for d) for k));
        let moved = comprehend!([k, d] = mean(x[n, d] for n if label[n] == k) for k in 0..clouds);
        if moved == c {
            println!("settled after {round} rounds on\n{c:.2}");
            break;
        }
        c = moved;
    }

    let miss = comprehend!(max(min(sum((truth[t, d] - c[k, d]).powi(2) for d) for k) for t)).sqrt();
    println!("every true centre is within {miss:.3} of one that was found");
    assert!(miss < 0.05);
}
