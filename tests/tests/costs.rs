//! The order of a formula's cost, by the operations and the bytes that are planned or allocated for it.

use tensor::__private::{Strategy, Tally, eagerly, finely, tally};
use tensor::optim::Adam;
use tensor::prelude::*;
use tensor_tests::devices;

const MB: usize = 1 << 20;

#[track_caller]
fn assert_within(tally: Tally, operations: f64, bytes: usize) {
    assert!(tally.operations > 0.0 && tally.operations <= operations && tally.bytes <= bytes, "{tally:?}");
}

/// What `work` plans and allocates, on one thread.
fn measured(work: impl FnOnce() + Send) -> (Tally, allocation_counter::AllocationInfo) {
    rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
        let mut planned = Tally::default();
        let allocated = allocation_counter::measure(|| planned = tally(work));
        (planned, allocated)
    })
}

/// Gives a macro each of the formulas that visit every pair of some points, and whose results are small.
macro_rules! over_pairs {
    ($with:ident, $x:ident, $v:ident, $counts:ident) => {
        $with!([i] = argmin(sum(($x[i, d] - $x[j, d]).powi(2) for d) for j if i != j));
        $with!([] = logsumexp(sum($x[i, d] * $x[j, d] for d) for i, j));
        $with!([a, b] = sum(($x[i, a] - $x[j, a]) * ($x[i, b] - $x[j, b]) for i, j));
        $with!(let h[b] = $counts[b]; h[(($v[i] - $v[j]).abs() * 10.0) as i64] += 1 for i, j; h);
        $with! {
            let r[i, j] = sum(($x[i, d] - $x[j, d]).powi(2) for d);
            let h[b] = $counts[b];
            h[(r[i, j] * 20.0) as i64] += 1 for i, j if j < i && r[i, j] < 0.5;
            h
        }
    };
}

#[test]
fn pairs_of_points_are_never_stored() {
    for device in Device::all() {
        let x = Tensor::<f32, R2>::zeros_on([50_000, 3], device).unwrap();
        let (v, counts) = (x.index_axis(1, 0), Tensor::<i32, R1>::zeros_on([10], device).unwrap());
        macro_rules! is_bounded {
            ($($formula:tt)*) => {
                // Overflow checks would keep the counts in order.
                let planned = tensor::__private::unchecked(|| tally(|| explain!($($formula)*)));
                match device {
                    Device::Cpu => assert_within(planned, 30.0 * 25e8, 4 * MB),
                    _ => assert!(planned.bytes <= 512 * MB, "{planned:?} for {}", stringify!($($formula)*)),
                }
            };
        }
        over_pairs!(is_bounded, x, v, counts);
    }
}

#[test]
fn a_device_gives_the_same_results_in_chunks() {
    // Every sum of these is exact.
    let points = Tensor::from_fn([730, 2], |[i, d]| ((i * i + 5 * i * d) % 31) as f64 / 32.0);
    let all = |device| {
        let (x, counts) = ((&points).to(device).unwrap(), Tensor::<i32, R1>::ones_on([10], device).unwrap());
        let (v, mut results) = (x.index_axis(1, 0), Vec::new());
        macro_rules! run {
            ($($formula:tt)*) => {
                let planned = tally(|| results.push(comprehend!($($formula)*).cast::<f64>().into_dyn().to(Device::Cpu).unwrap()));
                assert!(device == Device::Cpu || planned.bytes < 730 * 730 * 8, "{planned:?} for {}", stringify!($($formula)*));
            };
        }
        over_pairs!(run, x, v, counts);
        run!([a] = max(sum(x[i, d] - x[j, d] * x[j, a] for d) for i, j));
        results
    };
    let expected = all(Device::Cpu);
    for device in devices() {
        let results = tensor::__private::unchecked(|| eagerly(|| all(device)));
        results.iter().zip(&expected).for_each(|(actual, expected)| assert_close!(actual, expected));
    }
}

#[test]
fn functions_and_constants_on_factors_leave_them_paired() {
    let (a, cube) = (Tensor::<f32, R2>::ones([200, 200]), 200f64.powi(3));
    assert_within(tally(|| explain!([i, l] = sum(a[i, j].exp() * a[j, k] * a[k, l] for j, k))), 2.1 * cube, MB);
    assert_within(tally(|| explain!([i, l] = sum(a[i, j] * a[j, k] / 2.0 * a[k, l] for j, k))), 2.1 * cube, MB);
}

#[test]
fn a_long_chain_is_paired_link_by_link() {
    let a = Tensor::<f32, R2>::ones([200, 200]);
    let planned = tally(|| {
        explain!([b, n] = sum(a[b, c] * a[c, d] * a[d, e] * a[e, f] * a[f, g] * a[g, h] * a[h, i] * a[i, j] * a[j, k]
            * a[k, l] * a[l, m] * a[m, n] for c, d, e, f, g, h, i, j, k, l, m))
    });
    assert_within(planned, 11.1 * 200f64.powi(3), 2 * MB);
    let (x, len) = ([1.0f32, 2.0], 1i64 << 30);
    let error = try_comprehend!(sum(x[wrap(i + j)] * x[wrap(j + k)] * x[wrap(k + i)] for i in 0..len, j in 0..len, k in 0..len));
    assert!(error.unwrap_err().to_string().contains("the number of steps"));
}

#[test]
fn so_is_the_gradient_of_a_chain() {
    let [a, b, c] = [(); 3].map(|()| Tensor::<f32, R2>::ones([64, 64]).require_grad());
    let y = comprehend!(#[grad] [i, l] = sum(a[i, j] * b[j, k] * c[k, l] for j, k)).sum();
    let (planned, allocated) = measured(|| assert_eq!(y.backward().get(&b).unwrap()[[3, 5]], 64.0 * 64.0));
    assert_within(planned, 6.5 * 64f64.powi(3), 4 * 64 * 64 * 4);
    assert!(allocated.bytes_max < 64 * 64 * 64 * 4, "{allocated:?}");
}

#[test]
fn the_gradient_of_a_shared_factor_is_one_product() {
    let (w, x) = (Tensor::<f32, R2>::ones([128, 128]).require_grad(), Tensor::<f32, R3>::ones([192, 128, 1]));
    let y = w.matmul(&x).sum();
    let (_, allocated) = measured(|| assert_eq!(y.backward().get(&w).unwrap()[[3, 5]], 192.0));
    assert!(allocated.bytes_max < 192 * 128 * 128 * 4 / 4, "{allocated:?}");
}

#[test]
fn the_gradient_of_a_sparse_product_follows_its_entries() {
    // The first row is as long as all the others.
    let (rows, entries) = (20_000, 40_000);
    let start = Tensor::from_fn([rows + 1], |[row]| if row == 0 { 0 } else { rows + row });
    let column = Tensor::from_fn([entries], |[p]| p % rows);
    let [value, x] = [entries, rows].map(|len| Tensor::<f32, R1>::ones([len]).require_grad());
    let y = comprehend!(#[grad] [i] = sum(value[p] * x[column[p]] for p in start[i]..start[i + 1])).sum();
    let (planned, allocated) = measured(|| assert_eq!(y.backward().get(&x).unwrap()[[7]], 2.0));
    assert_within(planned, 20.0 * entries as f64, 64 * entries);
    assert!(allocated.bytes_max < 128 * entries as u64, "{allocated:?}");
}

#[test]
fn the_gradient_of_a_pooling_visits_each_winner_once() {
    let x = Tensor::from_fn([64, 64], |[h, w]| (64 * h + w) as f32).require_grad();
    let y = comprehend!(#[grad] [h, w] = max(x[h + p, w + q] for p in 0..9, q in 0..9)).sum();
    let (planned, _) = measured(|| assert_eq!(y.backward().get(&x).unwrap().sum(), 56.0 * 56.0));
    assert_within(planned, 8.0 * 56.0 * 56.0, MB);
}

#[test]
fn a_step_for_each_of_many_leaves_takes_linear_time() {
    let allocations = |count: usize| {
        let mut leaves = Vec::from_iter((0..count).map(|_| tensor![1.0f32].require_grad()));
        let (gradients, mut adam) = (Vec::from_iter(leaves.iter().map(|leaf| leaf.sum().backward())), Adam::new(0.1));
        let step =
            || (0..2).for_each(|_| leaves.iter_mut().zip(&gradients).for_each(|(leaf, own)| adam.step(leaf, own)));
        measured(step).1.count_total
    };
    let [few, many] = [50, 500].map(allocations);
    assert!(many <= 11 * few, "{few} allocations, and then {many}");
}

#[test]
fn a_few_rows_of_halves_leave_the_rest_alone() {
    let (mut table, id, x) = (Tensor::<bf16, R2>::zeros([20_000, 64]), [3, 70], Tensor::<f32, R2>::ones([2, 64]));
    let (planned, allocated) = measured(|| comprehend!(table[id[n], d] += x[n, d] for n, d));
    assert_within(planned, 1000.0, 0);
    assert!(allocated.bytes_max < 50_000, "{allocated:?}");
    assert_eq!(table[[70, 63]], bf16::ONE);
}

#[test]
fn a_block_may_end_in_a_temporary_that_nothing_reads() {
    let y = Tensor::<f64, R0>::zeros([]).require_grad();
    for (rows, len) in [(0, 5), (3, 0), (1, 1), (3, 5), (40, 12)] {
        let (x, start) =
            (Tensor::<f64, R3>::ones([len; 3]).require_grad(), Tensor::<f64, R2>::ones([rows, len]).require_grad());
        let result = || {
            comprehend! { #[grad]
                let unused[i, j, j] = start[i, j];
                unused[i, k, j] += prod(x[k, m, l] for m) for i, j, k, l;
                y[].exp() / (1.0 + y[].exp())
            }
        };
        for strategy in [Strategy::Staged, Strategy::Direct] {
            for result in [result(), strategy.force(result), strategy.force(|| finely(result))] {
                assert_eq!(result.backward().get(&y).unwrap().item(), 0.25);
            }
        }
    }
}

#[test]
fn an_activation_keeps_its_result_alone() {
    let mut rng = Rng::seed(3);
    let (x, w) = (rng.uniform([4096, 4], 0.5f32..1.0), rng.uniform([64, 4], 0.5f32..1.0).require_grad());
    let bias = Tensor::<f32, R1>::ones([64]).require_grad();
    let layer = || comprehend!(#[grad] [n, j] = (sum(x[n, k] * w[j, k] for k) + bias[j]).max(0.0));
    let (mut kept, mut passes) = (None, allocation_counter::AllocationInfo::default());
    measured(|| {
        // The first call leaves its plans and its scratch memory.
        drop(layer().sum().backward());
        let forward = allocation_counter::measure(|| kept = Some(layer().sum()));
        assert!((forward.bytes_current as usize) < MB + MB / 8, "{forward:?}");
        passes = allocation_counter::measure(|| drop(kept.as_ref().map(Var::backward)));
    });
    assert!((passes.bytes_max as usize) < MB + MB / 2, "{passes:?}");
}

#[test]
fn gradients_take_the_place_of_activations() {
    let weights = Vec::from_iter((0..8).map(|_| Tensor::<f32, R1>::ones([MB / 4]).require_grad()));
    let loss = || weights[1..].iter().fold(weights[0].clone(), |x, w| (x * w).tanh()).sum();
    let (mut kept, mut freed) = Default::default();
    measured(|| {
        assert_eq!(loss().into_gradients().get(&weights[0]), loss().backward().get(&weights[0]));
        kept = allocation_counter::measure(|| drop(loss().backward()));
        freed = allocation_counter::measure(|| drop(loss().into_gradients()));
    });
    assert!(freed.bytes_max + 5 * MB as u64 <= kept.bytes_max, "{freed:?} and {kept:?}");
}

#[test]
fn a_mask_does_not_widen_the_table_of_a_gather() {
    for device in Device::all() {
        let (mask, x) = (Tensor::<bool, R2>::zeros_on([4000, 4000], device), Tensor::<f32, R1>::zeros_on([9], device));
        let (mask, x, ids) = (mask.unwrap(), x.unwrap(), Tensor::<u32, R1>::zeros_on([4000], device).unwrap());
        let planned = Strategy::Staged.force(|| tally(|| explain!([i] = sum(x[ids[k]] for k if mask[i, k]))));
        assert_within(planned, 1.1 * 16e6, MB);
    }
}

#[test]
fn a_scatter_that_reads_what_another_added_waits_for_it() {
    let (v, start) = (Tensor::from_fn([40], |[i]| (i * i % 7) as f64), Tensor::<f64, R2>::ones([2, 40]));
    let run = || {
        let mut h = start.clone();
        comprehend! {
            let r[i, j] = (v[i] - v[j]).abs();
            h[0, r[i, j] as i64] += r[i, j] for i, j;
            h[1, r[i, j] as i64] += h[0, j] * r[i, j] for i, j;
            h[1, r[i, j] as i64 + 9] += 1.0 for i, j in 0..i if r[i, j] > 2.0;
        };
        h
    };
    assert_eq!(Strategy::Staged.force(|| finely(run)), Strategy::Direct.force(run));
}

#[test]
fn a_masked_gather_is_summed_before_its_gradient_is_scattered() {
    let (mask, id) = (Tensor::from_fn([500, 400], |[i, k]| (i + k) % 3 == 0), Tensor::<i32, R1>::zeros([400]));
    let w = Tensor::<f32, R1>::ones([9]).require_grad();
    let y = comprehend!(#[grad] [i] = sum(w[id[k]] for k if mask[i, k])).sum();
    // A table of subscripts, or a scatter, with a value for each pair would double this.
    assert_within(measured(|| drop(y.backward())).0, 1.2 * 500.0 * 400.0, MB / 8);
}

#[test]
fn a_variance_by_hand_takes_no_pass_for_its_centre() {
    let (x, centre) = (Tensor::<f32, R2>::ones([300, 400]).require_grad(), Tensor::<f32, R1>::ones([300]));
    let [own, given] = [
        comprehend!(#[grad] let c[n] = mean(x[n, d] for d); sum(mean((x[n, d] - c[n]).powi(2) for d) for n)),
        comprehend!(#[grad] sum(mean((x[n, d] - centre[n]).powi(2) for d) for n)),
    ]
    .map(|loss| measured(|| drop(loss.backward())).0);
    assert_within(own, 1.1 * given.operations, MB);
}

#[test]
fn the_extremes_of_segments_take_no_time_for_the_longest() {
    let (x, ends) = (
        Tensor::<f32, R1>::ones([2000]).require_grad(),
        Tensor::from_fn([1001], |[b]| if b == 0 { 0 } else { 1000 + b as i64 }),
    );
    let (planned, _) =
        measured(|| drop(comprehend!(#[grad] [b] = max(x[p] for p in ends[b]..ends[b + 1])).sum().backward()));
    assert_within(planned, 1e5, MB);
}

#[test]
fn divided_indices_need_no_table() {
    let (x, f) = (Tensor::<f32, R3>::zeros([72, 96, 96]), 3);
    let plan =
        || explain!([c, i, j] = x[c * f * f + i % f * f + j % f, i / f, j / f] for c in 0..8, i in 0..288, j in 0..288);
    assert_within(Strategy::Staged.force(|| tally(plan)), 1.1 * x.len() as f64, 4 * x.len() + MB / 8);
}

#[test]
fn what_a_block_saved_is_freed_after_its_last_use() {
    let leaf = || Tensor::<f32, R2>::ones([256, 256]).require_grad();
    let (x, w) = (leaf(), leaf());
    let loss = || {
        comprehend! { #[grad]
            let hidden[n, j] = sum(x[n, k] * w[k, j] for k);
            [n, j] = hidden[n, j].sin()
        }
        .sum()
    };
    let (mut kept, mut freed) = Default::default();
    measured(|| {
        assert_eq!(loss().into_gradients().get(&x), loss().backward().get(&x));
        kept = allocation_counter::measure(|| drop(loss().backward()));
        freed = allocation_counter::measure(|| drop(loss().into_gradients()));
    });
    assert!(freed.bytes_max + MB as u64 / 8 <= kept.bytes_max, "{freed:?} and {kept:?}");
}

#[test]
fn a_small_triangle_of_a_long_rectangle_is_not_visited_whole() {
    let x = Tensor::<f32, R1>::zeros([40_000]);
    let plan = explain!([i] = prod(x[2 * j + 1].exp().ln_1p().sin() for j in 0..20_000 if j <= i + 1) for i in 0..50);
    assert_eq!(plan.kernels(), ["direct"], "{plan}");
}
