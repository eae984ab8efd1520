//! Times random comprehensions beside their plain loops, on one thread, and prints the worst.
//!
//! `TENSOR_RANDOM_SEED` and `TENSOR_RANDOM_COUNT` choose the cases when it is built. Any arguments are the numbers of
//! those to run.

#[path = "../../../tests/random/src/fit.rs"]
mod fit;
#[path = "../../src/memory.rs"]
mod memory;
pub mod plain;
pub mod trial;

// Random formulas have needless parentheses, unused variables and comparisons that cannot fail.
#[allow(warnings, clippy::all, arithmetic_overflow, unconditional_panic)]
mod cases {
    include!(concat!(env!("OUT_DIR"), "/cases.rs"));
}

use std::process::ExitCode;

use trial::{Measured, Outcome, Trial};

/// A ratio below this is a cliff.
const FLOOR: f64 = 0.7;
/// The most bytes that a kernel may hold beyond what its loop does.
const MEMORY_BOUND: usize = 8 << 20;
/// The seconds that are added to a loop's time, as for small calls.
const ALLOWANCE: f64 = 60e-9;
/// The number of the slowest cases that are shown.
const SHOWN: usize = 10;

/// A formula in both spellings, and what its lengths may be.
pub struct Case {
    seed: u64,
    /// The least value of each length, and the lengths that multiply in each loop nest.
    least: &'static [i64],
    nests: &'static [&'static [usize]],
    /// Makes the operands, and times both sides.
    run: fn(&Trial) -> Outcome,
    text: &'static str,
}

struct Row {
    case: &'static Case,
    lengths: Vec<i64>,
    ours: Measured,
    plain: Measured,
}

impl Row {
    fn ratio(&self) -> f64 {
        (self.plain.seconds + ALLOWANCE) / self.ours.seconds
    }

    fn excess(&self) -> usize {
        self.ours.bytes.saturating_sub(self.plain.bytes)
    }

    fn summary(&self) -> String {
        let (seed, micros, excess) = (self.case.seed, self.ours.seconds * 1e6, self.excess() / 1000);
        format!("case {seed}: {:.2}×, {micros:.1} µs, {excess} kB more, lengths {:?}", self.ratio(), self.lengths)
    }
}

fn measure(wanted: &[String]) -> ExitCode {
    let (mut rows, mut code) = (Vec::new(), ExitCode::SUCCESS);
    for case in cases::CASES.iter().filter(|case| wanted.is_empty() || wanted.contains(&case.seed.to_string())) {
        let trial = Trial::new(case);
        match (case.run)(&trial) {
            Outcome::Timed([ours, plain]) => {
                let row = Row { case, lengths: trial.lengths, ours, plain };
                eprintln!("{}", row.summary());
                rows.push(row);
            }
            Outcome::Refused(error) => eprintln!("case {} is left out: {error}", case.seed),
            Outcome::Differs => {
                println!("case {} differs from its loop, with lengths {:?}\n{}\n", case.seed, trial.lengths, case.text);
                code = ExitCode::FAILURE;
            }
        }
    }
    rows.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
    let is_shown = |(rank, row): &(usize, &Row)| *rank < SHOWN || row.excess() > MEMORY_BOUND;
    rows.iter().enumerate().filter(is_shown).for_each(|(_, row)| println!("{}\n{}\n", row.summary(), row.case.text));
    let mean = (rows.iter().map(|row| row.ratio().ln()).sum::<f64>() / rows.len() as f64).exp();
    let fast = rows.iter().filter(|row| row.ratio() >= FLOOR).count();
    let large = rows.iter().filter(|row| row.excess() > MEMORY_BOUND).count();
    println!("Of {} formulas, {fast} reach {FLOOR}× of their loop, and the mean is {mean:.2}×.", rows.len());
    println!("{large} hold over {} MiB more than their loop.", MEMORY_BOUND >> 20);
    code
}

fn main() -> ExitCode {
    if cfg!(debug_assertions) {
        eprintln!("error: timings of a debug build mean nothing: run with `--release`");
        return ExitCode::FAILURE;
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build().expect("it needs no thread");
    pool.install(|| measure(&Vec::from_iter(std::env::args().skip(1))))
}
