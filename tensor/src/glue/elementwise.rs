//! The untyped side of an elementwise call: its shape, and the buffers of its results.

use std::mem::MaybeUninit;

use smallvec::SmallVec;

use crate::base::Error;
use crate::exec::cpu::body::recycle::Recycling;
use crate::exec::cpu::body::row::Rows;
use crate::exec::cpu::code::Code;
use crate::exec::cpu::direct::any_rank::Planar;
use crate::exec::launch::{Launch, Outcome};
use crate::ir::formula::Formula;
use crate::ir::problem::Broadcasting;
use crate::ir::view::{Shape, Usage, View, broadcast};
use crate::layout::checked_len;
use crate::plan::cost::is_one_row;
use crate::plan::display::Plan;

/// The most arguments and results that one call has.
pub(crate) const MAX_PORTS: usize = 32;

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

/// A body, in each of its forms.
pub(crate) struct Elementwise<'a> {
    pub site: Site,
    pub rows: &'a dyn Rows,
    pub planar: &'a dyn Planar,
    pub formula: &'a dyn Fn() -> Formula,
}

/// The results of a call.
#[derive(Default)]
pub(crate) struct Made {
    pub shape: Shape,
    /// Each new result that is allocated.
    pub outcomes: SmallVec<[Outcome; 2]>,
    /// The argument that holds the first new result instead, if any.
    pub recycled: Option<usize>,
}

impl Elementwise<'_> {
    /// Finds the shape, and an argument whose buffer can hold the first new result. Has `user` take the launch.
    #[inline(always)]
    fn with_launch<R>(
        &self,
        operands: &mut [View<'_>],
        made: &mut Made,
        user: impl FnOnce(Launch<'_>, &mut [Outcome]) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let (Site { name, cost, waits }, Made { shape, outcomes, recycled }) = (self.site, made);
        broadcast(name, operands, shape)?;
        let largest = operands.iter().filter(|operand| operand.usage == Usage::New).map(|operand| operand.size).max();
        checked_len(name, shape, largest.unwrap_or(1))?;
        if let Some(result) = operands.iter().position(|operand| operand.usage == Usage::New) {
            let fits = |own: &View<'_>| {
                own.usage == Usage::Spare && own.dtype == operands[result].dtype && own.is_dense_as(shape)
            };
            *recycled = operands.iter().position(fits);
            recycled.inspect(|&spare| operands[result] = View { usage: Usage::Write, ..operands[spare] });
        }
        operands.iter().filter(|operand| operand.usage == Usage::New).for_each(|_| outcomes.push(Outcome::EMPTY));
        let sizes: SmallVec<[usize; MAX_PORTS]>;
        let rows = match *recycled {
            Some(argument) => {
                sizes = operands.iter().map(|own| if own.usage == Usage::Scalar { 0 } else { own.size }).collect();
                &Recycling { body: self.rows, argument, sizes: &sizes }
            }
            None => self.rows,
        };
        let (stage, code) = (Broadcasting { shape, cost, ..Broadcasting::default() }, Code::Map(rows));
        let formulas = &|| vec![(self.formula)()];
        user(Launch { formulas, waits, ..Launch::stage(name, &stage, operands, &code, self.planar) }, outcomes)
    }

    /// # Safety
    /// The operands are the body's arguments and then its results, and those that are written are exclusive.
    #[track_caller]
    pub unsafe fn run(&self, operands: &mut [View<'_>], made: &mut Made) -> Result<(), Error> {
        let has_results = operands.last().is_some_and(|last| last.is_written() || last.usage == Usage::New);
        let location = std::panic::Location::caller();
        self.with_launch(
            operands,
            made,
            #[inline(always)]
            |launch, outcomes| {
                // SAFETY: The operands broadcast, but none that is written does. A recycled one is read first.
                if has_results { unsafe { launch.run_at(location, outcomes, || ()) } } else { Ok(()) }
            },
        )
    }

    pub fn explain(&self, operands: &mut [View<'_>]) -> Result<Plan, Error> {
        if !operands.last().is_some_and(|last| last.is_written() || last.usage == Usage::New) {
            return Err(Error::argument(self.site.name, "it has no result, so nothing would run"));
        }
        self.with_launch(operands, &mut Made::default(), |launch, _| launch.explain())
    }
}

/// The address of each operand.
pub(crate) type Ports = [MaybeUninit<*mut u8>; MAX_PORTS];

/// Looks whether the operands of a call are one dense row. The direct form is then the body's vector loop, and all of
/// this is inlined into the call, where each operand's rank and usage are constants.
pub(crate) struct OneRow<'a> {
    /// The shape of the first tensor.
    shape: Option<&'a [usize]>,
    /// Its number of elements, if every tensor has that shape, is dense on the host, and is not spare. Otherwise zero.
    len: usize,
    count: usize,
    ports: &'a mut Ports,
}

impl<'a> OneRow<'a> {
    #[inline(always)]
    pub fn new(ports: &'a mut Ports) -> Self {
        Self { shape: None, len: 1, count: 0, ports }
    }

    #[inline(always)]
    pub fn add(&mut self, operand: View<'a>) {
        self.ports[self.count].write(operand.first);
        self.count += 1;
        if operand.has_shape() {
            let shape = *self.shape.get_or_insert(operand.shape);
            let is_plain = self.len != 0 && !operand.residence.is_mirrored() && operand.usage != Usage::Spare;
            self.len = if is_plain { operand.dense_len(shape).unwrap_or(0) } else { 0 };
        }
    }

    /// The shape and its number of elements, if the call runs that way.
    #[inline(always)]
    pub fn extent(self, site: Site) -> Option<(&'a [usize], usize)> {
        if is_one_row(self.len, site.cost, self.count) { Some((self.shape.unwrap_or(&[]), self.len)) } else { None }
    }
}
