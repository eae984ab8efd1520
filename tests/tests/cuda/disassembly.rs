//! What NVIDIA's compiler makes of the benchmarks' kernels for `sm_90`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tensor::__private::nvrtc;
use tensor::Graph;
use tensor::prelude::*;
use tensor_tests::decoder::Decoder;

use crate::machine::{CARD, Machine};

type Matrix = Tensor<f32, R2>;
/// A name, the instructions that each of its kernels has to have, and what launches those.
type Workload = (&'static str, &'static [&'static str], fn(&mut Matrix, &Matrix));

const WIDE: &[&str] = &["LDG.E.128", "STG.E.128"];
const LOADS: &[&str] = &["LDG.E.128"];
const ROWS: &[&str] = &["LDG.E.128", "STG.E.128", "SHFL"];

ufunc! {
    fn adam(g: f32, w: &mut f32, m: &mut f32, v: &mut f32, lr: f32) {
        *m = 0.9 * *m + 0.1 * g;
        *v = 0.999 * *v + 0.001 * g * g;
        *w -= lr * *m / (v.sqrt() + 1e-8);
    }
}

const WORKLOADS: &[Workload] = &[
    ("copy", WIDE, |y, x| y.assign(x)),
    ("adam", WIDE, |w, g| adam(g, w, &mut g.clone(), &mut g.clone(), 1e-3)),
    ("gelu", WIDE, |_, x| _ = fuse!(0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044_715 * x * x * x)).tanh()))),
    ("bias", WIDE, |y, x| *y += &x.slice(s![0, ..])),
    ("scale", WIDE, |y, x| *y *= &x.slice(s![.., ..1])),
    ("softmax", ROWS, |_, x| _ = x.softmax(1)),
    ("short-softmax", ROWS, |_, x| _ = x.slice(s![.., ..128]).softmax(1)),
    ("layer-norm", ROWS, |y, x| {
        let (gain, bias) = (y.slice(s![0, ..]), y.slice(s![1, ..]));
        comprehend! {
            let mu[n] = mean(x[n, d] for d);
            let scale[n] = 1.0 / (mean((x[n, d] - mu[n]).powi(2) for d) + 1e-5).sqrt();
            [n, d] = (x[n, d] - mu[n]) * scale[n] * gain[d] + bias[d]
        };
    }),
    ("stencil", &[], |_, u| {
        comprehend!([i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) for i in 1..8191, j in 1..8191);
    }),
    ("add-transposed", &[], |_, x| _ = x + x.t()),
    ("matrix-vector", LOADS, |y, x| _ = (x.matmul(&y.slice(s![0, ..])), y.slice(s![0, ..]).matmul(x))),
    ("linear-vector", LOADS, |y, x| _ = comprehend!([j] = (sum(y[0, k] * x[k, j] for k) + y[1, j]).tanh())),
    ("sums", LOADS, |_, x| _ = (x.sum_axis(0), x.sum_axis(1))),
    ("cumsum", &[], |_, x| _ = x.cumsum(1)),
    ("min-plus", &["FMNMX.NAN"], |b, a| _ = comprehend!([i, j] = min(a[i, k] + b[k, j] for k))),
    ("l1", &[], |b, a| _ = comprehend!([i, j] = sum((a[i, k] - b[j, k]).abs() for k))),
    ("distances", &[], |b, a| _ = comprehend!([i, j] = (sum((a[i, k] - b[j, k]).powi(2) for k) * -0.5).exp())),
    ("matmul-i32", &[], |b, a| _ = a.cast::<i32>().matmul(&b.cast())),
    ("decode", &[], |_, _| Graph::new(CARD, Decoder::new(CARD), Decoder::step).replay().unwrap()),
];

fn files(folder: &Path) -> Vec<PathBuf> {
    Vec::from_iter(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()))
}

fn disassembly(source: &Path) -> String {
    let image = source.with_extension("cubin");
    fs::write(&image, nvrtc::cubin(&fs::read_to_string(source).unwrap(), "sm_90", None).unwrap().0).unwrap();
    let output = Command::new("nvdisasm").arg("--print-code").arg(image).output().expect("nvdisasm is on the path");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "it needs NVRTC, and nvdisasm on the path"]
fn nothing_spills_and_maps_have_wide_accesses() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cuda-stand-in/disassembly");
    let dumped = folder.join("new");
    let dump = || {
        let [x, mut y] = [(); 2].map(|()| Matrix::zeros_on([8192, 8192], Device::best()).unwrap());
        fs::remove_dir_all(&folder).unwrap();
        for (name, _, launch) in WORKLOADS {
            launch(&mut y, &x);
            fs::rename(&dumped, folder.join(name)).unwrap_or_else(|_| panic!("{name} has no kernel of its own"));
        }
    };
    Machine::dry().with("TENSOR_DUMP_DIR", dumped.display()).run_and_read(dump, |_| {
        for (name, wanted, _) in WORKLOADS {
            for source in files(&folder.join(name)) {
                let code = disassembly(&source);
                let has = |instruction: &str| code.contains(&format!(" {instruction}"));
                assert!(has("EXIT") && !has("STL") && !has("LDL"), "{} uses its stack", source.display());
                assert!(wanted.iter().all(|own| has(own)), "{} lacks one of {wanted:?}", source.display());
            }
        }
    });
}
