//! What a workload declares its inputs and sides to, and the order of events: check, then time.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use crate::input::{Generator, Input, Random};
use crate::options::Options;
use crate::python::{Argument, Python};
use crate::report::{Measurement, Timing};
use crate::side::{Allocating, Calls, InPlace, Role, Side};
use crate::timing;
use crate::values::{Outcome, Tolerance};
use crate::workloads::Workload;

/// One workload on one thread count.
///
/// A peer is declared as two closures. `inputs` makes its own copies, and runs only if the peer does; `call` is timed.
pub struct Contest<'a> {
    options: &'a Options,
    threads: usize,
    python: Option<&'a Python>,
    generator: Generator,
    sides: Vec<Side<'a>>,
    pub tolerance: Tolerance,
    /// The most memory that loading and running a model holds, over that of its weights and its cache.
    pub footprint: Option<f64>,
}

impl<'a> Contest<'a> {
    pub fn new(options: &'a Options, threads: usize, python: Option<&'a Python>) -> Self {
        let generator = Generator::default();
        Contest {
            options,
            threads,
            python,
            generator,
            sides: Vec::new(),
            tolerance: Tolerance::DEFAULT,
            footprint: None,
        }
    }

    /// Whether a peer's explicitly parallel form is worth entering.
    pub fn is_parallel(&self) -> bool {
        self.threads > 1
    }

    /// Whether to enter peers that take many seconds and cannot win.
    pub fn is_exhaustive(&self) -> bool {
        self.options.all
    }

    /// The next input. Every contest draws from the same seed.
    pub fn uniform<T: Random, const N: usize>(&mut self, shape: [usize; N], range: Range<f64>) -> Input<T, N> {
        self.generator.uniform(shape, range)
    }

    /// Our side, making a new tensor.
    pub fn ours<O: Outcome + 'a>(&mut self, call: impl FnMut() -> O + 'a) {
        self.ours_by("", call);
    }

    /// One of several spellings of our side. Each gets a row.
    pub fn ours_by<O: Outcome + 'a>(&mut self, spelling: &str, call: impl FnMut() -> O + 'a) {
        self.enter(spelling, Role::Ours, || Allocating(call));
    }

    /// Our side, writing into `destination`.
    pub fn ours_into<O: Outcome + 'a>(&mut self, destination: O, call: impl FnMut(&mut O) + 'a) {
        self.enter("", Role::Ours, || InPlace(destination, call));
    }

    /// The forward pass that our side is the backward pass of.
    pub fn forward<O: Outcome + 'a>(&mut self, call: impl FnMut() -> O + 'a) {
        self.sides.push(Side {
            name: "our forward pass".into(),
            role: Role::Forward,
            calls: Box::new(Allocating(call)),
        });
    }

    /// A peer that makes a new array.
    pub fn peer<I: 'a, O: Outcome + 'a>(
        &mut self,
        name: &str,
        inputs: impl FnOnce() -> I,
        call: impl Fn(&I) -> O + 'a,
    ) {
        self.enter(name, Role::Peer, || {
            let inputs = inputs();
            Allocating(move || call(&inputs))
        });
    }

    /// A peer that writes into the second of the pair that `inputs` makes.
    pub fn peer_into<I: 'a, O: Outcome + 'a>(
        &mut self,
        name: &str,
        inputs: impl FnOnce() -> (I, O),
        call: impl Fn(&I, &mut O) + 'a,
    ) {
        self.enter(name, Role::Peer, || {
            let (inputs, destination) = inputs();
            InPlace(destination, move |destination: &mut O| call(&inputs, destination))
        });
    }

    /// The peers that `peers.py` lists under `key`.
    pub fn python(&mut self, key: &str, arguments: &[&dyn Argument]) {
        let Some(python) = self.python else { return };
        match python.sides(key, arguments, self.is_exhaustive()) {
            Ok(sides) => self.sides.extend(sides),
            Err(error) => eprintln!("skipping NumPy and PyTorch for `{key}`: {error:#}"),
        }
    }

    fn enter<C: Calls + 'a>(&mut self, name: &str, role: Role, calls: impl FnOnce() -> C) {
        if role == Role::Ours || self.options.peers {
            self.sides.push(Side { name: name.to_owned(), role, calls: Box::new(calls()) });
        }
    }

    /// Checks every side's first result against ours, then times them all.
    pub fn hold(mut self, workload: &Workload) -> Result<Measurement> {
        (workload.declare)(&mut self);
        self.sides.sort_by_key(|side| side.role != Role::Ours);
        ensure!(self.sides.first().is_some_and(|side| side.role == Role::Ours), "our side is not declared");

        let (mut sides, mut first_calls) = (Vec::new(), Vec::new());
        let mut ours = None;
        for mut side in self.sides {
            let (values, seconds) = match side.calls.first() {
                Ok(first) => first,
                // `torch.compile`, for one, cannot run without a C++ compiler.
                Err(error) if side.role != Role::Ours => {
                    eprintln!("skipping {} for {}: {error:#}", side.name, workload.name);
                    continue;
                }
                Err(error) => return Err(error),
            };
            match &ours {
                None => ours = Some(values),
                Some(_) if side.role == Role::Forward => {}
                Some(ours) => ours
                    .check(&values, self.tolerance)
                    .with_context(|| format!("our result differs from that of {}", side.name))?,
            }
            sides.push(side);
            first_calls.push(seconds);
        }
        drop(ours);
        let checked = sides.iter().any(|side| side.role == Role::Peer);
        ensure!(checked || !self.options.peers, "no peer could check our result; `--ours` times it unchecked");

        let medians = timing::medians(&mut sides, &first_calls, self.options.longer)?;
        let mut timings = Vec::new();
        for (Side { name, role, mut calls }, seconds) in sides.into_iter().zip(medians) {
            let is_wanted = role == Role::Ours || workload.suite.compares_memory();
            let peak = is_wanted.then(|| calls.peak()).transpose()?;
            timings.push(Timing { name, role, seconds, peak });
        }
        Ok(Measurement {
            workload: workload.name.clone(),
            suite: workload.suite,
            threads: self.threads,
            absent: self.python.map_or(vec!["NumPy".into(), "PyTorch".into()], |python| python.absent.clone()),
            timings,
            footprint: self.footprint,
        })
    }
}
