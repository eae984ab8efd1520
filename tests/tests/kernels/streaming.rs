//! Operands too large for the cache, which are cut up and fetched in ways of their own.

use tensor::prelude::*;

/// Small integers, so that every order of summing gives the same result.
fn matrix(rng: &mut Rng, rows: usize, cols: usize) -> Tensor<f64, R2> {
    rng.integers([rows, cols], -3i32..4).cast()
}

/// Checks `c = a·b` by a random vector, which costs far less than the product.
fn assert_product(rng: &mut Rng, [a, b, c]: [TensorView<'_, f64, R2>; 3]) {
    let times = |matrix: &TensorView<'_, f64, R2>, vector: &[f64]| -> Vec<f64> {
        matrix.to_vec().chunks(vector.len()).map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
    };
    let probe = rng.integers([c.shape()[1]], 1i32..1000).cast::<f64>().into_vec();
    assert_eq!(times(&c, &probe), times(&a, &times(&b, &probe)), "{:?} by {:?}", a.strides(), b.strides());
}

#[test]
fn skinny_products_in_every_order() {
    let mut rng = Rng::seed(1);
    for [m, depth, n] in [[2, 131, 521], [13, 67, 1031], [35, 263, 257], [263, 521, 3], [1031, 67, 11], [29, 19, 259]] {
        let [a, b] = [[m, depth], [depth, n]].map(|[rows, cols]| matrix(&mut rng, rows, cols));
        for (left, right) in [Order::RowMajor, Order::ColumnMajor]
            .into_iter()
            .flat_map(|own| [(own, Order::RowMajor), (own, Order::ColumnMajor)])
        {
            let (a, b) = (a.to_order(left), b.to_order(right));
            let mut c = a.matmul(&b);
            assert_product(&mut rng, [a.view(), b.view(), c.view()]);
            comprehend!(c[i, j] += sum(a[i, k] * b[k, j] for k) for i, j);
            assert_product(&mut rng, [a.view(), b.view(), (c / 2.0).view()]);
        }
    }
}

#[test]
fn rows_from_main_memory() {
    let x = Tensor::from_fn([601, 907], |[i, j]| ((i * j) % 7) as f64);
    let rows = x.as_slice().unwrap().chunks(907);
    assert_eq!(x.sum_axis(1).into_vec(), Vec::from_iter(rows.map(|row| row.iter().sum::<f64>())));
}

#[test]
fn one_long_run() {
    for len in [1 << 19, 530_000, 524_309] {
        let mut x = matrix(&mut Rng::seed(3), 1, len).flatten().to_owned();
        x[[len - 5000]] = 9.0;
        let weighted = x.iter().enumerate().map(|(n, x)| n as f64 * x).sum::<f64>();
        assert_eq!((x.sum(), x.dot(&x)), (x.iter().sum(), x.iter().map(|x| x * x).sum()));
        assert_eq!(comprehend!(sum(n as f64 * x[n] for n)), weighted);
        assert_eq!(comprehend!(argmax(x[n] for n)), len as i64 - 5000);
    }
}

#[test]
fn long_rows_with_a_value_each() {
    let mut rng = Rng::seed(4);
    for [rows, cols] in [[3, 512], [5, 1000], [2, 20_001]] {
        let (x, shift) = (matrix(&mut rng, rows, cols), matrix(&mut rng, 1, rows));
        let expected = Tensor::from_fn([rows, cols], |[i, j]| x[[i, j]] * shift[[0, i]] - shift[[0, 0]]);
        assert_eq!(comprehend!([i, j] = x[i, j] * shift[0, i] - shift[0, 0]), expected);
        let totals = Tensor::from_fn([rows], |[i]| (0..cols).map(|j| (x[[i, j]] - shift[[0, i]]).abs()).sum::<f64>());
        assert_eq!(comprehend!([i] = sum((x[i, j] - shift[0, i]).abs() for j)), totals);
    }
}

#[test]
fn channels_keep_their_own_values_from_block_to_block() {
    let mut rng = Rng::seed(5);
    for [images, height, width, channels] in
        [[2, 3, 520, 3], [3, 2, 777, 2], [3, 1, 2100, 4], [2, 2, 513, 5], [3, 2, 600, 1]]
    {
        let whole = rng.integers([images, height, width + 1, channels], -9i32..10).cast::<f64>();
        let (x, scale) = (whole.slice(s![.., .., 1.., ..]), matrix(&mut rng, images, channels));
        let (shift, lift) = (matrix(&mut rng, 1, channels), matrix(&mut rng, 1, height));
        let expected = Tensor::from_fn([images, channels, height, width], |[n, c, h, w]| {
            x[[n, h, w, c]] * scale[[n, c]] - shift[[0, c]] + lift[[0, h]]
        });
        assert_eq!(comprehend!([n, c, h, w] = x[n, h, w, c] * scale[n, c] - shift[0, c] + lift[0, h]), expected);
    }
    // The last block has fewer rows than the others.
    for rows in 5..12 {
        let (x, shift) = (matrix(&mut rng, rows, 16_001), matrix(&mut rng, rows, 1));
        assert_eq!(&x - &shift, Tensor::from_fn([rows, 16_001], |[i, j]| x[[i, j]] - shift[[i, 0]]));
    }
}

#[test]
fn one_total_of_short_rows() {
    let x = matrix(&mut Rng::seed(2), 1100, 300);
    for (rows, cols) in [(8, 16), (9, 57), (1100, 17), (131, 256), (20, 257)] {
        let (a, b) = (x.slice(s![..rows, ..cols]), x.slice(s![..rows, 1..=cols]));
        assert_eq!(a.sum(), a.iter().sum::<f64>());
        assert_eq!(comprehend!(sum(a[i, j] * b[i, j] for i, j)), a.iter().zip(&b).map(|(a, b)| a * b).sum::<f64>());
        assert_eq!(comprehend!(sum(a[i, j].powi(2) for i, j)), a.iter().map(|a| a * a).sum::<f64>());
    }
}

#[test]
fn long_rows_of_halves_round_as_single_ones_do() {
    ufunc! {
        fn blend(x: f16, total: &mut f16, n: i8) -> (f32, f16) {
            *total += x * 0.3;
            (x * 2.0, x / 3.0 + n as f32)
        }
    }
    let x = Tensor::from_fn([(1 << 16) + 3], |[bits]| f16::from_bits(bits as u16));
    let (mut total, counts) = (x.flip(0).to_owned(), x.map(|x| (x.to_bits() % 3) as i8));
    let (double, third) = blend(&x, &mut total, &counts);
    let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    let rounded = |value: f32| f16::from_f32(value).to_f32();
    for (n, (value, old)) in x.iter().zip(x.flip(0)).map(|(x, old)| (x.to_f32(), old.to_f32())).enumerate() {
        assert!(same(double[[n]], value * 2.0), "{value}");
        assert!(same(third[[n]].to_f32(), rounded(value / 3.0 + f32::from(counts[[n]]))), "{value}");
        assert!(same(total[[n]].to_f32(), rounded(old + value * 0.3)), "{value}");
    }
}
