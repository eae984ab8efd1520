//! Tests and times the library on a device. Run with `--help` for the options.
//!
//! `run` supervises, and never opens a device. It starts this same program again for whatever does.

mod bench;
mod first_call;
mod options;
mod peers;
mod probe;
mod process;
mod run;
mod workloads;

use std::process::ExitCode;

use options::{Options, Role};

fn main() -> ExitCode {
    let outcome = Options::parse().and_then(|options| match options.role {
        Role::Supervisor => run::all(&options),
        Role::Probe => probe::serve(options.device).map(|()| true),
        Role::Worker => bench::serve(&options).map(|()| true),
        Role::FirstCall => first_call::serve(options.device).map(|()| true),
    });
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}
