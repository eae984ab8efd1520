//! cuBLAS's batched product, by its manual.

use std::ffi::{c_int, c_void};
use std::ptr;

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use crate::context::{self, Context};
use crate::memory::{self, Owner};
use crate::settings::SETTINGS;
use crate::table::{Handle, Table};
use crate::{SUCCESS, Status, stream};

const ALLOCATION_FAILED: Status = 3;
/// A card has to have this much left to make a handle.
const HANDLE_BYTES: usize = 8 << 20;
/// The manual sets no limit, but a grid's third dimension does, and some releases have failed beyond it.
const LARGEST_BATCH: c_int = 65_535;

const COMPUTE_32F: c_int = 68;
const COMPUTE_64F: c_int = 70;
const COMPUTE_32F_FAST_TF32: c_int = 77;

const DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;

/// Each with its stream and its mode.
static HANDLES: Table<(Context, Handle, c_int)> = Table::new("cuBLAS handle");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Type {
    F16,
    Bf16,
    F32,
    F64,
    C32,
    C64,
}

impl Type {
    fn of(code: c_int) -> Self {
        match code {
            0 => Self::F32,
            1 => Self::F64,
            2 => Self::F16,
            4 => Self::C32,
            5 => Self::C64,
            14 => Self::Bf16,
            _ => panic!("the stand-in lacks type {code}"),
        }
    }

    fn size(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    /// That of the two scalars, for factors of this type.
    fn scale(self) -> Self {
        if self.size() == 2 { Self::F32 } else { self }
    }

    /// # Safety
    /// There is a value of this type at `address`.
    unsafe fn read(self, address: usize) -> Complex64 {
        let at = ptr::with_exposed_provenance::<c_void>(address);
        // SAFETY: There is a value of this type.
        unsafe {
            match self {
                Self::F16 => at.cast::<f16>().read().to_f64().into(),
                Self::Bf16 => at.cast::<bf16>().read().to_f64().into(),
                Self::F32 => f64::from(at.cast::<f32>().read()).into(),
                Self::F64 => at.cast::<f64>().read().into(),
                Self::C32 => Complex64::new(Self::F32.read(address).re, Self::F32.read(address + 4).re),
                Self::C64 => at.cast::<Complex64>().read(),
            }
        }
    }

    /// # Safety
    /// There is room for a value of this type at `address`.
    unsafe fn write(self, address: usize, value: Complex64) {
        let at = ptr::with_exposed_provenance_mut::<c_void>(address);
        // SAFETY: There is room for a value of this type.
        unsafe {
            match self {
                Self::F16 => at.cast::<f16>().write(f16::from_f64(value.re)),
                Self::Bf16 => at.cast::<bf16>().write(bf16::from_f64(value.re)),
                Self::F32 => at.cast::<f32>().write(value.re as f32),
                Self::F64 => at.cast::<f64>().write(value.re),
                Self::C32 => at.cast::<Complex32>().write(Complex32::new(value.re as f32, value.im as f32)),
                Self::C64 => at.cast::<Complex64>().write(value),
            }
        }
    }
}

/// A batch of matrices. Its three axes are the rows, the columns and the batch.
#[derive(Clone, Copy)]
struct Matrices {
    first: usize,
    dtype: Type,
    lens: [usize; 3],
    strides: [usize; 3],
}

impl Matrices {
    fn new(first: usize, dtype: c_int, lens: [c_int; 3], operation: c_int, leading: c_int, stride: i64) -> Self {
        assert!(matches!(operation, 0 | 1), "the stand-in does not conjugate");
        assert!(lens.iter().all(|&len| len > 0) && stride >= 0, "a product has sizes {lens:?} and stride {stride}");
        assert!(leading >= lens[operation as usize], "the leading dimension {leading} is too small for {lens:?}");
        let (leading, stride) = (leading as usize, stride as usize);
        let strides = if operation == 0 { [1, leading, stride] } else { [leading, 1, stride] };
        Self { first, dtype: Type::of(dtype), lens: lens.map(|len| len as usize), strides }
    }

    fn address(&self, position: [usize; 3]) -> usize {
        self.first + self.dtype.size() * position.iter().zip(self.strides).map(|(at, own)| at * own).sum::<usize>()
    }

    fn expect_on(&self, context: Context) {
        assert!(self.first.is_multiple_of(self.dtype.size()), "a matrix is not aligned");
        let end = self.address(self.lens.map(|len| len - 1)) + self.dtype.size();
        memory::expect_inside(self.first, end - self.first, Owner::Card(context));
    }
}

/// # Safety
/// The matrices lie in live memory.
unsafe fn multiply([left, right, result]: [Matrices; 3], accumulates: bool) {
    let ([rows, columns, batch], is_complex) = (result.lens, matches!(left.dtype, Type::C32 | Type::C64));
    // SAFETY: Every position below is inside its matrices.
    let read = |own: &Matrices, position| unsafe { own.dtype.read(own.address(position)) };
    for [i, j, n] in (0..rows * columns * batch).map(|at| [at % rows, at / rows % columns, at / rows / columns]) {
        let terms = (0..left.lens[1]).map(|k| (read(&left, [i, k, n]), read(&right, [k, j, n])));
        // An infinity times an imaginary zero would be NaN.
        let sum: Complex64 = terms.map(|(x, y)| if is_complex { x * y } else { (x.re * y.re).into() }).sum();
        let value = if accumulates { sum + read(&result, [i, j, n]) } else { sum };
        // SAFETY: The position is inside the result.
        unsafe { result.dtype.write(result.address([i, j, n]), value) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn cublasCreate_v2(handle: &mut Handle) -> Status {
    crate::graph::expect_no_capture("starting cuBLAS");
    if !memory::has_room(HANDLE_BYTES) {
        return ALLOCATION_FAILED;
    }
    *handle = HANDLES.add((context::current(), 0, 0));
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetMathMode(handle: Handle, mode: c_int) -> Status {
    HANDLES.with(handle, |own| own.2 = mode);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetStream_v2(handle: Handle, stream: Handle) -> Status {
    HANDLES.with(handle, |own| own.1 = stream);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetWorkspace_v2(handle: Handle, workspace: usize, bytes: usize) -> Status {
    assert!(workspace.is_multiple_of(256), "the workspace is not aligned");
    memory::expect_inside(workspace, bytes, Owner::Card(HANDLES.with(handle, |own| own.0)));
    SUCCESS
}

/// # Safety
/// `alpha` and `beta` are the addresses of scalars of the product's scale type.
#[unsafe(no_mangle)]
unsafe extern "C" fn cublasGemmStridedBatchedEx(
    handle: Handle,
    a_operation: c_int,
    b_operation: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: usize,
    a: usize,
    a_type: c_int,
    a_leading: c_int,
    a_stride: i64,
    b: usize,
    b_type: c_int,
    b_leading: c_int,
    b_stride: i64,
    beta: usize,
    c: usize,
    c_type: c_int,
    c_leading: c_int,
    c_stride: i64,
    batch: c_int,
    compute: c_int,
    _algorithm: c_int,
) -> Status {
    let (context, stream, mode) = HANDLES.with(handle, |own| *own);
    context::expect_current(context, "cuBLAS handle");
    assert!(batch <= LARGEST_BATCH, "a batch has {batch} products");
    let all @ [left, right, result] = [
        Matrices::new(a, a_type, [m, k, batch], a_operation, a_leading, a_stride),
        Matrices::new(b, b_type, [k, n, batch], b_operation, b_leading, b_stride),
        Matrices::new(c, c_type, [m, n, batch], 0, c_leading, c_stride),
    ];
    let computes = match left.dtype {
        Type::F16 | Type::Bf16 => compute == COMPUTE_32F,
        Type::F32 | Type::C32 => matches!(compute, COMPUTE_32F | COMPUTE_32F_FAST_TF32),
        Type::F64 | Type::C64 => compute == COMPUTE_64F,
    };
    let types_agree = left.dtype == right.dtype && [left.dtype, left.dtype.scale()].contains(&result.dtype);
    assert!(computes && types_agree, "cuBLAS has no product of {:?} in {compute}", all.map(|own| own.dtype));
    // SAFETY: Both are scalars of this type.
    let [alpha, beta] = [alpha, beta].map(|address| unsafe { left.dtype.scale().read(address) });
    assert!(
        alpha == Complex64::ONE && [Complex64::ZERO, Complex64::ONE].contains(&beta),
        "the stand-in does not scale"
    );
    let rounds_once = mode == DISALLOW_REDUCED_PRECISION_REDUCTION && beta == Complex64::ZERO;
    assert!(result.dtype.size() > 2 || rounds_once, "a sum may be rounded to a half before it is complete");
    all.iter().for_each(|own| own.expect_on(context));
    stream::enqueue(stream, Some("product"), move || {
        all.iter().for_each(|own| own.expect_on(context));
        if !SETTINGS.is_dry {
            // SAFETY: They have just been found in live memory.
            unsafe { multiply(all, beta == Complex64::ONE) }
        }
    })
}
