//! Settings of one thread that last for a call.

use std::cell::Cell;
use std::thread::LocalKey;

/// Runs `work` with `setting` at `value`, and puts the old value back, even after a panic.
pub(crate) fn with_setting<T: Copy, V>(setting: &'static LocalKey<Cell<T>>, value: T, work: impl FnOnce() -> V) -> V {
    struct Restore<T: Copy + 'static>(&'static LocalKey<Cell<T>>, T);

    impl<T: Copy> Drop for Restore<T> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    let _restore = Restore(setting, setting.replace(value));
    work()
}
