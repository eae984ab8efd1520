//! The functions of NVIDIA's driver.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fmt::{self, Display};
use std::ptr;

use super::library::bindings;

/// A context, a stream, an event, a module, a function or a graph.
pub(super) type Object = *mut c_void;

pub(super) const CAPABILITY_MAJOR: c_int = 75;
pub(super) const CAPABILITY_MINOR: c_int = 76;
pub(super) const STREAM_NON_BLOCKING: c_uint = 1;
pub(super) const EVENT_DISABLE_TIMING: c_uint = 2;
pub(super) const CAPTURE_THREAD_LOCAL: c_uint = 1;
pub(super) const CAPTURE_INVALIDATED: c_int = 901;

bindings! {
    Api = driver in ["cuda", "nvcuda"];
    fn cuInit(flags: c_uint);
    fn cuGetErrorName(status: c_int, name: *mut *const c_char);
    fn cuDriverGetVersion(version: *mut c_int);
    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGet(card: *mut c_int, number: c_int);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, card: c_int);
    fn cuDeviceTotalMem_v2(bytes: *mut usize, card: c_int);
    fn cuDevicePrimaryCtxRetain(context: *mut Object, card: c_int);
    fn cuCtxPushCurrent_v2(context: Object);
    fn cuCtxPopCurrent_v2(context: *mut Object);
    fn cuStreamCreate(stream: *mut Object, flags: c_uint);
    fn cuStreamSynchronize(stream: Object);
    fn cuEventCreate(event: *mut Object, flags: c_uint);
    fn cuEventRecord(event: Object, stream: Object);
    fn cuEventSynchronize(event: Object);
    fn cuMemAlloc_v2(address: *mut u64, bytes: usize);
    fn cuMemFree_v2(address: u64);
    fn cuMemHostAlloc(address: *mut *mut u8, bytes: usize, flags: c_uint);
    fn cuMemcpyHtoDAsync_v2(target: u64, source: *const u8, bytes: usize, stream: Object);
    fn cuMemcpyDtoHAsync_v2(target: *mut u8, source: u64, bytes: usize, stream: Object);
    fn cuMemcpyDtoDAsync_v2(target: u64, source: u64, bytes: usize, stream: Object);
    fn cuMemcpyPeerAsync(target: u64, its: Object, source: u64, theirs: Object, bytes: usize, stream: Object);
    fn cuStreamBeginCapture_v2(stream: Object, mode: c_uint);
    fn cuStreamEndCapture(stream: Object, graph: *mut Object);
    fn cuGraphInstantiateWithFlags(executable: *mut Object, graph: Object, flags: u64);
    fn cuGraphLaunch(executable: Object, stream: Object);
    fn cuGraphDestroy(graph: Object);
    fn cuGraphExecDestroy(executable: Object);
    fn cuModuleLoadData(module: *mut Object, image: *const u8);
    fn cuModuleGetFunction(function: *mut Object, module: Object, name: *const c_char);
    fn cuLaunchKernel(
        function: Object, groups: c_uint, groups_y: c_uint, groups_z: c_uint,
        threads: c_uint, threads_y: c_uint, threads_z: c_uint, shared_bytes: c_uint,
        stream: Object, arguments: *mut *mut c_void, extra: *mut *mut c_void,
    );
}

/// Why a call of the driver or of cuBLAS failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Failure {
    OutOfMemory,
    Driver(c_int),
    Blas(c_int),
}

/// The outcome of a call of the driver.
pub(super) fn check(status: c_int) -> Result<(), Failure> {
    match status {
        0 => Ok(()),
        2 => Err(Failure::OutOfMemory),
        _ => Err(Failure::Driver(status)),
    }
}

/// What a call of the driver leaves in its first argument, a number or an address.
pub(super) fn output<V: Default>(call: impl FnOnce(*mut V) -> c_int) -> Result<V, Failure> {
    let mut value = V::default();
    check(call(&raw mut value)).map(|()| value)
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::OutOfMemory => {
                f.write_str("out of memory; drop some tensors, make them smaller, or free the card of other programs")
            }
            Self::Blas(status) => write!(f, "status {status} of cuBLAS"),
            Self::Driver(status) => {
                let mut name = ptr::null();
                // SAFETY: The driver gives a static C string, or leaves the pointer null.
                let name = Api::get().and_then(|api| unsafe {
                    (api.cuGetErrorName)(status, &raw mut name);
                    (!name.is_null()).then(|| CStr::from_ptr(name))
                });
                write!(f, "{} ({status})", name.unwrap_or(c"an unknown error").to_string_lossy())
            }
        }
    }
}
