//! Contractions: sums of products, and other reductions that run in register tiles.

use tensor::prelude::*;
use tensor_tests::every_layout;
use tensor_tests::oracle::*;

macro_rules! matrix_products {
    ($($name:ident: $ty:ty, $kernel:expr $(, $large:expr)*;)*) => {$(
        #[test]
        fn $name() {
            every_layout(&[[13, 19, 21] $(, $large)*], |t, [m, n, depth]| {
                inputs!(t, $ty: a[m, depth], b[depth, n]);
                check!(t, $kernel, { [i, j] = sum(a[i, k] * b[k, j] for k) },
                    table([m, n], |[i, j]| sum([depth], |[k]| a.at([i, k]) * b.at([k, j]))));
            });
        }
    )*};
}

matrix_products! {
    single_precision: f32, crate::PRODUCT, [97, 65, 7], [7, 33, 770], [3, 2100, 3];
    double_precision: f64, crate::PRODUCT, [50, 9, 385];
    complex_single_precision: Complex<f32>, crate::PRODUCT;
    complex_double_precision: Complex<f64>, crate::PRODUCT, [33, 40, 70];
    integers: i32, crate::PRODUCT;
    long_integers: i64, crate::PRODUCT;
}

#[test]
fn halves_accumulate_in_single_precision() {
    every_layout(&[[9, 35, 20]], |t, [m, n, depth]| {
        inputs!(t, f16: a[m, depth]);
        inputs!(t, bf16: b[n, depth]);
        check!(t, crate::PRODUCT, f16: c[m, n], { c[i, j] = sum(a[i, k] * b[j, k] for k) for i, j },
            *c = table([m, n], |[i, j]| sum([depth], |[k]| a.at([i, k]) * b.at([j, k]))));
    });
}

#[test]
fn complex_times_real() {
    every_layout(&[[9, 10, 11]], |t, [m, n, depth]| {
        inputs!(t, Complex<f32>: a[m, depth]);
        inputs!(t, f32: b[depth, n]);
        check!(t, crate::PRODUCT, { [i, j] = sum(a[i, k].conj() * b[k, j] for k) },
            table([m, n], |[i, j]| sum([depth], |[k]| a.at([i, k]).conj() * b.at([k, j]))));
    });
}

#[test]
fn batched_into_a_transposed_result() {
    every_layout(&[[3, 10, 17, 9]], |t, [batch, m, n, depth]| {
        inputs!(t, f32: a[batch, m, depth], b[batch, depth, n]);
        check!(t, crate::PRODUCT, f32: c[n, batch, m], { c[j, s, i] = sum(a[s, i, k] * b[s, k, j] for k) for s, i, j },
            *c = table([n, batch, m], |[j, s, i]| sum([depth], |[k]| a.at([s, i, k]) * b.at([s, k, j]))));
    });
}

#[test]
fn added_to_a_destination() {
    every_layout(&[[14, 33, 8], [5, 9, 400]], |t, [m, n, depth]| {
        inputs!(t, f64: a[depth, m], b[n, depth]);
        check!(t, crate::PRODUCT, f64: c[m, n], { c[i, j] += sum(a[k, i] * b[j, k] for k) for i, j },
            points([m, n, depth]).for_each(|[i, j, k]| c[[i, j]] += a.at([k, i]) * b.at([j, k])));
    });
}

#[test]
fn complex_batches_added_to_a_destination() {
    every_layout(&[[2, 9, 10, 11]], |t, [batch, m, n, depth]| {
        inputs!(t, Complex<f32>: a[batch, m, depth], b[depth, n]);
        check!(t, crate::PRODUCT, Complex<f32>: c[batch, m, n], { c[s, i, j] += a[s, i, k] * b[k, j] for s, i, j, k },
            points([batch, m, n, depth]).for_each(|[s, i, j, k]| c[[s, i, j]] += a.at([s, i, k]) * b.at([k, j])));
    });
}

#[test]
fn scaled_and_blended_with_the_destination() {
    every_layout(&[[11, 18, 12]], |t, [m, n, depth]| {
        inputs!(t, f32: a[m, depth], b[depth, n]);
        let alpha = 0.5f32;
        check!(t, crate::PRODUCT, f32: c[m, n], { c[i, j] = sum(alpha * a[i, k] * b[k, j] for k) - 2.0 * c[i, j] for i, j },
            *c = table([m, n], |[i, j]| 0.5 * sum([depth], |[k]| a.at([i, k]) * b.at([k, j])) - 2.0 * c[[i, j]]));
    });
}

#[test]
fn bias_and_activation() {
    every_layout(&[[12, 20, 10], [1200, 60, 2]], |t, [m, n, depth]| {
        inputs!(t, f32: x[m, depth], w[depth, n], bias[n]);
        check!(t, crate::PRODUCT, { [i, j] = (sum(x[i, k] * w[k, j] for k) + bias[j]).tanh() },
            table([m, n], |[i, j]| (sum([depth], |[k]| x.at([i, k]) * w.at([k, j])) + bias.at([j])).tanh()));
    });
}

#[test]
fn several_indices_on_each_side() {
    every_layout(&[[3, 4, 5, 3, 4, 2]], |t, [p, q, r, s, u, v]| {
        inputs!(t, f32: a[p, u, q, v], b[v, r, u, s]);
        check!(t, crate::PRODUCT, { [i, k, j, l] = sum(a[i, m, j, n] * b[n, k, m, l] for m, n) },
            table([p, r, q, s], |[i, k, j, l]| sum([u, v], |[m, n]| a.at([i, m, j, n]) * b.at([n, k, m, l]))));
    });
}

#[test]
fn three_factors() {
    every_layout(&[[9, 10, 8, 11]], |t, [m, n, p, q]| {
        inputs!(t, f64: a[m, p], b[p, q], d[q, n]);
        check!(t, crate::PRODUCT, f64: c[m, n], { c[i, j] += sum(a[i, k] * b[k, l] * d[l, j] for k, l) for i, j },
            points([m, n, p, q]).for_each(|[i, j, k, l]| c[[i, j]] += a.at([i, k]) * b.at([k, l]) * d.at([l, j])));
    });
}

#[test]
fn four_factors_give_a_scalar() {
    every_layout(&[[8, 9, 10, 8]], |t, [m, n, p, q]| {
        inputs!(t, i64: a[m, n], b[n, p], c[p, q], d[q, m]);
        check!(t, crate::PRODUCT, { [] = sum(a[i, j] * b[j, k] * c[k, l] * d[l, i] for i, j, k, l) }, table([], |[]| {
            sum([m, n, p, q], |[i, j, k, l]| a.at([i, j]) * b.at([j, k]) * c.at([k, l]) * d.at([l, i]))
        }));
    });
}

#[test]
fn a_four_index_transform() {
    every_layout(&[[3, 2, 3, 2, 3, 2, 3, 3]], |t, [n0, n1, n2, n3, m0, m1, m2, m3]| {
        inputs!(t, f64: g[n0, n1, n2, n3], u[n0, m0], v[n1, m1], w[n2, m2], x[n3, m3]);
        check!(t, crate::PRODUCT, { [p, q, r, s] = sum(u[a, p] * v[b, q] * g[a, b, c, d] * w[c, r] * x[d, s] for a, b, c, d) },
        table([m0, m1, m2, m3], |[p, q, r, s]| sum([n0, n1, n2, n3], |[a, b, c, d]| {
            u.at([a, p]) * v.at([b, q]) * g.at([a, b, c, d]) * w.at([c, r]) * x.at([d, s])
        })));
    });
}

#[test]
fn matrix_times_vector() {
    every_layout(&[[37, 70], [5, 40_000]], |t, [m, n]| {
        inputs!(t, f32: a[m, n], x[n]);
        check!(t, "dot", f32: y[m], { y[i] += sum(a[i, k] * x[k] for k) for i },
            points([m, n]).for_each(|[i, k]| y[[i]] += a.at([i, k]) * x.at([k])));
    });
}

#[test]
fn vector_times_matrix() {
    every_layout(&[[70, 37], [3000, 5]], |t, [m, n]| {
        inputs!(t, f16: x[m]);
        inputs!(t, f32: a[m, n]);
        check!(t, "dot", { [j] = sum(x[k] * a[k, j] for k) }, table([n], |[j]| sum([m], |[k]| x.at([k]) * a.at([k, j]))));
    });
}

#[test]
fn an_outer_product() {
    every_layout(&[[30, 51]], |t, [m, n]| {
        inputs!(t, f32: x[m], y[n]);
        check!(t, "map", f32: c[m, n], { c[i, j] -= x[i] * y[j].exp() for i, j },
            points([m, n]).for_each(|[i, j]| c[[i, j]] -= x.at([i]) * y.at([j]).exp()));
    });
}

#[test]
fn min_plus() {
    every_layout(&[[13, 35, 9], [50, 9, 390]], |t, [m, n, depth]| {
        let a = t.input_with([m, depth], |rng| if rng.u8(..) == 0 { f32::NAN } else { rng.f32() });
        inputs!(t, f32: b[depth, n]);
        check!(t, "tile", f32: c[m, n], { c[i, j] = min(a[i, k] + b[k, j] for k) for i, j },
            *c = table([m, n], |[i, j]| min([depth], |[k]| a.at([i, k]) + b.at([k, j]))));
    });
}

#[test]
fn weighted_distances() {
    every_layout(&[[10, 21, 12]], |t, [m, n, width]| {
        inputs!(t, f16: x[m, width]);
        inputs!(t, f32: y[n, width], w[width]);
        check!(t, "tile", { [i, j] = sum(w[d] * (x[i, d] - y[j, d]).abs() + (i < d) as f32 for d) }, table([m, n], |[i, j]| {
            sum([width], |[d]| w.at([d]) * (x.at([i, d]) - y.at([j, d])).abs() + f64::from(i < d))
        }));
    });
}

#[test]
fn boolean_reachability() {
    every_layout(&[[12, 40, 6]], |t, [m, n, depth]| {
        let a = t.input_with([m, depth], |rng| rng.i64(0..=depth) == 0);
        inputs!(t, bool: b[depth, n]);
        check!(t, "tile", { [i, j] = any(a[i, k] & b[k, j] for k) },
            table([m, n], |[i, j]| sum([depth], |[k]| a.at([i, k]) * b.at([k, j])).min(1.0)));
    });
}

#[test]
fn bytes_are_widened_in_the_body() {
    every_layout(&[[12, 18, 15]], |t, [m, n, depth]| {
        inputs!(t, u8: a[m, depth]);
        inputs!(t, i8: b[depth, n]);
        check!(t, crate::PRODUCT, { [i, j] = sum(a[i, k] as i32 * b[k, j] as i32 for k) },
            table([m, n], |[i, j]| sum([depth], |[k]| a.at([i, k]) * b.at([k, j]))));
    });
}

#[test]
fn gathered_rows_times_a_matrix() {
    every_layout(&[[11, 17, 9]], |t, [m, n, depth]| {
        inputs!(t, f32: a[5, depth], b[7, n]);
        let (rows, steps) = (t.input_with([m], |rng| rng.u8(..5)), t.input_with([depth], |rng| rng.i32(0..7)));
        check!(t, crate::PRODUCT, { [i, j] = sum(a[rows[i], k] * b[steps[k], j] for k) },
            table([m, n], |[i, j]| sum([depth], |[k]| a.at([rows.whole([i]), k]) * b.at([steps.whole([k]), j]))));
    });
}

#[test]
fn operands_of_dynamic_rank_in_a_generic_function() {
    fn gram<T: Float>(x: &TensorRef<T, Dyn>) -> Tensor<T, R2> {
        comprehend!([i, j] = (0.5 as T * sum(x[k, i] * x[k, j] for k)) as T)
    }
    every_layout(&[[9, 12]], |t, [m, n]| {
        let (x, y) = (t.input::<f64, _>(vec![m, n.min(40)]), t.input::<bf16, _>(vec![m, n.min(40)]));
        t.check(|| gram(&x), table([n.min(40); 2], |[i, j]| 0.5 * sum([m], |[k]| x.at([k, i]) * x.at([k, j]))));
        t.check(|| gram(&y), table([n.min(40); 2], |[i, j]| 0.5 * sum([m], |[k]| y.at([k, i]) * y.at([k, j]))));
    });
}
