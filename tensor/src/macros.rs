//! The exported macros. Each passes `$crate` to a procedural macro, so that a renamed dependency works.
