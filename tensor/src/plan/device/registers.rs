//! Keeps fused rows in registers, so that each element is loaded once, and no value passes through memory between steps.
//!
//! That takes steps which all run along one axis of one length, or have one position for each row. Two ports with the same
//! offsets then have the same element at each position, and so in each thread, and can share a variable.

use super::draft::AxisGroup;
use super::recipe::{Holding, Registers, Scheme, Setting, Spread};
use crate::base::DType;
use crate::driver::THREADS;
use crate::ir::nest::{Axis, Flow, Nest, Port, Source};
use crate::ir::problem::WIDEST_ACCESS;
use crate::plan::Planner;
use crate::plan::schedule::Epilogue;
use crate::plan::work::Work;

/// The elements of a row that a thread takes. A shorter row has fewer threads, and a longer one is read from memory.
const PER_THREAD: std::ops::RangeInclusive<usize> = 8..=32;
/// The bytes of a thread's variables: 160 of its 255 registers.
const MOST_BYTES: usize = 640;

/// A work in one row, and the axes that the rows are along.
pub(super) type Row = (Work, Vec<Axis>);

/// An operand, and a port's offset into it: at the corner, along the row, and along each axis around that.
type Elements = (usize, Vec<isize>);

/// The elements of a port that has no subscript to check.
fn elements((Work { nest, .. }, around): &Row, port: &Port) -> Option<Elements> {
    let along = nest.axes.first().map_or(0, |axis| axis.steps[port.form]);
    let around = around.iter().chain(&nest.outer).map(|axis| if axis.len > 1 { axis.steps[port.form] } else { 0 });
    let is_plain = port.flow != Flow::Fixed && port.edges.is_empty() && port.guard.is_none();
    let Source::Elements(operand) = port.source else { return None };
    is_plain.then(|| (operand, [nest.origin[port.form], along].into_iter().chain(around).collect()))
}

/// The operands whose memory a port reaches.
pub(super) fn reached<'a>(nest: &'a Nest, port: &'a Port) -> impl Iterator<Item = usize> + 'a {
    let own = match port.source {
        Source::Elements(operand) | Source::Table(operand) => Some(operand),
        _ => None,
    };
    own.into_iter().chain(nest.edges_of(port).iter().filter_map(|edge| edge.table))
}

impl Planner<'_> {
    /// The one length of the steps' axes, if they have one and every reduction can pass its totals between threads.
    fn row_len(&self, rows: &[Row]) -> Option<usize> {
        let len = rows.iter().find_map(|own| own.0.nest.axes.first())?.len;
        let suits = |(work, _): &Row| match (&work.nest.axes[..], work.reducer().map(|_| self.reducer(work))) {
            ([], None) => true,
            ([axis], None) => axis.len == len,
            ([axis], Some(reducer)) => {
                let dtype = reducer.identity.dtype;
                let is_shuffled = dtype.size() <= 8 && dtype != DType::Complex32;
                let is_whole = axis.len == len && axis.is_reduced() && work.epilogue == Epilogue::Store;
                is_whole && is_shuffled && !reducer.is_ordered()
            }
            _ => false,
        };
        rows.iter().all(suits).then_some(len)
    }

    /// Whether each buffer that is written is reached only as those same elements.
    fn writes_stay_in_their_threads(&self, rows: &[Row]) -> bool {
        let ports = || rows.iter().flat_map(|row| row.0.nest.ports.iter().map(move |port| (row, port)));
        ports().filter(|own| own.1.flow.writes()).all(|(row, port)| {
            let (owner, written) = (self.allocation(port.operand()).owner, elements(row, port));
            let meets = |&(row, port): &(&Row, &Port)| {
                reached(&row.0.nest, port).any(|operand| self.allocation(operand).owner == owner)
            };
            written.is_some() && ports().filter(meets).all(|(row, port)| elements(row, port) == written)
        })
    }

    /// The variables for rows of this length. An operand is stored only if it `is_used_elsewhere`, or is loaded here.
    fn registers(&self, rows: &[Row], len: usize, is_used_elsewhere: &dyn Fn(usize) -> bool) -> Option<Registers> {
        let per_thread = len.div_ceil(THREADS).next_power_of_two().max(*PER_THREAD.start());
        let first = rows.iter().flat_map(|row| row.0.nest.ports.iter().map(move |port| (port, elements(row, port))));
        let size = first.filter(|own| own.1.as_ref().is_some_and(|own| own.1[1] != 0)).map(|own| own.0.size).next();
        let width = size.map(|size| WIDEST_ACCESS / size.max(2)).filter(|&own| len.is_multiple_of(own)).unwrap_or(1);
        // Each variable's elements, and whether they have been loaded.
        let (mut variables, mut steps, mut bytes) = (Vec::<(Elements, bool)>::new(), Vec::new(), 0);
        for row in rows {
            let mut holdings = Vec::new();
            for port in &row.0.nest.ports {
                let Some(own) = elements(row, port) else {
                    holdings.push(None);
                    continue;
                };
                let spread = match own.1[1] {
                    0 => Spread::Uniform,
                    _ if self.has_wide_accesses(&row.0.nest, port, width, &row.1) => Spread::Wide,
                    _ => Spread::Strided,
                };
                let known = variables.iter().position(|other| other.0 == own);
                let (variable, loads) = (known.unwrap_or(variables.len()), known.is_none() && port.flow != Flow::Write);
                if known.is_none() {
                    bytes += port.size.max(4) * if spread == Spread::Uniform { 1 } else { per_thread };
                    variables.push((own, loads));
                }
                let ((operand, _), was_loaded) = variables[variable];
                let stores = port.flow.writes() && (was_loaded || is_used_elsewhere(operand));
                // One thread would store what the others of its row may have yet to load, or each would fill it.
                let is_map = row.0.reducer().is_none() && !row.0.nest.axes.is_empty();
                if port.flow.writes() && spread == Spread::Uniform && (was_loaded || is_map) {
                    return None;
                }
                holdings.push(Some(Holding { variable, spread, loads, stores }));
            }
            steps.push(holdings);
        }
        (PER_THREAD.contains(&per_thread) && bytes <= MOST_BYTES).then_some(Registers { per_thread, width, steps })
    }

    /// Plans the steps as one kernel that keeps their rows in registers, if it can.
    pub(super) fn launch_in_registers(
        &mut self,
        mut rows: Vec<Row>,
        is_used_elsewhere: &dyn Fn(usize) -> bool,
    ) -> bool {
        for (work, _) in &mut rows {
            work.nest.sort_by_sources();
            work.nest.merge_axes();
        }
        let len = self.row_len(&rows).filter(|_| self.writes_stay_in_their_threads(&rows));
        let Some((len, registers)) = len.and_then(|len| Some((len, self.registers(&rows, len, is_used_elsewhere)?)))
        else {
            return false;
        };
        let lanes = len.div_ceil(registers.per_thread).next_power_of_two();
        let drafts = Vec::from_iter(rows.iter().map(|(work, around)| {
            let scheme = match work.reducer() {
                Some(_) => Scheme::RowTotal(self.reducer(work)),
                None if work.nest.axes.is_empty() => Scheme::RowPoint,
                None => Scheme::RowMap,
            };
            let mut draft = self.draft(work, scheme, &[AxisGroup::tight(&work.nest.axes), AxisGroup::of(around)]);
            draft.set(Setting::LogThreads, lanes.ilog2()).set(Setting::Start, work.start as u64);
            draft
        }));
        let (work, around) = &rows[rows.len() - 1];
        let mut launch = self.assemble(&drafts, AxisGroup::of(around).len().div_ceil(THREADS / lanes));
        launch.recipe.registers = Some(registers);
        self.queue(work, "rows", launch);
        true
    }
}
