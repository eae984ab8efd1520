//! The CUDA driver. It loads NVIDIA's libraries when it is first used, so a build needs no toolkit.
//!
//! cudarc panics at a call into a library that is missing, so each library is looked for first.

mod blas;
mod cache;
pub mod compiler;
#[cfg(feature = "mpi")]
pub(crate) mod nccl;
mod staging;

use std::ffi::c_void;
use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError};

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use self::blas::Blas;
use self::staging::Staging;
use super::{Dialect, Driver, Gemm, Handle, THREADS};
use crate::base::{Device, Error};

pub(crate) struct Cuda {
    name: Device,
    context: sys::CUcontext,
    stream: sys::CUstream,
    capacity: usize,
    /// Such as `sm_90`.
    architecture: String,
    staging: Mutex<Staging>,
    /// Made for the first product, as that takes time and memory.
    blas: Mutex<Option<Blas>>,
}

// SAFETY: The driver's calls are thread-safe, and each method makes the context current first.
unsafe impl Send for Cuda {}
// SAFETY: The driver's calls are thread-safe, and the staging buffers and cuBLAS are behind locks.
unsafe impl Sync for Cuda {}

/// The number of cards, or why none can be used.
pub(super) fn count() -> Result<usize, &'static str> {
    static COUNT: OnceLock<Result<usize, String>> = OnceLock::new();
    let count = COUNT.get_or_init(|| {
        // SAFETY: This only loads NVIDIA's library.
        if !unsafe { sys::is_culib_present() } {
            return Err("the CUDA driver (libcuda) was not found; install NVIDIA's driver".to_owned());
        }
        let count = result::init().and_then(|()| result::device::get_count());
        count.map(|count| count as usize).map_err(|error| {
            format!("the CUDA driver did not start ({:?}); check the card and the driver with `nvidia-smi`", error.0)
        })
    });
    count.as_ref().copied().map_err(String::as_str)
}

fn failure(name: Device, doing: &str, error: DriverError) -> Error {
    Error::device(format_args!("{name}: {doing} failed with {:?}", error.0))
}

impl Cuda {
    pub fn open(id: usize) -> Result<Self, Error> {
        let name = Device::Cuda(id);
        let count = count().map_err(|why| Error::device(format_args!("{name}: {why}")))?;
        if id >= count {
            return Err(Error::device(format_args!(
                "{name}: there is no such device; the driver has {count}, from 0 on"
            )));
        }
        let failed = |error| failure(name, "opening it", error);
        // SAFETY: The driver is loaded, and the card exists.
        let describe = || unsafe {
            let (card, mut driver) = (result::device::get(id as i32)?, 0);
            let major = result::device::get_attribute(card, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let minor = result::device::get_attribute(card, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            sys::cuDriverGetVersion(&raw mut driver).result().map(|()| (card, 10 * major + minor, driver))
        };
        let (card, capability, driver) = describe().map_err(failed)?;
        compiler::serves(capability, driver).map_err(|why| Error::device(format_args!("{name}: {why}")))?;
        // SAFETY: The driver is loaded, the card exists, and its context is current for the calls that need one.
        let open = || unsafe {
            let context = result::primary_ctx::retain(card)?;
            result::ctx::set_current(context)?;
            Ok(Self {
                name,
                context,
                stream: result::stream::create(result::stream::StreamKind::NonBlocking)?,
                capacity: result::device::total_mem(card)?,
                architecture: format!("sm_{capability}"),
                staging: Mutex::new(Staging::new()?),
                blas: Mutex::new(None),
            })
        };
        open().map_err(failed)
    }

    /// Makes some calls in this card's context.
    fn within<V>(&self, doing: &str, calls: impl FnOnce() -> Result<V, DriverError>) -> Result<V, Error> {
        // SAFETY: The context is never released.
        let entered = unsafe { result::ctx::set_current(self.context) };
        entered.and_then(|()| calls()).map_err(|error| failure(self.name, doing, error))
    }
}

impl Driver for Cuda {
    fn dialect(&self) -> Dialect {
        Dialect::Cuda
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Handle>, Error> {
        // SAFETY: Nothing reads the memory before it is written.
        self.within("allocating memory", || match unsafe { result::malloc_sync(bytes) } {
            Err(DriverError(sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
            outcome => outcome.map(Some),
        })
    }

    unsafe fn free(&self, memory: Handle) {
        // SAFETY: The memory is this card's, what was queued earlier has run, and nothing later uses it.
        _ = self.within("freeing memory", || unsafe {
            result::stream::synchronize(self.stream).and_then(|()| result::free_sync(memory))
        });
    }

    unsafe fn upload(&self, memory: Handle, source: &[u8]) -> Result<(), Error> {
        let mut staging = self.staging.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: The memory is this card's and has room, and `within` makes the context current.
        self.within("an upload", || unsafe { staging.upload(self.stream, memory, source) })
    }

    unsafe fn download(&self, memory: Handle, offset: usize, target: *mut u8, bytes: usize) -> Result<(), Error> {
        let mut staging = self.staging.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: The memory has `bytes` from `offset` on, `target` has room, and the context is current.
        self.within("a download", || unsafe { staging.download(self.stream, memory + offset as u64, target, bytes) })
    }

    unsafe fn fetch(
        &self,
        target: Handle,
        peer: &dyn Driver,
        source: Handle,
        bytes: usize,
    ) -> Option<Result<(), Error>> {
        let theirs = ptr::with_exposed_provenance_mut(peer.cuda_context()? as usize);
        // SAFETY: Both memories have `bytes`, and nothing writes `source`. The copy ends before the peer can reuse it.
        Some(self.within("a copy between cards", || unsafe {
            sys::cuMemcpyPeerAsync(target, self.context, source, theirs, bytes, self.stream).result()?;
            result::stream::synchronize(self.stream)
        }))
    }

    fn cuda_context(&self) -> Option<Handle> {
        Some(self.context.expose_provenance() as Handle)
    }

    #[cfg(feature = "mpi")]
    fn as_cuda(&self) -> Option<&Cuda> {
        Some(self)
    }

    fn build(&self, source: &str) -> Result<(Handle, bool), Error> {
        let (image, compiled) = compiler::cubin(source, &self.architecture, cache::folder().as_deref())?;
        // SAFETY: The image is a whole cubin, and the module is never unloaded.
        let function = self.within("loading a kernel", || unsafe {
            result::module::get_function(result::module::load_data(image.as_ptr().cast())?, c"run".to_owned())
        })?;
        Ok((function.expose_provenance() as Handle, compiled))
    }

    unsafe fn launch(&self, kernel: Handle, groups: usize, buffers: &[Handle], words: &[u64]) -> Result<(), Error> {
        let addresses = buffers.iter().map(ptr::from_ref).chain((!words.is_empty()).then_some(words.as_ptr()));
        let mut arguments: smallvec::SmallVec<[*mut c_void; 24]> = addresses.map(|own| own.cast_mut().cast()).collect();
        let (function, grid) = (ptr::with_exposed_provenance_mut(kernel as usize), (groups as u32, 1, 1));
        // SAFETY: The kernel and the buffers are this card's, and it stays inside them. The arguments are copied.
        self.within("a launch", || unsafe {
            result::launch_kernel(function, grid, (THREADS as u32, 1, 1), 0, self.stream, &mut arguments)
        })
    }

    fn has_gemm(&self) -> bool {
        true
    }

    unsafe fn gemm(&self, gemm: &Gemm) -> Result<bool, Error> {
        let (mut blas, failed) = (self.blas.lock().unwrap_or_else(PoisonError::into_inner), |why| {
            Error::device(format_args!("{}: {why}", self.name))
        });
        self.within("a product", || Ok(()))?;
        // SAFETY: The matrices lie in this card's memory, the result's overlap nothing, and the context is current.
        unsafe {
            let blas = match &mut *blas {
                Some(blas) => blas,
                none => none.insert(Blas::new(self.stream).map_err(failed)?),
            };
            blas.gemm(gemm).map_err(failed)
        }
    }

    fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: The stream is never destroyed.
        self.within("waiting for it", || unsafe { result::stream::synchronize(self.stream) })
    }
}
