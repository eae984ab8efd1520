//! What a step of training asks of the driver.

use tensor::optim::Adam;
use tensor::prelude::*;

use crate::machine::{CARD, Counts, Machine, counted};

#[derive(Params)]
struct Model {
    table: Var<f32, R2>,
    mix: Var<f32, R2>,
}

impl Model {
    fn new(rng: &mut Rng) -> Self {
        let [table, mix] = [[50_000, 768], [768, 768]].map(|shape| rng.normal(shape, 0.0, 0.02).require_grad());
        Self { table, mix }
    }

    /// The logarithm of each token's chance, after attention and dropout.
    fn scores(&self, x: &Var<f32, R3>, rng: &mut Rng) -> Var<f32, R3> {
        let (q, keep) = (x.matmul(&self.mix), rng.bernoulli(x.shape(), 0.9));
        let y = comprehend!(#[grad] [b, t, u] = sum(q[b, t, d] * x[b, u, d] for d)).softmax(-1).matmul(x);
        fuse!(
            #[grad]
            if keep { y } else { 0.0 }
        )
        .matmul(&self.table.t())
        .log_softmax(-1)
    }

    /// Both of its gathers can fault.
    fn loss(&self, tokens: &Tensor<i64, R2>, rng: &mut Rng) -> Var<f32, R0> {
        let x = comprehend!(#[grad] [b, t, d] = self.table[tokens[b, t], d] for t in 0..1024);
        let scores = self.scores(&x, rng);
        comprehend!(#[grad] mean(-scores[b, t, tokens[b, t + 1]] for b, t))
    }
}

#[test]
fn a_steady_step_makes_no_allocation_and_no_wait() {
    Machine::dry().run(|| {
        let mut rng = Rng::seed(0).on(CARD).unwrap();
        let (mut model, mut adam) = (Model::new(&mut rng), Adam::new(1e-3));
        let mut step = || {
            // Each batch comes from the host.
            let tokens = Tensor::<i64, R2>::zeros([32, 1025]).to(CARD).unwrap();
            let gradients = model.loss(&tokens, &mut rng).backward();
            adam.step(&mut model, &gradients);
        };
        assert!(counted(|| (0..2).for_each(|_| step())).allocations > 0);
        let counts = counted(|| (0..10).for_each(|_| step()));
        assert_eq!([counts.allocations, counts.frees, counts.waits, counts.downloads], [0; 4]);
        assert!(counts.uploads == 10 && counts.products > 0, "{counts:?}");
    });
}

#[test]
fn nothing_waits_for_a_gather_until_its_result_is_read() {
    Machine::dry().run(|| {
        let (x, ids) = (Tensor::<f32, R2>::ones_on([9, 9], CARD).unwrap(), tensor![1, 2].to(CARD).unwrap());
        let counts = counted(|| {
            let rows = x.take(0, &ids);
            let noise = Rng::seed(0).on(CARD).unwrap().normal([2, 9], 0.0f32, 1.0);
            (rows.softmax(1) + rows.log_softmax(0) + noise).matmul(&x).var_axis(1, 0).cumsum(0).median_axis(0)
        });
        assert_eq!([counts.waits, counts.downloads], [0, 0]);
    });
}

#[test]
fn a_captured_step_is_one_upload_and_one_replay() {
    Machine::dry().run(|| {
        let (mut rng, mut adam) = (Rng::seed(0).on(CARD).unwrap(), Adam::new(1e-3));
        let mut model = Model::new(&mut rng);
        let mut graph = CARD
            .capture(|| {
                let tokens = rng.integers([32, 1025], 0..50_000i64);
                let loss = model.loss(&tokens, &mut rng);
                adam.step(&mut model, &loss.backward());
            })
            .unwrap();
        let mut steps = |count| counted(|| (0..count).for_each(|_| graph.replay().unwrap()));
        steps(2);
        assert_eq!(steps(10), Counts { uploads: 10, replays: 10, ..Counts::default() });
    });
}
