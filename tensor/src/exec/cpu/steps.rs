//! Walks a schedule: its loops, their temporaries, and each run.

use smallvec::SmallVec;

use super::code::Code;
use super::contract::{convolve, correlate, depthwise, gemm, strips, tiled};
use super::decode::{matrix, tasks};
use super::direct::any_rank;
use super::parallel::share;
use super::reduce::scan;
use super::stage::map;
use crate::base::DType;
use crate::exec::cpu::body::table::TablePort;
use crate::exec::cpu::contract::macro_kernel::MacroKernel;
use crate::exec::cpu::direct::any_rank::Planar;
use crate::exec::cpu::direct::frame::{DirectNest, Frame};
use crate::exec::cpu::direct::scatter::{Ledger, NO_LEDGER};
use crate::exec::cpu::memory::grid::Grid;
use crate::exec::cpu::memory::scratch::{Scratch, with_small_scratch};
use crate::exec::cpu::reduce::scatter::{Scatter, with_zeros};
use crate::exec::cpu::reduce::tree::{Reduction, Tree};
use crate::exec::cpu::stage::bound::Bound;
use crate::ir::fault::Fault;
use crate::ir::nest::{Forms, Source, advance};
use crate::ir::problem::Loops;
use crate::ir::program::{Program, Role};
use crate::ir::ranges::{Span, Spans};
use crate::ir::view::View;
use crate::plan::arena::{Carver, Temporary};
use crate::plan::buffer::Buffer;
use crate::plan::cost::SMALL_OPERANDS;
use crate::plan::direct::{Accuracy, DirectLoop, Variant};
use crate::plan::schedule::{Choice, Loop, LoopAxis, Method, Run, Schedule, Step, Totals, Traversal};
use crate::plan::target::Level;
use arrayvec::ArrayVec;

/// The first element of each operand.
pub(crate) type Addresses = SmallVec<[*mut u8; 16]>;

/// What a call brings to the CPU.
pub(crate) struct Executor<'a> {
    pub level: Level,
    pub loops: Loops<'a>,
    pub operands: &'a [View<'a>],
    pub fills: &'a [*const u8],
    pub code: &'a [Code<'a>],
    /// The direct form that ends in each stage of a program, or that of a stage of any rank.
    pub nests: &'a [Option<&'a dyn DirectNest>],
    pub planar: Option<&'a dyn Planar>,
    pub checks: bool,
}

// SAFETY: Elements and fill values are `Sync`, and a schedule gives each thread its own elements to write.
unsafe impl Sync for Executor<'_> {}

/// Where one thread is in a schedule.
#[derive(Clone)]
struct Cursor<'a> {
    buffers: &'a [Buffer],
    addresses: Addresses,
    /// The current chunk along each axis of each loop that it is in, and the ranges that those leave.
    chunks: SmallVec<[usize; 4]>,
    spans: Spans,
}

// SAFETY: A shared cursor is only cloned, and each thread gives its clone its own temporaries.
unsafe impl Sync for Cursor<'_> {}

impl Cursor<'_> {
    /// Gives the indices along an axis of a loop some of the positions that they have outside it.
    #[inline]
    fn narrow(&mut self, outside: &Cursor<'_>, axis: &LoopAxis, range: std::ops::Range<usize>) {
        for &index in &axis.indices {
            self.spans[index] = Span { start: outside.spans[index].start + range.start as i64, len: range.len() };
        }
    }
}

/// Has `user` run with scratch memory for some temporaries, whose addresses it is given among the others.
#[inline(always)]
fn with_temporaries<T: ?Sized>(
    temporaries: &[Temporary],
    state: &mut T,
    addresses: fn(&mut T) -> &mut [*mut u8],
    mut user: impl FnMut(&mut T) -> Result<(), Fault>,
) -> Result<(), Fault> {
    if temporaries.is_empty() {
        return user(state);
    }
    let mut all = Carver::default();
    temporaries.iter().for_each(|own| _ = all.take(own.bytes));
    with_small_scratch(all.bytes, &mut |memory| {
        let mut carver = Carver::default();
        for &Temporary { operand, bytes, zeroed, shift } in temporaries {
            let first = memory.wrapping_add(carver.take(bytes));
            addresses(state)[operand] = first.wrapping_offset(shift);
            if zeroed {
                // SAFETY: These bytes were carved for it.
                unsafe { first.write_bytes(0, bytes) };
            }
        }
        user(state)
    })
}

impl Executor<'_> {
    /// Runs a call that the planner would give nothing but its direct forms.
    ///
    /// # Safety
    /// The code is the call's, its ranges are solved, and its operands and results are at these addresses.
    #[inline(always)]
    pub unsafe fn run_small(&self, addresses: &mut [*mut u8]) -> Result<(), Fault> {
        let (ranges, types) = match self.loops {
            Loops::Program(ranges, types) => (ranges, types),
            Loops::Broadcast(stage) => {
                let rows = self.code[0].body().filter(|_| stage.reduced == 0);
                let planar = self.planar.expect("a stage with no gather has a direct form");
                // SAFETY: The stage is small, and these are its loops.
                return unsafe { any_rank::run(self.level, stage, self.operands, addresses, (rows, planar)) };
            }
        };
        let mut stored = ArrayVec::<Temporary, SMALL_OPERANDS>::new();
        let given = self.operands.len();
        for (operand, own) in (given..).zip(&ranges.program.operands[given..]) {
            if matches!(own.role, Role::Temporary | Role::Lifted) {
                stored.push(Temporary {
                    operand,
                    bytes: ranges.bytes(own, types[operand]),
                    zeroed: own.zeroed,
                    shift: 0,
                });
            }
        }
        with_temporaries(
            &stored,
            addresses,
            |own| own,
            #[inline(always)]
            |addresses| {
                let frame = self.frame(addresses, &[], ranges.spans, ranges.spans);
                if !ranges.program.recurrences.is_empty() {
                    // SAFETY: A small program has no empty range.
                    return unsafe { self.run_small_steps(ranges.program, &frame) };
                }
                for nest in self.nests.iter().flatten() {
                    // SAFETY: The forms are in the order of their stages, and a small program has no empty range.
                    unsafe { nest.try_run(self.level, &frame) }?;
                }
                Ok(())
            },
        )
    }

    /// Runs the direct forms of a small program that has recurrences, each of which takes the place of its steps'.
    ///
    /// # Safety
    /// The frame is the program's, and has no empty range.
    #[inline(never)]
    unsafe fn run_small_steps(&self, program: &Program, frame: &Frame<'_>) -> Result<(), Fault> {
        program.units.chunk_by(|a, b| a.recurrence == b.recurrence).try_for_each(|units| {
            let own = match units[0].recurrence {
                Some(own) => &self.nests[self.code.len() + own..][..1],
                None => &self.nests[units[0].stages.start..units[units.len() - 1].stages.end],
            };
            // SAFETY: The forms are in the order of their stages.
            own.iter().flatten().try_for_each(|nest| unsafe { nest.try_run(self.level, frame) })
        })
    }

    #[inline(always)]
    fn frame<'a>(
        &'a self,
        addresses: &'a [*mut u8],
        buffers: &'a [Buffer],
        whole: &'a [Span],
        chunk: &'a [Span],
    ) -> Frame<'a> {
        Frame {
            borrowed: self.operands,
            addresses,
            buffers,
            whole,
            chunk,
            part: chunk,
            variant: Variant::Plain,
            ledger: &NO_LEDGER,
            checks: self.checks,
        }
    }

    /// # Safety
    /// As for [`run_small`](Self::run_small), and the schedule was planned for this call's problem.
    pub unsafe fn run(&self, schedule: &Schedule, addresses: &[*mut u8]) -> Result<(), Fault> {
        let (chunks, spans) = Default::default();
        let mut cursor =
            Cursor { buffers: &schedule.buffers, addresses: Addresses::from_slice(addresses), chunks, spans };
        cursor.addresses.resize(schedule.buffers.len(), std::ptr::null_mut());
        for Buffer { operand, list, .. } in &schedule.buffers {
            list.as_ref().inspect(|list| cursor.addresses[*operand] = list.as_ptr().cast_mut().cast());
        }
        cursor.spans.extend_from_slice(self.whole());
        // SAFETY: Every operand that the steps use outside their loops now has its memory.
        with_temporaries(
            &schedule.arena.0,
            &mut cursor,
            |own| &mut own.addresses,
            |cursor| unsafe { self.steps(&schedule.steps, cursor) },
        )
    }

    fn whole(&self) -> &[Span] {
        if let Loops::Program(ranges, _) = self.loops { ranges.spans } else { &[] }
    }

    /// # Safety
    /// The steps are the schedule's, and the cursor is in the loops around them.
    unsafe fn steps(&self, steps: &[Step], cursor: &Cursor<'_>) -> Result<(), Fault> {
        // SAFETY: Each step reads only what the earlier ones have written.
        steps.iter().try_for_each(|step| unsafe {
            match step {
                Step::Loop(own) => self.run_loop(own, cursor),
                Step::Traversal(own) => self.traverse(own, cursor),
                Step::Choice(Choice { operand, finite, otherwise }) => {
                    let (first, dtype) = (cursor.addresses[*operand], cursor.buffers[*operand].dtype);
                    let is_finite = match dtype {
                        DType::F32 => first.cast::<f32>().read().is_finite(),
                        DType::F64 => first.cast::<f64>().read().is_finite(),
                        _ => false,
                    };
                    self.steps(if is_finite { finite } else { otherwise }, cursor)
                }
                Step::Run(Run { stage, method: Method::Direct(own), threads, .. }) => {
                    self.direct(*stage, own, *threads, cursor)
                }
                Step::Run(Run { method: Method::Recurrence(own, variant), .. }) => {
                    let frame = self.frame(&cursor.addresses, cursor.buffers, self.whole(), &cursor.spans);
                    let nest = self.nests[self.code.len() + own].expect("it has a direct form");
                    nest.try_run(self.level, &Frame { variant: *variant, ..frame })
                }
                Step::Run(run) => self.bound(run, cursor),
            }
        })
    }

    /// # Safety
    /// As for [`steps`](Self::steps), with this loop as the step.
    unsafe fn run_loop(&self, own: &Loop, outside: &Cursor<'_>) -> Result<(), Fault> {
        let run_chunk = |cursor: &mut Cursor<'_>, mut n: usize| {
            for window in &own.windows {
                let (shift, slide) = window.at(&own.axes, n);
                let last = outside.addresses[window.operand];
                cursor.addresses[window.operand] = last.wrapping_offset(shift);
                if let Some([from, to]) = slide.map(|own| own.map(|offset| last.wrapping_offset(offset))) {
                    // SAFETY: Both lie in the window's memory, which only this loop uses now.
                    unsafe { from.copy_to(to, window.kept * window.pitch) };
                }
            }
            for (axis, place) in own.axes.iter().zip(outside.chunks.len()..cursor.chunks.len()).rev() {
                let range;
                ((cursor.chunks[place], range), n) = (axis.take(n % axis.chunks()), n / axis.chunks());
                cursor.narrow(outside, axis, range);
            }
            let body = own.body(&cursor.chunks[outside.chunks.len()..]);
            // SAFETY: The body was planned for chunks like this one, and chunks share nothing that is written.
            unsafe { self.steps(body, cursor) }
        };
        share(own.threads, own.chunks(), &|tasks| {
            let mut cursor = outside.clone();
            cursor.chunks.resize(outside.chunks.len() + own.axes.len(), 0);
            with_temporaries(
                &own.arena.0,
                &mut cursor,
                |own| &mut own.addresses,
                |cursor| {
                    let Some(Totals { stage, operand, count }) = own.totals else {
                        return tasks.try_for_each(|n| run_chunk(cursor, n));
                    };
                    let (size, fold) = (cursor.buffers[operand].dtype.size(), self.code[stage].fold());
                    let memory = Scratch::new((count * size).saturating_mul(own.chunks().ilog2() as usize))?;
                    let lists = Grid::rows(memory.as_ptr(), size, count * size);
                    let mut tree = Tree::new(self.level, fold, outside.addresses[operand], lists, count);
                    // SAFETY: One thread has every chunk, each of which fills the list that it is given.
                    unsafe {
                        for n in &mut *tasks {
                            cursor.addresses[operand] = tree.next();
                            run_chunk(cursor, n)?;
                            tree.push();
                        }
                        tree.finish();
                    }
                    Ok(())
                },
            )
        })
    }

    /// # Safety
    /// As for [`steps`](Self::steps), with this traversal as the step.
    unsafe fn traverse(&self, own: &Traversal, outside: &Cursor<'_>) -> Result<(), Fault> {
        let Traversal { masked: Loop { axes, arena, threads, .. }, itinerary, .. } = own;
        let run_chunk = |cursor: &mut Cursor<'_>, chunk: &[usize]| {
            let Some(body) = own.body(chunk) else { return Ok(()) };
            cursor.chunks.truncate(outside.chunks.len());
            cursor.chunks.extend_from_slice(chunk);
            axes.iter().zip(chunk).for_each(|(axis, &n)| cursor.narrow(outside, axis, axis.range(n)));
            // SAFETY: The body was planned for chunks like this one, and no other task of the round writes what it uses.
            unsafe { self.steps(body, cursor) }
        };
        (0..itinerary.rounds()).try_for_each(|round| {
            share(*threads, itinerary.tasks(), &|tasks| {
                let run = |cursor: &mut Cursor<'_>| {
                    let mut chunks = tasks.flat_map(|task| itinerary.chunks(axes, round, task));
                    chunks.try_for_each(|chunk| run_chunk(cursor, &chunk))
                };
                with_temporaries(&arena.0, &mut outside.clone(), |own| &mut own.addresses, run)
            })
        })
    }

    /// # Safety
    /// As for [`steps`](Self::steps), with this stage's direct run as the step.
    unsafe fn direct(&self, stage: usize, plan: &DirectLoop, threads: usize, cursor: &Cursor<'_>) -> Result<(), Fault> {
        let Loops::Program(ranges, _) = self.loops else {
            // SAFETY: A stage of any rank is planned this way only if it is small.
            return unsafe { self.run_small(&mut cursor.addresses.clone()) };
        };
        let nest = self.nests[stage].expect("it has a direct form");
        let run = |ledger: &Ledger| {
            let frame = self.frame(&cursor.addresses, cursor.buffers, ranges.spans, &cursor.spans);
            let frame = Frame { variant: plan.variant, ledger, ..frame };
            // SAFETY: A direct form is planned only where none of its statement's ranges is empty.
            let Some((index, len)) = plan.split else { return unsafe { nest.try_run(self.level, &frame) } };
            let (whole, frame) = (cursor.spans[index], &frame);
            share(threads, whole.len.div_ceil(len), &|tasks| {
                let mut part = cursor.spans.clone();
                tasks.try_for_each(|n| {
                    part[index] = Span { start: whole.start + (n * len) as i64, len: len.min(whole.len - n * len) };
                    // SAFETY: The part is not empty, and the index's values have their own elements.
                    unsafe { nest.try_run(self.level, &Frame { part: &part, ..*frame }) }
                })
            })
        };
        let Some(reach) = &plan.reach else { return run(&NO_LEDGER) };
        let accuracy = Accuracy { lowest: *reach.at(&cursor.spans).start(), ..plan.accuracy };
        with_zeros(accuracy.bytes, &mut |zeros| {
            with_small_scratch(accuracy.pool, &mut |pool| {
                let ledger = Ledger { accuracy, zeros, pool, taken: 0.into() };
                let operand = ranges.program.stages[stage].store.operand;
                // SAFETY: This is the scatter's destination, and `run` waits for every thread.
                unsafe { ledger.keep(cursor.addresses[operand], cursor.buffers[operand].dtype, run) }
            })
        })
    }

    /// Binds a run's nest to the current chunk, and runs it.
    ///
    /// # Safety
    /// As for [`steps`](Self::steps), with this run as the step.
    unsafe fn bound(&self, run: &Run, cursor: &Cursor<'_>) -> Result<(), Fault> {
        let (nest, level, threads) = (&run.nest, self.level, run.threads);
        let (mut origin, mut bases) = (Forms::from_slice(&nest.origin), SmallVec::<[*mut u8; 32]>::new());
        nest.outer.iter().zip(&cursor.chunks).for_each(|(axis, &chunk)| advance(&mut origin, axis, chunk));
        let mut tables = SmallVec::<[TablePort<'_>; 8]>::new();
        for port in &nest.ports {
            if let Source::Table(operand) = port.source {
                tables.push(TablePort {
                    first: cursor.addresses[operand],
                    operand,
                    axes: &cursor.buffers[operand].axes,
                });
            }
        }
        let mut next_table = tables.iter();
        bases.resize(origin.len(), std::ptr::null_mut());
        for port in &nest.ports {
            bases[port.form] = match port.source {
                Source::Elements(operand) => cursor.addresses[operand],
                Source::Table(_) => next_table.next().map_or(std::ptr::null(), std::ptr::from_ref).cast_mut().cast(),
                Source::Bounds(index) => std::ptr::from_ref(&self.whole()[index]).cast_mut().cast(),
                Source::Index => continue,
            };
        }
        for edge in &nest.edges {
            edge.table.inspect(|&table| bases[edge.form] = cursor.addresses[table]);
        }
        let (nest, code) = (
            &Bound { nest, origin: &origin, bases: &bases, fills: self.fills },
            self.code[run.stage].used_as(run.uses),
        );
        // SAFETY: The nest is bound to the operands that it was planned for, so it is valid. Its method was planned
        // for it, and for the task that this code does.
        unsafe {
            match &run.method {
                Method::Staged(plan) => map::run(level, nest, plan, threads, code.body().expect("a map has a body")),
                Method::Copy(blocks) => map::copy(level, nest, blocks, threads),
                Method::Identity(blocks) => map::fill(level, nest, blocks, code.fold().reducer().identity),
                Method::NoCandidate => Err(Fault::NoCandidate),
                &Method::Distinct(text, ref reach) => match nest.writes().repeated(reach)? {
                    Some(offset) => Err(Fault::Repeated { text, operand: nest.destination().operand(), offset }),
                    None => Ok(()),
                },
                Method::Tree(plan) => {
                    Reduction { level, nest, plan, body: code.body(), fold: code.fold() }.run(threads)
                }
                Method::Scatter(plan) => Scatter { level, nest, plan, body: code.body(), combine: code.combine() }.run(
                    threads,
                    self.checks,
                    &cursor.spans,
                    &cursor.addresses,
                ),
                Method::Scan(plan) => {
                    let Code::Scan(own) = code else { unreachable!("a scan has a scan's code") };
                    scan::run(level, nest, plan, threads, own)
                }
                Method::Tiled(tiling) => {
                    tiled::run(&MacroKernel { level, nest, tiles: code.tiles(), fold: code.fold(), tiling }, threads)
                }
                Method::Strips(plan) => strips::run(level, nest, plan, threads, code.products()),
                Method::Convolve(window, epilogue) => {
                    convolve::run(level, nest, window, *epilogue, threads, code.products())
                }
                Method::Correlate(window, parts) => {
                    correlate::run(level, nest, window, *parts, threads, code.products())
                }
                Method::Depthwise(plan) => depthwise::run(level, nest, plan, threads),
                Method::Decoded(plan) => match code {
                    Code::Decode(_, decoder) => tasks::run(level, nest, plan, threads, decoder),
                    _ => matrix::run(level, nest, plan, threads),
                },
                Method::Library(plan) => gemm::run(nest, plan, threads, code.products().dtype),
                Method::Direct(_) | Method::Recurrence(..) | Method::Launch(_) | Method::Blas(..) => {
                    unreachable!("the nest has another executor")
                }
            }
        }
    }
}
