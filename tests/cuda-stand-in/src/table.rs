//! The objects that callers know by a handle.

use std::sync::Mutex;

/// An object's number, from 1. None is given out twice.
pub type Handle = usize;

pub struct Table<T> {
    noun: &'static str,
    objects: Mutex<Vec<Option<T>>>,
}

impl<T> Table<T> {
    pub const fn new(noun: &'static str) -> Self {
        Self { noun, objects: Mutex::new(Vec::new()) }
    }

    pub fn add(&self, object: T) -> Handle {
        let mut objects = self.objects.lock().unwrap();
        objects.push(Some(object));
        objects.len()
    }

    /// The table is locked meanwhile.
    pub fn with<V>(&self, handle: Handle, user: impl FnOnce(&mut T) -> V) -> V {
        let mut objects = self.objects.lock().unwrap();
        let object = objects.get_mut(handle.wrapping_sub(1)).and_then(Option::as_mut);
        user(object.unwrap_or_else(|| panic!("there is no {} {handle:#x}", self.noun)))
    }

    pub fn remove(&self, handle: Handle) {
        self.with(handle, |_| ());
        self.objects.lock().unwrap()[handle - 1] = None;
    }
}
