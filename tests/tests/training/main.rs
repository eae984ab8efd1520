//! Checkpoints, clones of a leaf, optimisers, and the rest of what a training loop uses.

mod accumulation;
mod clones;
mod conversions;
mod custom;
mod dropout;
mod extremes;
mod groups;
mod mismatches;
mod recomputation;
mod round_trips;
mod steps;
mod stored;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use tempfile::TempDir;
use tensor::io::{SafeTensors, save_params};
use tensor::prelude::*;

type Weights = Var<f32, R1>;

fn leaf(value: f32) -> Weights {
    tensor![value].require_grad()
}

/// The gradients of the sum of squares.
fn descent(w: &Weights) -> Gradients {
    w.square().sum().backward()
}

/// What `work` allocates on one thread.
fn allocated(work: impl FnOnce() + Send) -> allocation_counter::AllocationInfo {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| allocation_counter::measure(work))
}

/// A file that is removed after the test.
struct Checkpoint(TempDir);

impl Checkpoint {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn of(params: &impl Params) -> Self {
        let checkpoint = Self::new();
        save_params(checkpoint.path(), params).unwrap();
        checkpoint
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("run.safetensors")
    }

    fn open(&self) -> SafeTensors {
        SafeTensors::open(self.path()).unwrap()
    }

    #[track_caller]
    fn loaded<P: Params>(&self, mut params: P) -> P {
        self.open().load_into(&mut params).unwrap();
        params
    }

    /// The error of a load, which has to leave `params` as it was.
    #[track_caller]
    fn refusal(&self, params: &mut impl Params) -> String {
        let before = bytes(params);
        let message = self.open().load_into(params).unwrap_err().to_string();
        assert!(bytes(params) == before, "a failed load changed something");
        message
    }
}

/// Equal runs give equal files, bit for bit.
fn bytes(params: &impl Params) -> Vec<u8> {
    std::fs::read(Checkpoint::of(params).path()).unwrap()
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[track_caller]
fn panic_of<T>(misuse: impl FnOnce() -> T) -> String {
    *catch_unwind(AssertUnwindSafe(misuse)).err().expect("it should have panicked").downcast().unwrap()
}
