//! Carries gradients backwards through a recurrence, as the same recurrence in reverse.
//!
//! Its tensors are their own tape. The gradient of a *state*, which some step reads at another, starts as what later
//! statements give it, and each reversed step adds to that where it read. What the steps read from outside then gets its
//! gradient from ordinary statements.

use std::collections::BTreeMap;

use super::adjoint::{Adjoint, Demand};
use super::sites::Analysis;
use crate::check::model::{Ordered, Recurrence};
use crate::steps::{Step, bare};

impl Adjoint<'_> {
    pub(super) fn recurrence(&mut self, steps: &[Step], analyses: Vec<Analysis>, demands: &BTreeMap<usize, Demand>) {
        let (first, recurrences) = (self.backward.writes.len(), &mut self.graph.model.recurrences);
        let forwards = &recurrences[steps[0].recurrence.expect("it is in a recurrence")].ordered;
        let ordered = Vec::from_iter(forwards.iter().map(|own| Ordered { reversed: !own.reversed, ..*own }));
        recurrences.push(Recurrence { ordered: ordered.clone(), made: Vec::new() });
        let (reversed, mut states) = (Some(recurrences.len() - 1), BTreeMap::new());
        for (n, step) in steps.iter().enumerate().filter(|own| demands.contains_key(&own.1.operand())) {
            let (operand, model, span) = (step.operand(), &self.graph.model, step.value.span);
            let is_state = analyses.iter().enumerate().any(|(reader, analysis)| {
                analysis.sites.iter().filter(|site| site.access.operand() == Some(operand)).any(|site| {
                    let is_current = |own: &Ordered| {
                        bare(&site.access.args[model.axis_along(operand, own.index)]) == Some(own.index)
                    };
                    reader <= n || !ordered.iter().all(is_current)
                })
            });
            match (self.gather(operand, is_state), is_state) {
                (Some(given), false) => self.share_whole(operand, |graph, axes| vec![graph.at(given, axes)]),
                (None, false) => {}
                (given, true) => {
                    let zero = self.calculus.constant(0.0, span);
                    states.insert(operand, given.unwrap_or_else(|| self.define("gradient", operand, |_| zero)));
                }
            }
        }
        for (step, analysis) in steps.iter().zip(analyses).rev() {
            self.within = reversed;
            let gradient = states.get(&step.operand()).copied().or_else(|| self.gather(step.operand(), false));
            // What this writes, such as the winners of a `max`, depends only on the forward pass.
            self.within = None;
            let Some(gradient) = gradient else { continue };
            self.step(step, analysis, (gradient, None), demands);
            self.within = reversed;
            for (state, &gradient) in &states {
                let shares = self.shares.remove(state).unwrap_or_default();
                shares.into_iter().for_each(|share| self.scatter(share, gradient, step.value.span));
            }
        }
        self.within = None;
        self.backward.writes[first..].sort_by_key(|own| own.1.recurrence);
    }
}
