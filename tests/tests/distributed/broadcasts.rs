//! Tensors, models and whole runs, from any root.

use tensor::optim::Adam;
use tensor::prelude::*;

use crate::devices;
use crate::launch::on_ranks;

#[test]
fn a_tensor_and_a_var_come_from_any_root() {
    on_ranks(&[1, 2, 3, 4], |world| {
        let of = |rank: usize| Tensor::from_fn([2, 3], |[i, j]| (100 * rank + 10 * i + j) as f32);
        for device in devices(&world) {
            for root in 0..world.size() {
                let order = [Order::RowMajor, Order::ColumnMajor][world.rank() % 2];
                let mut x = of(world.rank()).to_order(order).to(device).unwrap();
                let mut w = x.clone().require_grad();
                let gradients = w.sum().backward();
                world.broadcast(&mut x, root).and_then(|()| world.broadcast(&mut w, root)).unwrap();
                assert_eq!((x.device(), x), (device, of(root)));
                assert_eq!((w.device(), w.value()), (device, &of(root)));
                assert!(gradients.get(&w).is_some(), "it is the same leaf");
            }
        }
    });
}

#[derive(Params)]
struct Run {
    tied: [Var<f64, R1>; 2],
    adam: Adam,
    rng: Rng,
    losses: Vec<f64>,
    best: Option<Tensor<bool, R1>>,
    name: String,
}

impl Run {
    /// The run of a rank that has taken as many steps as its number.
    fn of(rank: usize) -> Self {
        let (w, adam, rng) = (tensor![1.0, rank as f64].require_grad(), Adam::new(0.1), Rng::seed(rank as u64));
        let mut run = Self { tied: [w.clone(), w], adam, rng, losses: vec![], best: None, name: "x".repeat(rank) };
        (0..rank).for_each(|_| run.step());
        run
    }

    fn step(&mut self) {
        let loss = (&self.tied[0] * self.rng.normal(2, 0.0, 1.0)).dot(&self.tied[1]);
        self.adam.step(&mut self.tied, &loss.backward());
        self.losses.push(loss.item());
        self.best = Some(tensor![loss.item() > 0.0, self.losses.len() == 1]);
    }
}

#[test]
fn a_whole_run_goes_on_as_the_roots_would() {
    on_ranks(&[3], |world| {
        for root in 0..3 {
            let (mut run, mut expected) = (Run::of(world.rank()), Run::of(root));
            world.broadcast(&mut run, root).unwrap();
            assert_eq!((&run.best, &run.name), (&expected.best, &expected.name));
            run.step();
            expected.step();
            assert_eq!((run.tied[1].value(), run.losses), (expected.tied[0].value(), expected.losses));
        }
    });
}
