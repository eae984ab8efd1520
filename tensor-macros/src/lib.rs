//! The procedural macros of `tensor`. Use them through that crate, which passes them its own path.
