//! `tensor::fft`.

use tensor::fft::*;
use tensor::prelude::*;
use tensor_tests::layout::Kind;
use tensor_tests::{Value, assert_panics, devices};

use crate::recorded::{array, cases, layouts};

fn check<P: Precision + Value>(place: (Kind, Device), tolerance: f64)
where
    Complex<P>: Value + tensor::Inexact<Real = P>,
{
    for case in cases(include_str!("recorded/transforms.jsonl")) {
        let (mut x, mut z) = (case.placed::<P>(0, place), case.placed::<Complex<P>>(0, place));
        let (x, z, axes) = (x.view(), z.view(), case.argument::<i64>(1).to_vec());
        let results = match &case.function[..] {
            "fft" => vec![array(&fft(&z, axes[0])), array(&ifft(&z, axes[0]))],
            "rfft" => vec![array(&rfft(&x, axes[0])), array(&fft(&x, axes[0]))],
            "irfft" => vec![array(&irfft(&z, axes[0], case.number(2) as usize))],
            "fftn" => vec![array(&fftn(&z, &axes)), array(&ifftn(&z, &axes))],
            "rfftn" => vec![array(&rfftn(&x, &axes))],
            "irfftn" => vec![array(&irfftn(&z, &axes, case.number(2) as usize))],
            "shift" => vec![array(&fftshift(&x, &axes)), array(&ifftshift(&x, &axes))],
            "frequencies" => {
                let (len, spacing) = (case.number(0) as usize, case.argument::<P>(1).item());
                vec![array(&fftfreq(len, spacing)), array(&rfftfreq(len, spacing))]
            }
            function => panic!("nothing runs {function}"),
        };
        case.check(&results, tolerance);
    }
}

#[test]
fn both_precisions_in_every_layout() {
    for place in layouts() {
        check::<f64>(place, 1e-13);
        check::<f32>(place, 1e-5);
    }
}

#[test]
fn results_go_to_the_operands_device() {
    for device in devices() {
        check::<f64>((Kind::Dense, device), 1e-13);
        let terms = rfft(&tensor![1.0f64, 2.0].to(device).unwrap(), 0);
        assert_eq!([terms.device(), ifft(&terms, 0).device(), irfft(&terms, 0, 2).device()], [device; 3]);
    }
}

#[test]
fn threads_share_a_large_batch() {
    let wave = |[row, n]: [usize; 2]| (std::f64::consts::TAU * ((row + 1) * n) as f64 / 600.0).cos();
    let (x, peak) = (Tensor::from_fn([101, 600], wave), |[row, k]: [usize; 2]| if k == row + 1 { 300.0 } else { 0.0 });
    let peaks = Tensor::from_fn([101, 301], |at| Complex::from(peak(at)));
    assert_close!(rfft(&x, 1), peaks);
    assert_close!(fft(&x, 1).slice_axis(1, ..301), peaks);
    assert_close!(irfft(&peaks, 1, 600), x);
}

#[test]
fn bad_input_names_its_cause() {
    let x = Tensor::<f64, R2>::zeros([2, 0]);
    assert_panics(|| fft(&x, 1), "fft: axis 1 of shape [2, 0] is empty");
    assert_panics(|| rfft(&x, 2), "rfft: axis 2 is out of range for shape [2, 0]");
    assert_panics(|| rfftn(&x, [0; 0]), "rfftn: there is no axis to transform");
    assert_panics(|| irfft(&fft(&x, 0), 0, 0), "irfft: a transform of length 0 has no terms");
    assert_panics(|| fftfreq(4, 0.0), "fftfreq: 4 samples that are 0 apart have no frequencies");
}
