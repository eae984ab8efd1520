//! Says how a comprehension would run, by asking the planners that would run it.

use std::fmt::{self, Debug, Display, Write};

use super::program::{Call, Results};
use super::schedule::{Home, Schedule};
use super::stage::{Code, Job};
use crate::backend::cpu::product::{self, Method};
use crate::backend::cpu::scatter::{self, Scatter, Split};
use crate::backend::cpu::{Cpu, contract, leaves, map};
use crate::backend::device::Launcher;
use crate::base::Error;
use crate::kernel::bind::Binder;
use crate::kernel::nest::{Axis, Nest};
use crate::kernel::pairing::{in_pairs, members};
use crate::kernel::program::{Kind, Range, Role, Stage};
use crate::kernel::ranges::{OPERATION, Sized};
use crate::kernel::roles;

/// How a comprehension would run, as [`explain!`](crate::explain) gives it.
///
/// It prints the index ranges, the temporaries, and each step's kernel, loop order and threads, or on a
/// device, the source of each kernel. That text is for people, and may change.
#[derive(Clone, PartialEq, Eq)]
pub struct Plan {
    text: String,
    kernels: Vec<&'static str>,
}

impl Plan {
    /// The kernel of each step, in order: `"map"`, `"stencil"`, `"gather"`, `"reduce"`, `"dot"`,
    /// `"tile"`, `"gemm"`, `"scatter"` or `"host"`. On a device it has each launch, and `"rows"` is
    /// several steps in one. A later release may choose differently.
    pub fn kernels(&self) -> &[&'static str] {
        &self.kernels
    }

    pub(super) fn new(sized: &Sized<'_>) -> Self {
        let ranges = sized.program.indices.iter().zip(&sized.spans);
        let ranges: Vec<_> = ranges
            .map(|(index, span)| match index.range {
                Range::Varying => format!("{} in a varying range", index.name),
                Range::Hull(_) => format!("{} in a varying range of up to {}", index.name, span.len),
                Range::Inferred | Range::Given(..) => format!("{} in {}..{}", index.name, span.start, span.end()),
            })
            .collect();
        Self {
            text: format!("indices: {}", if ranges.is_empty() { "none".to_owned() } else { ranges.join(", ") }),
            kernels: Vec::new(),
        }
    }

    pub(super) fn line(&mut self, line: fmt::Arguments<'_>) {
        write!(self.text, "\n{line}").expect("a string takes any text");
    }

    pub(super) fn kernel(&mut self, name: &'static str, detail: impl Display) {
        self.kernels.push(name);
        self.line(format_args!("  kernel: {name}{detail}"));
    }

    fn loops(&mut self, sized: &Sized<'_>, stage: &Stage, nest: &Nest, threads: usize) {
        let order: Vec<usize> = stage.indices().collect();
        let name = |axis: &Axis| {
            let names: Vec<_> =
                members(axis.indices).rev().map(|n| sized.program.indices[order[order.len() - 1 - n]].name).collect();
            format!("{} ({})", names.join("·"), axis.len)
        };
        let axes: Vec<_> = nest.axes.iter().rev().filter(|axis| axis.indices != 0).map(name).collect();
        self.line(format_args!(
            "  loops, outermost first: {}",
            if axes.is_empty() { "none".to_owned() } else { axes.join(", ") }
        ));
        self.line(format_args!("  threads: {threads}"));
    }

    fn pair(&mut self, nest: &mut Nest, products: product::Products, accumulate: bool) -> usize {
        let level = Cpu::current().level;
        let method = product::plan(level, nest, products, accumulate);
        let (float, is_matrix) = (!products.dtype.is_integer(), roles::is_matrix_product(nest));
        match method {
            Method::Gemm(_) => self.kernel("gemm", ", by the gemm crate"),
            Method::Direct(_) => {
                self.kernel(if float { "gemm" } else { "tile" }, ", by the library's kernel, a strip at a time")
            }
            Method::Tile(_) if float => self.kernel("gemm", ", by the library's packed kernel"),
            Method::Tile(_) => self.kernel("tile", ", packed, with exact integer products"),
            Method::Window(_) => {
                self.kernel(if is_matrix { "gemm" } else { "dot" }, ", over shifted copies of the window")
            }
            Method::Tiny if is_matrix => {
                self.kernel(if float { "gemm" } else { "tile" }, ", by plain loops at this size");
            }
            Method::Tiny => self.kernel("dot", ", by plain loops at this size"),
            Method::Dot => self.kernel("dot", ", with vector accumulators"),
        }
        product::work(level, nest, products, &method)
    }

    /// `threads` is given if they share out chunks instead.
    fn step(&mut self, job: &Job<'_>, cpu: Cpu, threads: Option<usize>) {
        let (sized, stage, mut nest) = (job.binder.sized, job.stage, Nest::default());
        let into = if std::ptr::eq(job.store, &stage.store) {
            String::new()
        } else {
            format!(", straight into {}", job.store.text)
        };
        self.line(format_args!("step: {}{into}", stage.text));
        job.bind(&mut nest);
        if nest.volume() == 0 {
            return self.line(format_args!("  nothing to compute"));
        }
        let finish = |plan: &mut Self, nest: &Nest, work: usize| {
            plan.loops(sized, stage, nest, threads.unwrap_or_else(|| cpu.threads(work)))
        };
        let work = match (job.code, job.tiled(cpu, &mut nest)) {
            (Code::Map(_), _) => {
                map::arrange(&mut nest);
                let name = match () {
                    () if nest.edges.iter().any(|edge| !edge.table.is_null()) => "gather",
                    () if !nest.edges.is_empty() => "stencil",
                    () => "map",
                };
                self.kernel(name, if map::is_tiled(&nest) { ", in blocks for a transposed operand" } else { "" });
                map::work(&nest, stage.cost)
            }
            (Code::Scatter(body, combine), _) => {
                let split = scatter::arrange(cpu, &mut nest, &job.scatter(body, combine));
                self.kernel(
                    "scatter",
                    match split {
                        Split::Destination(_) => ", partitioned by destination".to_owned(),
                        Split::Copies(copies) => format!(", into {copies} private copies"),
                        Split::Whole => ", in order".to_owned(),
                    },
                );
                if matches!(split, Split::Whole) { 0 } else { scatter::work(&nest, stage.cost) }
            }
            (Code::Reduce(..), Some(_)) => {
                self.kernel("tile", ", packed, in registers around the expression");
                contract::work(&nest, stage.cost)
            }
            (Code::Reduce(body, fold, _), None) if let Some(combine) = fold.in_order(cpu.checks) => {
                scatter::arrange(
                    cpu,
                    &mut nest,
                    &Scatter { body, combine, dense: None, reach: None, cost: stage.cost },
                );
                self.kernel("reduce", ", in logical order");
                scatter::work(&nest, stage.cost)
            }
            (Code::Reduce(_, fold, _), None) => {
                leaves::arrange(&mut nest, fold);
                self.kernel(
                    "reduce",
                    if nest.axes[0].reduced {
                        ", with vectors along the reduced axis"
                    } else {
                        ", with vectors along a kept axis"
                    },
                );
                map::work(&nest, stage.cost)
            }
            (Code::Product(products), _) if nest.ports.len() == 3 => self.pair(&mut nest, products, job.accumulate),
            (Code::Product(products), _) => {
                let outcome =
                    in_pairs(&mut nest, products.dtype.size(), &mut |_| Ok(std::ptr::null_mut()), &mut |pair, last| {
                        let work = self.pair(pair, products, last && job.accumulate);
                        finish(self, pair, work);
                        Ok(())
                    });
                return outcome.expect("planning has no faults");
            }
        };
        finish(self, &nest, work);
    }
}

impl Call<'_> {
    /// Plans the call, and runs nothing.
    pub fn explain(&self) -> Result<Plan, Error> {
        let shapes = self.shapes();
        let (mut sized, mut schedule, cpu) =
            (Sized::new(self.program, self.values, &shapes), Schedule::default(), Cpu::current());
        sized.solve()?;
        if let Some(runtime) = self.venue()? {
            let (mut launcher, mut plan) = (Launcher::new(runtime, OPERATION), Plan::new(&sized));
            launcher.explained = Some(Vec::new());
            // SAFETY: A launcher that explains touches no operand.
            unsafe { self.queue(&mut launcher, &sized, &mut Results::default()) }?;
            plan.line(format_args!("device: {}", runtime.device));
            self.program.stages.iter().for_each(|stage| plan.line(format_args!("step: {}", stage.text)));
            launcher
                .explained
                .into_iter()
                .flatten()
                .for_each(|(name, source)| plan.kernel(name, format_args!("\n{source}")));
            return Ok(plan);
        }
        schedule.plan(self, &sized, true)?;
        // A gather is told from an affine subscript by the address of its table.
        let nowhere = std::ptr::dangling_mut();
        schedule.buffers.iter_mut().for_each(|buffer| buffer.base = nowhere);
        let mut plan = Plan::new(&sized);
        plan.line(format_args!("device: cpu ({})", cpu.level.name()));
        let accumulates = |stage: &Stage| {
            matches!(stage.kind, Kind::Reduce | Kind::Product | Kind::Scatter)
                && self.types[stage.store.operand].is_integer()
        };
        if self.checks() && self.program.stages.iter().any(accumulates) {
            plan.line(format_args!(
                "overflow checks are on, so checked loops stand in for sums and products of integers"
            ));
        }
        for (n, operand) in
            self.program.operands.iter().enumerate().filter(|(_, operand)| operand.role == Role::Temporary)
        {
            let (name, dtype, shape) = (operand.name, self.types[n], sized.shape(n));
            match schedule.homes[n] {
                Home::Elsewhere => {}
                Home::Whole(_) => plan.line(format_args!("temporary: {name}, {dtype} {shape:?}")),
                Home::Chunked(_) => plan.line(format_args!("temporary: {name}, {dtype}, one chunk at a time")),
            }
        }
        for group in &schedule.groups {
            let (mut spans, mut buffers, mut threads) = (sized.spans.clone(), schedule.buffers.clone(), None);
            if !group.cuts.is_empty() {
                let cuts: Vec<_> = group
                    .cuts
                    .iter()
                    .map(|(thread, piece)| format!("{piece} of {}", self.program.indices[thread[0]].name))
                    .collect();
                plan.line(format_args!(
                    "fused: the next {} steps, in chunks of {}",
                    group.stages.len(),
                    cuts.join(" by ")
                ));
                threads = Some(Schedule::threads(cpu, &sized, group)).filter(|&threads| threads > 1);
                group.narrow(&mut spans, 0);
                schedule.place_chunks(&sized, group, &spans, &mut buffers, nowhere);
            }
            let binder = Binder { sized: &sized, spans: &spans, buffers: &buffers, fills: self.fills };
            schedule.jobs(self, group, binder).for_each(|job| plan.step(&job, cpu, threads));
        }
        Ok(plan)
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
