//! Each construct of the macro language, on small inputs whose results are written out.

#![forbid(unsafe_code)]

mod comprehensions;
mod elementwise;
