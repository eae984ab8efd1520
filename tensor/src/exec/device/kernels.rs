//! Builds each recipe once for each device.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::{LazyLock, PoisonError, RwLock};
use std::thread;

use super::render::{Rendered, program, render};
use crate::base::{Device, Error, needs_drivers};
use crate::driver::faults::FaultKind;
use crate::driver::{Capabilities, Dialect, Handle, Runtime};
use crate::plan::device::recipe::Recipe;
use crate::plan::schedule::{Method, Run, Step};

/// The stack of a thread that compiles. NVRTC recurses over the source.
const STACK_BYTES: usize = 16 << 20;

type Kernel = (Handle, &'static [FaultKind]);

static KERNELS: LazyLock<RwLock<HashMap<Device, HashMap<Recipe, Kernel>>>> = LazyLock::new(RwLock::default);

fn rendered(operation: &str, runtime: &Runtime, recipe: &Recipe) -> Result<Rendered, Error> {
    render(recipe).ok_or_else(|| {
        Error::device(format_args!(
            "{operation}: a ufunc that calls itself cannot run on {}; use a loop",
            runtime.device
        ))
    })
}

/// The program that a device builds for a recipe.
pub(crate) fn source_of(operation: &str, runtime: &Runtime, recipe: &Recipe) -> Result<String, Error> {
    needs_drivers!();
    Ok(program_for(runtime, &rendered(operation, runtime, recipe)?.text))
}

fn program_for(runtime: &Runtime, text: &str) -> String {
    let Capabilities { dialect, has_f64, .. } = runtime.driver.capabilities();
    program(dialect, has_f64, text)
}

fn known(device: Device, recipe: &Recipe) -> Option<Kernel> {
    KERNELS.read().unwrap_or_else(PoisonError::into_inner).get(&device)?.get(recipe).copied()
}

/// A recipe's kernel. If it is new, those of the call's `unbuilt` steps are built with it, and the cell is emptied.
pub(super) fn kernel(
    operation: &str,
    runtime: &Runtime,
    recipe: &Recipe,
    unbuilt: &Cell<&[Step]>,
) -> Result<Kernel, Error> {
    if let Some(kernel) = known(runtime.device, recipe) {
        return Ok(kernel);
    }
    // Some of OpenCL's platforms build one program at a time, and some cannot be called from two threads.
    if runtime.driver.capabilities().dialect == Dialect::Cuda {
        build_in_parallel(runtime, unbuilt.take());
    }
    let Rendered { text, fault_kinds } = rendered(operation, runtime, recipe)?;
    dump(&text);
    let kernel = (runtime.build(&program_for(runtime, &text))?, &*fault_kinds.leak());
    let mut kernels = KERNELS.write().unwrap_or_else(PoisonError::into_inner);
    kernels.entry(runtime.device).or_default().insert(recipe.clone(), kernel);
    Ok(kernel)
}

/// Adds the recipes that some steps launch, but not those that only stand by for BLAS.
fn collect<'a>(steps: &'a [Step], recipes: &mut HashSet<&'a Recipe>) {
    for step in steps {
        match step {
            Step::Loop(own) => own.bodies.iter().for_each(|body| collect(body, recipes)),
            Step::Run(Run { method: Method::Launch(launch), .. }) => _ = recipes.insert(&launch.recipe),
            _ => {}
        }
    }
}

/// Has the run time build the new kernels of some steps, a share on each core. One that fails, or whose thread does not
/// start, is built when it is launched, where an error can be reported.
fn build_in_parallel(runtime: &Runtime, steps: &[Step]) {
    let mut recipes = HashSet::new();
    collect(steps, &mut recipes);
    recipes.retain(|recipe| known(runtime.device, recipe).is_none());
    if recipes.len() < 2 {
        return;
    }
    let texts = HashSet::<String>::from_iter(recipes.into_iter().filter_map(render).map(|own| own.text));
    let (texts, threads) = (Vec::from_iter(texts), thread::available_parallelism().map_or(1, usize::from));
    thread::scope(|scope| {
        for first in 0..threads.min(texts.len()) {
            let share = texts[first..].iter().step_by(threads);
            let build = move || share.for_each(|text| _ = runtime.build(&program_for(runtime, text)));
            _ = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, build);
        }
    });
}

/// Writes a new kernel's CUDA source to the folder `TENSOR_DUMP_DIR`, whichever device it is for.
fn dump(text: &str) {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    if let Some(folder) = std::env::var_os("TENSOR_DUMP_DIR").map(std::path::PathBuf::from) {
        let name = format!("{:016x}.cu", BuildHasherDefault::<DefaultHasher>::default().hash_one(text));
        let written = std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(folder.join(name), program(Dialect::Cuda, true, text)));
        written.unwrap_or_else(|error| eprintln!("tensor: cannot write to {}: {error}", folder.display()));
    }
}
