use std::cell::Cell;
use std::rc::Rc;

use tensor::iter::{AxisIter, AxisIterMut, IterMut};
use tensor::prelude::*;

fn send<T: Send>() {}

fn main() {
    send::<TensorViewMut<'_, Rc<i32>, R1>>();
    send::<IterMut<'_, Rc<u8>, R1>>();
    send::<AxisIterMut<'_, Rc<u16>, R1>>();
    send::<AxisIter<'_, Cell<i32>, R1>>();
    send::<TensorCow<'_, Cell<u8>, R1>>();
}
