//! Finds and opens devices.

use std::sync::{Mutex, PoisonError};

use super::{Driver, Runtime, Stats, faults};
use crate::base::{Device, Error};

/// Devices stay open until the program ends.
static OPEN: Mutex<Vec<&'static Runtime>> = Mutex::new(Vec::new());

fn open(device: Device) -> Result<Box<dyn Driver>, Error> {
    match device {
        #[cfg(feature = "cuda")]
        Device::Cuda(id) => Ok(Box::new(super::cuda::Cuda::open(id)?)),
        #[cfg(feature = "opencl")]
        Device::OpenCl { platform, device } => Ok(Box::new(super::opencl::OpenCl::open(platform, device)?)),
        _ => {
            let feature = if matches!(device, Device::Cuda(_)) { "cuda" } else { "opencl" };
            Err(Error::device(format_args!("{device}: this build lacks it; turn on the cargo feature `{feature}`")))
        }
    }
}

/// The devices that the drivers report, each with whether it is a graphics card or the like.
fn reported() -> Vec<(Device, bool)> {
    let found = std::iter::empty();
    #[cfg(feature = "cuda")]
    let found = found.chain((0..super::cuda::count().unwrap_or(0)).map(|id| (Device::Cuda(id), true)));
    #[cfg(feature = "opencl")]
    let found = found.chain(super::opencl::devices());
    found.collect()
}

impl Device {
    /// The run time of a device other than the CPU, which is opened if it has not been.
    pub(crate) fn runtime(self) -> Result<Option<&'static Runtime>, Error> {
        if self == Self::Cpu {
            return Ok(None);
        }
        let mut all = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if !all.iter().any(|runtime| runtime.device == self) {
            all.push(Box::leak(Box::new(Runtime::new(self, open(self)?))));
        }
        Ok(all.iter().copied().find(|runtime| runtime.device == self))
    }

    /// The fastest device that can be used: a CUDA card, else a card that OpenCL drives, else the CPU.
    pub fn best() -> Self {
        let mut cards = reported().into_iter().filter(|(_, is_card)| *is_card).map(|(device, _)| device);
        cards.find(|device| device.runtime().is_ok()).unwrap_or(Self::Cpu)
    }

    /// Every device that can be used, starting with the CPU.
    pub fn all() -> Vec<Self> {
        let others = reported().into_iter().map(|(device, _)| device);
        [Self::Cpu].into_iter().chain(others.filter(|device| device.runtime().is_ok())).collect()
    }

    /// Waits for the kernels launched on this device, and reports the first fault, such as a bad gather, in
    /// those that this thread launched. The device stays usable. CPU kernels finish before they return.
    pub fn synchronize(self) -> Result<(), Error> {
        let Some(runtime) = self.runtime()? else { return Ok(()) };
        runtime.driver.synchronize().and_then(|()| faults::check(runtime))
    }

    /// What all threads have asked of this device so far. The CPU counts nothing.
    pub fn stats(self) -> Stats {
        let all = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().find(|runtime| runtime.device == self).map_or_else(Stats::default, |runtime| runtime.stats())
    }
}
