//! A program without the results that a call does not want, and without making the tensors that the call supplies.
//!
//! That lets the kernels of `#[grad]` be compiled once, whichever gradients are needed and whatever has been saved.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use smallvec::SmallVec;

use super::program::{Load, Operand, Program, Role, Stage};

/// Operands, in order. A result among them is not wanted, and a temporary is supplied.
pub(crate) type Excused = SmallVec<[u32; 8]>;

#[derive(Clone, Copy)]
pub(crate) struct Pruned {
    pub program: &'static Program,
    /// Whether each stage of a unit is left out.
    pub is_dropped: &'static [bool],
}

/// The operands that a stage reads.
fn sources(stage: &Stage) -> impl Iterator<Item = usize> {
    let tables = stage.loads.iter().filter_map(|load| if let Load::Table(own) = load { Some(*own) } else { None });
    stage.reads().flat_map(|read| read.tables().chain([read.operand])).chain(stage.store.tables()).chain(tables)
}

fn prune(program: &'static Program, excused: &[u32]) -> Pruned {
    let mut operands = program.operands.to_vec();
    let is_read = |operand: usize| program.stages.iter().flat_map(sources).any(|own| own == operand);
    // A statement that nothing reads may still have a fault to report.
    let mut is_needed =
        Vec::from_iter(operands.iter().enumerate().map(|(n, own)| !own.role.is_temporary() || !is_read(n)));
    for &operand in excused {
        let Operand { role, .. } = &mut operands[operand as usize];
        *role = if role.is_temporary() { Role::Supplied } else { Role::Temporary };
        is_needed[operand as usize] = false;
    }
    let (mut units, mut is_dropped) = (Vec::new(), vec![false; program.stages.len()]);
    for unit in program.units.iter().rev() {
        let stages = &program.stages[unit.stages.clone()];
        let result = stages[stages.len() - 1].store.operand;
        if unit.recurrence.is_some() || (is_needed[result] && operands[result].role != Role::Supplied) {
            stages.iter().flat_map(sources).chain([result]).for_each(|own| is_needed[own] = true);
            units.insert(0, unit.clone());
        } else {
            is_dropped[unit.stages.clone()].fill(true);
        }
    }
    // What is inlined takes no memory.
    let is_made = |operand: usize| {
        units.iter().flat_map(|unit| &program.stages[unit.stages.clone()]).any(|own| own.store.operand == operand)
    };
    for (_, own) in operands.iter_mut().enumerate().filter(|(n, own)| own.role.is_temporary() && !is_made(*n)) {
        own.role = Role::Inlined;
    }
    let program = Program { operands: operands.leak(), units: units.leak(), ..*program };
    Pruned { program: Box::leak(Box::new(program)), is_dropped: is_dropped.leak() }
}

/// Prunes a program, once for the life of the process.
pub(crate) fn pruned(program: &'static Program, excused: Excused) -> Pruned {
    type Known = HashMap<(usize, Excused), Pruned>;
    static ALL: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    thread_local!(static RECENT: RefCell<Known> = RefCell::default());
    let key = (std::ptr::from_ref(program).addr(), excused);
    if let Ok(Some(found)) = RECENT.try_with(|recent| recent.borrow().get(&key).copied()) {
        return found;
    }
    let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
    let found = *all.entry(key.clone()).or_insert_with(|| prune(program, &key.1));
    _ = RECENT.try_with(|recent| recent.borrow_mut().insert(key, found));
    found
}
