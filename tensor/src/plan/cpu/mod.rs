//! Chooses each nest's method on the CPU, and sizes its blocks.

pub(crate) mod blocking;
pub(crate) mod decoded;
pub(crate) mod depthwise;
mod flatten;
pub(crate) mod map;
pub(crate) mod product;
pub(crate) mod reduce;
pub(crate) mod scatter;
pub(crate) mod tile_shapes;
pub(crate) mod tiling;
pub(crate) mod window;

use crate::ir::formula::{Operator, Reducer, Value};
use crate::ir::problem::Task;
use crate::plan::Planner;
use crate::plan::schedule::{Label, Uses};
use crate::plan::work::Work;

impl Planner<'_> {
    /// The nest is empty only along reduced axes, if at all.
    pub(super) fn on_cpu(&mut self, mut work: Work) {
        let checks = self.checks;
        if work.nest.volume() == 0 {
            return self.identity(work, Label::Kernel("reduce"));
        }
        if let Some((program, own)) = self.decoding_of(&work) {
            return self.decoding(work, program, own);
        }
        match work.task {
            Task::Copy => self.copy(work),
            Task::Map => self.map(work),
            Task::Scan(_) => self.scan(work),
            Task::Scatter(operator, dtype) => self.scatter(work, operator, dtype, "scatter"),
            Task::Product(dtype) if checks && dtype.is_integer() => {
                let reducer = Reducer::new(Operator::Sum, Value::zero(dtype));
                (work.uses, work.task) = (Uses::Checked, Task::Reduce { reducer, has_body: true, wide: None });
                self.on_cpu(work)
            }
            Task::Product(dtype) => self.product(work, dtype),
            // Each result starts as the identity, and takes its values in order.
            Task::Reduce { reducer: Reducer { operator, identity: Value { dtype, .. }, .. }, .. }
                if operator.keeps_order(dtype, checks) =>
            {
                self.identity(work.clone(), Label::Part("start"));
                self.scatter(work, operator, dtype, "reduce")
            }
            Task::Reduce { wide: Some(wide), .. } => self.around_body(work, wide),
            Task::Reduce { .. } => self.reduce(work, "reduce"),
        }
    }
}
