//! The heat equation on a square plate whose edges are kept cold, by a five-point stencil.
//!
//! With the feature `mpi`, each process that `mpirun` starts takes a band of the rows.

use std::f64::consts::PI;

use tensor::prelude::*;

const CELLS: usize = 128;
const STEPS: usize = 2000;
/// The time step over the squared cell size. The scheme is stable up to a quarter.
const RATE: f64 = 0.2;

fn main() -> Result<(), tensor::Error> {
    #[cfg(feature = "mpi")]
    let world = tensor::distributed::World::init()?;
    #[cfg(feature = "mpi")]
    let (rank, ranks) = (world.rank(), world.size());
    #[cfg(not(feature = "mpi"))]
    let (rank, ranks) = (0, 1);

    let dx = 1.0 / CELLS as f64;
    let start = comprehend!([i, j] = (PI * dx * i as f64).sin() * (PI * dx * j as f64).sin()
        for i in 0..=CELLS, j in 0..=CELLS);

    // A band has one more row on each side, which is the plate's edge or a copy of a neighbour's row.
    let [first, end] = [rank, rank + 1].map(|rank| (CELLS - 1) * rank / ranks);
    let (band, rows) = (start.slice_axis(0, first..end + 2), end - first);
    let (mut u, mut next) = (band.to_owned(), band.zeros_like());
    for _ in 0..STEPS {
        comprehend!(next[i, j] = u[i, j]
            + RATE * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4.0 * u[i, j])
            for i in 1..=rows, j in 1..CELLS);
        std::mem::swap(&mut u, &mut next);
        #[cfg(feature = "mpi")]
        world.exchange_halo(&mut u, 0, 1)?;
    }
    #[cfg(feature = "mpi")]
    let u = world.gather(0, &u.slice_axis(0, 1..=rows))?.pad([(1, 1), (0, 0)], Pad::Constant(0.0));

    // This starting shape is known to keep its form and to fade exponentially.
    let time = STEPS as f64 * RATE * dx * dx;
    let exact = fuse!(start * (-2.0 * PI * PI * time).exp());
    let centre = [CELLS / 2; 2];
    if rank == 0 {
        println!("at time {time:.4} the centre has cooled from 1 to {:.5}; exactly, {:.5}", u[centre], exact[centre]);
    }
    assert_close!(u, exact, atol = 1e-4);
    Ok(())
}
