//! Runs a stage of any rank directly: merges its axes, and gives its compiled loops a plane at a time.

use crate::exec::cpu::body::context::Report;
use crate::exec::cpu::body::row::Rows;
use crate::ir::fault::Fault;
use crate::ir::nest::AxisKind;
use crate::ir::problem::Broadcasting;
use crate::ir::view::{Usage, View};
use crate::plan::cost::DIRECT_PORTS;
use crate::plan::cost::SMALL;
use crate::plan::target::Level;
use std::mem::MaybeUninit;

/// Some positions, and how many bytes each port moves between them.
#[derive(Clone, Copy)]
pub(crate) struct Line {
    pub len: usize,
    pub steps: [isize; DIRECT_PORTS],
}

const POINT: Line = Line { len: 1, steps: [0; DIRECT_PORTS] };

/// The most axes of a small stage that are longer than 1.
const LINES: usize = SMALL.ilog2() as usize;

/// Lines, innermost first. They are built in place, as a copy of one would wait for the stores that made it.
struct Lines {
    all: [MaybeUninit<Line>; LINES],
    len: usize,
}

impl Lines {
    #[inline(always)]
    fn new() -> Self {
        Self { all: [const { MaybeUninit::uninit() }; LINES], len: 0 }
    }

    /// Adds an axis, or merges it into the last line if every operand runs on from there.
    #[inline(always)]
    fn push(&mut self, len: usize, operands: &[View<'_>], step: impl Fn(&View<'_>) -> isize) {
        let (earlier, room) = self.all.split_at_mut(self.len);
        let line = room[0].write(Line { len, steps: [0; DIRECT_PORTS] });
        for (own, operand) in line.steps.iter_mut().zip(operands) {
            *own = step(operand);
        }
        // SAFETY: The first `len` lines have been written.
        match earlier.last_mut().map(|own| unsafe { own.assume_init_mut() }) {
            Some(inner)
                if (0..operands.len()).all(|n| inner.steps[n].wrapping_mul(inner.len as isize) == line.steps[n]) =>
            {
                inner.len *= len
            }
            _ => self.len += 1,
        }
    }

    #[inline(always)]
    fn as_slice(&self) -> &[Line] {
        // SAFETY: The first `len` lines have been written.
        unsafe { std::slice::from_raw_parts(self.all.as_ptr().cast(), self.len) }
    }
}

/// Two nested loops. If any axis is reduced or scanned, the inner one is.
pub struct Plane<'a> {
    pub(crate) ports: [*mut u8; DIRECT_PORTS],
    pub(crate) inner: &'a Line,
    pub(crate) outer: &'a Line,
    /// If any is, a third loop around those.
    pub(crate) layers: &'a Line,
    /// The other reduced axes, innermost first, and the number of their positions.
    pub(crate) further: &'a [Line],
    pub(crate) runs: usize,
    pub(crate) accumulates: bool,
}

/// The compiled loops of a plane, with their types erased.
pub trait Planar: Sync {
    /// # Safety
    /// The ports have the loops' types, and an element at every position. No other thread uses the results.
    unsafe fn plane(&self, level: Level, plane: &Plane<'_>) -> Result<(), Fault>;
}

/// A port's offset at the `flat`th position of some lines, which are innermost first.
#[inline]
pub(crate) fn offset_along(lines: &[Line], port: usize, mut flat: usize) -> isize {
    let Some((last, lines)) = lines.split_last() else { return 0 };
    let inner = lines.iter().map(|line| {
        let position = flat % line.len;
        flat /= line.len;
        position as isize * line.steps[port]
    });
    inner.sum::<isize>() + flat as isize * last.steps[port]
}

/// # Safety
/// The stage [is small](crate::plan::cost::is_small_stage), the operands are at these addresses, and the loops are its own.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) unsafe fn run(
    level: Level,
    stage: &Broadcasting<'_>,
    operands: &[View<'_>],
    addresses: &[*mut u8],
    (rows, planar): (Option<&dyn Rows>, &dyn Planar),
) -> Result<(), Fault> {
    if let Some(body) = rows
        && operands.iter().all(|own| !own.has_shape() || own.is_dense_as(stage.shape))
    {
        let mut report = Report::default();
        // SAFETY: Every operand is a scalar, or one dense row.
        unsafe { body.row(level, addresses.as_ptr(), stage.shape.iter().product(), &mut report) };
        return report.check();
    }
    let mut kept = Lines::new();
    let mut combined = Lines::new();
    let mut dense = 1;
    for (back, &len) in stage.shape.iter().rev().enumerate() {
        if len == 1 {
            continue;
        }
        let kind = stage.kind(stage.shape.len() - 1 - back);
        let fresh = if kind == AxisKind::Reduce { 0 } else { dense };
        let step = |own: &View<'_>| if own.usage == Usage::New { (fresh * own.size) as isize } else { own.step(back) };
        if kind == AxisKind::Parallel { &mut kept } else { &mut combined }.push(len, operands, step);
        dense *= if kind == AxisKind::Reduce { 1 } else { len };
    }
    #[inline(always)]
    fn split(lines: &[Line]) -> (&Line, &[Line]) {
        lines.split_first().unwrap_or((&POINT, &[]))
    }
    let (first, rest) = split(kept.as_slice());
    let (second, rest) = split(rest);
    let ((inner, further), outer, layers) = match stage.reduced | stage.serial {
        0 => ((first, &[][..]), second, &POINT),
        _ => (split(combined.as_slice()), first, second),
    };
    let (ports, runs) = ([std::ptr::null_mut(); DIRECT_PORTS], further.iter().map(|line| line.len).product());
    let mut plane = Plane { ports, inner, outer, layers, further, runs, accumulates: stage.accumulates };
    for flat in 0..rest.iter().map(|line| line.len).product() {
        for (port, (own, first)) in plane.ports.iter_mut().zip(addresses).enumerate() {
            *own = first.wrapping_offset(offset_along(rest, port, flat));
        }
        // SAFETY: The plane is part of the stage.
        unsafe { planar.plane(level, &plane) }?;
    }
    Ok(())
}
