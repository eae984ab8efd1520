//! The cards, and each thread's stack of contexts. A card has only its primary context.

use std::cell::RefCell;
use std::ffi::{c_int, c_uint};

use arrayvec::ArrayVec;

use crate::settings::SETTINGS;
use crate::{SUCCESS, Status};

/// One more than its card's number.
pub type Context = usize;

const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;

thread_local! {
    /// It has no destructor, as the destructors of other thread-local values call the driver.
    static STACK: std::mem::ManuallyDrop<RefCell<ArrayVec<Context, 16>>> =
        const { std::mem::ManuallyDrop::new(RefCell::new(ArrayVec::new_const())) };
}

pub fn current() -> Context {
    STACK.with(|stack| stack.borrow().last().copied()).expect("no context is current")
}

pub fn expect_current(owner: Context, noun: &str) {
    assert_eq!(owner, current(), "the {noun} belongs to another context");
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: c_uint) -> Status {
    const NO_DEVICE: Status = 100;
    assert_eq!(flags, 0);
    if SETTINGS.cards == 0 { NO_DEVICE } else { SUCCESS }
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: Status, name: &mut *const std::ffi::c_char) -> Status {
    *name = if status == crate::OUT_OF_MEMORY { c"CUDA_ERROR_OUT_OF_MEMORY" } else { c"CUDA_ERROR_NO_DEVICE" }.as_ptr();
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: &mut c_int) -> Status {
    *version = SETTINGS.driver as c_int;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: &mut c_int) -> Status {
    *count = SETTINGS.cards as c_int;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(card: &mut c_int, number: c_int) -> Status {
    assert!((number as usize) < SETTINGS.cards, "there is no card {number}");
    *card = number;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: &mut c_int, attribute: c_int, _card: c_int) -> Status {
    *value = match attribute {
        CAPABILITY_MAJOR => 9,
        CAPABILITY_MINOR => 0,
        _ => panic!("the stand-in lacks attribute {attribute}"),
    };
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: &mut usize, _card: c_int) -> Status {
    *bytes = SETTINGS.capacity;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: &mut Context, card: c_int) -> Status {
    *context = card as usize + 1;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Context) -> Status {
    assert!((1..=SETTINGS.cards).contains(&context), "there is no context {context:#x}");
    STACK.with(|stack| stack.borrow_mut().push(context));
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: &mut Context) -> Status {
    *context = STACK.with(|stack| stack.borrow_mut().pop()).expect("no context is current");
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: &mut Context) -> Status {
    *context = STACK.with(|stack| stack.borrow().last().copied()).unwrap_or(0);
    SUCCESS
}
