//! A tensor as a file holds it, and reading it from there.

use std::alloc::Layout;
use std::io::{self, ErrorKind, Read};
use std::slice;

use super::AnyTensor;
use super::file::invalid;
use crate::layout::checked_len;
use crate::storage::RawBuffer;
use crate::{DType, Dims, Element, Order, Rank};

/// The type that a file holds `dtype` as. No format has integers of the pointer's size.
pub(super) fn portable(dtype: DType) -> DType {
    match (dtype, size_of::<usize>()) {
        (DType::Isize, 8) => DType::I64,
        (DType::Usize, 8) => DType::U64,
        (DType::Isize, 4) => DType::I32,
        (DType::Usize, 4) => DType::U32,
        _ => dtype,
    }
}

/// Reverses the byte order of each number, of which a complex element has two.
pub(super) fn swap_bytes(dtype: DType, bytes: &mut [u8]) {
    fn swap<const SIZE: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|number| number.reverse());
    }
    match if matches!(dtype, DType::Complex32 | DType::Complex64) { dtype.size() / 2 } else { dtype.size() } {
        1 => {}
        2 => swap::<2>(bytes),
        4 => swap::<4>(bytes),
        8 => swap::<8>(bytes),
        _ => swap::<16>(bytes),
    }
}

/// What the caller asked for. The default takes anything.
#[derive(Clone, Copy, Default)]
pub(super) struct Wanted {
    pub dtype: Option<DType>,
    pub rank: Option<usize>,
}

impl Wanted {
    pub fn of<T: Element, R: Rank>() -> Self {
        Self { dtype: Some(T::DTYPE), rank: R::AXES }
    }

    /// Says what is there instead, unless it is what was asked for.
    pub fn check(self, dtype: DType, shape: &[usize]) -> Result<(), String> {
        match self {
            Self { dtype: Some(wanted), .. } if portable(wanted) != dtype => {
                Err(format!("holds {dtype} of shape {shape:?}, not {wanted}"))
            }
            Self { rank: Some(wanted), .. } if wanted != shape.len() => {
                Err(format!("holds {dtype} of shape {shape:?}, which has rank {}, not {wanted}", shape.len()))
            }
            _ => Ok(()),
        }
    }
}

/// What a header claims.
pub(super) struct Stored {
    pub dtype: DType,
    pub shape: Dims,
    pub order: Order,
    pub big_endian: bool,
}

impl Stored {
    /// Row-major and little-endian, as most formats are.
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: shape.into(), order: Order::RowMajor, big_endian: false }
    }

    /// The number of bytes, unless no tensor could have this shape.
    pub fn size(&self) -> io::Result<usize> {
        Ok(checked_len("header", &self.shape, self.dtype.size()).map_err(invalid)? * self.dtype.size())
    }

    /// Reads the elements from `input`, which has `available` bytes left.
    pub fn read(self, input: &mut dyn Read, available: u64, wanted: Wanted) -> io::Result<AnyTensor> {
        let (Self { dtype, shape, .. }, size) = (&self, self.size()?);
        if size as u64 > available {
            let detail =
                format_args!("{dtype} of shape {shape:?} needs {size} bytes, but {available} follow the header");
            return Err(invalid(format_args!("is truncated: {detail}")));
        }
        wanted.check(*dtype, shape).map_err(invalid)?;
        self.fill(|bytes| input.read_exact(bytes))
    }

    /// Allocates the elements, and has `write` give them their bytes. The caller has checked the size against its file.
    pub fn fill(self, write: impl FnOnce(&mut [u8]) -> io::Result<()>) -> io::Result<AnyTensor> {
        let size = self.size()?;
        let Self { dtype, shape, order, big_endian } = self;
        // A buffer is aligned for every element type, and large ones get their zeros free from the system.
        let buffer = RawBuffer::zeroed(size, Layout::new::<u8>());
        let buffer = buffer.map_err(|error| io::Error::new(ErrorKind::OutOfMemory, error))?;
        // SAFETY: the buffer is ours, and holds this many initialised bytes.
        let bytes = unsafe { slice::from_raw_parts_mut(buffer.as_ptr(), size) };
        write(bytes)?;
        if big_endian != cfg!(target_endian = "big") {
            swap_bytes(dtype, bytes);
        }
        if dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        // SAFETY: the shape is checked and fills the buffer. Any bits are a number, and each `bool` is now 0 or 1.
        Ok(unsafe { AnyTensor::new(buffer, dtype, shape, order) })
    }
}
