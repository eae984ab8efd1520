//! Ufuncs, operators and other maps.

use ndarray::{Array3, Zip};
use tensor::prelude::*;

use super::Workload;
use crate::contest::Contest;

pub fn workloads() -> Vec<Workload> {
    vec![
        Workload::new("adam/16K", |contest| adam_step(contest, 1 << 14)),
        Workload::new("adam/16M", |contest| adam_step(contest, 1 << 24)),
        Workload::new("gelu/16K", |contest| activation(contest, 1 << 14)),
        Workload::new("gelu/16M", |contest| activation(contest, 1 << 24)),
        Workload::new("add/16M", |contest| addition(contest, 4096)),
        Workload::new("add/4x4", |contest| addition(contest, 4)),
        Workload::new("add/transposed", add_transposed),
        Workload::new("add/chained", chained),
        Workload::new("relu/in-place", relu_in_place),
        Workload::new("copy/planes", copy_planes),
        Workload::new("normalise-image", |contest| normalise_image(contest, None)),
        Workload::new("normalise-image/variable", |contest| normalise_image(contest, Some(255.0))),
    ]
}

ufunc! {
    fn adam(g: f32, w: &mut f32, m: &mut f32, v: &mut f32, lr: f32) {
        *m = 0.9 * *m + 0.1 * g;
        *v = 0.999 * *v + 0.001 * g * g;
        *w -= lr * *m / (v.sqrt() + 1e-8);
    }

    fn my_gelu(x: f32) -> f32 {
        0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh())
    }
}

fn adam_step(contest: &mut Contest, n: usize) {
    let g = contest.uniform::<f32, 1>([n], -1.0..1.0);
    let [w, m, v] = [-0.1..0.1, -1.0..1.0, 0.01..1.0].map(|range| contest.uniform::<f32, 1>([n], range));
    // One step changes little, and the default would not notice a wrong one.
    contest.tolerance.single = 1e-6;

    let step = |&g: &f32, w: &mut f32, m: &mut f32, v: &mut f32| {
        *m = 0.9 * *m + 0.1 * g;
        *v = 0.999 * *v + 0.001 * g * g;
        *w -= 1e-3 * *m / (v.sqrt() + 1e-8);
    };
    let arrays = || (g.ndarray(), [w.ndarray(), m.ndarray(), v.ndarray()]);
    contest.peer_into("ndarray", arrays, move |g, [w, m, v]| Zip::from(g).and(w).and(m).and(v).for_each(step));
    if contest.is_parallel() {
        contest.peer_into("ndarray parallel", arrays, move |g, [w, m, v]| {
            Zip::from(g).and(w).and(m).and(v).par_for_each(step);
        });
    }
    contest.python("adam", &[&g, &w, &m, &v]);

    let g = g.tensor();
    contest.ours_into([w.tensor(), m.tensor(), v.tensor()], move |[w, m, v]| adam(&g, w, m, v, 1e-3));
}

fn activation(contest: &mut Contest, n: usize) {
    let x = contest.uniform::<f32, 1>([n], -4.0..4.0);

    let gelu = |&x: &f32| 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh());
    contest.peer("ndarray", || x.ndarray(), move |x| x.map(gelu));
    if contest.is_parallel() {
        contest.peer("ndarray parallel", || x.ndarray(), move |x| Zip::from(x).par_map_collect(gelu));
    }
    #[cfg(feature = "peers")]
    contest.peer("candle", || x.candle(), |x| x.gelu());
    #[cfg(feature = "burn")]
    contest.peer("burn", || x.burn(), |x| burn_tensor::activation::gelu_approximate(x.clone()));
    contest.python("gelu", &[&x]);

    let x = x.tensor();
    contest.ours(move || my_gelu(&x));
}

fn addition(contest: &mut Contest, n: usize) {
    let [a, b] = [(); 2].map(|()| contest.uniform::<f32, 2>([n, n], -1.0..1.0));

    let arrays = || (a.ndarray(), b.ndarray());
    contest.peer("ndarray", arrays, |(a, b)| a + b);
    if contest.is_parallel() {
        contest.peer("ndarray parallel", arrays, |(a, b)| Zip::from(a).and(b).par_map_collect(|a, b| a + b));
    }
    #[cfg(feature = "peers")]
    {
        contest.peer("candle", || (a.candle(), b.candle()), |(a, b)| a + b);
        contest.peer("faer", || (a.faer_transposed(), b.faer_transposed()), |(a, b)| a + b);
    }
    #[cfg(feature = "burn")]
    contest.peer("burn", || (a.burn(), b.burn()), |(a, b)| a.clone() + b.clone());
    contest.python("add", &[&a, &b]);

    let (a, b) = (a.tensor(), b.tensor());
    contest.ours(move || &a + &b);
}

fn add_transposed(contest: &mut Contest) {
    let a = contest.uniform::<f32, 2>([4096, 4096], -1.0..1.0);

    contest.peer("ndarray", || a.ndarray(), |a| a + &a.t());
    if contest.is_parallel() {
        contest.peer("ndarray parallel", || a.ndarray(), |a| Zip::from(a).and(a.t()).par_map_collect(|a, b| a + b));
    }
    #[cfg(feature = "peers")]
    {
        contest.peer("candle", || a.candle(), |a| a + a.t()?);
        contest.peer("faer", || a.faer_transposed(), |a| a + a.transpose());
    }
    #[cfg(feature = "burn")]
    contest.peer("burn", || a.burn(), |a| a.clone() + a.clone().t());
    contest.python("add_transposed", &[&a]);

    let a = a.tensor();
    contest.ours(move || &a + a.t());
}

/// The second and third operators reuse the buffer that the first makes.
fn chained(contest: &mut Contest) {
    let [a, b] = [(); 2].map(|()| contest.uniform::<f32, 1>([1 << 14], -1.0..1.0));

    contest.peer("ndarray", || (a.ndarray(), b.ndarray()), |(a, b)| (a + b) * b + a);
    #[cfg(feature = "burn")]
    contest.peer("burn", || (a.burn(), b.burn()), |(a, b)| (a.clone() + b.clone()) * b.clone() + a.clone());

    let (a, b) = (a.tensor(), b.tensor());
    contest.ours(move || (&a + &b) * &b + &a);
}

/// An update that keeps some elements as they were, which a compiler may make into slow masked stores.
fn relu_in_place(contest: &mut Contest) {
    let x = contest.uniform::<f32, 1>([1 << 14], -1.0..1.0);

    contest.peer_into("ndarray", || ((), x.ndarray()), |(), x| x.mapv_inplace(|x| if x < 0.0 { 0.0 } else { x }));
    // burn reuses a buffer only if it is given the last handle, so another tensor stands in meanwhile.
    #[cfg(feature = "burn")]
    contest.peer_into(
        "burn",
        || (x.burn(), x.burn()),
        |spare, x| {
            *x = burn_tensor::activation::relu(std::mem::replace(x, spare.clone()));
        },
    );

    contest.ours_into(x.tensor(), |x| fuse!(x = if x < 0.0 { 0.0 } else { x }));
}

/// Copies a 1080p image's pixels to dense colour planes.
fn copy_planes(contest: &mut Contest) {
    let image = contest.uniform::<u8, 3>([1080, 1920, 3], 1.0..256.0);

    contest.peer(
        "ndarray",
        || image.ndarray(),
        |image| image.view().permuted_axes([2, 0, 1]).as_standard_layout().into_owned(),
    );
    #[cfg(feature = "peers")]
    contest.peer("candle", || image.candle(), |image| image.permute((2, 0, 1))?.contiguous());
    #[cfg(feature = "burn")]
    contest.peer("burn", || image.burn_int(), |image| image.clone().permute([2, 0, 1]).into_data());
    contest.python("copy_planes", &[&image]);

    let image = image.tensor();
    contest.ours(move || image.permute([2, 0, 1]).to_owned());
}

/// Crops a 1080p image to 1000×1800 and makes dense, normalised colour planes.
/// Its levels are divided by a constant, or by a `variable`, which takes a real division.
fn normalise_image(contest: &mut Contest, variable: Option<f32>) {
    let image = contest.uniform::<u8, 3>([1080, 1920, 3], 1.0..256.0);
    let [centre, spread] = [0.4..0.5, 0.2..0.3].map(|range| contest.uniform::<f32, 1>([3], range));

    let arrays = || (image.ndarray(), centre.ndarray(), spread.ndarray());
    let parallel = contest.is_parallel();
    contest.peer("ndarray", arrays, move |(image, centre, spread)| {
        let mut planes = Array3::zeros([3, 1000, 1800]);
        for (c, plane) in planes.outer_iter_mut().enumerate() {
            let (centre, spread) = (centre[c], spread[c]);
            let normalise = move |out: &mut f32, &level: &u8| *out = (f32::from(level) / 255.0 - centre) / spread;
            let pixels = Zip::from(plane).and(image.slice(ndarray::s![40..1040, 60..1860, c]));
            if parallel { pixels.par_for_each(normalise) } else { pixels.for_each(normalise) }
        }
        planes
    });
    #[cfg(feature = "peers")]
    contest.peer(
        "candle",
        || (image.candle(), centre.candle(), spread.candle()),
        |(image, centre, spread)| {
            let crop = image.narrow(0, 40, 1000)?.narrow(1, 60, 1800)?;
            let planes = (crop.permute((2, 0, 1))?.to_dtype(candle_core::DType::F32)? / 255.0)?;
            planes.broadcast_sub(&centre.reshape((3, 1, 1))?)?.broadcast_div(&spread.reshape((3, 1, 1))?)
        },
    );
    #[cfg(feature = "burn")]
    contest.peer(
        "burn",
        || (image.burn_int(), centre.burn(), spread.burn()),
        |(image, centre, spread)| {
            let planes = image.clone().narrow(0, 40, 1000).narrow(1, 60, 1800).permute([2, 0, 1]).float() / 255.0;
            ((planes - centre.clone().reshape([3, 1, 1])) / spread.clone().reshape([3, 1, 1])).into_data()
        },
    );
    contest.python("normalise_image", &[&image, &centre, &spread]);

    let (image, centre, spread) = (image.tensor(), centre.tensor(), spread.tensor());
    contest.ours(move || {
        let crop = image.slice(s![40..1040, 60..1860, ..]);
        match variable {
            None => comprehend!([c, h, w] = (crop[h, w, c] as f32 / 255.0 - centre[c]) / spread[c]),
            Some(white) => comprehend!([c, h, w] = (crop[h, w, c] as f32 / white - centre[c]) / spread[c]),
        }
    });
}
