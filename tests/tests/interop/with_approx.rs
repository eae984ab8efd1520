use tensor::prelude::*;

macro_rules! versions {
    ($($approx:ident)*) => {$(
        #[test]
        fn $approx() {
            use $approx::*;

            let x = tensor![[1.0f64, 200.0], [3.0, 4.0]];
            let mut near = x.t().to_owned().into_dyn();
            near[[1, 0]] += 0.1;
            assert_abs_diff_eq!(x, near.t(), epsilon = 0.11);
            assert_abs_diff_ne!(x, near.t(), epsilon = 0.09);
            assert_relative_eq!(x.t(), near, max_relative = 1e-3);
            assert_relative_ne!(x.t(), near.view_mut(), max_relative = 1e-4);

            let next = x.map(|value| value.next_up().next_up());
            assert_ulps_eq!(x.flatten(), next.flatten());
            assert_ulps_ne!(*x, *next, max_ulps = 1);
            assert_relative_eq!(x, x.map(|value| value.next_up()));
            assert_relative_ne!(x, near.t());

            assert_abs_diff_ne!(x, x.flatten(), epsilon = 1e9);
            assert_abs_diff_ne!(Tensor::<f64, R2>::zeros([0, 1]), Tensor::zeros([0, 2]));
            assert_abs_diff_ne!(tensor![f64::NAN], tensor![f64::NAN]);
            assert_abs_diff_eq!(tensor![Complex::new(1.0, 2.0)], tensor![Complex::new(1.0, 2.1)], epsilon = 0.2);
        }
    )*};
}

versions!(approx approx_0_5);
