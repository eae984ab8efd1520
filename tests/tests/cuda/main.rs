//! The CUDA back end on the stand-in: what it asks of the driver, and what it does on machines that lack something.
//!
//! Each test runs in a process of its own, whose library path leads to the stand-in.

#![cfg(target_os = "linux")]

mod decoding;
mod disassembly;
mod libraries;
mod machine;
mod memory;
mod products;
mod training;
