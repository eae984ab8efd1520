use tensor::Error;
use tensor::prelude::*;

use crate::counting;
use tensor_tests::assert_panics;

#[test]
fn constant_tensors() {
    assert_eq!(Tensor::<f32, R2>::zeros([2, 3]).to_vec(), [0.0; 6]);
    assert_eq!(Tensor::<f16, R1>::ones(2).to_vec(), [f16::ONE; 2]);
    assert_eq!(Tensor::full(vec![1, 2], "a".to_owned()).to_vec(), ["a", "a"]);
    assert_eq!(Tensor::<bool, R2>::eye(2), tensor![[true, false], [false, true]]);
    assert_eq!(Tensor::scalar(7).item(), 7);
    assert_eq!(Tensor::full_on([2], 3u8, Device::Cpu).unwrap(), tensor![3, 3]);
    assert_eq!(Tensor::<u8, _>::ones_on([2], Device::Cpu).unwrap(), tensor![1, 1]);

    let x = counting([2, 1]);
    assert_eq!(Tensor::zeros_like(&x.t()), tensor![[0, 0]]);
    assert_eq!(x.ones_like(), tensor![[1], [1]]);
    assert_eq!(Tensor::full_like(&x, 5), x.full_like(5));
}

#[test]
fn buffers_of_one_size_start_far_apart_in_their_pages() {
    let tensors: [_; 8] = std::array::from_fn(|_| Tensor::<f32, R1>::zeros(1 << 14));
    let mut starts = tensors.each_ref().map(|x| x.as_ptr().addr() % 4096);
    starts.sort();
    assert!(starts.is_sorted_by(|a, b| a + 256 <= *b), "{starts:?}");
}

#[test]
fn own_buffers_are_aligned() {
    for len in [0, 1, 17, 20_000, 5 << 20] {
        let x = Tensor::<u8, R1>::zeros(len);
        assert_eq!((x.as_ptr().addr() % 64, x.clone().as_ptr().addr() % 64), (0, 0));
    }
    #[derive(Clone)]
    #[repr(align(256))]
    struct Wide;
    assert_eq!(Tensor::full([3], (Wide, 1u8)).as_ptr().addr() % 256, 0);
    #[derive(Clone)]
    #[repr(align(2048))]
    struct Wider;
    assert!((0..4).all(|_| Tensor::full([20], (Wider, 1u8)).as_ptr().addr().is_multiple_of(2048)));
    assert!(size_of::<Tensor<f32, R2>>() <= 64);
}

#[test]
fn sizes_are_checked() {
    let error = Tensor::<f32, R2>::try_zeros([1 << 32, 1 << 32]).unwrap_err();
    assert_eq!(error.to_string(), "zeros: shape [4294967296, 4294967296] is too large: its size overflows");
    assert!(Tensor::from_vec([1 << 32, 1 << 32], Vec::<u8>::new()).is_err());
    assert!(Tensor::<u8, R3>::try_zeros([0, 1 << 40, 1 << 40]).is_err());
    assert!(matches!(Tensor::<u8, R1>::try_zeros(1 << 62), Err(Error::OutOfMemory { .. })));
    assert!(Tensor::<u8>::try_zeros(vec![1; 64]).is_ok());
    assert!(Tensor::<u8>::try_zeros(vec![1; 65]).is_err());

    let error = Tensor::from_vec([10], vec![1.0]).unwrap_err();
    assert_eq!(error.to_string(), "from_vec: shape [10] has 10 elements, but the data has 1");
    let message = "full: shape [4611686018427387904] is too large: its size overflows";
    assert_panics(|| Tensor::full([1 << 62], 0u32), message);
}

#[test]
fn a_vec_goes_in_and_out_without_a_copy() {
    let data = vec![1, 2, 3, 4, 5, 6];
    let address = data.as_ptr();
    let back = Tensor::from_vec([2, 3], data).unwrap().into_shape([3, 2]).into_dyn().into_vec();
    assert_eq!(back.as_ptr(), address);
    assert_eq!(Tensor::from_vec([2, 3], back).unwrap().into_t().into_vec(), [1, 4, 2, 5, 3, 6]);
}

#[test]
fn integer_ranges_are_exact() {
    assert_eq!(Tensor::arange(0, 7, 3), tensor![0, 3, 6]);
    assert_eq!(Tensor::arange(3, 0, 1).shape(), [0]);
    assert_eq!(Tensor::arange(i8::MAX, i8::MIN, i8::MIN), tensor![127, -1]);
    assert_eq!(Tensor::arange(u64::MAX - 2, u64::MAX, 1), tensor![u64::MAX - 2, u64::MAX - 1]);
    assert_eq!(Tensor::arange(i128::MIN, i128::MAX, i128::MAX), tensor![i128::MIN, -1, i128::MAX - 1]);
    assert_panics(|| Tensor::arange(0, 1, 0), "arange: cannot count from 0 to 1 in steps of 0");
}

#[test]
fn float_ranges_keep_their_ends() {
    assert_eq!(Tensor::arange(0.0f32, 0.3, 0.1).len(), 3);
    assert_eq!(Tensor::arange(1.0, 0.0, -0.5), tensor![1.0, 0.5]);
    assert_eq!(Tensor::arange(0.0f32, 1e6, 0.5)[1_999_999], 999_999.5);
    assert_panics(|| Tensor::arange(0.0, f64::NAN, 1.0), "arange: cannot count from 0 to NaN in steps of 1");

    assert_eq!(Tensor::linspace(0.1, 0.7, 50)[49], 0.7);
    assert_eq!(Tensor::linspace(2.0, 3.0, 1), tensor![2.0]);
    assert_eq!(Tensor::linspace(2.0, 3.0, 0).shape(), [0]);
    assert_eq!(Tensor::linspace(f64::MIN, f64::MAX, 3), tensor![f64::MIN, 0.0, f64::MAX]);
    assert_eq!(Tensor::linspace(-3, 0, 3), tensor![-3, -2, 0]);
}

#[test]
fn a_value_within_rounding_of_the_stop_is_left_out() {
    for (count, divisor) in (1..200).flat_map(|count| [10.0, 100.0, 7.0, -1000.0].map(|divisor| (count, divisor))) {
        for start in [0.0, 3.0, 17.0] {
            let [start, stop, step] = [start / divisor, (start + count as f64) / divisor, 1.0 / divisor];
            assert_eq!(Tensor::arange(start, stop, step).len(), count, "{start} to {stop}");
            assert_eq!(Tensor::arange(start as f32, stop as f32, step as f32).len(), count, "{start} to {stop}");
            assert_eq!(Tensor::arange(start as f32, (stop + step / 50.0) as f32, step as f32).len(), count + 1);
        }
    }
    assert_eq!(Tensor::arange(1e7f32, 1e7 + 9.0, 4.0).len(), 3);
    assert_eq!(Tensor::arange(-1e308, 1e308, 5e307).len(), 4);
    assert_eq!(Tensor::arange(-3e38f32, 3e38, 1e38).len(), 6);
}

#[test]
fn steps_that_the_type_cannot_tell_apart() {
    let half = bf16::from_f32;
    assert_eq!(Tensor::arange(half(0.0), half(256.0), half(1.0))[255], half(255.0));
    let message = "arange: bf16 cannot tell steps of 1 apart near 1984; use a wider type";
    assert_panics(|| Tensor::arange(half(0.0), half(2048.0), half(1.0)), message);
    let message = "arange: f32 cannot tell steps of 1 apart near 1000000000000000; use a wider type";
    assert_panics(|| Tensor::arange(0.0f32, 1e15, 1.0), message);
}

#[test]
fn nested_rows() {
    let x = Tensor::from_nested(vec![vec![[1, 2]], vec![[3, 4]]]).unwrap();
    let [a, b, c] = x.shape();
    assert_eq!((a, b, c, x.to_vec()), (2, 1, 2, vec![1, 2, 3, 4]));
    assert_eq!(Tensor::from_nested([["a"], ["b"]]).unwrap(), tensor![["a"], ["b"]]);
    assert_eq!(Tensor::from_nested(Vec::<[f32; 3]>::new()).unwrap().shape(), [0, 3]);

    let error = Tensor::from_nested(vec![vec![1, 2], vec![3], vec![4, 5, 6]]).unwrap_err();
    assert_eq!(error.to_string(), "from_nested: row [1] has length 1, but the first has 2");
    let error = Tensor::from_nested(vec![vec![vec![], vec![]], vec![vec![1], vec![]]]).unwrap_err();
    assert_eq!(error.to_string(), "from_nested: row [1, 0] has length 1, but the first has 0");
}

#[test]
fn views_of_slices() {
    let mut data = [0, 1, 2, 3, 4, 5];
    assert_eq!(TensorView::from_slice([2, 3], &data).unwrap(), counting([2, 3]));
    assert!(TensorView::from_slice([2, 2], &data).is_err());
    assert_eq!(TensorView::from_slice_strided([2, 2], [0, -2], &data).unwrap(), tensor![[2, 0], [2, 0]]);
    assert_eq!(TensorView::from_slice_strided([1, 2], [isize::MIN, 5], &data).unwrap().flip(0), tensor![[0, 5]]);
    assert!(TensorView::from_slice_strided([2, 0], [isize::MAX, 9], &data[..0]).unwrap().flip(0).is_empty());
    for strides in [&[3, 3][..], &[-6, 0], &[isize::MAX, isize::MAX], &[isize::MIN, 1], &[1]] {
        assert!(TensorView::from_slice_strided([2, 2], strides, &data).is_err(), "{strides:?}");
    }

    TensorViewMut::from_slice([2, 3], &mut data).unwrap()[[1, 0]] = 30;
    TensorViewMut::from_slice_strided([2, 2], [1, -4], &mut data).unwrap()[[1, 0]] = 50;
    assert_eq!(data, [0, 1, 2, 30, 4, 50]);
}

#[test]
fn accepted_mutable_strides_never_overlap() {
    let mut accepted = 0;
    for (position, _) in Tensor::full([3, 3, 3, 9, 9, 9], ()).indexed_iter() {
        let shape = [0, 1, 2].map(|axis| position[axis] + 1);
        let strides = [3, 4, 5].map(|axis| position[axis] as isize - 4);
        let mut visits = [0; 12];
        if let Ok(mut view) = TensorViewMut::from_slice_strided(shape, strides, &mut visits) {
            view.map_inplace(|count| *count += 1);
            assert!(visits.iter().all(|&count| count <= 1), "{shape:?} {strides:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 1000);
}

#[test]
fn contiguity() {
    assert!(counting([2, 3, 4]).is_contiguous());
    let data = [0; 24];
    let contiguous = |shape: [usize; 3], strides: [isize; 3]| {
        TensorView::from_slice_strided(shape, strides, &data).unwrap().is_contiguous()
    };
    assert!(!contiguous([2, 3, 4], [3, 4, 1]));
    assert!(contiguous([2, 1, 4], [4, 19, 1]));
    assert!(contiguous([2, 0, 4], [7, 1, 3]));
    assert_eq!(counting([2, 3]).to_order(Order::ColumnMajor).as_slice(), None);
}

#[test]
fn indexing() {
    let mut x = counting([3, 4]);
    x[[1, 2]] = -1;
    *x.get_mut([0, 0]).unwrap() = -2;
    assert_eq!((x[[1, 2]], x.t()[[2, 1]], x.get([0, 0]), x.get([0, 5])), (-1, -1, Some(&-2), None));
    assert_panics(|| x[[0, 5]], "index: position [0, 5] is out of bounds for shape [3, 4]");
    assert_panics(|| x.view().into_dyn()[[1]], "index: position [1] has the wrong number of axes for shape [3, 4]");
    assert_panics(|| x.item(), "item: shape [3, 4] does not have exactly one element");
}

#[test]
fn standard_traits() {
    assert_eq!((0..3).collect::<Tensor<_, _>>(), Tensor::from(vec![0, 1, 2]));
    assert_eq!(Tensor::from([1, 2]), TensorView::from(&[1, 2][..]));
    assert_eq!(Tensor::<String, R2>::default().shape(), [0, 0]);
    assert_eq!(Tensor::<f32>::default().shape(), [0]);
    assert_eq!(Tensor::<u8, R0>::default().item(), 0);

    let x = counting([2, 3]);
    let set = std::collections::HashSet::from([x.clone(), x.to_order(Order::ColumnMajor), counting([3, 2])]);
    assert_eq!(set.len(), 2);
}

#[test]
fn equality_compares_shapes_and_values() {
    let (x, mut y) = (counting([2, 3]), counting(vec![2, 3]));
    let reference: &TensorRef<i32, R2> = &x;
    assert_eq!(x, y);
    assert_eq!(x.view(), y.view_mut());
    assert_eq!(x.contiguous(), reference);
    assert_eq!(reference, y);
    assert!(x != counting([3, 2]) && x != counting([6]) && counting([0, 1]) != counting([1, 0]));
    assert!(x.flip(0) != x && tensor![f32::NAN] != tensor![f32::NAN]);
}
