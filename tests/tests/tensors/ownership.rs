//! Elements that own something, have no size, or panic halfway.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use tensor::prelude::*;

thread_local! {
    static LIVE: RefCell<HashSet<u64>> = RefCell::default();
    static MADE: Cell<u64> = const { Cell::new(0) };
    static BAD_DROPS: Cell<u64> = const { Cell::new(0) };
    /// How many more can be made before one panics.
    static FUSE: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Tracked {
    id: u64,
    panics_when_dropped: bool,
}

impl Tracked {
    fn new() -> Self {
        if FUSE.replace(FUSE.get().wrapping_sub(1)) == 0 {
            resume_unwind(Box::new(()));
        }
        let id = MADE.replace(MADE.get() + 1);
        LIVE.with_borrow_mut(|live| live.insert(id));
        Self { id, panics_when_dropped: false }
    }
}

impl Clone for Tracked {
    fn clone(&self) -> Self {
        Self::new()
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        BAD_DROPS.set(BAD_DROPS.get() + u64::from(!LIVE.with_borrow_mut(|live| live.remove(&self.id))));
        if self.panics_when_dropped {
            resume_unwind(Box::new(()));
        }
    }
}

#[track_caller]
fn assert_live(count: usize) {
    assert_eq!((LIVE.with_borrow(HashSet::len), BAD_DROPS.get()), (count, 0));
}

#[test]
fn a_panic_halfway_drops_exactly_what_was_made() {
    let x = Tensor::from_fn([50, 40, 3], |_| Tracked::new());
    let operations: [&dyn Fn(); 20] = [
        &|| drop(Tensor::from_fn(x.shape(), |_| Tracked::new())),
        &|| drop(Tensor::full(x.shape(), Tracked::new())),
        &|| drop(tensor![[Tracked::new(); 60]; 100]),
        &|| drop(x.clone()),
        &|| drop(x.t().map(Tracked::clone)),
        &|| drop(x.flip(1).to_vec()),
        &|| drop(x.permute([2, 0, 1]).to_owned()),
        &|| drop(x.swap_axes(0, 1).contiguous()),
        &|| drop(x.to_order(Order::ColumnMajor)),
        &|| drop(x.t().flatten()),
        &|| drop(concat(2, x.split(2, 3))),
        &|| drop(stack(0, x.axis_iter(1))),
        &|| drop(x.tile([2, 1])),
        &|| drop(x.roll(1, 7)),
        &|| drop(x.pad(1, Pad::Constant(Tracked::new()))),
        &|| drop(x.take(0, [1; 50])),
        &|| drop(x.t().take(0, [1; 50])),
        &|| drop(x.take_along_axis(2, tensor![[[2, 0, 0]]])),
        &|| drop(x.masked_select([true])),
        &|| x.slice(s![..25]).to_owned().assign(x.slice(s![25..;-1])),
    ];
    for operation in operations {
        for fuse in [0, 1, 7, 1023, 1024, 3001, 5999, usize::MAX] {
            FUSE.set(fuse);
            assert_eq!(catch_unwind(AssertUnwindSafe(operation)).is_ok(), fuse == usize::MAX);
            assert_live(x.len());
        }
    }
}

#[test]
fn a_panicking_drop_still_drops_the_rest() {
    let mut x = Tensor::from_fn([3, 3], |_| Tracked::new());
    x[[1, 1]].panics_when_dropped = true;
    assert!(catch_unwind(AssertUnwindSafe(|| drop(x))).is_err());
    assert_live(0);
}

#[test]
fn moves_neither_clone_nor_drop() {
    let x = Tensor::from_fn([2, 3, 4], |_| Tracked::new());
    let expected = x.t().permute([2, 1, 0]).map(|element| element.id).into_vec();
    let mut elements = x.into_t().into_permuted([2, 1, 0]).into_shape([4, 6]).into_iter();
    assert!(elements.by_ref().take(10).map(|element| element.id).eq(expected[..10].iter().copied()));
    assert_live(14);
    drop(elements);
    assert_live(0);
    assert_eq!(MADE.get(), 24);
}

#[test]
fn a_failed_constructor_drops_its_input() {
    assert!(Tensor::from_vec([3], vec![Tracked::new()]).is_err());
    assert!(tensor![Tracked::new()].into_rank::<R2>().is_err());
    assert!(catch_unwind(|| tensor![Tracked::new()].into_shape([2])).is_err());
    assert_live(0);
}

#[test]
fn elements_of_no_size() {
    thread_local!(static DROPS: Cell<usize> = const { Cell::new(0) });
    #[derive(Clone)]
    struct Unit;
    impl Drop for Unit {
        fn drop(&mut self) {
            DROPS.set(DROPS.get() + 1);
        }
    }
    let x = Tensor::from_vec([2, 3, 4], vec![Unit; 24]).unwrap();
    assert_eq!(x.flip(0).t().iter().rev().fold(0, |count, _| count + 1), 24);
    assert_eq!(x.t().to_owned().len(), 24);
    assert_eq!(x.into_t().into_vec().len(), 24);
    assert_eq!(DROPS.get(), 48);
}

#[test]
fn thread_safety_follows_the_element() {
    fn shareable<T: Send + Sync>(_: T) {}
    fn sendable<T: Send>(_: T) {}
    let mut x = tensor![1].into_dyn();
    shareable((x.view(), x.iter(), x.axis_iter(0), x.flatten()));
    shareable(x.iter_mut());
    let mut cells = tensor![Cell::new(1)];
    sendable(cells.axis_iter_mut(0));
    sendable(cells);
}
