//! Where tensors live and kernels run.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::Error;

pub(crate) const HAS_DRIVERS: bool = cfg!(any(feature = "cuda", feature = "opencl"));

/// Starts code that only an open device leads to. A build with no drivers leaves out the rest of the block, and all that
/// only it calls.
macro_rules! needs_drivers {
    () => {
        if !$crate::base::HAS_DRIVERS {
            unreachable!("this build can open no device")
        }
    };
}
pub(crate) use needs_drivers;

/// Where a tensor's elements live and its kernels run.
///
/// Every variant exists in every build. One whose cargo feature is off is an error when it is used.
///
/// ```
/// use tensor::prelude::*;
///
/// assert_eq!("cuda:0".parse::<Device>()?, Device::Cuda(0));
/// let x = tensor![1, 2].to(Device::best())?;
/// assert_eq!(&x + &x, tensor![2, 4]);
/// # Ok::<(), tensor::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The host's processors and memory.
    #[default]
    Cpu,
    /// An NVIDIA card, by its number.
    Cuda(usize),
    /// A device of an OpenCL platform.
    OpenCl {
        /// The platform's number.
        platform: usize,
        /// The device's number on that platform.
        device: usize,
    },
}

impl Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.pad("cpu"),
            Self::Cuda(id) => f.pad(&format!("cuda:{id}")),
            Self::OpenCl { platform, device } => f.pad(&format!("opencl:{platform}:{device}")),
        }
    }
}

impl FromStr for Device {
    type Err = Error;

    /// Reads `cpu`, `cuda:0` or `opencl:0:0`. Numbers that are left out are 0.
    fn from_str(name: &str) -> Result<Self, Error> {
        let lower = name.trim().to_ascii_lowercase();
        let mut parts = lower.split(':');
        let kind = parts.next().unwrap_or_default();
        match (kind, parts.map(str::parse).collect::<Result<Vec<usize>, _>>().as_deref()) {
            ("cpu", Ok([])) => Ok(Self::Cpu),
            ("cuda", Ok([])) => Ok(Self::Cuda(0)),
            ("cuda", Ok(&[id])) => Ok(Self::Cuda(id)),
            ("opencl", Ok([])) => Ok(Self::OpenCl { platform: 0, device: 0 }),
            ("opencl", Ok(&[platform])) => Ok(Self::OpenCl { platform, device: 0 }),
            ("opencl", Ok(&[platform, device])) => Ok(Self::OpenCl { platform, device }),
            _ => {
                Err(Error::device(format_args!("unknown device {name:?}: write \"cpu\", \"cuda:0\" or \"opencl:0:0\"")))
            }
        }
    }
}
