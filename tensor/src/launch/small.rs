//! Runs a body over small dense operands, which need no plan.
//!
//! All of it is inlined into the call, where each operand's rank and usage are constants.

use std::mem::MaybeUninit;

use super::elementwise::{MAX_PORTS, Site};
use super::strided::{Strided, Usage};
use super::ufunc::Survey;
use crate::backend::cpu::level::Level;
use crate::backend::cpu::row::Rows;
use crate::base::Error;
use crate::kernel::context::Report;

/// The operands that have been seen so far.
pub(super) struct Dense<'a> {
    /// The shape of the first tensor.
    shape: Option<&'a [usize]>,
    /// Its number of elements, if every tensor has that shape, is dense on the host, and is not spare. Otherwise zero.
    len: usize,
    count: usize,
    ports: &'a mut Ports,
}

/// The address of each operand.
pub(super) type Ports = [MaybeUninit<*mut u8>; MAX_PORTS];

impl<'a> Survey<'a> for Dense<'a> {
    #[inline(always)]
    fn add(&mut self, operand: Strided<'a>) {
        self.ports[self.count].write(operand.first);
        self.count += 1;
        if operand.has_shape() {
            let shape = *self.shape.get_or_insert(operand.shape);
            let is_plain =
                self.len != 0 && !operand.residence.is_mirrored() && !matches!(operand.usage, Usage::Spare(_));
            self.len = if is_plain { operand.dense_len(shape).unwrap_or(0) } else { 0 };
        }
    }
}

impl<'a> Dense<'a> {
    #[inline(always)]
    pub fn new(ports: &'a mut Ports) -> Self {
        Self { shape: None, len: 1, count: 0, ports }
    }

    /// The shape and its number of elements, if the call needs no plan.
    #[inline(always)]
    pub fn extent(self, site: Site) -> Option<(&'a [usize], usize)> {
        let is_small = self.len > 0 && site.is_small(self.len, self.count);
        if is_small { Some((self.shape.unwrap_or(&[]), self.len)) } else { None }
    }
}

/// # Safety
/// As for [`Rows::row`].
#[inline(always)]
pub(super) unsafe fn run(site: Site, body: &impl Rows, ports: &Ports, len: usize) -> Result<(), Error> {
    let mut report = Report::default();
    // SAFETY: The caller's promise.
    unsafe { body.row(Level::current(), ports.as_ptr().cast(), len, &mut report) };
    report.check().map_err(|fault| fault.into_error(site.name))
}
