//! Several processes. Each test starts this program again under `mpirun`, where its closure runs on every rank.

mod broadcasts;
mod collectives;
mod departures;
mod disagreements;
mod launch;
mod training;

use std::fmt::Debug;

use tensor::distributed::World;
use tensor::{Device, Error};

/// The CPU and one of each other kind of device. Ranks take different cards, if there are enough.
fn devices(world: &World) -> Vec<Device> {
    let (cards, mut others): (Vec<_>, Vec<_>) =
        tensor_tests::everywhere().into_iter().partition(|device| matches!(device, Device::Cuda(_)));
    others.truncate(2);
    others.extend(cards.iter().cycle().nth(world.rank()));
    others
}

/// Checks that a call has failed with this in its message, and that the world still works.
#[track_caller]
fn assert_refused<V: Debug>(world: &World, result: Result<V, Error>, cause: &str) {
    let message = result.expect_err(cause).to_string();
    assert!(message.contains(cause), "rank {}: {message}", world.rank());
    let mut count = tensor::Tensor::scalar(1);
    world.sum(&mut count).unwrap();
    assert_eq!(count.item(), world.size());
}
