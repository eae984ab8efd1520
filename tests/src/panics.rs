//! Checking what a panic says, and where it says it happened.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::Once;

thread_local! {
    static LAST: RefCell<Option<(String, u32)>> = const { RefCell::new(None) };
}

/// Asserts that `misuse` panics with `message`, and blames the line that this call starts on or the next.
#[track_caller]
pub fn assert_panics<T>(misuse: impl FnOnce() -> T, message: &str) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            LAST.set(info.location().map(|place| (place.file().to_owned(), place.line())));
            report(info);
        }));
    });
    let payload = panic::catch_unwind(AssertUnwindSafe(misuse)).err().expect("it should have panicked");
    assert_eq!(payload.downcast_ref::<String>().expect("a formatted message"), message);
    let ((file, line), here) = (LAST.take().unwrap(), Location::caller());
    assert!(file == here.file() && (here.line()..here.line() + 2).contains(&line), "it blamed {file}:{line}");
}
