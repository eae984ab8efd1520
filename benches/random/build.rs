//! Writes the cases that `src/main.rs` includes.

fn main() {
    tensor_random_generator::write_timings();
}
