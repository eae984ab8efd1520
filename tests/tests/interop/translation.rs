//! Runs each row of docs/translation.md, against ndarray's cell or else against what NumPy gave.

use std::collections::HashMap;
use std::error::Error;

use tensor::prelude::*;

const DATA: [f64; 6] = [3.0, -1.0, 4.0, 1.5, 5.0, -9.0];
const B: [[f64; 3]; 2] = [[2.0, 7.0, 1.0], [8.0, -2.0, 8.5]];
const V: [f64; 3] = [1.0, 6.0, -3.0];

/// Each cell's value, by its [`key`].
type Cells = HashMap<String, Tensor<f64>>;

fn key(code: &str) -> String {
    code.replace(|c: char| c.is_whitespace() || c == '`', "")
}

/// A method, so that it sees through `Deref`.
trait Outcome {
    fn outcome(&self) -> Tensor<f64>;
}

impl<T: Element, R: Rank> Outcome for TensorRef<T, R> {
    fn outcome(&self) -> Tensor<f64> {
        self.view().into_dyn().cast()
    }
}

impl<T: Element, D: ndarray::Dimension> Outcome for ndarray::ArrayRef<T, D> {
    fn outcome(&self) -> Tensor<f64> {
        TensorView::from(self.view().into_dyn()).outcome()
    }
}

impl Outcome for f64 {
    fn outcome(&self) -> Tensor<f64> {
        Tensor::scalar(*self).into_dyn()
    }
}

impl Outcome for usize {
    fn outcome(&self) -> Tensor<f64> {
        (*self as f64).outcome()
    }
}

/// The value of a cell that writes is what it leaves in a copy of `a`.
macro_rules! cells {
    ($a:ident reading { $($read:expr;)* } writing { $($write:expr;)* }) => {
        Ok(Cells::from([
            $((key(stringify!($read)), $read.outcome()),)*
            $((key(stringify!($write)), {
                let mut $a = $a.clone();
                $write;
                $a.outcome()
            }),)*
        ]))
    };
}

fn ours() -> Result<Cells, Box<dyn Error>> {
    let (a, b, v) = (Tensor::from(DATA).into_shape([2, 3]), Tensor::from_fn([2, 3], |[i, j]| B[i][j]), Tensor::from(V));
    let data = DATA.to_vec();
    cells! {
        a
        reading {
            tensor![[1.0, 2.0], [3.0, 4.0]];
            Tensor::<f64, R2>::zeros([2, 3]);
            Tensor::full([2, 3], 7.0);
            Tensor::<f64, R2>::eye(3);
            Tensor::arange(0.0, 2.0, 0.5);
            Tensor::linspace(0.0, 1.0, 5);
            Tensor::from_vec([2, 3], data)?;
            a.to_owned();
            a.cast::<i32>();
            a.rank();
            a.len();
            a[[1, 2]];
            a.slice(s![-1]);
            a.slice(s![1.., ..;2]);
            v.slice(s![1..3;-1]);
            a.slice(s![..., 0]);
            v.unsqueeze(1);
            a.take(1, [2, 0]);
            a.masked_select(fuse!(a > 2.0));
            a.t();
            a.permute([1, 0]);
            a.reshape([3, INFER]);
            a.flatten();
            v.broadcast_to([2, 3]);
            a.diagonal();
            concat(1, [&a, &b]);
            stack(0, [&a, &b]);
            &a * &v + 1.0;
            a.exp();
            fuse!(if a > b { a } else { 0.0 });
            a.sum();
            a.mean_axis(0);
            a.sum_axes([1]);
            a.std(1);
            a.argmax_axis(-1);
            a.cumsum(1);
            a.sort(1);
            comprehend!([i] = v[i + 1] - v[i]);
            a.matmul(&b.t());
            v.dot(&v);
            comprehend!([i, j] = sum(a[i, k] * b[j, k] * v[k] for k));
            comprehend!([i, j] = max((a[i, k] - b[j, k]).abs() for k));
        }
        writing {
            a.fill(0.0);
            a.slice_mut(s![0]).assign(&v);
            a += &v;
            fuse!(a += 2.0 * b);
            a.masked_fill(fuse!(b > 2.0), 0.0);
        }
    }
}

fn ndarrays() -> Result<Cells, Box<dyn Error>> {
    use ndarray::{Array, Array2, Axis, Zip, arr1, arr2, array, concatenate, s, stack};

    let (a, b, v) = (Array::from_shape_vec((2, 3), DATA.to_vec())?, arr2(&B), arr1(&V));
    let data = DATA.to_vec();
    cells! {
        a
        reading {
            array![[1.0, 2.0], [3.0, 4.0]];
            Array2::<f64>::zeros((2, 3));
            Array::from_elem((2, 3), 7.0);
            Array2::<f64>::eye(3);
            Array::range(0.0, 2.0, 0.5);
            Array::linspace(0.0, 1.0, 5);
            Array::from_shape_vec((2, 3), data)?;
            a.to_owned();
            a.mapv(|x| x as i32);
            a.ndim();
            a.len();
            a[[1, 2]];
            a.slice(s![-1, ..]);
            a.slice(s![1.., ..;2]);
            v.slice(s![1..3;-1]);
            a.index_axis(Axis(1), 0);
            v.view().insert_axis(Axis(1));
            a.select(Axis(1), &[2, 0]);
            a.t();
            a.view().permuted_axes([1, 0]);
            a.to_shape((3, 2))?;
            a.flatten();
            v.broadcast((2, 3)).unwrap();
            a.diag();
            concatenate![Axis(1), a, b];
            stack![Axis(0), a, b];
            &a * &v + 1.0;
            a.exp();
            Zip::from(&a).and(&b).map_collect(|&a, &b| if a > b { a } else { 0.0 });
            a.sum();
            a.mean_axis(Axis(0)).unwrap();
            a.sum_axis(Axis(1)).insert_axis(Axis(1));
            a.std(1.0);
            v.diff(1, Axis(0));
            a.dot(&b.t());
            v.dot(&v);
            (&a * &v).dot(&b.t());
        }
        writing {
            a.fill(0.0);
            a.row_mut(0).assign(&v);
            a += &v;
            a.scaled_add(2.0, &b);
        }
    }
}

fn numpys() -> Cells {
    let recorded = [
        ("a[a > 2]", tensor![3.0, 4.0, 5.0].into_dyn()),
        ("a[b > 2] = 0", tensor![[3.0, 0.0, 4.0], [0.0, 5.0, 0.0]].into_dyn()),
        ("a.argmax(-1)", tensor![2.0, 1.0].into_dyn()),
        ("a.cumsum(1)", tensor![[3.0, 2.0, 6.0], [1.5, 6.5, -2.5]].into_dyn()),
        ("np.sort(a, 1)", tensor![[-1.0, 3.0, 4.0], [-9.0, 1.5, 5.0]].into_dyn()),
        ("abs(a[:, None] - b).max(2)", tensor![[8.0, 5.0], [10.0, 17.5]].into_dyn()),
    ];
    recorded.into_iter().map(|(code, value)| (key(code), value)).collect()
}

#[test]
fn the_cells_of_a_row_agree() {
    let (ours, ndarrays, numpys) = (ours().unwrap(), ndarrays().unwrap(), numpys());
    let (tables, _) = include_str!("../../../docs/translation.md").split_once("## Differences").unwrap();
    let rows: Vec<_> = tables.lines().filter(|line| line.starts_with("| `")).collect();
    assert_eq!(rows.len(), ours.len());
    for row in rows {
        let row = row.replace(r"\|", "¦");
        let cells: Vec<_> = row.split('|').map(|cell| key(cell).replace('¦', "|")).collect();
        println!("{}: {}", cells[3], serde_json::to_string(&ours[&cells[3]]).unwrap());
        let expected = if cells[2].is_empty() { &numpys[&cells[1]] } else { &ndarrays[&cells[2]] };
        assert_close!(ours[&cells[3]], expected);
    }
}
