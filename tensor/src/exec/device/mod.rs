//! Runs schedules on CUDA and OpenCL: [`render`] turns a new recipe into source, [`kernels`] builds that, and the
//! [`launcher`] queues it.

pub(crate) mod kernels;
pub(crate) mod launcher;
mod render;

use crate::base::{Device, Error};
use crate::driver::Runtime;
use crate::storage::{Mirror, Residence};

/// The one device that operands are on, or `None` for the CPU. Slices and scalars go to any.
#[inline(always)]
pub(crate) fn common_device(
    operation: &'static str,
    residences: impl Iterator<Item = Residence> + Clone,
    on: Option<Device>,
) -> Result<Option<&'static Runtime>, Error> {
    if on.is_none_or(|device| device == Device::Cpu) && !residences.clone().any(Residence::is_mirrored) {
        return Ok(None);
    }
    device_of(operation, residences, on)
}

#[inline(never)]
fn device_of(
    operation: &'static str,
    residences: impl Iterator<Item = Residence> + Clone,
    on: Option<Device>,
) -> Result<Option<&'static Runtime>, Error> {
    let mut devices =
        on.into_iter().chain(residences.clone().filter(|&own| own != Residence::TRAVELLING).map(Residence::device));
    let device = devices.next().expect("one of the two is not the CPU");
    if let Some(other) = devices.find(|&other| other != device) {
        let first = if on.is_some() { "the kernel is `#[on]`" } else { "one operand is on" };
        let detail = format_args!("{operation}: {first} {device} and a tensor is on {other}; move it with `to`");
        return Err(Error::device(detail));
    }
    residences
        .filter_map(|own| own.mirror().map(Mirror::runtime))
        .next()
        .map_or_else(|| device.runtime(), |own| Ok(Some(own)))
}
