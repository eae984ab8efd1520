//! A schedule as text.

use std::fmt::{self, Debug, Display, Write};

use super::arena::{Arena, Temporary};
use super::bind::axis_order;
use super::direct::{DirectLoop, Variant};
use super::pairing::members;
use super::schedule::{Label, Method, Run, Schedule, Step, Traversal, Uses};
use super::traversal::itinerary::Itinerary;
use crate::base::Error;
use crate::ir::nest::{AxisKind, Nest};
use crate::ir::problem::{Loops, Problem};
use crate::ir::program::{Index, IndexRange};
use crate::ir::ranges::Span;
use crate::plan::cpu::blocking::Blocking;
use crate::plan::cpu::decoded::Form;
use crate::plan::cpu::tiling::{PanelSupply, Tiling};
use crate::plan::device::recipe::Recipe;

/// How a call would run, as [`explain!`](crate::explain) gives it.
///
/// It prints the index ranges, the temporaries, and each step's method, loop order and threads, or on a
/// device, the source of each kernel. That text is for people, and may change.
#[derive(Clone, PartialEq, Eq)]
pub struct Plan {
    text: String,
    kernels: Vec<&'static str>,
}

impl Plan {
    /// The method of each step, in order: `"direct"`, `"map"`, `"stencil"`, `"gather"`, `"reduce"`, `"dot"`,
    /// `"strips"`, `"tile"`, `"window"`, `"decode"`, `"gemm"`, `"scatter"`, `"recurrence"` or `"host"`.
    /// `"gemm"` is the gemm crate, or cuBLAS. On a device it has each launch, and `"rows"` is several steps in one. A later release may choose differently.
    pub fn kernels(&self) -> &[&'static str] {
        &self.kernels
    }

    /// One with no steps yet.
    pub(crate) fn new(loops: Loops<'_>) -> Self {
        let range = |(index, span): (&Index, &Span)| match index.range {
            IndexRange::Varying => format!("{} in a varying range", index.name),
            IndexRange::Hull(_) => format!("{} in a varying range of up to {}", index.name, span.len),
            IndexRange::Inferred(..) | IndexRange::Given(..) => {
                format!("{} in {}..{}", index.name, span.start, span.end())
            }
        };
        let text = match loops {
            Loops::Program(own, _) => {
                format!("indices: {}", list(own.program.indices.iter().zip(&*own.spans).map(range)))
            }
            Loops::Broadcast(stage) => format!("shape: {:?}", stage.shape),
        };
        Self { text, kernels: Vec::new() }
    }

    fn line(&mut self, line: fmt::Arguments<'_>) {
        write!(self.text, "\n{line}").expect("a string takes any text");
    }

    /// Adds a `#[host]` step.
    pub(crate) fn host(&mut self, text: &str, parallel: bool) {
        let threads = if parallel { rayon::current_num_threads() } else { 1 };
        self.kernels.push("host");
        self.line(format_args!("step: {text}\n  kernel: host, in logical order\n  threads: {threads}"));
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.reduce(|list, item| format!("{list}, {item}")).unwrap_or_else(|| "none".to_owned())
}

struct Printer<'a> {
    plan: Plan,
    name: &'a str,
    problem: &'a Problem<'a>,
    source: &'a dyn Fn(&Recipe) -> Result<String, Error>,
    /// The last stage that was named.
    stage: Option<usize>,
}

/// Describes the schedule of a call of `name`, which runs on `place`. `source` renders a device's kernel.
pub(crate) fn describe(
    name: &str,
    place: &dyn Display,
    problem: &Problem<'_>,
    schedule: &Schedule,
    source: &dyn Fn(&Recipe) -> Result<String, Error>,
) -> Result<Plan, Error> {
    let mut printer = Printer { plan: Plan::new(problem.loops), name, problem, source, stage: None };
    printer.plan.line(format_args!("device: {place}"));
    printer.temporaries(&schedule.arena, "");
    printer.steps(&schedule.steps, 1).map(|()| printer.plan)
}

impl Printer<'_> {
    fn temporaries(&mut self, arena: &Arena, lifetime: &str) {
        for &Temporary { operand, bytes, .. } in &arena.0 {
            let name = match self.problem.loops {
                Loops::Program(ranges, types) if operand < ranges.program.operands.len() => {
                    format!("{}, {} {:?}", ranges.program.operands[operand].name, types[operand], ranges.shape(operand))
                }
                _ => "partial results".to_owned(),
            };
            self.plan.line(format_args!("temporary: {name}, in {bytes} bytes{lifetime}"));
        }
    }

    /// `threads` share the chunks of a loop around them.
    fn steps(&mut self, steps: &[Step], threads: usize) -> Result<(), Error> {
        steps.iter().try_for_each(|step| match step {
            Step::Run(run) => self.run(run, threads),
            Step::Choice(own) => {
                self.plan.line(format_args!("  without its filter, if that sum is finite"));
                self.steps(&own.finite, threads)
            }
            Step::Traversal(own @ Traversal { masked, unmasked, .. }) => {
                let chunks = list(masked.axes.iter().map(|axis| format!("{} of {}", axis.chunk, axis.len)));
                let visited = Itinerary::all(&masked.axes).filter(|chunk| own.body(chunk).is_some()).count();
                self.plan.line(format_args!("one pass, over {visited} of {} chunks of {chunks}", masked.chunks()));
                self.temporaries(&masked.arena, ", one chunk at a time");
                self.steps(&unmasked[0], threads.max(masked.threads))?;
                self.plan.line(format_args!("end of the chunks"));
                Ok(())
            }
            Step::Loop(own) => {
                let chunks = list(own.axes.iter().map(|axis| match (self.problem.loops, axis.indices.first()) {
                    (Loops::Program(ranges, _), Some(&index)) => {
                        format!("{} of {}", axis.chunk, ranges.program.indices[index].name)
                    }
                    _ => format!("{} of {}", axis.chunk, axis.len),
                }));
                match (&own.totals, own.axes.is_empty()) {
                    (Some(_), _) => self.plan.line(format_args!("summed pairwise, in chunks of {chunks}")),
                    (None, false) if own.axes[0].kind == AxisKind::Serial => {
                        self.plan.line(format_args!("in order, for {} steps, in chunks of {chunks}", own.axes[0].len))
                    }
                    (None, false) => self.plan.line(format_args!("fused, in chunks of {chunks}")),
                    (None, true) => {}
                }
                self.temporaries(&own.arena, if own.axes.is_empty() { "" } else { ", one chunk at a time" });
                self.steps(&own.bodies[0], threads.max(own.threads))?;
                if !own.axes.is_empty() {
                    self.plan.line(format_args!("end of the chunks"));
                }
                Ok(())
            }
        })
    }

    fn run(&mut self, run: &Run, threads: usize) -> Result<(), Error> {
        let ranges = if let Loops::Program(ranges, _) = self.problem.loops { Some(ranges) } else { None };
        let stage = ranges.map(|ranges| &ranges.program.stages[run.stage]);
        if self.stage.replace(run.stage) != Some(run.stage) {
            self.plan.line(format_args!("step: {}", stage.map_or(self.name, |stage| stage.text)));
        }
        let detail = match &run.method {
            Method::Launch(launch) => format!("\n{}", (self.source)(&launch.recipe)?),
            method => format!(", {}", detail(method, &run.nest)),
        };
        let checked = if run.uses == Uses::Checked { ", with overflow checks" } else { "" };
        let Label::Kernel(kernel) = run.label else {
            self.plan.line(format_args!("  also: {}{detail}", run.label.name()));
            return Ok(());
        };
        self.plan.kernels.push(kernel);
        self.plan.line(format_args!("  kernel: {kernel}{detail}{checked}"));
        if let (Method::Launch(launch), Some(ranges)) = (&run.method, ranges) {
            launch
                .fused
                .iter()
                .for_each(|&n| self.plan.line(format_args!("  with: {}", ranges.program.stages[n].text)));
        }
        if matches!(run.method, Method::Launch(_) | Method::Blas(..)) {
            return Ok(());
        }
        let loops = match (ranges.zip(stage), &run.method) {
            (Some((ranges, stage)), &Method::Recurrence(own, _)) => {
                let others = ranges.program.steps(own).filter(|other| !std::ptr::eq(*other, stage));
                others.for_each(|other| self.plan.line(format_args!("  with: {}", other.text)));
                let indices = ranges.program.recurrences[own].ordered.iter().map(|own| own.0).chain(stage.indices());
                list(
                    indices
                        .map(|index| format!("{} ({})", ranges.program.indices[index].name, ranges.spans[index].len)),
                )
            }
            (Some((ranges, stage)), Method::Direct(plan)) => {
                let (own, inlined) = plan.variant.parts(stage).split_last().expect("a direct form has its own stage");
                inlined.iter().for_each(|part| {
                    self.plan.line(format_args!("  inlined: {}", ranges.program.stages[part.stage].text))
                });
                list(
                    own.loops
                        .iter()
                        .map(|&index| format!("{} ({})", ranges.program.indices[index].name, ranges.spans[index].len)),
                )
            }
            (names, _) => {
                let name = |back: usize| match (names, self.problem.loops) {
                    (Some((ranges, stage)), _) => ranges.program.indices[axis_order(stage)[back]].name.to_owned(),
                    (_, Loops::Broadcast(stage)) => format!("axis {}", stage.shape.len() - 1 - back),
                    (None, Loops::Program(..)) => unreachable!("a program has stages"),
                };
                let axes = run.nest.axes.iter().rev().filter(|axis| axis.indices != 0);
                list(axes.map(|axis| {
                    format!("{} ({})", Vec::from_iter(members(axis.indices).rev().map(name)).join("·"), axis.len)
                }))
            }
        };
        self.plan.line(format_args!("  loops, outermost first: {loops}\n  threads: {}", threads.max(run.threads)));
        Ok(())
    }
}

fn detail(method: &Method, nest: &Nest) -> String {
    let blocks = |Blocking { cols, rows, transposing, .. }: Blocking| {
        format!("in blocks of {rows} by {cols}{}", if transposing { " for a transposed operand" } else { "" })
    };
    match method {
        Method::Direct(DirectLoop { variant, .. }) | Method::Recurrence(_, variant) => match variant {
            Variant::Plain => "as a plain loop nest".to_owned(),
            Variant::Unrolled(1) => "as a plain loop nest over dense rows".to_owned(),
            Variant::Unrolled(len) => format!("with its loops of {len} unrolled"),
            Variant::Lanewise => "with vectors along its innermost loop".to_owned(),
            Variant::Wavefront => "as a wavefront".to_owned(),
        },
        Method::Staged(map) => blocks(map.staging.blocking),
        Method::Copy(own) | Method::Identity(own) => blocks(own.blocking),
        Method::NoCandidate => "which has nothing to choose from".to_owned(),
        Method::Distinct(text, _) => format!("that `{text}` writes no element twice"),
        Method::Tree(tree) => {
            let along = if nest.axes[0].is_reduced() { "the reduced" } else { "a kept" };
            format!("with vectors along {along} axis, {}", blocks(tree.staging.blocking))
        }
        Method::Scatter(own) => match (own.copies, own.parts) {
            (Some(_), copies) => format!("into {copies} private copies"),
            (None, 1) => "in order".to_owned(),
            (None, _) => "partitioned by destination".to_owned(),
        },
        Method::Scan(_) => "in order".to_owned(),
        Method::Tiled(Tiling { tile: (rows, lanes), panels, .. }) => {
            let packed = panels.iter().filter(|panel| panel.supply == PanelSupply::Packed).count();
            format!("by a register tile of {rows} by {lanes}, with {packed} of {} operands packed", panels.len())
        }
        Method::Strips(_) => "by register tiles over the matrices where they lie".to_owned(),
        Method::Convolve(..) | Method::Correlate(..) => "over shifted copies of the window".to_owned(),
        Method::Depthwise(own) => format!("with vectors across {} channels", own.lanes),
        Method::Decoded(own) => {
            let how = match own.form {
                Form::Fused => "in registers",
                Form::Dots => "a few lines at a time, for dot products",
                Form::Tiles => "into panels, for register tiles",
            };
            let narrowed = own.narrowest < own.dtype.size();
            format!(
                "{how}{}",
                if narrowed { format!(" of {}-bit integers where they fit", 8 * own.narrowest) } else { String::new() }
            )
        }
        Method::Library(_) => "by the gemm crate".to_owned(),
        Method::Blas(..) => "by cuBLAS".to_owned(),
        Method::Launch(_) => unreachable!("a launch is shown by its source"),
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
