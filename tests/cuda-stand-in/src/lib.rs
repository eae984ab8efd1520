//! A strict stand-in for libcuda, NVRTC and cuBLAS on Linux. It is one shared library, which is given all three names.
//!
//! It is made to show mistakes:
//!
//! - Nothing runs until the host waits, and new memory is poisoned, so a missing wait gives wrong values.
//! - A group's threads take turns in changing orders, so a missing barrier does too.
//! - An allocation ends at a guard page, and freed addresses are never used again.
//! - A call that breaks a rule of NVIDIA's manuals panics, which aborts the process.
//!
//! It says nothing of speed, of NVIDIA's compiler and maths functions, or of threads that really run at once.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `STAND_IN_KERNELS` | the folder for compiled kernels; it has to be set |
//! | `STAND_IN_CARDS`, `STAND_IN_MIB` | the number of cards, and the memory of each: 1 and 81,920 by default |
//! | `STAND_IN_DRIVER` | the driver's version of CUDA: 13000 by default |
//! | `STAND_IN_SPOILT` | how many captures fail at first, as if another library had waited for the card: none by default |
//! | `STAND_IN_DRY=1` | checks and counts calls, but runs no kernel or product, so sizes may be a real card's |

#![cfg(target_os = "linux")]

mod blas;
mod context;
mod counts;
mod graph;
mod group;
mod kernel;
mod launch;
mod memory;
mod nvrtc;
mod settings;
mod stream;
mod table;

/// What every entry point returns.
type Status = std::ffi::c_int;

const SUCCESS: Status = 0;
/// The driver's `CUDA_ERROR_OUT_OF_MEMORY`.
const OUT_OF_MEMORY: Status = 2;
