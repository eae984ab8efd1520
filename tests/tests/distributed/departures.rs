//! One rank of three ends early. `launch` fails if the job hangs.

use std::process;

use tensor::distributed::World;
use tensor::prelude::*;
use tensor::{Error, autograd};

use crate::launch::{Job, launch, on_ranks};

/// Makes two calls that have to fail with this cause.
fn outlive(world: &World, cause: &str) {
    for result in [world.sum(&mut tensor![1.0]), world.barrier()] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

/// Checks that a job has failed, and has printed `text` this many times.
#[track_caller]
fn assert_failed(job: Option<Job>, text: &str, times: usize) {
    job.inspect(|job| assert!(!job.succeeded && job.output.matches(text).count() == times, "{}", job.output));
}

#[test]
fn a_dropped_world_is_an_error_for_the_others() {
    on_ranks(&[2, 3], |world| {
        world.barrier().unwrap();
        if world.rank() != 0 {
            outlive(&world, "rank 0 has dropped its `World`");
        }
    });
}

#[test]
fn an_early_return_ends_every_rank_with_an_error() {
    fn main(world: World) -> Result<(), Error> {
        Tensor::from_vec([1], vec![0; 1 + world.rank() % 2])?;
        loop {
            world.barrier()?;
        }
    }

    on_ranks(&[3], |world| {
        let cause = if world.rank() == 1 { "from_vec" } else { "barrier: rank 1 has dropped" };
        assert!(main(world).unwrap_err().to_string().contains(cause));
    });
}

#[test]
fn a_panic_is_an_error_for_the_others() {
    let job = launch(Some(3), |world| {
        if world.rank() == 1 {
            rayon::join(|| (), || panic!("on any thread"));
        }
        outlive(&world, "rank 1 has panicked");
        println!("saving the work");
    });
    assert_failed(job, "saving the work", 2);
}

#[test]
fn a_panic_that_never_drops_the_world_ends_the_job() {
    let job = launch(Some(3), |world| {
        let world = Box::leak(Box::new(world));
        assert!(world.rank() != 1, "the world is leaked");
        _ = world.barrier();
    });
    assert_failed(job, "the world is leaked", 1);
}

#[test]
fn a_panic_during_a_transfer_ends_the_job() {
    /// Panics at the visit that sends the `Var`, which is the root's second.
    struct Fickle(Var<f32, R1>, usize);

    impl Params for Fickle {
        fn visit(&self, name: &str, visitor: &mut impl autograd::Visitor) {
            self.0.visit(name, visitor);
        }

        fn visit_mut(&mut self, name: &str, visitor: &mut impl autograd::VisitorMut) {
            self.1 = self.1.checked_sub(1).expect("it has visits left");
            self.0.visit_mut(name, visitor);
        }
    }

    let job = launch(Some(3), |world| {
        let visits = if world.rank() == 1 { 1 } else { usize::MAX };
        _ = world.broadcast(&mut Fickle(tensor![1.0].require_grad(), visits), 1);
    });
    assert_failed(job, "broadcast: rank 1 failed during the transfer", 1);
}

#[test]
fn an_exit_ends_the_job_even_with_status_zero() {
    let job = launch(Some(3), |world| {
        if world.rank() == 1 {
            println!("exiting now");
            process::exit(0);
        }
        _ = world.barrier();
    });
    assert_failed(job, "exiting now", 1);
}

#[test]
fn an_exit_on_another_thread_ends_the_job() {
    let job = launch(Some(3), |world| {
        if world.rank() == 1 {
            std::thread::spawn(|| {
                println!("exiting now");
                process::exit(3)
            });
        }
        while world.barrier().is_ok() {}
    });
    assert_failed(job, "exiting now", 1);
}
