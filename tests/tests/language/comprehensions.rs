//! `comprehend!`.

use tensor::prelude::*;

#[test]
fn products_and_scalars() {
    let (a, b) = (tensor![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], tensor![[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]]);
    let mut c = comprehend!([i, j] = sum(a[i, k] * b[k, j] for k));
    assert_eq!(c, tensor![[4.0, 5.0], [10.0, 11.0]]);
    comprehend!(c[i, j] += sum(a[i, k] * b[k, j] for k) for i, j);
    assert_eq!(c, tensor![[8.0, 10.0], [20.0, 22.0]]);

    let (x, y) = (vec![1, 2, 3], [4, 5, 6]);
    assert_eq!(comprehend!(sum(x[i] * y[i] for i)), 32);
    assert_eq!(comprehend!([] = sum(x[i] for i)), Tensor::scalar(6));
}

#[test]
fn indices_are_values() {
    let (alpha, m, n) = (0.5, 2usize, 3);
    let t = comprehend!([i, j] = alpha * ((i - j) * (i + j)) as f64 for i in 0..m, j in 0..n);
    assert_eq!(t, tensor![[0.0, -0.5, -2.0], [0.5, 0.0, -1.5]]);
}

#[test]
fn a_stencil_writes_the_interior() {
    let u = Tensor::from_fn([3, 4], |[i, j]| (i * i + j) as f32);
    let ([h, w], mut v) = (u.shape(), u.zeros_like());
    comprehend!(v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
                for i in 1..h - 1, j in 1..w - 1);
    assert_eq!(v, tensor![[0.0; 4], [0.0, 2.5, 3.5, 0.0], [0.0; 4]]);
}

#[test]
fn an_offset_is_a_rust_variable() {
    let (mut cache, k, pos) = (Tensor::<i32, R2>::zeros([3, 2]), tensor![[1, 2], [3, 4]], 1usize);
    comprehend!(cache[pos + t, d] = k[t, d] for t, d);
    assert_eq!(cache, tensor![[0, 0], [1, 2], [3, 4]]);
    comprehend!(cache[pos, d] = k[pos, d] for d);
    assert_eq!(cache, tensor![[0, 0], [3, 4], [3, 4]]);
}

#[test]
fn a_strided_padded_convolution() {
    let (x, kernel, bias) =
        (Tensor::<f32, R4>::ones([1, 2, 4, 4]), Tensor::<f32, R4>::ones([2, 2, 3, 3]), [0.0, 100.0]);
    let (stride, out_h, out_w) = (2, 2, 2);
    let y = comprehend!([n, f, h, w] = bias[f]
        + sum(x[n, c, pad(stride * h + p - 1), pad(stride * w + q - 1)] * kernel[f, c, p, q] for c, p, q)
        for h in 0..out_h, w in 0..out_w);
    assert_eq!(y, tensor![[[[8.0, 12.0], [12.0, 18.0]], [[108.0, 112.0], [112.0, 118.0]]]]);
}

#[test]
fn gather_scatter_and_sparse_rows() {
    let (table, ids) = (tensor![[1, 2], [3, 4], [5, 6]], [2u8, 0]);
    assert_eq!(comprehend!([t, d] = table[ids[t], d]), tensor![[5, 6], [1, 2]]);

    let (mut counts, bin) = (vec![0u32; 3], tensor![2usize, 0, 2]);
    comprehend!(counts[bin[i]] += 1 for i);
    assert_eq!(counts, [1, 0, 2]);

    let (val, col, row, x) = ([1.0, 2.0, 3.0], [1, 0, 1], [0, 1, 1, 3], [10.0, 100.0]);
    let y = comprehend!([i] = sum(val[p] * x[col[p]] for p in row[i]..row[i + 1]));
    assert_eq!(y, tensor![100.0, 0.0, 320.0]);
}

#[test]
fn a_step_of_k_means() {
    let (x, c) = (tensor![[0.0, 1.0], [9.0, 9.0], [2.0, 1.0]], tensor![[10.0, 10.0], [0.0, 0.0]]);
    let label = comprehend!([n] = argmin(sum((x[n, d] - c[k, d]).powi(2) for d) for k));
    assert_eq!(label, tensor![1, 0, 1]);
    let c = comprehend!([k, d] = mean(x[n, d] for n if label[n] == k) for k in 0..2);
    assert_eq!(c, tensor![[9.0, 9.0], [1.0, 1.0]]);
}

#[test]
fn blocks_have_temporaries_and_several_results() {
    let x = tensor![[0.0f32, 3f32.ln()], [2.0, 2.0]];
    let p = comprehend! {
        let top[n] = max(x[n, d] for d);
        let total[n] = sum((x[n, d] - top[n]).exp() for d);
        [n, d] = (x[n, d] - top[n]).exp() / total[n]
    };
    assert_close!(p, tensor![[0.25, 0.75], [0.5, 0.5]]);

    let x = tensor![[1.0, 5.0], [3.0, 5.0]];
    let (mu, sigma) = comprehend! {
        let mu[c] = mean(x[n, c] for n);
        let sigma[c] = mean((x[n, c] - mu[c]).powi(2) for n).sqrt();
        (mu, sigma)
    };
    assert_eq!((mu, sigma), (tensor![2.0, 5.0], tensor![1.0, 0.0]));
}

#[test]
fn a_host_comprehension_is_any_rust() {
    let (words, extra) = (tensor!["a".to_string(), "bcd".to_string()], [10, 20]);
    assert_eq!(
        comprehend!(
            #[host]
            [i] = words[i].len() + extra[i]
        ),
        tensor![11, 23]
    );
    let shares = comprehend!(
        #[host]
        [i] = format!("{i}: {} of {}", words[i].len(), sum(words[k].len() for k))
    );
    assert_eq!(shares[1], "1: 3 of 4");
    let mut totals = [0; 4];
    comprehend!(#[host(parallel)] totals[words[i].len()] += extra[i] for i);
    assert_eq!(totals, [0, 10, 0, 20]);
}

#[test]
fn ranges_are_inferred() {
    let (x, w) = (tensor![1, 4, 9, 16], tensor![1, -1]);
    assert_eq!(comprehend!([i] = x[i + 1] - x[i]), tensor![3, 5, 7]);
    assert_eq!(comprehend!([i] = sum(x[i + k] * w[k] for k)), tensor![-3, -5, -7]);
    assert_eq!(comprehend!([i] = sum(x[k] for k in 0..=i) for i in 0..x.len()), tensor![1, 5, 14, 30]);
    assert_eq!(comprehend!([i] = if i > 0 { x[i - 1] } else { x[i] }), tensor![1, 1, 4, 9]);
    assert_eq!(comprehend!([i, i] = w[i]), tensor![[1, 0], [0, -1]]);
}

#[test]
fn a_variable_keeps_no_reduction_in_the_body() {
    let x = tensor![[0.0f32, 3f32.ln()], [2.0, 2.0]];
    macro_rules! softmax {
        ($form:ident) => {
            $form!([n, d] = {
                let top = max(x[n, e] for e);
                let shift: f32 = -top;
                (x[n, d] + shift).exp() / sum((x[n, e] + shift).exp() for e)
            })
        };
    }
    assert_close!(softmax!(comprehend), tensor![[0.25, 0.75], [0.5, 0.5]]);
    assert_eq!(tensor::__private::Strategy::Staged.force(|| softmax!(explain)).kernels(), ["reduce", "reduce", "map"]);
}

#[test]
fn a_total_over_all_pairs_stores_no_matrix() {
    let x = Tensor::<f32, R2>::ones([1500, 2]);
    assert_eq!(comprehend!(sum(sum(x[i, d] + x[j, d] for d).sqrt() for i, j)), 2.0 * 1500.0 * 1500.0);
    let plan = explain!(sum(sum(x[i, d] + x[j, d] for d).sqrt() for i, j)).to_string();
    assert!(
        plan.lines().filter(|line| line.contains("[1500, 1500]")).all(|line| line.contains("one chunk at a time")),
        "{plan}"
    );
}

#[test]
fn a_fill_value_may_be_a_reduction() {
    let x = tensor![1, 2, 3];
    assert_eq!(comprehend!([i] = x[pad(i - 1, sum(x[k] for k))] for i in 0..3), tensor![6, 1, 2]);
    assert_eq!(comprehend!(#[host] [i] = x[pad(i - 1, sum(x[k] for k))] for i in 0..3), tensor![6, 1, 2]);
}

#[test]
fn a_variable_fails_even_if_no_use_of_it_is_reached() {
    let (z, ids) = (tensor![0], tensor![9]);
    let quotient = try_comprehend!([i] = { let q = 1 / z[i]; if z[i] != 0 { sum(q * z[k] for k) } else { 0 } });
    assert!(quotient.unwrap_err().to_string().contains("division by zero"));
    let gather = try_comprehend!([i] = { let q = z[ids[i]]; if z[i] != 0 { sum(q * z[k] for k) } else { 0 } });
    assert!(gather.unwrap_err().to_string().contains("out of bounds"));
}

#[test]
fn shifts_and_powers_in_subscripts_do_not_wrap() {
    let (x, far) = (tensor![0, 1, 2, 3, 4], 64);
    assert_eq!(comprehend!([i] = x[i << 1]), tensor![0, 2, 4]);
    assert_eq!(comprehend!([i] = x[(1 << i) - i.pow(2) % 2] for i in 0..3), tensor![1, 1, 4]);
    assert!(try_comprehend!([i] = x[i << far] for i in 0..2).is_err());
    assert!(try_comprehend!([i] = x[i.pow(far)] for i in 0..3).is_err());
}
