//! The cases that the generator wrote. Each has a test for the CPU, and one for the other devices.

#![forbid(unsafe_code)]
// Random formulas have needless parentheses, unused variables and comparisons that cannot fail.
#![allow(warnings, clippy::all, arithmetic_overflow, unconditional_panic)]

include!(concat!(env!("OUT_DIR"), "/cases.rs"));
