//! Talks to devices: memory, transfers, compilers and queues. It knows nothing of shapes or formulas.

pub(crate) mod capture;
#[cfg(feature = "cuda")]
pub mod cuda;
mod discovery;
pub(crate) mod faults;
#[cfg(feature = "opencl")]
mod opencl;
mod pool;
mod runtime;

pub use capture::Graph;
pub(crate) use pool::Memory;
pub(crate) use runtime::Runtime;
pub use runtime::Stats;

use self::capture::{Command, Executable};
use crate::base::{DType, Error};

/// The threads of a group, in every kernel.
pub(crate) const THREADS: usize = 256;

/// A driver's own name for some memory or a kernel.
pub(crate) type Handle = u64;

/// The language that a driver compiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(not(all(feature = "cuda", feature = "opencl")), allow(dead_code, reason = "each driver names its own"))]
pub(crate) enum Dialect {
    Cuda,
    OpenCl,
}

/// What the planner knows of a device.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Capabilities {
    pub dialect: Dialect,
    /// Whether [`Driver::gemm`] can be called.
    pub has_blas: bool,
    /// Without it, a kernel can only move an `f64`, negate it, and round it to a narrower float.
    pub has_f64: bool,
    /// The most words that a kernel takes as arguments, with one for each buffer.
    pub argument_words: usize,
}

/// A batch of column-major matrices. Everything is counted in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Matrices {
    pub memory: Handle,
    pub offset: usize,
    pub transposed: bool,
    /// The distance between columns, as they are stored.
    pub leading: i32,
    pub batch_stride: i64,
}

/// `result (+)= left · right`, as BLAS has it.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) struct Gemm {
    /// That of the factors. Sums are taken in its compute type.
    pub dtype: DType,
    /// One of those two.
    pub result_dtype: DType,
    /// The rows, the columns, the depth and the batch.
    pub lens: [i32; 4],
    pub left: Matrices,
    pub right: Matrices,
    pub result: Matrices,
    pub accumulate: bool,
}

/// One open device, with one queue that runs its work in order.
pub(crate) trait Driver: Send + Sync {
    fn capabilities(&self) -> Capabilities;

    /// The size of its memory.
    fn capacity(&self) -> usize;

    /// The most that one allocation can have.
    fn largest_allocation(&self) -> usize {
        self.capacity()
    }

    /// Gives `None` if there is no room.
    fn allocate(&self, bytes: usize) -> Result<Option<Handle>, Error>;

    /// # Safety
    /// The memory is this driver's, and nothing that is queued later uses it.
    unsafe fn free(&self, memories: &[Handle]);

    /// Returns once `source` is no longer needed.
    ///
    /// # Safety
    /// The memory is this driver's, and has room.
    unsafe fn upload(&self, memory: Handle, source: &[u8]) -> Result<(), Error>;

    /// Waits for the queue, and for the copy.
    ///
    /// # Safety
    /// The memory is this driver's. It has `bytes` from `offset` on, and `target` has room for them.
    unsafe fn download(&self, memory: Handle, offset: usize, target: *mut u8, bytes: usize) -> Result<(), Error>;

    /// Copies from another device of the same kind without the host, or gives `None` if it cannot.
    ///
    /// # Safety
    /// The two memories belong to their drivers, have this size, and no queued work writes `source`.
    unsafe fn fetch(
        &self,
        _target: Handle,
        _peer: &dyn Driver,
        _source: Handle,
        _bytes: usize,
    ) -> Option<Result<(), Error>> {
        None
    }

    /// The card, for a peer to [`fetch`](Self::fetch) from, and for NCCL to queue its work on.
    #[cfg(feature = "cuda")]
    fn as_cuda(&self) -> Option<&cuda::Cuda> {
        None
    }

    /// Builds the kernel `run`, and says whether that took a compilation.
    fn build(&self, source: &str) -> Result<(Handle, bool), Error>;

    /// Queues a kernel. It takes the buffers and then, unless there are none, the words as one struct.
    ///
    /// # Safety
    /// The kernel and the buffers are this driver's, and it stays inside them.
    unsafe fn launch(&self, kernel: Handle, groups: usize, buffers: &[Handle], words: &[u64]) -> Result<(), Error>;

    /// Queues a product, or gives `false` if the library is missing or has none for this case.
    ///
    /// # Safety
    /// The matrices lie in this driver's memory, and the result's overlap nothing.
    unsafe fn gemm(&self, _: &Gemm) -> Result<bool, Error> {
        unreachable!("this driver has no BLAS")
    }

    /// Makes some commands ready to be queued together, any number of times.
    ///
    /// # Safety
    /// They are this driver's, and each stays inside its memory.
    unsafe fn instantiate(&'static self, commands: Vec<Command>) -> Result<Box<dyn Executable>, Error>;

    fn synchronize(&self) -> Result<(), Error>;
}

/// Says that the program goes on in a slower way than its user will have meant.
fn warn(message: std::fmt::Arguments<'_>) {
    use std::io::Write;
    _ = writeln!(std::io::stderr(), "tensor: {message}");
}
