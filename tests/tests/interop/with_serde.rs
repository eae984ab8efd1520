use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{from_str, to_string};
use tensor::prelude::*;
use tensor_tests::every_layout;

use crate::counting;

#[test]
fn any_view_is_written_in_logical_order() {
    assert_eq!(to_string(&counting([2, 3]).t()).unwrap(), r#"{"shape":[3,2],"data":[0,3,1,4,2,5]}"#);
    every_layout(&[[3, 4]], |trial, lens| {
        let x = trial.input::<i32, _>(lens);
        assert_eq!(from_str::<Tensor<i32, R2>>(&to_string(&x).unwrap()).unwrap(), x);
    });
}

/// Through a format that names no field, and needs each length before the elements.
fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug, R: Rank>(x: Tensor<T, R>) {
    let bytes = postcard::to_allocvec(&x.t()).unwrap();
    assert_eq!(postcard::from_bytes::<Tensor<T, R>>(&bytes).unwrap(), x.t());
    assert_eq!(postcard::from_bytes::<Tensor<T>>(&bytes).unwrap(), x.t());
    assert!(postcard::from_bytes::<Tensor<T>>(&bytes[..bytes.len() - 1]).is_err());
}

#[test]
fn any_element_and_rank_comes_back() {
    round_trip(Tensor::scalar(true));
    round_trip(counting([2, 0, 3]));
    round_trip(tensor![f16::MAX, f16::MIN_POSITIVE_SUBNORMAL]);
    round_trip(tensor![bf16::PI]);
    round_trip(tensor![[Complex::new(1.0, f64::INFINITY)]]);
    round_trip(counting([2, 3]).map(i32::to_string));
}

#[test]
fn bad_input_is_an_error_that_names_the_cause() {
    let cases = [
        (r#"{"shape":[2,2],"data":[1,2,3]}"#, "shape [2, 2] has 4 elements, but the data has 3"),
        (r#"{"shape":[1000000,1000000],"data":[]}"#, "but the data has 0"),
        (r#"{"shape":[4294967296,4294967296],"data":[]}"#, "its size overflows"),
        (r#"{"shape":[2],"data":[1,2]}"#, "shape [2] has rank 1, not 2"),
        (r#"{"shape":[1,-1],"data":[1]}"#, "expected usize"),
        (r#"{"shape":[1,1]}"#, "missing field `data`"),
        (r#"{"shape":[1,1],"data":[1],"order":"F"}"#, "unknown field `order`"),
        ("5", "expected a tensor's `shape` and `data`"),
    ];
    for (json, cause) in cases {
        let error = from_str::<Tensor<i32, R2>>(json).unwrap_err().to_string();
        assert!(error.contains(cause), "{json}: {error}");
    }
}

#[test]
fn json_keeps_what_is_not_finite() {
    let json = to_string(&tensor![0.1f32, f32::NAN, f32::INFINITY, f32::NEG_INFINITY]).unwrap();
    assert_eq!(json, r#"{"shape":[4],"data":[0.1,"NaN","inf","-inf"]}"#);
    assert_eq!(to_string(&from_str::<Tensor<f32>>(&json).unwrap()).unwrap(), json);
    let z = tensor![Complex::new(1.0, f64::NEG_INFINITY)];
    assert_eq!(from_str::<Tensor<Complex<f64>, R1>>(&to_string(&z).unwrap()).unwrap(), z);
    assert_eq!(from_str::<Tensor<f64, R1>>(r#"{"shape":[2],"data":[1,-2]}"#).unwrap(), tensor![1.0, -2.0]);
    assert!(from_str::<Tensor<f64>>(r#"{"shape":[1],"data":["many"]}"#).is_err());
}
