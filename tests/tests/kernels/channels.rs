//! Short axes: pixels whose channels are parted, joined or reversed, and stacks of small planes.

use std::fmt::Debug;

use tensor::__private::{Level, eagerly};
use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

/// Rearranges images by a kernel and by a copy, and compares them with the elements that indexing gives.
fn rearrange<T: Num + Debug>(make: impl Fn(usize) -> T) {
    for (channels, width) in (2..=9).flat_map(|channels| [31, 32, 33, 63, 100].map(|width| (channels, width))) {
        let packed = Tensor::from_fn([3, width + 2, channels], |[h, w, c]| make(h * 83 + w * 9 + c));
        let planar = Tensor::from_fn([channels, 3, width + 2], |[c, h, w]| make(h * 83 + w * 9 + c));
        for whole in [packed.view(), planar.permute([1, 2, 0])] {
            let crop = whole.slice(s![.., 1..-1, ..]);
            let views = [crop.view(), crop.flip(1), crop.flip(2), crop.flip(1).flip(2), whole.view()];
            for x in views.iter().flat_map(|view| [view.view(), view.permute([2, 0, 1])]) {
                let expected = Tensor::from_fn(x.shape(), |at| x[at]);
                for level in Level::available() {
                    let case = format!("{:?} by {:?}, with {}", x.shape(), x.strides(), level.name());
                    assert!(level.force(|| x.view() + T::ZERO) == expected, "{case}");
                    assert!(level.force(|| eagerly(|| x.to_owned())) == expected, "{case}");
                }
            }
        }
    }
}

#[test]
fn pixels_of_every_size_in_every_direction() {
    rearrange(|n| n as u8);
    rearrange(|n| (n * 259) as u16);
    rearrange(|n| n as u32 * 0x0001_0203);
    rearrange(|n| n as u64 * 0x0001_0203_0405_0607);
}

#[test]
fn results_are_written_to_pixels() {
    every_layout(&[[3, 4, 70]], |t, [c, h, w]| {
        inputs!(t, u8: x[c, h, w]);
        t.check_into::<u8, _>(
            [h, w, c],
            |out| comprehend!(out[h, w, c] = x[c, h, w] for h, w, c),
            |out| *out = table([h, w, c], |[h, w, c]| x.at([c, h, w])),
        );
    });
}

/// Each operand is constant along different axes, so each layer has to stage some and keep others.
#[test]
fn layers_of_small_planes() {
    for [n, l, m, k] in [[2, 70, 3, 5], [1, 9, 4, 50], [2, 5, 3, 600], [1, 40, 6, 520]] {
        let value = |at: [usize; 4]| (at[0] * 7 + at[1] * 1000 + at[2] * 31 + at[3]) as i64;
        let whole = Tensor::from_fn([n, l + 1, m + 1, k + 1], value);
        let x = whole.slice(s![.., 1.., 1.., 1..]);
        let [a, b, c, d] =
            [[l, m], [l, k], [m, k], [1, m]].map(|lens| Tensor::from_fn(lens, |[i, j]| (i * i + j) as i64));
        let expected = Tensor::from_fn([n, l, m, k], |[s, h, i, j]| {
            x[[s, h, i, j]] * a[[h, i]] + b[[h, j]] - c[[i, k - 1 - j]] * d[[0, i]] + (h * j) as i64
        });
        let c = c.flip(1);
        let run = || {
            let mut whole = whole.clone();
            let mut y = whole.slice_mut(s![.., 1.., 1.., 1..]);
            comprehend!(y[s, h, i, j] = y[s, h, i, j] * a[h, i] + b[h, j] - c[i, j] * d[0, i] + h * j for s, h, i, j);
            y.to_owned()
        };
        assert!(run() == expected && eagerly(run) == expected, "{:?}", [n, l, m, k]);
    }
}
