//! One implementation of a workload.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::values::{Outcome, Values};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Ours,
    /// A library or a plain loop. The ratio is against the fastest of these.
    Peer,
    /// Our forward pass, which shows what a backward pass costs beside it.
    Forward,
}

pub struct Side<'a> {
    pub name: String,
    pub role: Role,
    pub calls: Box<dyn Calls + 'a>,
}

pub trait Calls {
    /// Makes the first call. Gives its result, and its seconds unless it also had to compile.
    fn first(&mut self) -> Result<(Values, Option<f64>)>;

    /// The seconds that `count` calls take in all, straight after some `untimed` ones.
    fn time(&mut self, untimed: u32, count: u32) -> Result<f64>;

    /// The most bytes that a call holds at once.
    fn peak(&mut self) -> Result<usize> {
        crate::memory::start();
        let outcome = self.time(0, 1);
        outcome.and(Ok(crate::memory::stop()))
    }
}

/// Each call makes a new result. Freeing it is timed too, as it is in Python.
pub struct Allocating<F>(pub F);

impl<O: Outcome, F: FnMut() -> O> Calls for Allocating<F> {
    fn first(&mut self) -> Result<(Values, Option<f64>)> {
        let start = Instant::now();
        let outcome = black_box(self.0());
        let seconds = start.elapsed().as_secs_f64();
        Ok((outcome.values()?, Some(seconds)))
    }

    fn time(&mut self, untimed: u32, count: u32) -> Result<f64> {
        Ok(repeat(untimed, count, &mut self.0))
    }
}

/// Each call writes into the same destination.
pub struct InPlace<O, F>(pub O, pub F);

impl<O: Outcome, F: FnMut(&mut O)> Calls for InPlace<O, F> {
    fn first(&mut self) -> Result<(Values, Option<f64>)> {
        let seconds = self.time(0, 1)?;
        Ok((self.0.values()?, Some(seconds)))
    }

    fn time(&mut self, untimed: u32, count: u32) -> Result<f64> {
        Ok(repeat(untimed, count, || self.1(&mut self.0)))
    }
}

fn repeat<O>(untimed: u32, count: u32, mut call: impl FnMut() -> O) -> f64 {
    for _ in 0..untimed {
        black_box(call());
    }
    let start = Instant::now();
    for _ in 0..count {
        // Hiding the closure hides its inputs, so no work can be lifted out of the loop.
        black_box(black_box(&mut call)());
    }
    start.elapsed().as_secs_f64()
}
