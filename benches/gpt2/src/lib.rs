//! Language models, written with the macros of `tensor`. The networks are in `llama.rs` and `gpt2.rs`, and the formats
//! of their weights in `blocks.rs`.

mod attention;
mod blocks;
mod checkpoint;
mod gpt2;
mod hub;
mod llama;
mod llama_config;
mod matrix;
mod model;
mod random;
mod sampling;
mod source;
mod vocabulary;
mod writer;

pub use gpt2::{Config, Gpt2};
pub use llama::Llama;
pub use matrix::Weights;
pub use model::{Cache, Model, Outline, load};
pub use sampling::Sampler;
pub use source::{DISTILGPT2, SMOLLM2, Source};
pub use writer::Writer;
