//! Writes a batch of random kernels to `cases.rs`, for a build script: as tests, or to be timed.
//!
//! Case `n` depends on `n` alone. The batch has `TENSOR_RANDOM_COUNT` of them, from `TENSOR_RANDOM_SEED` on.
//! `TENSOR_RANDOM_FLOATS` keeps only those tests whose floats are of the kinds that it names.

mod access;
mod binding;
mod case;
mod code;
mod control;
mod elementwise;
mod expression;
mod real;
mod recurrence;
mod reduction;
mod run;
mod statement;
mod types;

use std::ops::Range;
use std::path::Path;
use std::{env, fs};

use case::{Case, Check, Floats};

/// Writes a case's kernel.
type Form = fn(&mut Case) -> Check;

/// The kinds of case, which take turns. The default batch has one for each row.
const KINDS: [(Floats, Form); 24] = [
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
    (Floats::Whole, Case::recurrence),
    (Floats::Whole, Case::sweep),
    (Floats::Differentiated, Case::recurrence),
    (Floats::Whole, Case::any_rank),
    (Floats::Whole, Case::recurrence),
    (Floats::Differentiated, Case::sweep),
    (Floats::Whole, Case::sweep),
    (Floats::Differentiated, Case::any_rank),
];

/// The number of cases that are timed by default.
const TIMED: u64 = 20;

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

fn seeds(default_count: u64) -> Range<u64> {
    let first = number("TENSOR_RANDOM_SEED", 0);
    first..first + number("TENSOR_RANDOM_COUNT", default_count)
}

fn write(batch: &str) {
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("it runs in a build script")).join("cases.rs"), batch)
        .expect("the build directory is writable");
}

/// Writes a module of tests for each case.
pub fn write_tests() {
    let (wanted, mut batch) = (wanted_floats(), String::new());
    for seed in seeds(KINDS.len() as u64) {
        let (floats, form) = KINDS[(seed % KINDS.len() as u64) as usize];
        if wanted.contains(&floats) {
            let mut case = Case::new(seed, floats);
            let check = form(&mut case);
            batch += &case.module(seed, &check);
        }
    }
    write(&batch);
}

/// Writes comprehensions of `f32` and `f64` whose plain loops are as fast as a user's, and a list `CASES` of them.
pub fn write_timings() {
    let module = |seed: u64| {
        let mut case = Case::new(seed, Floats::Timed);
        let check = case.comprehension();
        case.timed_module(seed, &check)
    };
    let seeds = seeds(TIMED);
    let cases = code::list(seeds.clone().map(|seed| format!("case_{seed}::CASE")));
    write(&format!("{}pub const CASES: &[crate::Case] = &[{cases}];", String::from_iter(seeds.map(module))));
}
