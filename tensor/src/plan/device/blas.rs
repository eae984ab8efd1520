//! Products by a device's BLAS: the calls, and the copies that give it matrices where the operands are none.

use std::array::from_fn;

use super::matrices::{Arrangement, blas_call};
use crate::base::{DType, Few};
use crate::driver::Handle;
use crate::ir::nest::{Axis, AxisKind, Edge, Flow, Nest, Port, Source, Steps, seek};
use crate::ir::problem::{Task, WIDEST_ACCESS};
use crate::plan::Planner;
use crate::plan::buffer::Buffer;
use crate::plan::roles::{Roles, Side, is_matrix_product};
use crate::plan::schedule::{Epilogue, Label, Method, Uses};
use crate::plan::work::Work;

/// A product whose packed copies would take more than this runs in parts.
const PACKED_BYTES: usize = 256 << 20;
/// The same where tests ask for small chunks.
const EAGER_PACKED_BYTES: usize = 16 << 10;

/// The temporary that each port is packed in. The parts of a product take turns with it.
type Scratch = [Option<usize>; 3];

/// A nest with only some forms of another, and no ports.
fn with_forms(nest: &Nest, forms: &[usize]) -> Nest {
    let pick = |all: &Steps| forms.iter().map(|&form| all[form]).collect();
    let axes = |all: &[Axis]| all.iter().map(|axis| Axis { steps: pick(&axis.steps), ..*axis }).collect();
    Nest { origin: pick(&nest.origin), axes: axes(&nest.axes), outer: axes(&nest.outer), ..Nest::default() }
}

/// A nest that copies one port's elements to another's, which has no edges, or back.
fn copying(nest: &Nest, port: &Port, packed: &Port, is_back: bool) -> Nest {
    let edges = nest.edges_of(port);
    let forms = Vec::from_iter([port.form, packed.form].into_iter().chain(edges.iter().map(|edge| edge.form)));
    let mut copy = with_forms(nest, &forms);
    copy.axes.retain(|axis| axis.steps[1] != 0);
    copy.edges = edges.iter().zip(2..).map(|(edge, form)| Edge { form, ..*edge }).collect();
    copy.ports = vec![Port { form: 0, edges: 0..edges.len(), ..port.clone() }, Port { form: 1, ..packed.clone() }];
    copy.ports.rotate_left(usize::from(is_back));
    for (port, flow) in copy.ports.iter_mut().zip([Flow::Read, Flow::Write]) {
        (port.flow, port.widen) = (flow, None);
    }
    copy
}

impl Planner<'_> {
    /// The destination holds `dtype`, or is overwritten with halves, each of which is then rounded once.
    pub(super) fn launch_product(&mut self, work: Work, dtype: DType) {
        let (mut nest, stored) = (work.nest.clone(), self.buffers[work.nest.destination().operand()].dtype);
        if work.fused.is_some() && self.arranged(&mut nest, dtype).is_some() {
            return self.launch_after_blas(work, dtype);
        }
        let needs_sums = |(factors, arrangement): (DType, Arrangement), nest: &Nest| {
            factors != stored || arrangement.terms(nest) > 1 || self.is_too_large(arrangement.packed_bytes(nest))
        };
        if stored == dtype || !self.arranged(&mut nest, dtype).is_some_and(|own| needs_sums(own, &nest)) {
            return self.launch_part(work, dtype, &mut Scratch::default());
        }
        let sums = self.dense_result(&mut nest, dtype);
        let destination = std::mem::replace(&mut nest.ports[2], sums.clone());
        let rounding = copying(&nest, &destination, &sums, true);
        self.launch_product(work.over(nest), dtype);
        self.convert(work.stage, rounding);
    }

    /// Has BLAS leave a product's results in the order that suits it, and runs the elementwise stages on those.
    fn launch_after_blas(&mut self, work: Work, dtype: DType) {
        let mut nest = work.nest.clone();
        let sums = self.dense_result(&mut nest, dtype);
        nest.ports[2] = sums.clone();
        self.launch_product(work.over(nest.clone()), dtype);
        nest.axes.retain(|axis| !axis.is_reduced());
        nest.ports = vec![Port { flow: Flow::Read, ..sums }];
        nest.ports.extend(work.fused.iter().flat_map(|own| own.ports.iter().cloned()));
        self.on_device(Work { task: Task::Map, uses: Uses::Conversion(dtype, dtype), nest, ..work });
    }

    /// A port for the results of a product, in a temporary that is a batch of dense matrices.
    pub(super) fn dense_result(&mut self, nest: &mut Nest, dtype: DType) -> Port {
        let roles = Roles::assign(nest, 0b10);
        let mut sides = [Side::Rows, Side::Lanes, Side::Batch];
        sides[..2].sort_few_by_key(|&side| nest.pace(nest.destination(), &roles.axes(nest, side)[0]).unsigned_abs());
        let (mut steps, mut len) = (vec![0; nest.axes.len()], 1);
        for axis in sides.into_iter().flat_map(|side| roles.range(side)) {
            steps[axis] = (len * dtype.size()) as isize;
            len *= nest.axes[axis].len;
        }
        let (source, form) = (Source::Elements(self.temporary(dtype, len)), nest.push_form(0, |axis| steps[axis]));
        Port { source, form, size: dtype.size(), flow: Flow::Write, ..nest.destination().clone() }
    }

    /// The type of a product's factors and its arrangement, for which it sorts the axes, if BLAS is to take it.
    pub(super) fn arranged(&self, nest: &mut Nest, dtype: DType) -> Option<(DType, Arrangement)> {
        Some((self.blas_type(nest, dtype)?, Arrangement::best(nest)?))
    }

    fn is_too_large(&self, packed_bytes: [usize; 3]) -> bool {
        let most = if self.target.overrides.eager { EAGER_PACKED_BYTES } else { PACKED_BYTES };
        packed_bytes.into_iter().fold(0, usize::saturating_add) > most
    }

    /// The type of a product's factors, if BLAS multiplies such.
    fn blas_type(&self, nest: &Nest, dtype: DType) -> Option<DType> {
        let stored = |port: &Port| self.buffers[port.operand()].dtype;
        let is_plain = nest.sources().iter().all(|port| port.flow == Flow::Read && port.guard.is_none());
        let suits = self.target.device?.has_blas && is_plain && nest.destination().edges.is_empty();
        let factors = (suits && nest.volume() > 0 && is_matrix_product(nest)).then(|| stored(&nest.ports[0]))?;
        (!dtype.is_integer() && (stored(&nest.ports[1]), dtype) == (factors, factors.compute())).then_some(factors)
    }

    fn launch_part(&mut self, mut work: Work, dtype: DType, scratch: &mut Scratch) {
        let mut nest = work.nest.clone();
        let Some((factors, arrangement)) = self.arranged(&mut nest, dtype) else {
            return self.launch_own_product(&mut work, false);
        };
        let bytes = arrangement.packed_bytes(&nest);
        if self.is_too_large(bytes) {
            let largest = (0..3).max_by_key(|&port| bytes[port]).expect("there are three");
            return self.launch_halves(work.over(nest), largest, dtype, scratch);
        }
        let mut unpacking = None;
        for port in (0..3).filter(|&port| arrangement.packed[port]) {
            let own = nest.ports[port].clone();
            let packed = self.packed_port(&mut nest, &arrangement, port, &mut scratch[port]);
            if port < 2 || work.epilogue == Epilogue::Accumulate {
                self.convert(work.stage, copying(&nest, &own, &packed, false));
            }
            unpacking = (port == 2).then(|| copying(&nest, &own, &packed, true));
            nest.ports[port] = packed;
        }
        self.launch_calls(&work, &nest, &arrangement, factors);
        unpacking.into_iter().for_each(|copy| self.convert(work.stage, copy));
    }

    /// Cuts a product in two along an axis of one of its ports: the outermost of the destination's, if it can.
    fn launch_halves(&mut self, work: Work, port: usize, dtype: DType, scratch: &mut Scratch) {
        let nest = &work.nest;
        let along = nest.axes.iter().enumerate().filter(|(_, own)| own.len > 1 && nest.varies(&nest.ports[port], own));
        let key = |own: &Axis| (own.len >= 16, nest.pace(nest.destination(), own).unsigned_abs(), own.len);
        let (axis, Axis { len, kind, .. }) = along.max_by_key(|(_, own)| key(own)).expect("a large port has axes");
        for (n, half) in [0..len / 2, len / 2..*len].into_iter().enumerate() {
            let epilogue = if n == 1 && *kind == AxisKind::Reduce { Epilogue::Accumulate } else { work.epilogue };
            let mut part = Work { epilogue, ..work.clone() };
            part.nest.restrict(axis, half);
            self.launch_part(part, dtype, scratch);
        }
    }

    /// A port like one of the nest's, which leads to dense matrices in a temporary.
    fn packed_port(
        &mut self,
        nest: &mut Nest,
        arrangement: &Arrangement,
        port: usize,
        scratch: &mut Option<usize>,
    ) -> Port {
        let own = nest.ports[port].clone();
        let (dtype, mut steps, mut bytes) = (self.buffers[own.operand()].dtype, vec![0; nest.axes.len()], own.size);
        for (n, group) in arrangement.packing_order(nest, port).iter().enumerate() {
            for &axis in group {
                steps[axis] = bytes as isize;
                bytes *= nest.axes[axis].len;
            }
            // Tensor cores want each column aligned.
            bytes = if n == 0 { bytes.next_multiple_of(WIDEST_ACCESS) } else { bytes };
        }
        let operand = *scratch.get_or_insert_with(|| self.temporary(dtype, 0));
        self.buffers[operand] = Buffer::flat(operand, dtype, bytes / own.size);
        self.arena.add(operand, bytes, false);
        let form = nest.push_form(0, |axis| steps[axis]);
        Port { source: Source::Elements(operand), form, edges: 0..0, fill: None, ..own }
    }

    /// One call for each position of the looped axes. Every port is now matrices.
    fn launch_calls(&mut self, work: &Work, nest: &Nest, arrangement: &Arrangement, factors: DType) {
        let mut whole = with_forms(nest, &Vec::from_iter(nest.ports.iter().map(|port| port.form)));
        whole.ports = nest.ports.iter().enumerate().map(|(form, port)| Port { form, ..port.clone() }).collect();
        let looped = Vec::from_iter(arrangement.looped.iter().map(|&axis| whole.axes[axis].clone()));
        whole.axes = arrangement.joined(&whole).into();
        let (terms, dtypes) = (arrangement.terms(nest), [factors, self.buffers[nest.destination().operand()].dtype]);
        for n in 0..looped.iter().map(|axis| axis.len).product() {
            let epilogue = if n % terms == 0 { work.epilogue } else { Epilogue::Accumulate };
            let mut one = Work { epilogue, ..work.over(whole.clone()) };
            seek(&mut one.nest.origin, &looped, n);
            // A call has each matrix's operand in place of its memory, and its offset from that one's start.
            let call = |forms: &[isize]| {
                let place = |port: &Port| (port.operand() as Handle, (forms[port.form] / port.size as isize) as usize);
                let (places, axes) = (from_fn(|port| place(&whole.ports[port])), from_fn(|side| &whole.axes[side]));
                blas_call(&whole, axes, places, dtypes, epilogue == Epilogue::Accumulate)
                    .expect("the arrangement suits BLAS")
            };
            let moves = whole.outer.iter().take(self.serial.len()).map(|axis| call(&axis.steps));
            let moves = moves.map(|own| [own.left, own.right, own.result].map(|own| own.offset)).collect();
            let (gemm, first) = (call(&one.nest.origin), self.steps.len());
            self.launch_own_product(&mut one, true);
            let method = Method::Blas(gemm, moves, self.steps.split_off(first));
            self.emit(one, Label::Kernel("gemm"), method, 1);
        }
    }
}
