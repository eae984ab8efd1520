//! The heat equation on a square plate whose edges are kept cold, by a five-point stencil.

use std::f64::consts::PI;

use tensor::prelude::*;

const CELLS: usize = 128;
const STEPS: usize = 2000;
/// The time step over the squared cell size. The scheme is stable up to a quarter.
const RATE: f64 = 0.2;

fn main() {
    let dx = 1.0 / CELLS as f64;
    let start = comprehend!([i, j] = (PI * dx * i as f64).sin() * (PI * dx * j as f64).sin()
        for i in 0..=CELLS, j in 0..=CELLS);

    let (mut u, mut next) = (start.clone(), start.zeros_like());
    for _ in 0..STEPS {
        comprehend!(next[i, j] = u[i, j]
            + RATE * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j])
            for i in 1..CELLS, j in 1..CELLS);
        std::mem::swap(&mut u, &mut next);
    }

    // This starting shape is known to keep its form and to fade exponentially.
    let time = STEPS as f64 * RATE * dx * dx;
    let exact = fuse!(start * (-2.0 * PI * PI * time).exp());
    let centre = [CELLS / 2; 2];
    println!("at time {time:.4} the centre has cooled from 1 to {:.5}; exactly, {:.5}", u[centre], exact[centre]);
    assert_close!(u, exact, atol = 1e-4);
}
