//! `ufunc!` and `fuse!`.

use tensor::prelude::*;

fn count_digits(n: u64) -> u32 {
    n.to_string().len() as u32
}

ufunc! {
    /// A smooth activation.
    pub fn mish<T: Float>(x: T) -> T { x * (1.0 + x.exp()).ln().tanh() }

    pub fn adam(g: f32, w: &mut f32, m: &mut f32, v: &mut f32, lr: f32) {
        *m = 0.9 * *m + 0.1 * g;
        *v = 0.999 * *v + 0.001 * g * g;
        *w -= lr * *m / (v.sqrt() + 1e-8);
    }

    fn polar(x: f64, y: f64) -> (f64, f64) { (x.hypot(y), y.atan2(x)) }

    #[reduce(identity = 0)]
    fn either(a: u32, b: u32) -> u32 { a | b }

    #[reduce(identity = 0)]
    fn plus<T: Num>(a: T, b: T) -> T { a + b }

    #[host] fn word_len(s: &String) -> usize { s.len() }

    #[host(parallel)] fn shout(s: &str, times: usize) -> String { s.to_uppercase().repeat(times) }

    pub fn digits(n: u64) -> u32 = count_digits;

    fn collatz<T: Int>(mut n: T) -> u32 {
        let mut steps = 0;
        while n != 1 {
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            steps += 1;
        }
        steps
    }
}

#[test]
fn scalars_give_a_scalar_and_tensors_a_tensor() {
    let expected = |x: f64| x * (1.0 + x.exp()).ln().tanh();
    let x = tensor![[0.5f32, -1.0], [2.0, 0.0]];
    let y: Tensor<f32, R2> = mish(&x);
    assert_close!(y, x.map(|&x| expected(x as f64) as f32));
    assert_eq!(mish(0.5f32), y[[0, 0]]);
    assert_close!(mish(0.5), expected(0.5));
    assert_eq!(mish::try_call(x.t()).unwrap(), y.t());
    assert_eq!(mish(x.map(|&x| f16::from_f32(x))), y.map(|&y| f16::from_f32(y)));

    let mut out = x.zeros_like();
    mish::call_into(&mut out.view_mut().into_t(), &x);
    assert_eq!(out.t(), y);

    let address = x.as_ptr();
    let reused = mish(x);
    assert_eq!((reused.as_ptr(), &reused), (address, &y));
}

#[test]
fn mutable_parameters_are_updated_in_place() {
    let g = tensor![1.0f32, -2.0];
    let (mut w, mut m, mut v) = (g.zeros_like(), g.zeros_like(), g.zeros_like());
    adam(&g, &mut w, &mut m, &mut v, 1e-3);
    assert_close!(m, tensor![0.1, -0.2]);
    assert_close!(w, tensor![-1e-3 * 10f32.sqrt(), 1e-3 * 10f32.sqrt()]);
}

#[test]
fn a_tuple_is_several_results() {
    let (r, angle) = polar(tensor![3.0, 0.0], 4.0);
    assert_close!(r, tensor![5.0, 4.0]);
    assert_close!(angle[1], std::f64::consts::FRAC_PI_2);
}

#[test]
fn a_reducing_ufunc_has_further_forms() {
    let flags = tensor![[1u32, 2], [4, 8]];
    assert_eq!(either::reduce(&flags, 0), tensor![5, 10]);
    assert_eq!(either::scan(&flags, -1), tensor![[1, 3], [4, 12]]);
    assert_eq!(either::outer(tensor![1, 2], &flags).shape(), [2, 2, 2]);
    assert_eq!(plus::outer(tensor![1, 2], tensor![10, 20]), tensor![[11, 21], [12, 22]]);
    assert_eq!(plus::reduce(Tensor::<f16, R1>::ones(4096), 0).item(), f16::from_f32(4096.0));
    assert_eq!(comprehend!([i] = either(flags[i, k] for k)), tensor![3, 12]);
}

#[test]
fn host_ufuncs_take_any_type() {
    let words = tensor!["a".to_string(), "bcd".to_string()];
    assert_eq!(word_len(&words), tensor![1, 3]);
    assert_eq!(shout(&words, 2), tensor!["AA".to_string(), "BCDBCD".to_string()]);
    assert_eq!(digits(tensor![7, 1234]), tensor![1, 4]);
}

#[test]
fn a_body_has_loops_and_calls() {
    ufunc! {
        fn twice<T: Float>(x: T) -> T { mish(mish(x)) + 0.5 }
    }
    assert_eq!(collatz(tensor![1u64, 6, 27]), tensor![0, 8, 111]);
    assert_eq!(twice(1.0), mish(mish(1.0)) + 0.5);
}

#[test]
fn fuse_is_an_anonymous_ufunc() {
    let (alpha, x, b, c) = (2.0, tensor![-1.0f32, 3.0], tensor![[0.0f32], [1.0]], 0.0);
    let mut y = fuse!(alpha * x + (b - c).exp());
    assert_close!(y.slice(s![0]), tensor![-1.0, 7.0]);
    fuse!(y += if x > 0.0 { x } else { 0.01 * x });
    assert_close!(y.slice(s![0]), tensor![-1.01, 10.0]);
    assert_eq!(fuse!(let t = x * x; t / (1.0 + t)), tensor![0.5, 0.9]);
    fuse!(y = y * 0.0 + mish(x));
    assert_eq!(y.slice(s![1]), mish(&x));
}

#[test]
fn the_width_of_a_generic_integer_is_a_u32() {
    ufunc! { fn upper_half<T: Int>(x: T) -> T { x >> (T::BITS / 2) } }
    assert_eq!(upper_half(0xab_u8), 0xa);
}
