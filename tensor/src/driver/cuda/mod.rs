//! The CUDA driver. It loads NVIDIA's libraries when it is first used, so a build needs no toolkit.

mod api;
mod blas;
mod cache;
pub mod compiler;
mod graph;
mod library;
#[cfg(feature = "mpi")]
pub(crate) mod nccl;
mod staging;

use std::ffi::c_void;
use std::ptr;
use std::sync::{Mutex, OnceLock, PoisonError};

use self::api::{Api, Failure, Object, check, output};
use self::blas::Blas;
use self::graph::CudaGraph;
use self::staging::Staging;
use super::capture::{Command, Executable};
use super::{Capabilities, Dialect, Driver, Gemm, Handle, THREADS, pool};
use crate::base::{Device, Error};

/// Every card has room for 4 KiB of arguments.
const ARGUMENT_WORDS: usize = 512;

pub(crate) struct Cuda {
    api: &'static Api,
    name: Device,
    context: Object,
    stream: Object,
    /// The stream that graphs are captured from. It runs nothing.
    side: Object,
    capacity: usize,
    /// Such as `sm_90`.
    architecture: String,
    staging: Mutex<Staging>,
    blas: Mutex<Blas>,
}

// SAFETY: The driver's calls are thread-safe, and each method makes the context current first.
unsafe impl Send for Cuda {}
// SAFETY: The driver's calls are thread-safe, and the staging buffers and cuBLAS are behind locks.
unsafe impl Sync for Cuda {}

/// The driver and its number of cards, or why none can be used.
fn start() -> Result<(&'static Api, usize), &'static str> {
    static STARTED: OnceLock<Result<(&Api, usize), String>> = OnceLock::new();
    let started = STARTED.get_or_init(|| {
        let api =
            Api::get().ok_or("the CUDA driver (libcuda) was not found, or is too old; install NVIDIA's driver")?;
        // SAFETY: The driver is started before it is asked.
        let count = unsafe { check((api.cuInit)(0)).and_then(|()| output(|count| (api.cuDeviceGetCount)(count))) };
        count.map(|count| (api, count as usize)).map_err(|failure| {
            format!("the CUDA driver did not start: {failure}; check the card and the driver with `nvidia-smi`")
        })
    });
    started.as_ref().copied().map_err(String::as_str)
}

/// The number of cards.
pub(super) fn count() -> usize {
    start().map_or(0, |(_, count)| count)
}

fn error(name: Device, doing: &str, failure: Failure) -> Error {
    Error::device(format_args!("{name}: {doing} failed: {failure}"))
}

/// Makes some calls in a context, and then gives the thread back the one that it had, which other code may rely on.
///
/// # Safety
/// The context is live.
unsafe fn enter<V>(api: &Api, context: Object, calls: impl FnOnce() -> Result<V, Failure>) -> Result<V, Failure> {
    // SAFETY: The context is live.
    check(unsafe { (api.cuCtxPushCurrent_v2)(context) })?;
    let outcome = calls();
    // SAFETY: This undoes the push.
    let left = output(|popped| unsafe { (api.cuCtxPopCurrent_v2)(popped) });
    outcome.and_then(|value| left.map(|_| value))
}

impl Cuda {
    pub fn open(id: usize) -> Result<Self, Error> {
        let name = Device::Cuda(id);
        let (api, count) = start().map_err(|why| Error::device(format_args!("{name}: {why}")))?;
        if id >= count {
            return Err(Error::device(format_args!(
                "{name}: there is no such device; the driver has {count}, from 0 on"
            )));
        }
        let failed = |failure| error(name, "opening it", failure);
        // SAFETY: The driver has started, and the card exists.
        let describe = || unsafe {
            let card = output(|card| (api.cuDeviceGet)(card, id as i32))?;
            let attribute = |own| output(|value| (api.cuDeviceGetAttribute)(value, own, card));
            let capability = 10 * attribute(api::CAPABILITY_MAJOR)? + attribute(api::CAPABILITY_MINOR)?;
            Ok((card, capability, output(|version| (api.cuDriverGetVersion)(version))?))
        };
        let (card, capability, driver) = describe().map_err(failed)?;
        compiler::serves(capability, driver).map_err(|why| Error::device(format_args!("{name}: {why}")))?;
        // SAFETY: The card exists, and its context, which is never released, is current for the calls that need one.
        let open = || unsafe {
            let context = output(|context| (api.cuDevicePrimaryCtxRetain)(context, card))?;
            enter(api, context, || {
                Ok(Self {
                    api,
                    name,
                    context,
                    stream: output(|stream| (api.cuStreamCreate)(stream, api::STREAM_NON_BLOCKING))?,
                    side: output(|stream| (api.cuStreamCreate)(stream, api::STREAM_NON_BLOCKING))?,
                    capacity: output(|bytes| (api.cuDeviceTotalMem_v2)(bytes, card))?,
                    architecture: format!("sm_{capability}"),
                    staging: Mutex::new(Staging::new(api)?),
                    blas: Mutex::new(Blas::new(name)),
                })
            })
        };
        open().map_err(failed)
    }

    /// Makes some calls in this card's context.
    fn within<V>(&self, doing: &str, calls: impl FnOnce() -> Result<V, Failure>) -> Result<V, Error> {
        // SAFETY: The context is never released.
        unsafe { enter(self.api, self.context, calls) }.map_err(|failure| error(self.name, doing, failure))
    }

    /// The same for calls that take memory of their own, which the pool may be holding. They do nothing if they fail.
    fn with_room<V>(&self, doing: &str, mut calls: impl FnMut() -> Result<V, Failure>) -> Result<V, Error> {
        self.within(doing, || match calls() {
            Err(Failure::OutOfMemory) if pool::release(self.name) => calls(),
            outcome => outcome,
        })
    }

    /// # Safety
    /// As for [`Driver::launch`], with the context current.
    unsafe fn launch_on(
        &self,
        stream: Object,
        kernel: Handle,
        groups: usize,
        buffers: &[Handle],
        words: &[u64],
    ) -> Result<(), Failure> {
        let addresses = buffers.iter().map(ptr::from_ref).chain((!words.is_empty()).then_some(words.as_ptr()));
        let mut arguments: smallvec::SmallVec<[*mut c_void; 24]> = addresses.map(|own| own.cast_mut().cast()).collect();
        let (function, arguments) = (ptr::with_exposed_provenance_mut(kernel as usize), arguments.as_mut_ptr());
        let [groups, threads] = [groups as u32, THREADS as u32];
        // SAFETY: The kernel and the buffers are this card's, and it stays inside them. The arguments are copied.
        check(unsafe {
            (self.api.cuLaunchKernel)(function, groups, 1, 1, threads, 1, 1, 0, stream, arguments, ptr::null_mut())
        })
    }

    fn wait(&self) -> Result<(), Failure> {
        // SAFETY: The stream is never destroyed.
        check(unsafe { (self.api.cuStreamSynchronize)(self.stream) })
    }
}

impl Driver for Cuda {
    fn capabilities(&self) -> Capabilities {
        Capabilities { dialect: Dialect::Cuda, has_blas: true, has_f64: true, argument_words: ARGUMENT_WORDS }
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn allocate(&self, bytes: usize) -> Result<Option<Handle>, Error> {
        // SAFETY: Nothing reads the memory before it is written.
        self.within("allocating memory", || match output(|own| unsafe { (self.api.cuMemAlloc_v2)(own, bytes) }) {
            Err(Failure::OutOfMemory) => Ok(None),
            outcome => outcome.map(Some),
        })
    }

    unsafe fn free(&self, memories: &[Handle]) {
        // SAFETY: The memory is this card's, what was queued earlier has run, and nothing later uses it.
        let free = |&memory: &Handle| check(unsafe { (self.api.cuMemFree_v2)(memory) });
        _ = self.within("freeing memory", || self.wait().and_then(|()| memories.iter().try_for_each(free)));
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
        let theirs = peer.as_cuda()?.context;
        Some(self.within("a copy between cards", || {
            // SAFETY: Both memories have `bytes`, and nothing writes `source`. The copy ends before the peer can reuse it.
            check(unsafe { (self.api.cuMemcpyPeerAsync)(target, self.context, source, theirs, bytes, self.stream) })?;
            self.wait()
        }))
    }

    fn as_cuda(&self) -> Option<&Cuda> {
        Some(self)
    }

    fn build(&self, source: &str) -> Result<(Handle, bool), Error> {
        let (image, compiled) = compiler::cubin(source, &self.architecture, cache::folder().as_deref())?;
        // SAFETY: The image is a whole cubin, and the module is never unloaded.
        let function = self.with_room("loading a kernel", || unsafe {
            let module = output(|module| (self.api.cuModuleLoadData)(module, image.as_ptr()))?;
            output(|function| (self.api.cuModuleGetFunction)(function, module, c"run".as_ptr()))
        })?;
        Ok((function.expose_provenance() as Handle, compiled))
    }

    unsafe fn launch(&self, kernel: Handle, groups: usize, buffers: &[Handle], words: &[u64]) -> Result<(), Error> {
        // SAFETY: The kernel and the buffers are this card's, it stays inside them, and the context is current.
        self.with_room("a launch", || unsafe { self.launch_on(self.stream, kernel, groups, buffers, words) })
    }

    unsafe fn gemm(&self, gemm: &Gemm) -> Result<bool, Error> {
        let mut blas = self.blas.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: The context is current.
        self.with_room("starting cuBLAS", || unsafe { blas.start(self.api) })?;
        // SAFETY: The matrices lie in this card's memory, the result's overlap nothing, and the context is current.
        self.within("a product", || unsafe { blas.gemm(self.stream, gemm) })
    }

    unsafe fn instantiate(&'static self, commands: Vec<Command>) -> Result<Box<dyn Executable>, Error> {
        // SAFETY: The commands are this card's.
        Ok(Box::new(unsafe { CudaGraph::new(self, &commands) }?))
    }

    fn synchronize(&self) -> Result<(), Error> {
        self.within("waiting for it", || self.wait())
    }
}
