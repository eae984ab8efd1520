//! Gives BLAS a product under a mask, one of whose factors is zero wherever that is false.
//!
//! Zero times an infinity or a NaN is not zero, so the plain product is right only if the other factor is finite. To ask
//! the host would be to wait. So both forms are queued, and each kernel that would write the destination looks first.

use super::recipe::Condition;
use crate::base::{DType, needs_drivers};
use crate::ir::formula::{Operator, Reducer, Value};
use crate::ir::nest::{AxisKind, Flow, Nest, Port, Source};
use crate::ir::problem::Task;
use crate::plan::Planner;
use crate::plan::schedule::{Epilogue, Method, Run, Step, Uses};
use crate::plan::work::Work;

impl Planner<'_> {
    /// Plans the `plain` product and the `filtered` one, unless BLAS would not take the first.
    pub(in crate::plan) fn launch_masked(&mut self, plain: Work, filtered: Work, partner: usize, dtype: DType) -> bool {
        needs_drivers!();
        if plain.nest.ports.len() != 3 || self.arranged(&mut plain.nest.clone(), dtype).is_none() {
            return false;
        }
        let sum = |nest: Nest, epilogue| {
            let task =
                Task::Reduce { reducer: Reducer::new(Operator::Sum, Value::zero(dtype)), has_body: false, wide: None };
            Work { uses: Uses::Conversion(dtype, dtype), task, epilogue, ..plain.over(nest) }
        };

        // A sum is finite only if its terms all are.
        let (mut nest, total) = (plain.nest.clone(), self.temporary(dtype, 1));
        nest.axes.retain(|axis| plain.nest.varies(&plain.nest.ports[partner], axis));
        nest.axes.iter_mut().for_each(|axis| axis.kind = AxisKind::Reduce);
        nest.ports = vec![nest.ports[partner].clone()];
        nest.push_port(Flow::Write, Source::Elements(total), dtype.size(), |_| 0);
        self.work(sum(nest, Epilogue::Store));

        let mut nest = plain.nest.clone();
        let (products, destination) = (self.dense_result(&mut nest, dtype), nest.ports[2].clone());
        nest.ports[2] = products.clone();
        self.work(Work { epilogue: Epilogue::Store, ..plain.over(nest.clone()) });

        nest.axes.retain(|axis| !axis.is_reduced());
        nest.ports = vec![Port { flow: Flow::Read, ..products }, destination];
        self.launch_if(total, Condition { dtype, is_finite: true }, sum(nest, plain.epilogue));
        self.launch_if(total, Condition { dtype, is_finite: false }, filtered);
        true
    }

    /// Plans a work whose kernels do nothing unless the one element of `operand` meets a condition.
    fn launch_if(&mut self, operand: usize, condition: Condition, work: Work) {
        let (first, room) = (self.steps.len(), self.argument_words());
        self.work(work);
        for step in &mut self.steps[first..] {
            let Step::Run(Run { method: Method::Launch(launch), .. }) = step else { unreachable!("a sum is launched") };
            launch.buffers.push(operand);
            launch.recipe.condition = Some(condition);
            launch.recipe.spilled = launch.words.len() + launch.buffers.len() >= room;
        }
    }
}
