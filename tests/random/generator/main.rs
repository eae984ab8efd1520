//! Writes the batch of cases that `tests/batch.rs` includes.
//!
//! Case `n` depends on `n` alone. The batch has `TENSOR_RANDOM_COUNT` of them, from `TENSOR_RANDOM_SEED` on.
//! `TENSOR_RANDOM_FLOATS` keeps only those whose floats are of the kinds that it names.

mod access;
mod binding;
mod case;
mod code;
mod control;
mod elementwise;
mod expression;
mod real;
mod reduction;
mod statement;
mod types;

use std::path::Path;
use std::{env, fs};

use case::{Case, Check, Floats};

/// Writes a case's kernel.
type Form = fn(&mut Case) -> Check;

/// The kinds of case, which take turns. The default batch has one for each row.
const KINDS: [(Floats, Form); 16] = [
    (Floats::Whole, Case::comprehension),
    (Floats::Real, Case::comprehension),
    (Floats::Differentiated, Case::comprehension),
    (Floats::Whole, Case::elementwise),
    (Floats::Whole, Case::comprehension),
    (Floats::Whole, Case::comprehension),
    (Floats::Differentiated, Case::comprehension),
    (Floats::Real, Case::elementwise),
    (Floats::Whole, Case::comprehension),
    (Floats::Real, Case::comprehension),
    (Floats::Whole, Case::comprehension),
    (Floats::Whole, Case::elementwise),
    (Floats::Whole, Case::comprehension),
    (Floats::Real, Case::comprehension),
    (Floats::Real, Case::elementwise),
    (Floats::Differentiated, Case::elementwise),
];

fn setting(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok()
}

fn number(name: &str, default: u64) -> u64 {
    setting(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} is not a number")))
}

fn wanted_floats() -> Vec<Floats> {
    let parse = |name: &str| match name {
        "whole" => Floats::Whole,
        "real" => Floats::Real,
        "grad" => Floats::Differentiated,
        _ => panic!("TENSOR_RANDOM_FLOATS has `{name}`, which is not `whole`, `real` or `grad`"),
    };
    setting("TENSOR_RANDOM_FLOATS").as_deref().unwrap_or("whole,real,grad").split(',').map(parse).collect()
}

fn main() {
    let (first, count) = (number("TENSOR_RANDOM_SEED", 0), number("TENSOR_RANDOM_COUNT", KINDS.len() as u64));
    let (wanted, mut batch) = (wanted_floats(), String::new());
    for seed in first..first + count {
        let (floats, form) = KINDS[(seed % KINDS.len() as u64) as usize];
        if wanted.contains(&floats) {
            let mut case = Case::new(seed, floats);
            let check = form(&mut case);
            batch += &case.module(seed, &check);
        }
    }
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("cases.rs"), batch).unwrap();
}
