//! The library's one error type.

use std::any::Any;
use std::fmt::{self, Display};
use std::path::PathBuf;

/// Why an operation failed.
///
/// The message starts with the operation or the file, and gives the offending values.
///
/// ```
/// use tensor::prelude::*;
///
/// let error = Tensor::from_vec([10], vec![1.0]).unwrap_err();
/// assert!(matches!(error, tensor::Error::Shape { .. }));
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// Shapes, ranks, axes or ranges do not fit together, or a size overflows.
    #[non_exhaustive]
    Shape {
        /// The function or macro that failed.
        operation: &'static str,
        /// What did not fit.
        detail: String,
    },
    /// A position is outside its axis, or an element would be assigned twice.
    #[non_exhaustive]
    Index {
        /// The function or macro that failed.
        operation: &'static str,
        /// The position and the axis.
        detail: String,
    },
    /// An integer was divided by zero, index arithmetic or a total of integers overflowed, or a matrix has no inverse
    /// or decomposition.
    #[non_exhaustive]
    Arithmetic {
        /// The function or macro that failed.
        operation: &'static str,
        /// What could not be computed.
        detail: String,
    },
    /// Some other argument cannot be used, such as a tensor of another type than was asked for.
    #[non_exhaustive]
    Argument {
        /// The function that failed.
        operation: &'static str,
        /// What was wrong with it.
        detail: String,
    },
    /// The host refused an allocation.
    #[non_exhaustive]
    OutOfMemory {
        /// The size that was asked for.
        bytes: usize,
    },
    /// A device is unknown, cannot be used or has no memory left; or operands are on different ones.
    #[non_exhaustive]
    Device {
        /// Which device, and what to do.
        detail: String,
        /// The tensor that [`Tensor::to`](crate::Tensor::to) could not move. See [`into_tensor`](Self::into_tensor).
        #[doc(hidden)]
        unmoved: Option<Box<dyn Any + Send + Sync>>,
    },
    /// A file could not be read or written.
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// The operating system's reason.
        source: std::io::Error,
    },
    /// A file is damaged, or does not hold what was asked for.
    #[non_exhaustive]
    Format {
        /// The file.
        path: PathBuf,
        /// What it holds instead.
        detail: String,
    },
}

impl Error {
    #[cold]
    pub(crate) fn shape(operation: &'static str, detail: impl Display) -> Self {
        let detail = detail.to_string();
        Self::Shape { operation, detail }
    }

    #[cold]
    pub(crate) fn index(operation: &'static str, detail: impl Display) -> Self {
        let detail = detail.to_string();
        Self::Index { operation, detail }
    }

    #[cold]
    pub(crate) fn argument(operation: &'static str, detail: impl Display) -> Self {
        Self::Argument { operation, detail: detail.to_string() }
    }

    #[cold]
    pub(crate) fn device(detail: impl Display) -> Self {
        Self::Device { detail: detail.to_string(), unmoved: None }
    }

    #[cold]
    pub(crate) fn arithmetic(operation: &'static str, detail: impl Display) -> Self {
        let detail = detail.to_string();
        Self::Arithmetic { operation, detail }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shape { operation, detail }
            | Self::Index { operation, detail }
            | Self::Argument { operation, detail }
            | Self::Arithmetic { operation, detail } => write!(f, "{operation}: {detail}"),
            Self::OutOfMemory { bytes } => {
                write!(f, "out of memory: cannot allocate {bytes} bytes")
            }
            Self::Device { detail, .. } => f.write_str(detail),
            Self::Io { path, source } => write!(f, "{}: {source}", path.display()),
            Self::Format { path, detail } => write!(f, "{}: {detail}", path.display()),
        }
    }
}

impl std::error::Error for Error {}

/// Turns the result of a `try_` form into its panicking form, at the caller's line.
pub(crate) trait OrPanic<T> {
    #[track_caller]
    fn or_panic(self) -> T;
}

impl<T> OrPanic<T> for Result<T, Error> {
    #[inline]
    fn or_panic(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => fail(error),
        }
    }
}

#[cold]
#[track_caller]
fn fail(error: Error) -> ! {
    panic!("{error}")
}
