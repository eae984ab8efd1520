//! Runs a body over broadcast operands.

use std::alloc::Layout;
use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::strided::{Shape, Strided, Usage, broadcast, fill_nest};
use crate::backend::cpu::recycle::Recycling;
use crate::backend::cpu::row::Rows;
use crate::backend::cpu::{Cpu, by_size, level::Level, map};
use crate::backend::device::{Launcher, Task, Work, venue};
use crate::base::Error;
use crate::base::formula::Formula;
use crate::kernel::context::Report;
use crate::kernel::nest::Nest;
use crate::layout::checked_len;
use crate::storage::RawBuffer;

/// The most arguments and results that one call has.
pub(super) const MAX_PORTS: usize = 32;

/// Up to this many elements and operands, copying each element costs less than planning.
const TINY: usize = 128;
const TINY_PORTS: usize = 8;

/// What is known of an elementwise kernel before it is called.
#[derive(Clone, Copy)]
pub struct Site {
    /// What errors call it.
    pub name: &'static str,
    /// A rough count of its body's vector instructions.
    pub cost: usize,
    /// Whether a fault on a device is waited for.
    pub waits: bool,
}

impl Site {
    /// Whether a call is too little work to share, given its number of elements and of operands.
    #[inline(always)]
    pub(super) fn is_small(self, len: usize, operands: usize) -> bool {
        Cpu::is_small(len.saturating_mul(self.cost + 8 * operands))
    }
}

/// The results of a call.
#[derive(Default)]
pub struct Made {
    pub(super) shape: Shape,
    /// The memory of each new result, last first.
    pub(super) buffers: SmallVec<[RawBuffer; 2]>,
    /// The argument that holds the first new result instead, if any.
    pub(super) recycled: Option<usize>,
}

impl Made {
    #[inline]
    fn allocate(&mut self, operands: &mut [Strided<'_>], len: usize) -> Result<(), Error> {
        for operand in operands.iter_mut().rev().filter(|operand| operand.first.is_null()) {
            let buffer = RawBuffer::new(len.saturating_mul(operand.size), Layout::new::<u8>())?;
            operand.first = buffer.as_ptr();
            self.buffers.push(buffer);
        }
        Ok(())
    }
}

/// Allocates the new results, whose addresses are null, and fills them and the other outputs.
///
/// # Safety
/// The operands are the body's arguments and then its results, and those that are written are exclusive.
#[track_caller]
pub(super) unsafe fn launch(
    site: Site,
    operands: &mut [Strided<'_>],
    body: &dyn Rows,
    formula: &dyn Fn() -> Formula,
    made: &mut Made,
) -> Result<(), Error> {
    let on_device = operands.iter().any(|operand| operand.residence.is_mirrored());
    // SAFETY: The caller's promise.
    unsafe { if on_device { queue(site, operands, formula(), made) } else { plan(site, operands, body, made) } }
}

/// Runs the elements as one row, copying each argument that is not dense.
///
/// # Safety
/// As for [`launch`], with the results allocated. There are `len` elements, and the call [`is_one_row`].
unsafe fn run_one_row(operands: &[Strided<'_>], body: &dyn Rows, made: &Made, len: usize) -> Report {
    let mut copies = [const { MaybeUninit::<[u128; TINY]>::uninit() }; TINY_PORTS];
    let (mut ports, mut report) = ([std::ptr::null_mut(); TINY_PORTS], Report::default());
    for (n, operand) in operands.iter().enumerate() {
        ports[n] = operand.first;
        if operand.has_shape() && !operand.is_dense_as(&made.shape) {
            ports[n] = copies[n].as_mut_ptr().cast();
            // SAFETY: The operand broadcasts to the shape, and no element is larger than the copy's.
            unsafe {
                by_size!(operand.size, Word => spread::<Word>(operand, &made.shape, operand.first,
                    &mut ports[n].cast()))
            };
        }
    }
    // SAFETY: Every operand is now a scalar or dense.
    unsafe { body.row(Level::current(), ports.as_ptr(), len, &mut report) };
    report
}

/// Appends the elements along an operand's last axes, broadcast to `shape`, in order.
unsafe fn spread<W: Copy>(operand: &Strided<'_>, shape: &[usize], first: *const u8, target: &mut *mut W) {
    let (len, inner) = shape.split_first().map_or((1, shape), |(len, inner)| (*len, inner));
    let step = operand.step(inner.len());
    for source in (0..len as isize).map(|n| first.wrapping_offset(n * step)) {
        // SAFETY: The caller's promise.
        unsafe {
            if inner.is_empty() {
                target.write(source.cast::<W>().read_unaligned());
                *target = target.add(1);
            } else {
                spread(operand, inner, source, target);
            }
        }
    }
}

/// Whether a call needs no plan: it is small, and any operand that is not dense is a tiny argument.
fn is_one_row(site: Site, operands: &[Strided<'_>], shape: &[usize], len: usize) -> bool {
    let is_copied = |operand: &Strided<'_>| len <= TINY && !operand.is_written();
    len > 0
        && operands.len() <= TINY_PORTS
        && (len <= TINY || site.is_small(len, operands.len()))
        && operands.iter().all(|operand| !operand.has_shape() || is_copied(operand) || operand.is_dense_as(shape))
}

/// Finds the shape, and an argument whose buffer can hold the first new result. Gives the number of elements.
fn size_up(site: Site, operands: &mut [Strided<'_>], made: &mut Made) -> Result<usize, Error> {
    let mut shapes = operands.iter().filter(|operand| operand.has_shape()).map(|operand| operand.shape);
    match shapes.next().filter(|&first| shapes.all(|shape| shape.iter().eq(first))) {
        Some(shape) => made.shape.extend_from_slice(shape),
        None => made.shape = broadcast(site.name, operands)?,
    }
    let largest = operands.iter().filter(|operand| operand.first.is_null()).map(|operand| operand.size).max();
    let len = checked_len(site.name, &made.shape, largest.unwrap_or(1))?;
    if let Some(result) = operands.iter().position(|operand| operand.first.is_null()) {
        let fits = |operand: &Strided<'_>| {
            matches!((operand.usage, operands[result].usage), (Usage::Spare(old), Usage::New(new)) if old == new)
                && operand.is_dense_as(&made.shape)
        };
        made.recycled = operands.iter().position(fits);
        operands[result].first = made.recycled.map_or(operands[result].first, |spare| operands[spare].first);
    }
    Ok(len)
}

fn has_results(operands: &[Strided<'_>]) -> bool {
    operands.last().is_some_and(|last| last.is_written() || matches!(last.usage, Usage::New(_)))
}

/// [`launch`], where an operand is on a device.
#[inline(never)]
#[track_caller]
unsafe fn queue(site: Site, operands: &mut [Strided<'_>], formula: Formula, made: &mut Made) -> Result<(), Error> {
    let runtime = venue(site.name, operands.iter().map(|operand| operand.residence), None)?;
    let (len, mut nest) = (size_up(site, operands, made)?, Nest::default());
    let mut launcher = Launcher::new(runtime.expect("an operand is on a device"), site.name);
    // SAFETY: The caller's promise. The results are in `made`, which outlives the launcher.
    unsafe {
        for (n, operand) in operands.iter_mut().enumerate().rev() {
            match operand.usage {
                Usage::New(dtype) if operand.first.is_null() => {
                    made.buffers.push(launcher.result(dtype, len * operand.size)?);
                    operand.first = made.buffers[made.buffers.len() - 1].as_ptr();
                }
                _ if made.recycled == Some(n) => Strided { usage: Usage::Update, ..*operand }.admit(&mut launcher)?,
                _ => operand.admit(&mut launcher)?,
            }
        }
        fill_nest(&mut nest, &made.shape, &*operands);
        if has_results(operands) {
            launcher.run(Work {
                nest,
                types: operands.iter().map(Strided::typing).collect(),
                formula,
                task: Task::Map,
            })?;
        }
    }
    launcher.finish(site.waits)
}

unsafe fn plan(site: Site, operands: &mut [Strided<'_>], body: &dyn Rows, made: &mut Made) -> Result<(), Error> {
    let len = size_up(site, operands, made)?;
    made.allocate(operands, len)?;
    if !has_results(operands) {
        return Ok(());
    }
    let mut sizes;
    let body = match made.recycled {
        Some(argument) => {
            sizes = [0; MAX_PORTS];
            for (size, operand) in sizes.iter_mut().zip(&*operands) {
                *size = if operand.usage == Usage::Scalar { 0 } else { operand.size };
            }
            &Recycling { body, argument, sizes: &sizes[..operands.len()] }
        }
        None => body,
    };
    if is_one_row(site, operands, &made.shape, len) {
        // SAFETY: The caller's promise.
        return unsafe { run_one_row(operands, body, made, len) }.check().map_err(|fault| fault.into_error(site.name));
    }
    let mut nest = Nest::default();
    fill_nest(&mut nest, &made.shape, &*operands);
    let cpu = Cpu { may_allocate: !made.buffers.is_empty(), ..Cpu::current() };
    // SAFETY: The caller's promise. No written operand is broadcast, so each position has its own results.
    unsafe { map::run(cpu, &mut nest, body, site.cost) }.map_err(|fault| fault.into_error(site.name))
}
