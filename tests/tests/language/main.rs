//! Each construct of the macro language, on small inputs whose results are written out.

#![forbid(unsafe_code)]

mod bodies;
mod calls;
mod comprehensions;
mod elementwise;
mod host;
mod names;
mod operands;
mod shaped;
mod steps;
mod surroundings;
mod types;
