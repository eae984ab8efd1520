//! Optimisers. Each updates a tensor and its state in one fused pass, on the tensor's device.
//!
//! ```
//! use tensor::optim::Adam;
//! use tensor::prelude::*;
//!
//! let (mut w, mut adam) = (tensor![0.0, 0.0].require_grad(), Adam::new(0.1));
//! for _ in 0..300 {
//!     let gradients = (&w - tensor![1.0, -2.0]).square().sum().backward();
//!     adam.step(&mut w, &gradients);
//! }
//! assert_close!(w.value(), tensor![1.0, -2.0], atol = 1e-4);
//! ```
//!
//! An optimiser is [`Params`](crate::Params) too, so its settings and state are saved and loaded as a model is.

mod adam;
mod namesakes;
mod saving;
mod sgd;
mod state;
mod step;

pub use adam::Adam;
pub use sgd::Sgd;
