//! The operators and methods of a `Var`.

mod functions;
mod joins;
mod lanes;
mod operators;
mod products;
mod reductions;
mod selections;
mod views;
