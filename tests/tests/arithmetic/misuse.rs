use tensor::prelude::*;

use tensor_tests::assert_panics;

#[test]
fn operators() {
    let (mut a, mut b) = (Tensor::<f64, R2>::ones([2, 3]), Tensor::<f64, R1>::ones([3]));
    assert_panics(|| &a + a.t(), "add: shapes [2, 3] and [3, 2] do not broadcast");
    assert_panics(|| a.maximum(a.t()), "maximum: shapes [2, 3] and [3, 2] do not broadcast");
    assert_panics(|| a *= tensor![1.0, 2.0], "mul_assign: shapes [2] and [2, 3] do not broadcast");
    let message = "sub_assign: shape [2, 3] does not fit shape [3], which is written and so cannot be broadcast";
    assert_panics(|| b -= &a, message);
    let mut x = tensor![1i8, 0];
    assert_panics(|| 1 / &x, "div: integer division by zero");
    assert_panics(|| x %= 0, "rem_assign: integer division by zero");
}

#[test]
fn reductions() {
    let x = Tensor::<f64, R2>::ones([0, 3]);
    assert_panics(|| x.sum_axis(2), "sum_axis: axis 2 is out of range for shape [0, 3]");
    assert_panics(|| x.var_axes([1, -1], 0), "var_axes: axis -1 of shape [0, 3] is named twice");
    assert_panics(|| x.cumsum(-3), "cumsum: axis -3 is out of range for shape [0, 3]");
    assert_panics(|| x.softmax(2), "softmax: axis 2 is out of range for shape [0, 3]");
    let empty = "there is no element to choose, as shape [0, 3] is empty where it is reduced";
    assert_panics(|| x.max(), &format!("max: {empty}"));
    assert_panics(|| x.min_axis(0), &format!("min_axis: {empty}"));
    assert_panics(|| x.argmax(), &format!("argmax: {empty}"));
}

#[test]
fn products() {
    let (a, mut c) = (Tensor::<f64, R2>::ones([2, 3]), Tensor::<f64, R2>::ones([3, 3]));
    let inner = "shapes [2, 3] and [2, 3] cannot be multiplied: the inner lengths are 3 and 2";
    assert_panics(|| a.matmul(&a), &format!("matmul: {inner}"));
    assert_panics(|| a.dot(&a), &format!("dot: {inner}"));
    let destination = "shapes [2, 3] and [3, 2] give [2, 2], but the destination has shape [3, 3]";
    assert_panics(|| a.matmul_into(&a.t(), &mut c), &format!("matmul_into: {destination}"));
    assert_panics(|| c.add_matmul(2.0, &a, &a.t()), &format!("add_matmul: {destination}"));
    assert_eq!(c, Tensor::ones([3, 3]));

    let error = |a: &[usize], b: &[usize]| {
        let one = Tensor::scalar(1.0f64);
        one.broadcast_to(a).try_matmul(&one.broadcast_to(b)).unwrap_err().to_string()
    };
    assert!(error(&[2, 1, 1], &[3, 1, 1]).ends_with("the batches [2] and [3] do not broadcast"));
    assert!(error(&[2, 1], &[3, 2]).ends_with("the inner lengths are 1 and 3"));
    assert!(error(&[], &[1]).ends_with("one has no axes, so use `*`"));
    assert!(error(&[1 << 32, 1], &[1, 1 << 32]).starts_with("matmul: shape [4294967296, 4294967296]"));
    let batch = Tensor::<f64, R3>::ones([4, 3, 2]);
    assert_panics(|| a.dot(&batch), "dot: of shapes [2, 3] and [4, 3, 2], the second is a batch, so use `matmul`");
}
