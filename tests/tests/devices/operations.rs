//! The array API on a device, with no element passing through the host.

use tensor::prelude::*;

fn block() -> Tensor<i32, R3> {
    Rng::seed(1).integers([3, 5, 70], -9..10)
}

#[test]
fn copies_and_joins() {
    let x = block();
    agree!(x => (
        x.clone(), x.t().to_order(Order::ColumnMajor), x.flip(1).reshape([15, 70]).into_owned(), x.clone().into_permuted([1, 0, 2]),
        concat(1, [x.view(), x.slice(s![.., ..;-2, ..]), x.slice(s![.., ..0, ..])]), stack(-1, [&x, &x]), x.tile([2, 1, 2]),
        x.tile([0, 1, 1]), x.roll(2, -3), x.pad(1, Pad::Constant(7)), x.pad(2, Pad::Reflect), x.full_like(4), x.zeros_like(),
    ));
    agree!(x => {
        let mut y = x.cast::<Complex<f64>>();
        y.slice_mut(s![1.., ..;2, ..]).assign(x.index_axis(0, 0).index_axis(0, 1).cast());
        y.slice_mut(s![0, .., 1..3]).assign([Complex::I, Complex::ONE]);
        y.index_axis_mut(2, -1).fill(Complex::new(f64::NAN, -0.0));
        y.masked_fill(fuse!(x > 5), Complex::ZERO);
        y
    });
}

#[test]
fn selections() {
    let (x, picks) = (block(), tensor![[-1i8, 0], [2, 2]]);
    agree!(x, picks => (
        x.take(1, &picks), x.flip(2).take(-1, [69usize, 0]), x.take(0, Vec::<i64>::new()), x.cast::<f16>().take(0, [1]),
        x.take_along_axis(2, x.argmax_axes([2])), x.slice(s![..1, .., ..]).take_along_axis(1, picks.reshape([4, 1, 1])),
        x.masked_select(fuse!(x > 6)), x.masked_select([false; 70]), x.t().nonzero(), x.slice(s![..0, .., ..]).nonzero(),
    ));
}

#[test]
fn scans_and_sorting() {
    let (x, long) = (block(), Rng::seed(2).integers([2, 1100], 0..3u8));
    let odd = tensor![f32::NAN, 0.0, -0.0, f32::INFINITY, -1.5, 2.0, -f32::NAN, f32::NEG_INFINITY, 2.0];
    let wide = tensor![i128::MAX, -1, 1 << 70, i128::MIN, 5, -(1 << 70), 1 << 70 | 1];
    agree!(x, long => (x.cumsum(0), x.t().cumsum(1), long.cumsum(1), long.t().cumsum(0), x.slice(s![.., .., ..0]).cumsum(2)));
    agree!(x, long, odd, wide => (
        x.sort(1), x.argsort(2), x.top_k(-1, 3), long.argsort(1), odd.argsort(0), odd.top_k(0, 5).1, wide.sort(0),
        x.slice(s![.., ..0, ..]).sort(1), odd.cast::<f16>().argsort(0), fuse!(x > 0).top_k(1, 5).1,
    ));
}

#[test]
fn reductions_and_products() {
    let (x, y) = (block(), block().cast::<f64>());
    agree!(x, y => (
        x.sum_axes([0, 2]), x.t().max_axis(1), x.argmin_axes([1, 2]), x.all_axis(0), y.mean_axis(2), y.std_axis(2, 1),
        y.log_softmax(-1), x.matmul(&x.t()), x.index_axis(0, 0).matmul(&x.slice(s![1, 2, ..;-1])),
    ));
    agree!(x => {
        let (halves, mut sums) = (x.cast::<bf16>(), Tensor::<bf16, R3>::ones_on([3, 5, 5], x.device()).unwrap());
        sums.add_matmul(2.0, &halves, &halves.t());
        let (row, mut squares) = (x.slice(s![0, 0, ..]), x.slice(s![.., .., ..5]).to_owned());
        x.matmul_into(&x.t(), &mut squares.view_mut().into_t());
        (sums, squares * row.dot(&row))
    });
}

ufunc! {
    #[reduce(identity = 0)]
    fn either(a: i32, b: i32) -> i32 { a | b }
}

#[test]
fn the_forms_of_a_ufunc() {
    let x = block();
    agree!(x => (either::reduce(&x, 1), either::scan(&x, 2), either::outer(x.slice(s![0, 0, ..]), x.slice(s![.., 1, 2]))));
}

#[test]
fn random_streams_are_the_cpus() {
    let anchor = tensor![0];
    agree!(anchor => {
        let mut rng = Rng::seed(7).on(anchor.device()).unwrap();
        (rng.uniform([3, 50], 0.0f32..1.0), rng.integers([99], -5..1000), rng.permutation(40), rng.normal([9], 5.0f32, 1.0))
    });
}

#[test]
fn slices_travel_with_their_kernel() {
    for device in tensor_tests::devices() {
        let (bins, weights, mut totals) = (tensor![2, 0, 2].to(device).unwrap(), vec![1, 10, 100, 1000], [5; 3]);
        let (front, back) = (&weights[..3], &weights[1..]);
        comprehend!(totals[bins[i]] += front[i] + back[i] for i);
        assert_eq!(totals, [115, 5, 1116]);
        assert_eq!(
            comprehend!(
                #[on(device)]
                [i] = weights[i]
            )
            .device(),
            device
        );
    }
}

#[test]
fn scatters_of_every_width() {
    let (bins, x) = (Rng::seed(3).integers([600], 0..5i64), Rng::seed(4).integers([600], -3..4i8));
    agree!(bins, x => {
        let device = x.device();
        let (mut bytes, mut any) = (Tensor::<i8, R1>::zeros_on([5], device).unwrap(), Tensor::<bool, R1>::zeros_on([7], device).unwrap());
        let (mut turns, mut wide) = (Tensor::<Complex<f64>, R1>::ones_on([5], device).unwrap(), Tensor::<i128, R1>::ones_on([5], device).unwrap());
        let mut halves = Tensor::<f16, R1>::zeros_on([5], device).unwrap();
        comprehend! {
            bytes[bins[i]] min= x[i] for i;
            any[bins[i] + 1] max= x[i] > 2 for i;
            turns[bins[i]] += Complex::new(x[i] as f64, 1.0) for i;
            turns[bins[i]] *= Complex::new(0.0, 1.0) for i;
            wide[bins[i]] += (x[i] as i128) << 70 for i;
            halves[bins[i]] += 100.0 + x[i] as f32 for i;
        };
        (bytes, any, turns, wide, halves)
    });
}

#[test]
fn long_sums_and_many_rows() {
    for device in tensor_tests::devices() {
        let one = Tensor::<f32, R2>::ones_on([1, 2], device).unwrap();
        assert_eq!(one.broadcast_to([20_000_000, 2]).mean_axis(0), tensor![1.0, 1.0]);
        assert_eq!(Tensor::<f16, R1>::ones_on([4096], device).unwrap().sum(), f16::from_f32(4096.0));
        let rows = comprehend!(#[on(device)] [i, j] = i + j for i in 0..70_000, j in 0..2);
        assert_eq!(rows.sum_axis(1), Tensor::arange(1, 140_001, 2));
    }
}

#[test]
fn offsets_past_32_bits() {
    let x = tensor![3, 1, 4, 1, 5];
    agree!(x => {
        let far = 1i64 << 40;
        (comprehend!([i] = x[wrap(i * far + 1)] for i in 0..7), comprehend!(#[on(x.device())] [i] = i * 2 for i in far..far + 300))
    });
}

#[test]
#[ignore = "it needs 2 GiB on each device, and is slow on a CPU"]
fn more_than_two_billion_outputs() {
    for device in tensor_tests::devices() {
        let (column, row) = (
            Tensor::<u8, R2>::ones_on([(1 << 16) + 1, 1], device).unwrap(),
            Tensor::<u8, R1>::full_on([1 << 15], 2, device).unwrap(),
        );
        let all = &column + &row;
        assert_eq!((all.slice(s![-1, -1]).item(), all.sum()), (3, 3 * all.len() as u64));
    }
}

#[test]
fn lowerings() {
    for device in tensor_tests::devices() {
        let (x, n) = (
            Tensor::<f32, R2>::ones_on([130, 130], device).unwrap(),
            Tensor::<i32, R2>::ones_on([9, 9], device).unwrap(),
        );
        let product = if matches!(device, Device::Cuda(_)) { "gemm" } else { "tile" };
        assert_eq!(explain!([i, j] = sum(x[i, k] * x[k, j] for k)).kernels(), [product]);
        assert_eq!(explain!([i, j] = min(n[i, k] + n[k, j] for k)).kernels(), ["tile"]);
        let softmax = explain! {
            let top[n] = max(x[n, d] for d);
            let total[n] = sum((x[n, d] - top[n]).exp() for d);
            [n, d] = (x[n, d] - top[n]).exp() / total[n]
        };
        assert_eq!(softmax.kernels(), ["rows"]);
        assert!(softmax.to_string().contains("KERNEL void run("));
        assert_eq!(softmax.to_string().matches("LOCAL ALIGNED").count(), 1, "reductions share their local memory");
    }
}
