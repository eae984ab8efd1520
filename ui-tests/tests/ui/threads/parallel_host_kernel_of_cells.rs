use std::cell::Cell;
use std::rc::Rc;

use tensor::prelude::*;

ufunc! {
    #[host(parallel)]
    fn peek(cell: &Cell<i32>) -> i32 { cell.get() }
}

fn shared_operand(cells: &Tensor<Cell<i32>, R1>) {
    comprehend!(#[host(parallel)] [i] = cells[i].get());
}

fn unsendable_result(x: &Tensor<i32, R1>) {
    comprehend!(#[host(parallel)] [i] = Rc::new(x[i]));
}

fn shared_variable(x: &Tensor<i32, R1>, count: &Cell<i32>) {
    fuse!(#[host(parallel)] count.replace(x));
}

fn main() {}
