//! A user's closure in a graph.
//!
//! It may hold `Var`s, whose graphs may hold further closures. Dropping a long chain of those would overflow the
//! stack, so the outermost drop does them all, in a loop.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Deref;

thread_local! {
    /// What is yet to be dropped. It is there while this thread is dropping a closure.
    static QUEUE: RefCell<Option<Vec<Box<dyn Any>>>> = const { RefCell::new(None) };
}

pub(super) struct Captured<F: 'static>(Option<Box<F>>);

impl<F> Captured<F> {
    pub fn new(closure: F) -> Self {
        Self(Some(Box::new(closure)))
    }
}

impl<F> Deref for Captured<F> {
    type Target = F;

    fn deref(&self) -> &F {
        self.0.as_ref().expect("only `drop` takes it")
    }
}

impl<F> Drop for Captured<F> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|closure| release(closure));
    }
}

fn release(closure: Box<dyn Any>) {
    /// Ends the loop, even if a destructor panics.
    struct Draining;

    impl Drop for Draining {
        fn drop(&mut self) {
            drop(QUEUE.take());
        }
    }

    // A thread that is ending may have no queue left, and then drops the closure at once.
    let is_outermost = QUEUE.try_with(|queue| {
        let mut queue = queue.borrow_mut();
        let is_outermost = queue.is_none();
        queue.get_or_insert_default().push(closure);
        is_outermost
    });
    if is_outermost == Ok(true) {
        let _draining = Draining;
        while let Some(next) = QUEUE.with_borrow_mut(|queue| queue.as_mut()?.pop()) {
            drop(next);
        }
    }
}
