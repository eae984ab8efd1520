//! What the process has asked for, which tests read.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;

static COUNTS: Mutex<BTreeMap<&str, u64>> = Mutex::new(BTreeMap::new());

pub fn count(event: &'static str) {
    *COUNTS.lock().unwrap().entry(event).or_default() += 1;
}

/// How often there has been an `allocation`, `free`, `wait`, `upload`, `download`, `launch`, `product` or `replay`.
/// Launches and products that a graph records or replays are not counted. A `compiler` is a thread that has compiled.
///
/// # Safety
/// `event` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn stand_in_count(event: *const c_char) -> u64 {
    // SAFETY: It is a C string.
    let event = unsafe { CStr::from_ptr(event) }.to_str().unwrap();
    COUNTS.lock().unwrap().get(event).copied().unwrap_or(0)
}
