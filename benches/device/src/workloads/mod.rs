//! Our side of each workload, as a user would write it. `peers.py` has the others, under the name's first part.

mod models;
mod products;
mod streaming;

use anyhow::Result;

use crate::bench::Bench;
use crate::first_call;

/// A name, a target, and our side.
pub type Workload = (&'static str, &'static str, fn(&mut Bench) -> Result<()>);

const STREAMING: &str = "90%";

/// The workload whose bandwidth the others are measured against.
pub const COPY: &str = "copy";

pub const ALL: &[Workload] = &[
    (COPY, "", streaming::copy),
    ("adam", STREAMING, streaming::adam_step),
    ("gelu", STREAMING, streaming::single::gelu),
    ("gelu/bf16", STREAMING, streaming::half::gelu),
    ("bias", STREAMING, streaming::single::bias),
    ("bias/bf16", STREAMING, streaming::half::bias),
    ("stencil", STREAMING, streaming::single::stencil),
    ("stencil/bf16", STREAMING, streaming::half::stencil),
    ("add-transposed", STREAMING, streaming::single::add_transposed),
    ("add-transposed/bf16", STREAMING, streaming::half::add_transposed),
    ("sum-axis0", STREAMING, streaming::single::sum_axis::<0>),
    ("sum-axis0/bf16", STREAMING, streaming::half::sum_axis::<0>),
    ("sum-axis1", STREAMING, streaming::single::sum_axis::<1>),
    ("sum-axis1/bf16", STREAMING, streaming::half::sum_axis::<1>),
    ("softmax/128", "1×", streaming::softmax::<128>),
    ("softmax/1024", "1×", streaming::softmax::<1024>),
    ("softmax/8192", "1×", streaming::softmax::<8192>),
    ("layer-norm/128", "1×", streaming::layer_norm::<128>),
    ("layer-norm/768", "1×", streaming::layer_norm::<768>),
    ("layer-norm/8192", "1×", streaming::layer_norm::<8192>),
    ("matmul", "0.95×", products::single::matmul),
    ("matmul/bf16", "0.95×", products::half::matmul),
    ("heads", "0.95×", products::single::heads),
    ("heads/bf16", "0.95×", products::half::heads),
    ("convolution", "0.5×", products::single::convolution),
    ("convolution/bf16", "0.5×", products::half::convolution),
    ("attention", "0.5×", products::single::attention),
    ("attention/bf16", "0.5×", products::half::attention),
    ("min-plus", "1.5×", products::min_plus),
    ("l1", "1.5×", products::l1),
    ("matmul-i32", "1.5×", products::integers),
    ("state-space", "10×", models::state_space),
    ("training-step", "3×", models::training_step),
    ("gpt2-decode", "3×", models::decode),
    ("small-ufunc", "", streaming::small_ufunc),
    ("first-call", "", |bench| first_call::measure(bench, false)),
    ("first-call-cached", "", |bench| first_call::measure(bench, true)),
];
