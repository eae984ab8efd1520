use tensor::prelude::*;

use tensor_tests::assert_panics;

#[test]
fn the_rank_comes_from_the_nesting() {
    let x: Tensor<f32, R3> = tensor![[[1.0, 2.0]], [[3.0, 4.0,],],];
    assert_eq!((x.shape(), x.to_vec()), ([2, 1, 2], vec![1.0, 2.0, 3.0, 4.0]));
    let (none, rows): (Tensor<u8, R1>, Tensor<u8, R2>) = (tensor![], tensor![[], []]);
    assert_eq!((none.shape(), rows.shape()), ([0], [2, 0]));
    let deep: Tensor<u8, Dyn> = tensor![[[[[[[[[1]]]]]]]]];
    assert_eq!(deep.shape(), tensor![[[[[[[[[1; 1]]]]]]]]; 1].shape());
}

#[test]
fn repeats_mix_with_lists() {
    let n = 2;
    assert_eq!(tensor![7; n + 1].to_vec(), [7, 7, 7]);
    assert_eq!(tensor![[1, 2]; n], tensor![[1, 2], [1, 2]]);
    assert_eq!(tensor![[0; n], [1, 2], [3; 2]], tensor![[0, 0], [1, 2], [3, 3]]);
    assert_eq!(tensor![[0.0f32; 3]; 0].shape(), [0, 3]);
    assert_panics(|| tensor![[0; n], [1, 2, 3]], "tensor!: row 1 has shape [3], but the first has [2]");
}

#[test]
fn elements_are_any_expression() {
    assert_eq!(tensor![([1, 2]), ([3, 4])].to_vec(), [[1, 2], [3, 4]]);
    assert_eq!(tensor![([0u8; 2]); 3].shape(), [3]);
    assert_eq!(tensor![[5, 6][1], "7".parse::<i32>().unwrap(), if true { 8 } else { 0 }].to_vec(), [6, 7, 8]);
    let closures: Tensor<fn(i32, i32) -> i32, R1> = tensor![|a, b| a + b, |a, b| a * b];
    assert_eq!(closures.map(|f| f(3, 4)).to_vec(), [7, 12]);

    let parse = |text: &str| Some(tensor![text.parse::<u8>().ok()?; 2]);
    assert_eq!((parse("1"), parse("x")), (Some(tensor![1, 1]), None));
}

#[test]
fn expressions_run_once_from_left_to_right() {
    let mut counter = 0usize..;
    let mut next = || counter.next().unwrap();
    assert_eq!(tensor![[next(), next()], [next(); next() - 1]].to_vec(), [0, 1, 2, 2]);
    let x = crate::counting([20]);
    assert_eq!(x.slice(s![next()..4 * next();next()]).to_vec(), [4, 10, 16]);
}

#[test]
fn other_macros_can_pass_their_arguments_on() {
    macro_rules! twice {
        ($row:expr, $part:expr) => {
            tensor![$row, $row].slice(s![0, $part]).to_vec()
        };
    }
    assert_eq!(twice!([1, 2, 3], 1..), [2, 3]);
}

#[no_implicit_prelude]
#[allow(dead_code, non_camel_case_types)]
mod hostile_names {
    mod tensor {}
    mod core {}
    struct isize;
    struct R2;
    struct Span;

    #[::core::prelude::v1::test]
    fn change_nothing() {
        let x = ::tensor::tensor![[1, 2], [3; 2]];
        ::tensor::assert_close!(x.slice(::tensor::s![-1, ..;-1, ...]), ::tensor::tensor![3, 3], atol = 0);
    }
}
