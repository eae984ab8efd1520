//! The every-layout helper notices the mistakes that it is there to find.

use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

#[test]
#[should_panic(expected = "and not")]
fn a_kernel_that_is_wrong_for_one_layout() {
    every_layout(&[[4, 5]], |t, [m, n]| {
        inputs!(t, f32: x[m, n]);
        t.check(|| if x.strides()[1] < 0 { x.flip(1) } else { x.view() }.to_owned(), table([m, n], |at| x.at(at)));
    });
}

#[test]
#[should_panic(expected = "threads")]
fn a_last_bit_that_depends_on_the_threads() {
    every_layout(&[[]], |t, []| {
        let value = || if rayon::current_num_threads() > 1 { 1f32.next_up() } else { 1.0 };
        t.check(|| Tensor::scalar(value()), table([], |[]| 1.0));
    });
}
