//! Finds and opens devices.

use std::sync::{Mutex, Once, PoisonError};

use super::{Driver, Runtime, Stats, capture, faults, pool, warn};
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
    let found = found.chain((0..super::cuda::count()).map(|id| (Device::Cuda(id), true)));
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

    /// Its run time, if it has been opened.
    pub(super) fn opened(self) -> Option<&'static Runtime> {
        OPEN.lock().unwrap_or_else(PoisonError::into_inner).iter().copied().find(|runtime| runtime.device == self)
    }

    /// Whether its kernels can compute in `f64`. Only some OpenCL devices cannot.
    pub(crate) fn has_f64(self) -> bool {
        !matches!(self, Self::OpenCl { .. }) || self.opened().is_none_or(|own| own.driver.capabilities().has_f64)
    }

    /// The fastest device that can be used: a CUDA card, else a card that OpenCL drives, else the CPU.
    ///
    /// If it passes over a card that cannot be opened, it says why on standard error, once.
    pub fn best() -> Self {
        static WARNED: Once = Once::new();
        let mut cards = reported().into_iter().filter(|(_, is_card)| *is_card).map(|(device, _)| device);
        let mut refusal = None;
        let best = cards.find(|device| device.runtime().map_err(|error| _ = refusal.get_or_insert(error)).is_ok());
        let best = best.unwrap_or(Self::Cpu);
        refusal.inspect(|error| WARNED.call_once(|| warn(format_args!("using {best} in place of {error}"))));
        best
    }

    /// Every device that can be used, starting with the CPU.
    pub fn all() -> Vec<Self> {
        let others = reported().into_iter().map(|(device, _)| device);
        [Self::Cpu].into_iter().chain(others.filter(|device| device.runtime().is_ok())).collect()
    }

    /// Waits for the kernels launched on this device, and reports the first fault, such as a bad gather, in
    /// those that this thread launched. The device stays usable. CPU kernels finish before they return.
    #[track_caller]
    pub fn synchronize(self) -> Result<(), Error> {
        let Some(runtime) = self.runtime()? else { return Ok(()) };
        capture::object(format_args!("waits for {self}"), "wait between replays, and run collectives there");
        runtime.driver.synchronize().and_then(|()| faults::check(runtime))
    }

    /// Gives the memory that no tensor is using back to the driver, for other libraries and programs. Otherwise it is
    /// kept for later tensors, until the device is full.
    pub fn release_memory(self) {
        pool::release(self);
    }

    /// What all threads have asked of this device so far. The CPU counts nothing.
    pub fn stats(self) -> Stats {
        self.opened().map_or_else(Stats::default, Runtime::stats)
    }
}
