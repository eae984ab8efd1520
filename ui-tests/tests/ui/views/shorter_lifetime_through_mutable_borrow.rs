use tensor::iter::{AxisIterMut, IterMut};
use tensor::prelude::*;

fn elements<'a, 'short>(all: IterMut<'a, &'static str, R1>) -> IterMut<'a, &'short str, R1> {
    all
}

fn rows<'a, 'short>(all: AxisIterMut<'a, &'static str, R1>) -> AxisIterMut<'a, &'short str, R1> {
    all
}

fn whole<'a, 'short>(all: &'a mut TensorRef<&'static str, R1>) -> &'a mut TensorRef<&'short str, R1> {
    all
}

fn main() {}
