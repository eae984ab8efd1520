//! Writes the cases that `tests/batch.rs` includes.

fn main() {
    tensor_random_generator::write_tests();
}
