//! Matrix products by cuBLAS.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::api::{Api, Failure, Object, output};
use super::library::bindings;
use crate::base::{DType, Device};
use crate::driver::{Gemm, Matrices, warn};

const NOT_INITIALIZED: c_int = 1;
const ALLOCATION_FAILED: c_int = 3;
const ARCHITECTURE_MISMATCH: c_int = 8;
pub(super) const NOT_SUPPORTED: c_int = 15;

const COMPUTE_32F: c_int = 68;
const COMPUTE_64F: c_int = 70;
const COMPUTE_32F_FAST_TF32: c_int = 77;
const DEFAULT_ALGORITHM: c_int = -1;
/// Without this mode, the parts of a sum may be added in a half, if the result is one.
const DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;

/// Some releases put the batch on a dimension of the grid that ends at 65,535. A round number keeps each part aligned.
const LARGEST_BATCH: i32 = 1 << 15;
/// With a workspace of ours, a graph needs none of its own.
const WORKSPACE_BYTES: usize = 32 << 20;

bindings! {
    Cublas = cublas in ["cublas"];
    fn cublasCreate_v2(handle: *mut Object);
    fn cublasSetMathMode(handle: Object, mode: c_int);
    fn cublasSetStream_v2(handle: Object, stream: Object);
    fn cublasSetWorkspace_v2(handle: Object, workspace: *mut c_void, bytes: usize);
    fn cublasGemmStridedBatchedEx(
        handle: Object, a_operation: c_int, b_operation: c_int, m: c_int, n: c_int, k: c_int, alpha: *const c_void,
        a: *mut c_void, a_type: c_int, a_leading: c_int, a_stride: i64,
        b: *mut c_void, b_type: c_int, b_leading: c_int, b_stride: i64, beta: *const c_void,
        c: *mut c_void, c_type: c_int, c_leading: c_int, c_stride: i64,
        batch: c_int, compute: c_int, algorithm: c_int,
    );
}

/// One card's cuBLAS. It is started for the first product, as that takes time and memory.
pub(super) struct Blas {
    device: Device,
    state: State,
    /// Zero until it is allocated.
    workspace: u64,
    /// The one that the handle queues on.
    stream: Object,
    /// How products of `f32` are computed.
    single: c_int,
}

enum State {
    Unstarted,
    Started(&'static Cublas, Object),
    Unusable,
}

/// The parts of a complex number, aligned as `cuDoubleComplex` is. A real scalar is its first part.
#[repr(C, align(16))]
struct Scalar<T>([T; 2]);

fn check(status: c_int) -> Result<(), Failure> {
    match status {
        0 => Ok(()),
        ALLOCATION_FAILED => Err(Failure::OutOfMemory),
        _ => Err(Failure::Blas(status)),
    }
}

/// Its `cudaDataType`.
fn type_of(dtype: DType) -> c_int {
    match dtype {
        DType::F32 => 0,
        DType::F64 => 1,
        DType::F16 => 2,
        DType::Complex32 => 4,
        DType::Complex64 => 5,
        DType::Bf16 => 14,
        _ => unreachable!("only floats are given to BLAS"),
    }
}

impl Blas {
    pub fn new(device: Device) -> Self {
        let asked = std::env::var_os("TENSOR_TF32").is_some_and(|value| value == "1");
        let single = if asked { COMPUTE_32F_FAST_TF32 } else { COMPUTE_32F };
        Self { device, state: State::Unstarted, workspace: 0, stream: ptr::null_mut(), single }
    }

    /// Starts it, unless that has been tried. Only a lack of memory is an error, after which it can be tried again.
    ///
    /// # Safety
    /// The card's context is current.
    pub unsafe fn start(&mut self, api: &Api) -> Result<(), Failure> {
        let State::Unstarted = self.state else { return Ok(()) };
        let Some(cublas) = Cublas::get() else {
            self.give_up(
                "(libcublas) was not found; install the CUDA toolkit or PyPI's `nvidia-cublas`, and put it on the \
                library path",
            );
            return Ok(());
        };
        if self.workspace == 0 {
            // SAFETY: The context is current.
            self.workspace = output(|address| unsafe { (api.cuMemAlloc_v2)(address, WORKSPACE_BYTES) })?;
        }
        let mut handle = ptr::null_mut();
        // SAFETY: The context is current, and the handle is used only once it has been made.
        let made = unsafe {
            check((cublas.cublasCreate_v2)(&raw mut handle))
                .and_then(|()| check((cublas.cublasSetMathMode)(handle, DISALLOW_REDUCED_PRECISION_REDUCTION)))
        };
        match made {
            Ok(()) => self.state = State::Started(cublas, handle),
            Err(Failure::OutOfMemory) => return Err(Failure::OutOfMemory),
            // A full card can give this status too.
            Err(Failure::Blas(NOT_INITIALIZED)) if crate::driver::pool::release(self.device) => {
                return Err(Failure::OutOfMemory);
            }
            Err(failure) => self.give_up(&format!("did not start ({failure}); it may be newer than the driver")),
        }
        Ok(())
    }

    fn give_up(&mut self, why: &str) {
        warn(format_args!("{}: products run in the library's own tiles, as cuBLAS {why}", self.device));
        self.state = State::Unusable;
    }

    /// # Safety
    /// As for `Driver::gemm`, with the context current. The stream is that context's.
    pub unsafe fn gemm(&mut self, stream: Object, gemm: &Gemm) -> Result<bool, Failure> {
        let State::Started(cublas, handle) = self.state else { return Ok(false) };
        if self.stream != stream {
            // SAFETY: Both are this context's. Setting the stream resets the workspace.
            unsafe {
                check((cublas.cublasSetStream_v2)(handle, stream))?;
                let workspace = ptr::without_provenance_mut(self.workspace as usize);
                check((cublas.cublasSetWorkspace_v2)(handle, workspace, WORKSPACE_BYTES))?;
            }
            self.stream = stream;
        }
        let Gemm { dtype, result_dtype, lens: [rows, columns, depth, batch], left, right, result, accumulate } = *gemm;
        let (singles, doubles) = ([0f32, 1.0].map(|re| Scalar([re, 0.0])), [0f64, 1.0].map(|re| Scalar([re, 0.0])));
        let is_double = matches!(dtype, DType::F64 | DType::Complex64);
        let scalar = |one: bool| -> *const c_void {
            if is_double {
                doubles[usize::from(one)].0.as_ptr().cast()
            } else {
                singles[usize::from(one)].0.as_ptr().cast()
            }
        };
        let compute = match dtype {
            DType::F32 | DType::Complex32 => self.single,
            DType::F16 | DType::Bf16 => COMPUTE_32F,
            _ => COMPUTE_64F,
        };
        for done in (0..batch).step_by(LARGEST_BATCH as usize) {
            let first = |own: Matrices, dtype: DType| -> *mut c_void {
                let offset = own.offset + done as usize * own.batch_stride as usize;
                ptr::without_provenance_mut(own.memory as usize + offset * dtype.size())
            };
            // SAFETY: The matrices lie in the card's memory, and the result's overlap nothing. cuBLAS reads the
            // scalars before it returns, and not the result unless it adds.
            let status = unsafe {
                (cublas.cublasGemmStridedBatchedEx)(
                    handle,
                    left.transposed.into(),
                    right.transposed.into(),
                    rows,
                    columns,
                    depth,
                    scalar(true),
                    first(left, dtype),
                    type_of(dtype),
                    left.leading,
                    left.batch_stride,
                    first(right, dtype),
                    type_of(dtype),
                    right.leading,
                    right.batch_stride,
                    scalar(accumulate),
                    first(result, result_dtype),
                    type_of(result_dtype),
                    result.leading,
                    result.batch_stride,
                    LARGEST_BATCH.min(batch - done),
                    compute,
                    DEFAULT_ALGORITHM,
                )
            };
            match status {
                // Such as `bf16` on a card from before it.
                NOT_SUPPORTED | ARCHITECTURE_MISMATCH if done == 0 => return Ok(false),
                _ => check(status)?,
            }
        }
        Ok(true)
    }
}
