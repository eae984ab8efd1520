//! The processes that share each batch: those that `mpirun` starts with the feature `mpi`, and otherwise this one.

use std::ops::Range;

use tensor::Error;
#[cfg(feature = "mpi")]
use tensor::distributed::World;
use tensor::prelude::*;

pub struct Ranks {
    pub own: usize,
    pub count: usize,
    #[cfg(feature = "mpi")]
    world: Option<World>,
}

impl Ranks {
    #[cfg(any(test, not(feature = "mpi")))]
    pub const ALONE: Self = Self {
        own: 0,
        count: 1,
        #[cfg(feature = "mpi")]
        world: None,
    };

    pub fn start() -> Result<Self, Error> {
        #[cfg(feature = "mpi")]
        return World::init().map(|world| Self { own: world.rank(), count: world.size(), world: Some(world) });
        #[cfg(not(feature = "mpi"))]
        Ok(Self::ALONE)
    }

    /// This process's part of a batch.
    pub fn share(&self, len: usize) -> Range<usize> {
        len * self.own / self.count..len * (self.own + 1) / self.count
    }

    /// The mean over the processes of a loss and of its gradients.
    #[cfg_attr(not(feature = "mpi"), expect(unused_variables))]
    pub fn mean(&self, loss: Var<f32, R0>, model: &impl Params) -> Result<(Tensor<f32, R0>, Gradients), Error> {
        #[cfg(feature = "mpi")]
        if let Some(world) = self.world.as_ref().filter(|_| self.count > 1) {
            let (mut gradients, mut total) = (loss.backward(), loss.into_value());
            world.average(model, &mut gradients)?;
            world.sum(&mut total)?;
            return Ok((total / self.count as f32, gradients));
        }
        let gradients = loss.backward();
        Ok((loss.into_value(), gradients))
    }
}
