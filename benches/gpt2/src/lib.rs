//! GPT-2, written with the macros of `tensor`. The network is in `model.rs`.

mod checkpoint;
mod hub;
mod model;
mod random;
mod sampling;
mod source;

pub use checkpoint::Config;
pub use model::{Cache, Gpt2};
pub use sampling::Sampler;
pub use source::{DISTILGPT2, Source};
