//! Everything that a plan is made from.

use std::hash::{Hash, Hasher};

use super::fault::Miss;
use super::formula::{Formula, Operator, Reducer};
use super::nest::{AxisKind, Edge, Flow, Nest, Source};
use super::ranges::Ranges;
use super::view::{Usage, View};
use crate::base::{DType, Mode};

/// What becomes of the values of a stage's body.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Task {
    /// There is no body: the bits of the one source are stored.
    Copy,
    /// They are stored.
    Map,
    /// They have this type, and are combined with elements that several may share.
    Scatter(Operator, DType),
    /// They are reduced. With no body they are the one source's. If there is a register tile, `wide` has the
    /// sources that vary along its lanes, as bits.
    Reduce { reducer: Reducer, has_body: bool, wide: Option<u64> },
    /// There is no body: the sources are multiplied in this type, and summed.
    Product(DType),
    /// There is no body: the running results of the one source are stored.
    Scan(Reducer),
}

/// The first operand of a stage is also subscripted along one of its axes, by the `i64`s in the last.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Gather {
    pub axis: usize,
    pub len: usize,
    /// In bytes.
    pub stride: isize,
}

/// One stage over a shape of any rank, which its operands broadcast to. Its sources come before its destinations.
#[derive(Clone, Copy, Default, Hash)]
pub(crate) struct Broadcasting<'a> {
    pub shape: &'a [usize],
    /// The axes that are reduced, and those that are scanned, as bits. A reduction may have bits beyond its last
    /// axis, and has some even if it reduces none.
    pub reduced: u128,
    pub serial: u128,
    pub gather: Option<Gather>,
    /// Whether the results are added to what the destination holds.
    pub accumulates: bool,
    /// Whether the caller has allocated a destination, so that a method may allocate too.
    pub allocates: bool,
    /// A rough count of the body's vector instructions.
    pub cost: usize,
}

impl Broadcasting<'_> {
    #[inline]
    pub fn kind(&self, axis: usize) -> AxisKind {
        let has = |axes: u128| axes >> axis & 1 == 1;
        if has(self.serial) { AxisKind::Serial } else { AxisKind::reduced_if(has(self.reduced)) }
    }

    /// The shape of a new result.
    #[inline]
    pub fn kept(&self) -> impl Iterator<Item = usize> {
        self.shape.iter().enumerate().filter(|&(axis, _)| self.kind(axis) != AxisKind::Reduce).map(|(_, &len)| len)
    }

    /// Its axes, last first, and a port for each operand.
    pub fn nest(&self, operands: &[View<'_>]) -> Nest {
        let (mut nest, ports) = (Nest::default(), operands.len() - usize::from(self.gather.is_some()));
        self.shape.iter().enumerate().rev().for_each(|(axis, &len)| nest.push_axis(len, self.kind(axis)));
        for (n, operand) in operands[..ports].iter().enumerate() {
            let flow = match operand.usage {
                Usage::Scalar => Flow::Fixed,
                Usage::Read | Usage::Spare => Flow::Read,
                Usage::Update => Flow::Update,
                Usage::Write | Usage::New => Flow::Write,
            };
            let mut dense = operand.size as isize;
            nest.push_port(flow, Source::Elements(n), operand.size, |back| {
                let axis = self.shape.len() - 1 - back;
                if operand.usage != Usage::New || self.kind(axis) == AxisKind::Reduce {
                    return operand.step(back);
                }
                let next = dense.wrapping_mul(self.shape[axis] as isize);
                std::mem::replace(&mut dense, next)
            });
        }
        if let Some(Gather { axis, len, stride }) = self.gather {
            let form = nest.push_form(0, |back| operands[ports].step(back));
            let site = Miss { text: "indices", axis, ..Miss::default() };
            nest.edges.push(Edge { form, table: Some(ports), mode: Mode::Checked, len, stride, site });
            nest.ports[0].edges = 0..1;
        }
        nest
    }
}

/// What a call loops over.
#[derive(Clone, Copy)]
pub(crate) enum Loops<'a> {
    /// The stages of a comprehension, with the element type of each of its operands.
    Program(&'a Ranges<'a>, &'a [DType]),
    Broadcast(&'a Broadcasting<'a>),
}

/// A program's ranges follow from these and the shapes.
impl Hash for Loops<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Program(ranges, types) => {
                (true, std::ptr::from_ref(ranges.program), ranges.values, types).hash(state)
            }
            Self::Broadcast(stage) => (false, stage).hash(state),
        }
    }
}

/// The device's buffer that an operand lies in.
#[derive(Clone, Copy, Default, Hash)]
pub(crate) struct Allocation {
    /// The first operand that lies in the same one.
    pub owner: usize,
    pub bytes: usize,
    /// The offset of the operand's first element, modulo [`WIDEST_ACCESS`].
    pub misalignment: usize,
}

/// The most bytes that a device's thread loads at once.
pub(crate) const WIDEST_ACCESS: usize = 16;

/// One call. Its hash covers all that the planner reads, and so is the key to its plan.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Problem<'a> {
    pub loops: Loops<'a>,
    /// Those that the caller has. A program's own follow them.
    pub operands: &'a [View<'a>],
    /// One for each stage.
    pub tasks: &'a [Task],
    /// On a device: the body of each stage, and where each operand is.
    pub formulas: &'a [Formula],
    pub allocations: &'a [Allocation],
    /// Whether it is a fault for a sum or a product of integers to overflow.
    pub checks: bool,
}
