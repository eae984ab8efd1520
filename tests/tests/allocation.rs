//! Writing into an existing tensor on one thread allocates nothing once it has been planned, and nor do views.

use std::hint::black_box;

use tensor::prelude::*;

ufunc! {
    fn blend<T: Num>(a: T, b: T, c: T) -> T { a * b + c }
    fn decay(g: f32, w: &mut f32, m: &mut f32) { *m = 0.9 * *m + g; *w -= *m; }
}

/// Small, short-rowed and large shapes, and widths that are padded most when they are staged.
const SHAPES: [[usize; 2]; 6] = [[4, 4], [1000, 3], [3, 1000], [300, 310], [2000, 49], [2000, 65]];

/// The allocations of the second run of `work`, in a pool of one thread.
fn allocations(mut work: impl FnMut() + Send) -> u64 {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    pool.install(&mut work);
    pool.install(|| allocation_counter::measure(work).count_total)
}

#[test]
fn a_new_result_is_one_allocation() {
    let x = Tensor::<f32, R2>::ones([40, 50]);
    assert_eq!(allocations(|| drop(black_box(blend(&x, &x, 1.0)))), 1);
    assert_eq!(allocations(|| drop(black_box(comprehend!([i] = sum(x[i, j] for j))))), 1);
    let mut spare = vec![x.clone(), x];
    assert_eq!(allocations(|| drop(black_box(blend(spare.pop().unwrap(), 2.0, 1.0)))), 0);
}

#[test]
fn ufuncs_into_existing_tensors() {
    for [m, n] in SHAPES {
        let (x, t, row) = (Tensor::<f32, R2>::ones([m, n]), Tensor::<f32, R2>::ones([n, m]), tensor![1.0f32; n]);
        let (mut out, mut other) = (x.clone(), t.clone());
        assert_eq!(allocations(|| blend::call_into(&mut out, &x, &x, 1.0)), 0, "{m}×{n}");
        assert_eq!(allocations(|| blend::call_into(&mut out, &x, t.t(), &row)), 0, "{m}×{n}");
        assert_eq!(allocations(|| blend::call_into(&mut out, &x, t.t(), 1.0)), 0, "{m}×{n}");
        assert_eq!(allocations(|| decay(x.flip(1), &mut out, &mut other.t_mut())), 0, "{m}×{n}");

        let (bytes, mut out) = (Tensor::<u8, R2>::ones([n, m]), Tensor::<u8, R2>::ones([m, n]));
        assert_eq!(allocations(|| blend::call_into(&mut out, bytes.t(), 2, 1)), 0, "{m}×{n}");
    }
}

#[test]
fn a_transposed_operand_from_main_memory() {
    let (x, t) = (Tensor::<f64, R2>::ones([300, 2000]), Tensor::<f64, R2>::ones([2000, 300]));
    let mut out = x.clone();
    assert_eq!(allocations(|| blend::call_into(&mut out, &x, t.t(), 1.0)), 0);
    assert_eq!(allocations(|| comprehend!(out[i, j] = x[i, j] + t[j, i] for i, j)), 0);
}

#[test]
fn a_reduction_with_a_transposed_operand() {
    let (a, b) = (Tensor::<Complex<f64>, R2>::ones([1024, 256]), Tensor::<Complex<f64>, R2>::ones([256, 1024]));
    let mut out = Tensor::<Complex<f64>, R1>::zeros([256]);
    assert_eq!(allocations(|| comprehend!(out[j] = sum(a[k, j] * b[j, k] for k) for j)), 0);
}

#[test]
fn fuse_assignments() {
    for [m, n] in SHAPES {
        let (mut y, x) = (Tensor::<f32>::ones(vec![m, n]), Tensor::<f16, R2>::ones([n, m]));
        let (x, alpha) = (x.t(), 0.5);
        assert_eq!(allocations(|| fuse!(y += alpha * x)), 0, "{m}×{n}");
    }
}

#[test]
fn assigning_and_filling() {
    for [m, n] in SHAPES.into_iter().chain([[1024, 1024]]) {
        let (mut y, x) = (Tensor::<f32, R2>::ones([m, n]), Tensor::<f32, R2>::ones([n, m]));
        assert_eq!(allocations(|| y.assign(x.t())), 0, "{m}×{n}");
        assert_eq!(allocations(|| y.slice_mut(s![.., ..;2]).fill(2.0)), 0, "{m}×{n}");
    }
}

#[test]
fn comprehensions_into_existing_tensors() {
    for [m, n] in SHAPES {
        let (x, w, bin) = (Tensor::<f32, R2>::ones([m, n]), vec![1.0f32; n], vec![2u8; m]);
        let (mut y, mut t, mut column) = (x.clone(), Tensor::<f32, R2>::ones([n, m]), vec![0.0f32; m]);
        let counts = [
            allocations(|| comprehend!(t[j, i] = x[i, j] for i, j)),
            allocations(|| comprehend!(y[i, j] = x[wrap(i - 1), j] + x[i, pad(j + 1)] for i, j)),
            allocations(|| comprehend!(column[i] = max(x[i, j] for j) for i)),
            allocations(|| comprehend!(column[i] += sum(x[i, j] * w[j] for j) for i)),
            allocations(|| comprehend!(y[bin[i], j] += x[i, j] for i, j)),
            allocations(|| comprehend!(y[i, j] = x[i, j] - mean(x[i, k] for k) for i, j)),
        ];
        assert_eq!(counts, [0; 6], "{m}×{n}");
    }
}

#[test]
fn a_tiled_reduction_keeps_its_packing_buffer() {
    let (a, mut c) = (Tensor::<f32, R2>::ones([130, 130]), Tensor::<f32, R2>::zeros([130, 130]));
    assert_eq!(allocations(|| comprehend!(c[i, j] = min(a[i, k] + a[j, k] for k) for i, j)), 0);
}

#[test]
fn views() {
    let (mut x, any) = (Tensor::<f32, R3>::ones([4, 5, 6]), Tensor::<f32>::ones(vec![4, 5, 6]));
    let count = allocations(|| {
        black_box(x.t().slice(s![1.., ..;2, -1, NewAxis]).flip(0).broadcast_to([2, 3, 3, 7]));
        black_box(any.permute([2, 0, 1]).slice(s![..., 1]).unsqueeze(0));
        black_box(x.reshape([20, 6]));
        black_box(x.split_at_mut(1, 2));
    });
    assert_eq!(count, 0);
}

#[test]
fn a_nested_reduction_stores_no_matrix() {
    let (x, c) = (Tensor::<f32, R2>::ones([20_000, 2]), Tensor::<f32, R2>::ones([64, 2]));
    let assign = || drop(comprehend!([n] = argmin(sum((x[n, d] - c[k, d]).powi(2) for d) for k)));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let peak = pool.install(|| allocation_counter::measure(assign).bytes_max);
    assert!(peak < 20_000 * 64 * 4 / 8, "{peak} bytes");
}

#[test]
fn one_crowded_row_costs_no_copy_of_the_table() {
    let (mut table, rows) = (Tensor::<f32, R2>::zeros([50_000, 16]), Tensor::<f32, R2>::ones([2048, 16]));
    let id = Tensor::from_fn([2048], |[n]| if n % 3 == 0 { 0 } else { n * 7919 % 50_000 });
    let add = || comprehend!(table[id[n], d] += rows[n, d] for n, d);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let peak = pool.install(|| allocation_counter::measure(add).bytes_max);
    assert!(peak < 50_000 * 16 * 4 / 8, "{peak} bytes");
    assert_eq!(table[[0, 15]], 683.0);
}

#[test]
fn a_recurrence_keeps_only_the_steps_that_are_read() {
    let (x, c) = (Tensor::<f32, R2>::ones([4000, 32]), Tensor::<f32, R1>::ones([32]));
    let last = || comprehend!(let h[d, t, n] = h[d, pad(t - 1), n] + x[t, d] * c[n] scan t; h[0, 3999, 0]);
    let each =
        || comprehend!(let h[d, t, n] = h[d, pad(t - 1), n] + x[t, d] * c[n] scan t; max(h[d, t, n] for d, t, n));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let both = || assert_eq!((last(), each()), (4000.0, 4000.0));
    let peak = pool.install(|| allocation_counter::measure(both).bytes_max);
    assert!(peak < 4000 * 32 * 32 * 4 / 8, "{peak} bytes");
}

#[test]
fn any_rank_copies_nothing() {
    let (x, mut y) = (Tensor::<f32, R4>::ones([40, 30, 50, 16]), Tensor::<f32, R4>::zeros([50, 30, 40, 16]));
    let (x, pool) = (x.permute([2, 1, 0, 3]), rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap());
    let add = || comprehend!(y[..., d] += x[..., d] - mean(x[..., e] for e) + 1.0 for ..., d);
    let peak = pool.install(|| allocation_counter::measure(add).bytes_max);
    assert!(peak < x.len() as u64, "{peak} bytes");
    assert_eq!(y.sum(), x.len() as f32);
}
