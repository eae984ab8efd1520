//! The devices that tests run on.

use std::io::Write;

use tensor::Device;

/// Says that a test lacks what it needs. With `TENSOR_TEST_NO_SKIPS` set, that is a failure.
pub fn skip(why: &str) {
    assert!(std::env::var_os("TENSOR_TEST_NO_SKIPS").is_none(), "{why}");
    // The harness hides what `eprintln!` writes.
    _ = writeln!(std::io::stderr(), "SKIPPED {}: {why}", std::thread::current().name().unwrap_or("a test"));
}

/// The CPU, and then the [`devices`].
pub fn everywhere() -> Vec<Device> {
    [Device::Cpu].into_iter().chain(devices()).collect()
}

/// Every device but the CPU. If there is none, the test is skipped.
pub fn devices() -> Vec<Device> {
    let devices = Device::all().split_off(1);
    if devices.is_empty() {
        skip("there is no CUDA or OpenCL device");
    }
    devices
}

/// `TENSOR_TEST_STRIDE=n` keeps every `n`th of the many similar checks that each have a device compile a kernel.
pub fn stride() -> usize {
    std::env::var("TENSOR_TEST_STRIDE").map_or(1, |stride| stride.parse().expect("a stride"))
}
