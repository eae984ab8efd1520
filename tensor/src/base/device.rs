//! Where tensors live and kernels run.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::Error;

/// Where a tensor's elements live and its kernels run.
///
/// ```
/// use tensor::prelude::*;
///
/// let device: Device = "cpu".parse()?;
/// assert_eq!(tensor![1, 2].to(device)?.device(), Device::Cpu);
/// # Ok::<(), tensor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The host's processors and memory.
    #[default]
    Cpu,
}

impl Device {
    /// The fastest device that can be used.
    pub fn best() -> Self {
        Self::Cpu
    }

    /// Every device that can be used, starting with the CPU.
    pub fn all() -> Vec<Self> {
        vec![Self::Cpu]
    }

    /// Waits for the kernels launched on this device. CPU kernels finish before they return.
    pub fn synchronize(self) -> Result<(), Error> {
        match self {
            Self::Cpu => Ok(()),
        }
    }
}

impl Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.pad("cpu"),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        if name.eq_ignore_ascii_case("cpu") {
            return Ok(Self::Cpu);
        }
        let detail = format!("unknown device {name:?}: the only device is \"cpu\"");
        Err(Error::Device { detail })
    }
}
