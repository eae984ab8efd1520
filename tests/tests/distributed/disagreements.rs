//! Ranks that make different calls, or wrong ones. The last of three is the odd one out.

use std::collections::BTreeMap;

use tensor::distributed::World;
use tensor::prelude::*;

use crate::launch::on_ranks;
use crate::{assert_refused, devices};

fn pick<V>(world: &World, usual: V, odd: V) -> V {
    if world.rank() == 2 { odd } else { usual }
}

#[test]
fn operations_and_their_arguments() {
    on_ranks(&[3], |world| {
        let (world, is_odd) = (&world, world.rank() == 2);
        let refused = |result, what: &str, usual: &str, odd: &str| {
            assert_refused(world, result, &format!("disagree on {what}: {usual} on rank 0, but {odd} on rank 2"));
        };
        let mut x = Tensor::<f32>::ones(&[6, 6][..]);
        refused(if is_odd { world.max(&mut x) } else { world.sum(&mut x) }, "the operation", "`sum`", "`max`");
        let result = if is_odd { world.barrier() } else { world.broadcast(&mut x, 0) };
        refused(result, "the operation", "`broadcast`", "`barrier`");
        let result = if is_odd { world.sum(&mut x.cast::<i32>()) } else { world.sum(&mut x) };
        refused(result, "the element type", "f32", "i32");
        let mut other = Tensor::<f32, R2>::ones(pick(world, [2, 3], [3, 2]));
        refused(world.min(&mut other), "the shape", "[2, 3]", "[3, 2]");
        refused(world.gather(0, &other).map(drop), "the shape", "[_, 3]", "[_, 2]");
        refused(world.exchange_halo(&mut other, 1, 0), "the shape", "[2, _]", "[3, _]");
        refused(world.gather(pick(world, 0, 1), &x).map(drop), "the axis", "0", "1");
        refused(world.exchange_halo(&mut x, pick(world, 0, -1), 1), "the axis", "0", "1");
        refused(world.exchange_halo(&mut x, 0, pick(world, 1, 2)), "the width", "1", "2");
        refused(world.broadcast(&mut x, pick(world, 0, 1)), "the root", "0", "1");
        assert_eq!(x, x.ones_like());
    });
}

#[test]
fn the_vars_of_a_model() {
    fn refused(world: &World, model: &mut impl Params, cause: &str) {
        assert_refused(world, world.average(model, &mut Gradients::default()), cause);
        assert_refused(world, world.broadcast(model, 0), cause);
    }

    on_ranks(&[3], |world| {
        let leaf = |len: usize| Tensor::<f32, R1>::ones(len).require_grad();
        let named = |names: &[&'static str]| BTreeMap::from_iter(names.iter().map(|&name| (name, leaf(2))));
        let differ = |usual: &[_], odd: &[_], cause| refused(&world, &mut named(pick(&world, usual, odd)), cause);
        differ(&["a", "b"], &["a", "c"], "a name: `b` on rank 0, but `c` on rank 2");
        differ(&["a", "b"], &["b"], "`a`: a `Var` of f32 and shape [2] on rank 0, but missing on rank 2");
        differ(&["a"], &["a", "b"], "`b`: missing on rank 0, but a `Var` of f32 and shape [2] on rank 2");

        let cause = "`1`: a `Var` of f32 and shape [2] on rank 0, but a `Var` of f32 and shape [3] on rank 2";
        refused(&world, &mut [leaf(2), leaf(pick(&world, 2, 3))], cause);
        let w = leaf(2);
        refused(&world, &mut [w.clone(), pick(&world, leaf(2), w.clone())], "tied to `0` on rank 2");
        refused(&world, &mut pick(&world, w.clone(), w.detach()), "that is not a leaf on rank 2");
        let cause = "but a `Var` of f64 and shape [2] on rank 2";
        if world.rank() == 2 {
            refused(&world, &mut tensor![1.0f64, 2.0].require_grad(), cause);
        } else {
            refused(&world, &mut leaf(2), cause);
        }
    });
}

#[test]
fn the_other_parts_of_a_broadcast() {
    #[derive(Params)]
    enum Mode {
        Fast,
        Skipped(#[params(skip)] ()),
    }

    on_ranks(&[3], |world| {
        let (world, own) = (&world, world.rank() as f32);
        let mut run = (tensor![own].require_grad(), own, Tensor::full(pick(world, 2, 3), own));
        let cause = "`2` has shape [3], but the root, rank 0, has shape [2]";
        assert_refused(world, world.broadcast(&mut run, 0), cause);
        assert_eq!((run.0.item(), run.1, run.2[[0]]), (own, own, own));

        let result =
            if own == 2.0 { world.broadcast(&mut tensor![1u8], 1) } else { world.broadcast(&mut tensor![own], 1) };
        assert_refused(world, result, "the value holds u8, but the root, rank 1, holds f32");
        let mut list = vec![tensor![own]; pick(world, 1, 2)];
        assert_refused(world, world.broadcast(&mut list, 0), "`1` exists, but the root, rank 0, lacks it");
        assert_refused(world, world.broadcast(&mut list, 2), "`1` is missing, but the root, rank 2, has it");
        let result = world.broadcast(&mut pick(world, Mode::Skipped(()), Mode::Fast), 0);
        assert_refused(world, result, "is the variant `Fast`, but the root, rank 0, has `Skipped`");
        assert_refused(world, world.broadcast(&mut Tensor::full(1, Some(1)), 0), "cannot be saved");
    });
}

#[test]
fn a_mistake_on_one_rank_reaches_all() {
    on_ranks(&[3], |world| {
        let refused = |result, cause: &str| {
            assert_refused(&world, result, &format!(": {}{cause}", pick(&world, "on rank 2, ", "")));
        };
        let mut x = Tensor::<f32, R2>::ones([3, 3]);
        refused(world.gather(pick(&world, 0, 2), &x).map(drop), "axis 2 is out of range for shape [3, 3]");
        refused(world.exchange_halo(&mut x, pick(&world, 0, -3), 1), "axis -3 is out of range");
        refused(world.exchange_halo(&mut x, 0, pick(&world, 1, usize::MAX)), "axis 0 of shape [3, 3] is too short");
        let mut slab = x.slice_axis_mut(0, ..pick(&world, 3, 2));
        refused(world.exchange_halo(&mut slab, 0, 1), "axis 0 of shape [2, 3] is too short for width 1");
        refused(world.broadcast(&mut x, pick(&world, 0, 3)), "root 3 is out of range for 3 ranks");

        let w = tensor![1.0, 2.0].require_grad();
        let mut gradients = w.sum().backward();
        *gradients.get_mut(&w).unwrap() = Tensor::zeros(pick(&world, 2, 1));
        refused(world.average(&w, &mut gradients), "the value has shape [2], but its gradient has shape [1]");

        let one = tensor![1u8];
        assert_refused(&world, world.gather(0, &one.broadcast_to(1usize << 60)), "out of memory");

        for device in devices(&world).split_off(1) {
            let (table, ids) = (tensor![1, 2].to(device).unwrap(), [pick(&world, 0, 7)]);
            let mut gathered = comprehend!([i] = table[ids[i]]);
            assert_refused(&world, world.sum(&mut gathered), "is out of bounds");
        }
    });
}

#[test]
fn mpi_starts_only_once() {
    on_ranks(&[1, 2], |world| {
        assert_refused(&world, World::init(), "MPI has been started already");
        drop(world);
        assert!(World::init().is_err());
    });
}
