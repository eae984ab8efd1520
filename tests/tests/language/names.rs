//! Names of the user's that generated code must not mistake for its own.

#[allow(dead_code, non_camel_case_types, non_upper_case_globals, non_snake_case, unused_macros)]
mod hostile {
    use tensor::{comprehend, explain, fuse, tensor, try_comprehend, ufunc};

    mod core {}
    mod std {}
    struct Result;
    struct Option;
    struct Vec;
    struct Sized;
    struct Copy;
    struct Fn;
    struct Tensor;
    struct Element;
    struct i64;
    struct usize;
    struct bool;
    struct Ok;
    struct Err;
    struct Some;
    struct None;
    const isa: () = ();
    const cx: () = ();
    const best: () = ();
    const total: () = ();
    const result: () = ();
    const values: () = ();
    const out: () = ();
    const axis: () = ();
    const argument1: () = ();
    fn sum() {}
    fn pad() {}
    macro_rules! unreachable {
        () => {};
    }

    ufunc! {
        #[reduce(identity = 0)]
        fn plus<A0: tensor::Num>(a: A0, b: A0) -> A0 { a + b }
        fn r#type(r#in: i32, _: i32, r#type: i32) -> i32 { plus(r#in, r#type) }
        #[host]
        #[reduce(identity = 1)]
        fn times(a: i32, b: i32) -> i32 { a * b }
    }

    #[test]
    fn items_named_like_the_preludes_or_like_locals() {
        let (x, mut y, max) = (tensor![3, 1, 2], tensor![0, 0, 0], 10);
        fuse!(y = r#type(x, 0, max));
        assert_eq!(plus::scan(&y, 0), tensor![13, 24, 36]);
        assert_eq!(comprehend!([i] = sum(x[pad(i + k)] for k in 0..2) + max for i in 0..3), tensor![14, 13, 12]);
        assert_eq!(try_comprehend!([i] = argmin(x[k] for k in 0..=i) for i in 0..3).unwrap(), tensor![0, 1, 1]);
        assert_eq!(comprehend!(#[host] times(x[i] for i) + max(x[k] for k)), 9);
        assert_eq!(explain!(y[x[i]] += 1 for i).kernels().last(), ::core::option::Option::Some(&"direct"));
    }
}

mod shadowing {
    use tensor::prelude::*;
    use tensor_tests::exported::*;

    ufunc! {
        fn gcd(a: i32, b: i32) -> i32 { a - b }
        fn sibling(a: i32) -> i32 { gcd(lifted_square(a), 1) }
    }

    #[test]
    fn a_ufunc_shadows_a_glob_import() {
        let x = tensor![3];
        assert_eq!((gcd(6, 4), sibling(&x)), (2, tensor![9]));
        assert_eq!(fuse!(self::gcd(x, 1)), tensor![2]);
    }
}

mod methods {
    use tensor::prelude::*;

    /// By value, these come before any method that takes a reference.
    #[allow(dead_code)]
    trait Task: Sized {
        fn run(self) {}
        fn explain(self) {}
        fn tensor(self) {}
    }

    impl<T> Task for T {}

    #[test]
    fn a_trait_of_every_type_does_not_take_over_the_launch() {
        let x = tensor![1, 2];
        assert_eq!(comprehend!([i] = x[i] + 1), tensor![2, 3]);
        assert_eq!(explain!([i] = x[i] + 1).kernels().len(), 1);
    }
}
