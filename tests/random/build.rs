//! Writes the cases that `tests/batch.rs` includes.

#[path = "../pocl.rs"]
mod pocl;

fn main() {
    pocl::configure();
    tensor_random_generator::write_tests();
}
