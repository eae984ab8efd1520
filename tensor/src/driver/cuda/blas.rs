//! Matrix products by cuBLAS.

use std::ffi::c_void;
use std::ptr;

use cudarc::cublas::sys::{
    self, cublasComputeType_t as Compute, cublasOperation_t as Operation, cublasStatus_t as Status,
    cudaDataType as Type,
};
use cudarc::driver::sys::CUstream;

use crate::base::DType;
use crate::driver::{Gemm, Matrices};

pub(super) struct Blas {
    handle: sys::cublasHandle_t,
    /// How products of `f32` are computed.
    single: Compute,
}

/// The parts of a complex number, aligned as `cuDoubleComplex` is. A real scalar is its first part.
#[repr(C, align(16))]
struct Scalar<T>([T; 2]);

fn checked(doing: &str, status: Status) -> Result<(), String> {
    status.result().map_err(|error| format!("{doing} failed with {:?}", error.0))
}

fn type_of(dtype: DType) -> Type {
    match dtype {
        DType::F16 => Type::CUDA_R_16F,
        DType::Bf16 => Type::CUDA_R_16BF,
        DType::F32 => Type::CUDA_R_32F,
        DType::F64 => Type::CUDA_R_64F,
        DType::Complex32 => Type::CUDA_C_32F,
        DType::Complex64 => Type::CUDA_C_64F,
        _ => unreachable!("only floats are given to BLAS"),
    }
}

impl Blas {
    /// # Safety
    /// The stream's context is current.
    pub unsafe fn new(stream: CUstream) -> Result<Self, String> {
        let mut handle = ptr::null_mut();
        // SAFETY: The library is looked for before it is called, and the stream's context is current.
        unsafe {
            if !sys::is_culib_present() {
                return Err(
                    "cuBLAS (libcublas) was not found; install the CUDA toolkit or PyPI's `nvidia-cublas`, and \
                    put it on the library path"
                        .to_owned(),
                );
            }
            checked("starting cuBLAS", sys::cublasCreate_v2(&raw mut handle))
                .map_err(|why| format!("{why}; it may be newer than the driver, or the card may be full"))?;
            checked("starting cuBLAS", sys::cublasSetStream_v2(handle, stream.cast()))?;
        }
        let asked = std::env::var_os("TENSOR_TF32").is_some_and(|value| value == "1");
        Ok(Self {
            handle,
            single: if asked { Compute::CUBLAS_COMPUTE_32F_FAST_TF32 } else { Compute::CUBLAS_COMPUTE_32F },
        })
    }

    /// # Safety
    /// As for `Driver::gemm`, with the context current.
    pub unsafe fn gemm(&mut self, gemm: &Gemm) -> Result<bool, String> {
        let Gemm { dtype, lens: [rows, columns, depth, batch], left, right, result, accumulate } = *gemm;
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
            DType::F16 | DType::Bf16 => Compute::CUBLAS_COMPUTE_32F,
            _ => Compute::CUBLAS_COMPUTE_64F,
        };
        let operation =
            |factor: Matrices| if factor.transposed { Operation::CUBLAS_OP_T } else { Operation::CUBLAS_OP_N };
        let first = |own: Matrices, dtype: DType| -> *mut c_void {
            ptr::without_provenance_mut(own.memory as usize + own.offset * dtype.size())
        };
        // SAFETY: The matrices lie in the card's memory, and the result's overlap nothing. cuBLAS reads the scalars
        // before it returns, and not the result unless it adds.
        let status = unsafe {
            sys::cublasGemmStridedBatchedEx(
                self.handle,
                operation(left),
                operation(right),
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
                first(result, dtype.compute()),
                type_of(dtype.compute()),
                result.leading,
                result.batch_stride,
                batch,
                compute,
                sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        };
        match status {
            // Such as `bf16` on a card from before it.
            Status::CUBLAS_STATUS_NOT_SUPPORTED | Status::CUBLAS_STATUS_ARCH_MISMATCH => Ok(false),
            _ => checked("a product", status).map(|()| true),
        }
    }
}
