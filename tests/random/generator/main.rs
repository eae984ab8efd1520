//! Writes the batch of cases that `tests/batch.rs` includes.
//!
//! Case `n` depends on `n` alone. The batch has `TENSOR_RANDOM_COUNT` of them, from `TENSOR_RANDOM_SEED` on.

mod access;
mod case;
mod code;
mod control;
mod elementwise;
mod expression;
mod reduction;
mod statement;
mod types;

use std::path::Path;
use std::{env, fs};

use case::Case;

fn setting(name: &str, default: u64) -> u64 {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

fn main() {
    let (first, count) = (setting("TENSOR_RANDOM_SEED", 0), setting("TENSOR_RANDOM_COUNT", 12));
    let write = |seed: u64| {
        let mut case = Case::new(seed);
        let check = if seed % 4 == 3 { case.elementwise() } else { case.comprehension() };
        case.module(seed, &check)
    };
    let batch: String = (first..first + count).map(write).collect();
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("cases.rs"), batch).unwrap();
}
