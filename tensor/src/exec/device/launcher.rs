//! Brings one call's operands to a device, and queues its kernels.

use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::kernels::kernel;
use crate::base::{DType, Error, needs_drivers};
use crate::driver::capture::{self, Command};
use crate::driver::faults::{self, LaunchSite};
use crate::driver::{Gemm, Handle, Matrices, Runtime};
use crate::ir::fault::Fault;
use crate::ir::formula::Value;
use crate::ir::problem::{Allocation, Problem, WIDEST_ACCESS};
use crate::ir::view::View;
use crate::plan::arena::Temporary;
use crate::plan::device::draft::{KernelLaunch, Late};
use crate::plan::device::recipe::Recipe;
use crate::plan::schedule::{Method, Run, Schedule, Step};
use crate::storage::Residence;

/// Where each operand lies on a device. One that travels there has a copy of its own.
pub(crate) fn allocations(operands: &[View<'_>]) -> Vec<Allocation> {
    let allocation = |(n, view): (usize, &View<'_>)| match view.residence.mirror() {
        Some(mirror) => Allocation {
            owner: operands.iter().position(|other| other.residence == view.residence).unwrap_or(n),
            bytes: mirror.bytes,
            misalignment: view.first.addr().wrapping_sub(mirror.start().addr()) % WIDEST_ACCESS,
        },
        None => {
            let reach = view.shape.iter().rev().enumerate().map(|(back, len)| view.step(back) * (*len as isize - 1));
            let bytes = if view.shape.contains(&0) { 0 } else { reach.sum::<isize>() as usize + view.size };
            Allocation { owner: n, bytes, misalignment: 0 }
        }
    };
    operands.iter().enumerate().map(allocation).collect()
}

pub(crate) struct Launcher<'a> {
    pub runtime: &'static Runtime,
    pub operation: &'static str,
    pub location: &'static Location<'static>,
    pub problem: &'a Problem<'a>,
    pub fills: &'a [*const u8],
}

/// An operand, where it lives, its first element, and whether it is written.
pub(crate) type Located = (usize, Residence, *mut u8, bool);

/// What all the steps of one call share.
struct Call<'a> {
    /// Each operand's memory, and the byte offset of its first element there.
    places: &'a [(Handle, usize)],
    /// The schedule's steps, until a kernel is found to be new.
    unbuilt: Cell<&'a [Step]>,
}

impl Launcher<'_> {
    /// Queues a schedule's kernels, and brings written slices back. If it `waits`, or has to for those, it reports
    /// a fault.
    ///
    /// # Safety
    /// The schedule was planned for the problem. Each of its operands is on this device or is a slice that travels,
    /// and is exclusive if it is written. `own` has each that the call has allocated, or was supplied with.
    pub unsafe fn run(&self, schedule: &Schedule, own: &[Located], waits: bool) -> Result<(), Error> {
        needs_drivers!();
        let (mut places, mut owned, mut returning) = (vec![(0, 0); schedule.buffers.len()], Vec::new(), Vec::new());
        let given = self.problem.operands.iter().enumerate().filter(|(_, view)| view.has_shape());
        let given = given.map(|(n, view)| (n, view.residence, view.first, view.is_written()));
        let operands = given.chain(own.iter().copied());
        for (n, residence, first, written) in operands.clone() {
            if let Some(mirror) = residence.mirror() {
                // SAFETY: The operand is borrowed, and views that share a buffer with a writer have no references into it.
                unsafe { mirror.use_on_device(written) }?;
                capture::note_use(&mirror.memory, written, schedule.buffers[n].dtype, mirror.bytes);
                places[n] = (mirror.memory.handle, first.addr().wrapping_sub(mirror.start().addr()));
                continue;
            }
            let bytes = self.problem.allocations[n].bytes;
            let memory = self.runtime.allocate(bytes)?;
            // SAFETY: What travels is a slice of this size, with any further axes broadcast.
            memory.upload(unsafe { std::slice::from_raw_parts(first, bytes) })?;
            places[n].0 = memory.handle;
            if written { returning.push((memory, first, bytes)) } else { owned.push(memory) }
        }
        for &Temporary { operand, bytes, .. } in &schedule.arena.0 {
            let memory = self.runtime.allocate(bytes)?;
            places[operand].0 = memory.handle;
            owned.push(memory);
        }
        let call = Call { places: &places, unbuilt: Cell::new(&schedule.steps) };
        // SAFETY: Every operand is in its place, which lasts until the kernels are queued.
        unsafe { self.steps(&schedule.steps, &call, &[]) }?;
        if let Some(log) = faults::existing(self.runtime) {
            for (_, residence, ..) in operands.filter(|operand| operand.3) {
                residence.mirror().inspect(|mirror| mirror.check_on_read(&log));
            }
            if (waits && !faults::are_deferred()) || !returning.is_empty() {
                log.check()?;
            }
        }
        if !returning.is_empty() {
            capture::object_at(self.location, "writes a slice on the host", "write a tensor on the device");
        }
        // SAFETY: A written slice is borrowed exclusively, and kernels store only valid elements.
        returning.iter().try_for_each(|(memory, first, bytes)| unsafe { memory.download(0..*bytes, *first) })
    }

    /// # Safety
    /// The steps are the schedule's, and its operands are in the call's places. `time` has the number of the current step along
    /// each ordered index around them.
    unsafe fn steps(&self, steps: &[Step], call: &Call<'_>, time: &[usize]) -> Result<(), Error> {
        steps.iter().try_for_each(|step| match step {
            Step::Loop(own) => (0..own.chunks()).try_for_each(|mut n| {
                let mut time = SmallVec::<[usize; 4]>::from_elem(0, own.axes.len());
                for (axis, number) in own.axes.iter().zip(&mut time).rev() {
                    (*number, n) = (axis.take(n % axis.chunks()).0, n / axis.chunks());
                }
                // SAFETY: The body was planned for each of these steps.
                unsafe { self.steps(&own.bodies[0], call, &time) }
            }),
            // SAFETY: The launch was planned for operands of these layouts, in buffers of these sizes.
            Step::Run(Run { method: Method::Launch(launch), .. }) => unsafe { self.launch(launch, call, time) },
            Step::Run(Run { method: Method::Blas(gemm, moves, otherwise), .. }) => {
                let place = |n: usize, own: Matrices, dtype: DType| {
                    let (memory, offset) = call.places[own.memory as usize];
                    let moves = moves.iter().zip(time).map(|(pace, &number)| pace[n].wrapping_mul(number));
                    Matrices {
                        memory,
                        offset: moves.fold(own.offset.wrapping_add(offset / dtype.size()), usize::wrapping_add),
                        ..own
                    }
                };
                let (left, right) = (place(0, gemm.left, gemm.dtype), place(1, gemm.right, gemm.dtype));
                let gemm = Gemm { left, right, result: place(2, gemm.result, gemm.result_dtype), ..*gemm };
                // SAFETY: The matrices are the nest's own elements, and the other steps do the same work.
                unsafe {
                    let taken = self.runtime.driver.gemm(&gemm)?;
                    self.runtime.launches.fetch_add(taken.into(), Relaxed);
                    self.runtime.blas_calls.fetch_add(taken.into(), Relaxed);
                    if !taken {
                        return self.steps(otherwise, call, time);
                    }
                }
                capture::note_command(self.runtime, self.location, || Command::Gemm(gemm));
                Ok(())
            }
            Step::Run(Run { method: Method::NoCandidate, .. }) => Err(Fault::NoCandidate.into_error(self.operation)),
            _ => unreachable!("the step is the CPU's"),
        })
    }

    /// # Safety
    /// The launch is one of the schedule's, whose operands are in the call's places.
    unsafe fn launch(
        &self,
        KernelLaunch { recipe, groups, words, late, buffers, .. }: &KernelLaunch,
        Call { places, unbuilt }: &Call<'_>,
        time: &[usize],
    ) -> Result<(), Error> {
        let (operation, driver, groups) = (self.operation, &*self.runtime.driver, *groups);
        if i32::try_from(groups).is_err() {
            return Err(Error::shape(
                operation,
                format_args!("{groups} groups of threads are too many for one launch"),
            ));
        }
        let mut words = SmallVec::<[u64; 128]>::from_slice(words);
        for &(word, late) in late {
            let value = match late {
                Late::Offset(operand, size) => {
                    words[word] = words[word].wrapping_add((places[operand].1 / size) as u64);
                    continue;
                }
                Late::Step { axis, pace } => {
                    words[word] = words[word].wrapping_add((pace as u64).wrapping_mul(time[axis] as u64));
                    continue;
                }
                // SAFETY: A scalar operand has its type.
                Late::Scalar(operand, dtype) => unsafe { Value::read(dtype, self.problem.operands[operand].first) },
                // SAFETY: A fill value has its operand's type.
                Late::Fill(fill, dtype) => unsafe { Value::read(dtype, self.fills[fill]) },
                Late::Argument { stage, n } => self.problem.formulas[stage].arguments[n],
            };
            words[word..word + 2].copy_from_slice(&value.words());
        }
        // A graph's arguments are fixed, so scalars that vary between replays are read from memory.
        let spilling = capture::is_varying().then(|| Recipe { spilled: true, ..recipe.clone() });
        let recipe = spilling.as_ref().unwrap_or(recipe);
        let spill = recipe.spilled.then(|| self.runtime.allocate(8 * words.len())).transpose()?;
        let (kernel, fault_kinds) = kernel(operation, self.runtime, recipe, unbuilt)?;
        let mut buffers: SmallVec<[Handle; 16]> =
            buffers.iter().map(|&operand| places[operand].0).chain(spill.as_ref().map(|own| own.handle)).collect();
        self.runtime.launches.fetch_add(1, Relaxed);
        let mut launch = |record: Option<Handle>, site: usize| {
            buffers.extend(record);
            words[0] = site as u64;
            if let Some(spill) = &spill {
                let bytes = Vec::from_iter(words.drain(..).flat_map(u64::to_le_bytes));
                let scalars = late.iter().filter(|own| matches!(own.1, Late::Scalar(..) | Late::Argument { .. }));
                capture::feed(spill, &bytes, scalars.map(|own| own.0));
                // SAFETY: The memory is this driver's, and was allocated for these words.
                unsafe { driver.upload(spill.handle, &bytes) }?;
            }
            // SAFETY: The kernel was rendered from the recipe that lays out these arguments.
            unsafe { driver.launch(kernel, groups, &buffers, &words) }?;
            let command = || Command::Launch { kernel, groups, buffers: buffers.to_vec(), words: words.to_vec() };
            capture::note_command(self.runtime, self.location, command);
            Ok(())
        };
        if fault_kinds.is_empty() {
            return launch(None, 0);
        }
        let site = LaunchSite { operation, location: self.location, fault_kinds };
        let log = faults::log(self.runtime)?;
        capture::note_log(&log);
        log.watch(site, |record, number| launch(Some(record), number))
    }
}
