//! Runs a comprehension's stages on a device.

use smallvec::SmallVec;

use super::program::{Call, Results, gathers, is_diagonal};
use super::schedule::{Home, Schedule};
use super::stage::{Code, Job};
use crate::backend::device::{Launcher, Task, Typing, Work};
use crate::base::formula::{Formula, Value};
use crate::base::{DType, Error};
use crate::kernel::bind::{Binder, Buffer, axis_of, axis_order, filling};
use crate::kernel::collisions::has_few_writes;
use crate::kernel::fusion;
use crate::kernel::nest::Nest;
use crate::kernel::program::{Kind, Load, Role};
use crate::kernel::ranges::Sized;

impl Job<'_> {
    fn work(&self, formula: &Formula, checks: bool) -> Work {
        let (mut nest, &Self { stage, accumulate, binder, .. }) = (Nest::default(), self);
        self.bind(&mut nest);
        let stored = |operand: usize| Typing::Element(binder.buffers[operand].dtype);
        let typing = |load: &Load| match load {
            Load::Element(access) => stored(access.operand),
            Load::Index(_) => Typing::Element(DType::I64),
            Load::Bounds(_) => Typing::Bounds,
            Load::Table(_) => Typing::Table,
        };
        let task = match self.code {
            Code::Map(_) if stage.kind == Kind::CheckedMap && gathers(stage) => Task::CheckedMap(stage.store.text),
            Code::Map(_) => Task::Map,
            Code::Scatter(_, combine) => {
                let ((operator, dtype), crowded) = (combine.kind(), !has_few_writes(&binder, stage));
                Task::Scatter { operator, checked: checks && operator.may_overflow(dtype), crowded }
            }
            Code::Reduce(_, fold, tiles) => {
                let start = stage.reduced.first().map_or(0, |&index| binder.spans[index].start);
                let reducer = fold.reducer().checking(checks);
                let wide = tiles.filter(|_| !reducer.is_ordered()).map(|(_, wide)| wide);
                Task::Reduce { reducer, wide, accumulate, start }
            }
            Code::Product(products) => Task::Product { dtype: products.dtype, accumulate, checked: checks },
        };
        let formula = if stage.kind == Kind::Product { Formula::pair() } else { formula.clone() };
        Work {
            nest,
            types: stage.loads.iter().map(typing).chain([stored(self.store.operand)]).collect(),
            formula,
            task,
        }
    }

    /// # Safety
    /// As for [`run`](Self::run), with every buffer in the launcher.
    unsafe fn queue(&self, launcher: &mut Launcher, formula: &Formula, checks: bool) -> Result<(), Error> {
        let (operand, narrow) = (self.store.operand, &self.binder.buffers[self.store.operand]);
        if self.stage.kind != Kind::Scatter || narrow.dtype == narrow.dtype.compute() {
            // SAFETY: The caller's promise.
            return unsafe { launcher.run(self.work(formula, checks)) };
        }
        // Halves are scattered in an `f32` copy, so that each element rounds once.
        let mut buffers = self.binder.buffers.to_vec();
        buffers[operand].dtype = DType::F32;
        buffers[operand].base = launcher.temporary(DType::F32, buffers[operand].pack())?;
        // SAFETY: The caller's promise; the copy has the same positions.
        unsafe {
            launcher.run(fill(Some(narrow), &buffers[operand]))?;
            launcher.run(Job { binder: Binder { buffers: &buffers, ..self.binder }, ..*self }.work(formula, checks))?;
            launcher.run(fill(Some(&buffers[operand]), narrow))
        }
    }
}

/// Fills a buffer from one of the same shape, or with zeros.
fn fill(source: Option<&Buffer>, target: &Buffer) -> Work {
    let formula =
        if source.is_some() { Formula::copy() } else { Formula::constant(Value::zero(target.dtype.compute())) };
    let types = source.into_iter().chain([target]).map(|buffer| Typing::Element(buffer.dtype)).collect();
    Work { nest: filling(source, target), types, formula, task: Task::Map }
}

impl Call<'_> {
    /// Queues the kernels, or has the launcher explain them.
    ///
    /// # Safety
    /// As for [`run`](Self::run). The results outlive the launcher.
    pub(super) unsafe fn queue(
        &self,
        launcher: &mut Launcher,
        sized: &Sized<'_>,
        results: &mut Results,
    ) -> Result<(), Error> {
        let (mut schedule, runs, checks) = (Schedule::default(), launcher.explained.is_none(), self.checks());
        self.schedule(&mut schedule, sized, false)?;
        // SAFETY: The caller's promise.
        unsafe {
            self.operands.iter().filter(|_| runs).try_for_each(|operand| operand.admit(launcher))?;
            for ((operand, buffer), home) in
                self.program.operands.iter().zip(&mut schedule.buffers).zip(&schedule.homes)
            {
                if operand.role == Role::Result && runs {
                    let memory = launcher.result(buffer.dtype, buffer.pack())?;
                    buffer.base = memory.as_ptr();
                    results.0.push((buffer.operand, buffer.dtype, memory, sized.shape(buffer.operand)));
                } else if operand.role == Role::Result || *home != Home::Elsewhere {
                    buffer.base = launcher.temporary(buffer.dtype, buffer.pack())?;
                } else {
                    continue;
                }
                if is_diagonal(operand) {
                    launcher.run(fill(None, buffer))?;
                }
            }
        }

        let binder = Binder { sized, spans: &sized.spans, buffers: &schedule.buffers, fills: self.fills };
        let jobs = schedule
            .groups
            .iter()
            .flat_map(|group| schedule.jobs(self, group, binder).map(|job| (group.stages.clone(), job)));
        let (jobs, formulas, mut next): (SmallVec<[_; 4]>, _, _) = (jobs.collect(), (self.formulas)(), 0);
        while let Some((first, job)) = jobs.get(next) {
            // The longest run of jobs that share rows, and can be steps of one kernel.
            let mut steps: Vec<(Work, SmallVec<[usize; 4]>)> = Vec::new();
            let later = jobs[next..]
                .iter()
                .take_while(|(own, job)| next + 1 < jobs.len() && job.work(&formulas[own.start], checks).can_fuse());
            let mut runs = (2..=later.count()).rev().map(|count| &jobs[next..next + count]);
            if let Some((run, threads)) =
                runs.find_map(|run| Some((run, fusion::rows(sized, first.start..run.last()?.0.end)?)))
            {
                steps.extend(run.iter().map(|(own, job)| {
                    let axis = |index: usize| axis_of(&axis_order(job.stage), index);
                    (
                        job.work(&formulas[own.start], checks),
                        threads.iter().map(|thread| axis(thread[own.start - first.start])).collect(),
                    )
                }));
            }
            // SAFETY: The caller's promise, and every operand has its memory. Rows share nothing that is written.
            unsafe {
                if Launcher::fuses(&steps) {
                    next += steps.len();
                    launcher.run_rows(steps)?;
                } else {
                    next += 1;
                    job.queue(launcher, &formulas[first.start], checks)?;
                }
            }
        }
        Ok(())
    }
}
