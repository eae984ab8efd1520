//! Formulas around a matrix that is far larger than their operands: attention, kernel sums and fused losses.

mod attention;
mod costs;
mod others;

use std::sync::LazyLock;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tensor::__private::{Strategy, eagerly, finely};
use tensor::prelude::*;

static POOL: LazyLock<ThreadPool> = LazyLock::new(|| ThreadPoolBuilder::new().num_threads(3).build().unwrap());

type Plain<'a> = &'a (dyn Fn(&[Tensor<f64>]) -> Tensor<f64> + Sync);
type Recorded<'a> = &'a (dyn Fn(&[Var<f64>]) -> Var<f64> + Sync);

fn operands(shapes: &[&[usize]]) -> Vec<Tensor<f64>> {
    let mut rng = Rng::seed(3);
    shapes.iter().map(|&shape| rng.uniform(shape, -1.0..1.0)).collect()
}

/// The value, and the gradient by each operand of its sum with some weights.
fn both_passes(operands: &[Tensor<f64>], weights: &Tensor<f64>, recorded: Recorded<'_>) -> Vec<Tensor<f64>> {
    let leaves = Vec::from_iter(operands.iter().map(|own| own.clone().require_grad()));
    let value = recorded(&leaves);
    let gradients = value.backward_with(&weights.clone().to(value.device()).unwrap());
    let gradient = |leaf: &Var<f64>| gradients.get(leaf).cloned().unwrap_or_else(|| leaf.value().zeros_like());
    [value.value().clone()]
        .into_iter()
        .chain(leaves.iter().map(gradient))
        .map(|own| own.to(Device::Cpu).unwrap())
        .collect()
}

/// Checks a formula against `host`, which evaluates it as it is written: whole and in chunks, on any number of threads
/// and on each device. Each gradient is checked along a random direction.
#[track_caller]
fn check_formula(shapes: &[&[usize]], host: Plain<'_>, plain: Plain<'_>, recorded: Recorded<'_>) {
    let (operands, mut rng) = (operands(shapes), Rng::seed(4));
    let expected = host(&operands);
    let weights: Tensor<f64> = rng.uniform(expected.shape(), -1.0..1.0);
    let whole = both_passes(&operands, &weights, recorded);
    assert_close!(whole[0], expected, atol = 1e-11);
    for (n, gradient) in whole[1..].iter().enumerate() {
        let direction: Tensor<f64> = rng.uniform(gradient.shape(), -1.0..1.0);
        let moved = |step: f64| {
            let mut moved = operands.clone();
            moved[n] = &moved[n] + step * &direction;
            (host(&moved) * &weights).sum()
        };
        assert_close!((gradient * &direction).sum(), (moved(1e-6) - moved(-1e-6)) / 2e-6, atol = 1e-6, rtol = 1e-6);
    }
    assert_close!(plain(&operands), expected, atol = 1e-11);
    for strategy in [Strategy::Staged, Strategy::Direct] {
        assert_close!(strategy.force(|| finely(|| plain(&operands))), expected, atol = 1e-11);
        let run = || strategy.force(|| finely(|| both_passes(&operands, &weights, recorded)));
        let chunked = run();
        chunked.iter().zip(&whole).for_each(|(chunked, whole)| assert_close!(chunked, whole, atol = 1e-11));
        assert_eq!(POOL.install(|| eagerly(run)), chunked);
    }

    // One operand's gradient does not depend on which others need theirs.
    let last = operands.len() - 1;
    let leaves = operands
        .iter()
        .enumerate()
        .map(|(n, own)| if n == last { own.clone().require_grad() } else { own.clone().constant() });
    let leaves = Vec::from_iter(leaves);
    let gradients = finely(|| recorded(&leaves).backward_with(&weights));
    assert_close!(gradients.get(&leaves[last]).unwrap(), whole[last + 1], atol = 1e-11);
    assert_close!(no_grad(|| recorded(&leaves)).value(), expected, atol = 1e-11);

    thread_local!(static ON_DEVICES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
    let is_due = ON_DEVICES.replace(ON_DEVICES.get() + 1).is_multiple_of(tensor_tests::stride());
    for device in Device::all().into_iter().filter(|&own| own != Device::Cpu && is_due) {
        let operands = Vec::from_iter(operands.iter().map(|own| own.clone().to(device).unwrap()));
        let chunked = finely(|| both_passes(&operands, &weights, recorded));
        chunked.iter().zip(&whole).for_each(|(chunked, whole)| assert_close!(chunked, whole, atol = 1e-11));
    }
}

/// `check!(a [2, 3], b [3] => { formula })` checks a block whose value is a tensor.
macro_rules! check {
    ($($operand:ident $shape:tt),+ => { $($formula:tt)* }) => {
        crate::check_formula(
            &[$(&$shape),+],
            &|all| {
                let [$($operand),+] = all else { unreachable!() };
                comprehend!(#[host] $($formula)*).into_dyn()
            },
            &|all| {
                let [$($operand),+] = all else { unreachable!() };
                comprehend!($($formula)*).into_dyn()
            },
            &|all| {
                let [$($operand),+] = all else { unreachable!() };
                comprehend!(#[grad] $($formula)*).into_dyn()
            },
        )
    };
}
use check;
