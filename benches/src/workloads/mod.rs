//! The workloads, one file for each family.
//!
//! A workload draws its inputs, enters its peers, and ends with our side, which is written as a user would write it.
//! Its NumPy and PyTorch forms are in `peers.py`, under the key that it gives to [`Contest::python`].

mod attention;
mod convolutions;
mod elementwise;
mod folds;
#[cfg(feature = "peers")]
mod gpt2;
#[cfg(feature = "peers")]
mod language;
mod layers;
mod loops;
mod products;
mod recurrent;
mod reductions;
mod stencils;
mod steps;
mod training;

use anyhow::{Result, ensure};

use crate::contest::Contest;
use crate::suite::Suite;

pub struct Workload {
    pub name: String,
    pub suite: Suite,
    pub declare: Box<dyn Fn(&mut Contest) + Sync>,
}

impl Workload {
    /// A row of Core.
    fn new(name: impl Into<String>, declare: impl Fn(&mut Contest) + Sync + 'static) -> Self {
        Self::of(Suite::Core, name, declare)
    }

    fn of(suite: Suite, name: impl Into<String>, declare: impl Fn(&mut Contest) + Sync + 'static) -> Self {
        Workload { name: name.into(), suite, declare: Box::new(declare) }
    }
}

/// The workloads whose names contain any of `filters`; all of them if there is none.
pub fn matching(filters: &[String]) -> Result<Vec<Workload>> {
    let families = [
        elementwise::workloads(),
        reductions::workloads(),
        products::workloads(),
        folds::workloads(),
        stencils::workloads(),
        convolutions::workloads(),
        training::workloads(),
        #[cfg(feature = "peers")]
        gpt2::workloads(),
        loops::workloads(),
        layers::workloads(),
        recurrent::workloads(),
        attention::workloads(),
        steps::workloads(),
        #[cfg(feature = "peers")]
        language::workloads(),
    ];
    let mut workloads: Vec<_> = families.into_iter().flatten().collect();
    for filter in filters {
        let matched = workloads.iter().any(|workload| workload.name.contains(filter));
        ensure!(matched, "no workload's name contains `{filter}`; `--list` prints the names");
    }
    workloads.retain(|workload| filters.is_empty() || filters.iter().any(|filter| workload.name.contains(filter)));
    Ok(workloads)
}
