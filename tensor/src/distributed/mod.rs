//! Several processes that work as one, over MPI. It needs the cargo feature `mpi`; `docs/distributed.md` is the guide.
//!
//! ```no_run
//! use tensor::distributed::World;
//! use tensor::prelude::*;
//!
//! let world = World::init()?;
//! let mut count = tensor![1];
//! world.sum(&mut count)?;
//! assert_eq!(count.item(), world.size());
//! # Ok::<(), tensor::Error>(())
//! ```

mod agreement;
mod average;
mod broadcast;
mod call;
mod gather;
mod halo;
mod reduce;
mod transport;
mod world;

pub use world::World;
