//! Lists the steps of ranges whose lengths come from data, so that a backward pass takes no others.

use crate::base::OrPanic;
use crate::{Device, R1, Rank, Tensor, TensorRef};

/// For each step of ranges with these lengths: its range's position along each axis, and last, its own number.
pub fn steps_of<R: Rank, const N: usize>(lengths: &TensorRef<i64, R>, device: Device) -> [Tensor<i64, R1>; N] {
    let (shape, counts) =
        (lengths.axes().0, Vec::from_iter(lengths.to_vec().into_iter().map(|len| len.max(0) as usize)));
    std::array::from_fn(|axis| {
        let mut table = Tensor::<i64, R1>::zeros([counts.iter().copied().fold(0, usize::saturating_add)]);
        let (inner, mut rest) =
            (shape.iter().skip(axis + 1).product::<usize>(), table.as_mut_slice().expect("it is new"));
        for (range, &count) in counts.iter().enumerate() {
            let steps = rest.split_off_mut(..count).expect("the table has every step");
            match shape.get(axis) {
                Some(len) => steps.fill((range / inner % len) as i64),
                None => steps.iter_mut().zip(0..).for_each(|(step, n)| *step = n),
            }
        }
        table.to(device).or_panic()
    })
}
