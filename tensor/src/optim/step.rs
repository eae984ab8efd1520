//! Takes an optimiser's rule to each parameter.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::ptr;

use super::state::{Moment, State};
use crate::autograd::VisitorMut;
use crate::autograd::leaf::OUTDATED;
use crate::base::{Convert, OrPanic};
use crate::driver::capture::{self, Tracked};
use crate::ir::formula::Value;
use crate::{Float, Gradients, Params, Rank, Tensor, TensorView, TensorViewMut, Var, ufunc};

/// One parameter's step. `C` is the compute type of `T`; rustdoc crashes on a field that names it so.
pub(super) struct Update<'a, T, C> {
    pub gradient: TensorView<'a, T>,
    pub moments: Vec<&'a mut Tensor<C>>,
    /// Counting this one.
    pub steps: u64,
}

/// A rule has two forms, so that a parameter which a graph still holds is not copied first.
pub(super) trait Rule: Clone + Send + 'static {
    /// How many of the state's moments it uses.
    fn moments(&self) -> usize;
    /// The scalar arguments of either form, in order. Its kernel may take only the first few.
    fn scalars<T: Float>(&self, steps: u64) -> Vec<T::Compute>;
    fn in_place<T: Float>(&self, w: TensorViewMut<'_, T>, update: Update<'_, T, T::Compute>);
    fn anew<T: Float>(&self, w: TensorView<'_, T>, update: Update<'_, T, T::Compute>) -> Tensor<T>;
}

/// A setting in the compute type of a parameter.
pub(super) fn setting<T: Float>(value: f64) -> T::Compute {
    Convert::convert(value)
}

/// What a setting is called, and the limit that it stays below.
#[derive(Clone, Copy)]
pub(super) struct Setting(pub &'static str, pub f64);

pub(super) const RATE: Setting = Setting("the learning rate", f64::INFINITY);
pub(super) const DECAY: Setting = Setting("the weight decay", f64::INFINITY);

impl Setting {
    pub fn check(self, value: f64) -> Result<f64, String> {
        let Self(name, limit) = self;
        if (0.0..limit).contains(&value) {
            Ok(value)
        } else {
            Err(format!("{name} must be at least 0 and below {limit}, and is {value}"))
        }
    }

    #[track_caller]
    pub fn checked(self, value: impl Into<f64>) -> f64 {
        match self.check(value.into()) {
            Ok(value) => value,
            Err(why) => panic!("{why}"),
        }
    }
}

ufunc! {
    /// Zero in place of anything smaller than `floor`. What decays would otherwise end as a subnormal number, and
    /// stay one, and processors are many times slower on those.
    pub(super) fn flush<C: Float>(x: C, floor: C) -> C {
        if x.abs() < floor { 0.0 } else { x }
    }
}

/// The least moment of a parameter of type `T` whose products with the settings are still normal numbers.
pub(super) fn least_moment<T: Float>() -> f64 {
    Convert::convert(<T::Compute as Float>::MIN_POSITIVE / <T::Compute as Float>::EPSILON)
}

/// Steps the leaves whose names `choose` accepts.
#[track_caller]
pub(super) fn step(
    rule: &Tracked<impl Rule>,
    state: &mut State,
    params: &mut (impl Params + ?Sized),
    gradients: &Gradients,
    choose: &mut dyn FnMut(&str) -> bool,
) {
    let (leaves, passed_over) = Default::default();
    let mut survey = Survey { gradients, choose, leaves, passed_over, has_gradient: false, problem: None };
    params.visit_mut("", &mut survey);
    let problem = survey.finish().map(|(tied, passed_over)| {
        let mut stepper = Stepper { rule, state, gradients, tied, passed_over, problem: None };
        params.visit_mut("", &mut stepper);
        stepper.problem
    });
    if let Err(problem) | Ok(Some(problem)) = problem {
        panic!("step: {problem}");
    }
}

/// The leaves that are not chosen, by their numbers, each with its first name.
type PassedOver = BTreeMap<u64, String>;

/// The leaves of which several clones are stepped, by their numbers, each with the first once that has had its step.
type Tied = HashMap<u64, Option<Box<dyn Any>>>;

/// The first clone of a leaf among the parameters.
struct Seen {
    name: String,
    var: Box<dyn Any>,
    is_tied: bool,
}

/// Finds what would make a step wrong or idle, before anything is changed.
struct Survey<'a> {
    gradients: &'a Gradients,
    choose: &'a mut dyn FnMut(&str) -> bool,
    leaves: HashMap<u64, Seen>,
    passed_over: PassedOver,
    has_gradient: bool,
    problem: Option<String>,
}

impl Survey<'_> {
    fn examine<T: Float, R: Rank>(&mut self, name: &str, var: &Var<T, R>) -> Result<(), String> {
        let Some((id, version)) = var.leaf() else {
            let why = "was computed from other `Var`s, so it has no gradient; call `require_grad` last";
            return if var.requires_grad() && (self.choose)(name) {
                Err(format!("{} {why}", quoted(name)))
            } else {
                Ok(())
            };
        };
        // Clones go by their first name, so groups that share no name share no leaf.
        if !self.leaves.contains_key(&id) && (self.passed_over.contains_key(&id) || !(self.choose)(name)) {
            self.passed_over.entry(id).or_insert_with(|| name.to_owned());
            return Ok(());
        }
        let has_gradient = self.gradients.get(var).is_some();
        self.has_gradient |= has_gradient;
        if has_gradient && version.missed_the_gradient() {
            return Err(format!("{} is {OUTDATED}", quoted(name)));
        }
        let Some(first) = self.leaves.get_mut(&id) else {
            self.leaves.insert(id, Seen { name: name.to_owned(), var: Box::new(var.detach()), is_tied: false });
            return Ok(());
        };
        first.is_tied = true;
        let theirs = first.var.downcast_ref::<Var<T, R>>().expect("clones have one type");
        if has_gradient && !are_same(theirs.value(), var.value()) {
            return Err(format!(
                "`{}` and `{name}` are clones of one leaf, but only one of them has been changed; assign it to the \
                 other, or make that a new leaf with `value().clone().require_grad()`",
                first.name
            ));
        }
        Ok(())
    }

    fn finish(self) -> Result<(Tied, PassedOver), String> {
        match self.problem {
            Some(problem) => Err(problem),
            None if self.leaves.is_empty() => Err(match self.passed_over.values().next() {
                Some(name) => {
                    format!("the filter accepts no leaf's name, such as {name:?}, so nothing would be trained")
                }
                None => {
                    "there is no `Var` from `require_grad` among the parameters, so nothing would be trained".into()
                }
            }),
            None if !self.has_gradient => Err("no parameter has a gradient: the loss was computed from other leaves, \
                or from these only through `detach`, `value` or `no_grad`, or they were made anew after it"
                .into()),
            None => {
                let tied = self.leaves.into_iter().filter(|(_, seen)| seen.is_tied).map(|(id, _)| (id, None));
                Ok((tied.collect(), self.passed_over))
            }
        }
    }
}

fn quoted(name: &str) -> String {
    if name.is_empty() { "the parameter".to_owned() } else { format!("`{name}`") }
}

/// Clones hold separate copies of one value after each has been loaded, or changed alike.
fn are_same<T: Float, R: Rank>(a: &Tensor<T, R>, b: &Tensor<T, R>) -> bool {
    let bits = |x: &T| T::convert::<f64>(*x).to_bits();
    ptr::eq(a, b) || a.shape() == b.shape() && a.iter().map(bits).eq(b.iter().map(bits))
}

impl VisitorMut for Survey<'_> {
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &mut Var<T, R>) {
        if self.problem.is_none() {
            self.problem = self.examine(name, var).err();
        }
    }
}

struct Stepper<'a, U> {
    rule: &'a Tracked<U>,
    state: &'a mut State,
    gradients: &'a Gradients,
    tied: Tied,
    passed_over: PassedOver,
    problem: Option<String>,
}

impl<U: Rule> Stepper<'_, U> {
    fn step<T: Float, R: Rank>(&mut self, name: &str, var: &mut Var<T, R>) -> Result<(), String> {
        // A leaf takes its entry even with no gradient, so that a resumed run numbers those of one name alike.
        let entry = self.state.entry(name, var);
        let Some(gradient) = self.gradients.get(var) else { return Ok(()) };
        let (shape, device) = (gradient.axes().0, var.device());
        if var.value().axes().0 != shape || !entry.fits(var) {
            return Err(format!(
                "the gradient or the state of {} was not made for {} of shape {:?}",
                quoted(name),
                T::DTYPE,
                var.shape()
            ));
        }
        let rule = self.rule.get();
        while entry.moments.len() < rule.moments() {
            entry.moments.push(Moment::new(Tensor::<T::Compute>::zeros_on(shape, device).or_panic()));
        }
        entry.steps.update(|steps| *steps += 1);
        let moments = entry.moments.iter_mut().map(|moment| moment.get(device)).collect();
        let update = Update { gradient: gradient.view().into_dyn(), moments, steps: entry.steps.get() };
        let scalars = || {
            let (rule, steps) = (self.rule.reader(), entry.steps.reader());
            move || rule().scalars::<T>(steps()).into_iter().map(|scalar| Value::of(scalar).words()).collect()
        };
        capture::varying(scalars, || match var.unshared() {
            Some(w) => rule.in_place(w.view_mut().into_dyn(), update),
            None => var.set_value(rule.anew(var.value().view().into_dyn(), update).into_rank().or_panic()),
        });
        var.note_step();
        Ok(())
    }
}

impl<U: Rule> VisitorMut for Stepper<'_, U> {
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &mut Var<T, R>) {
        let Some((id, _)) = var.leaf().filter(|(id, _)| self.problem.is_none() && !self.passed_over.contains_key(id))
        else {
            return;
        };
        if let Some(Some(first)) = self.tied.get(&id) {
            *var = first.downcast_ref::<Var<T, R>>().expect("clones have one type").clone();
            return;
        }
        self.problem = self.step(name, var).err();
        if let Some(first) = self.tied.get_mut(&id).filter(|_| self.gradients.get(var).is_some()) {
            *first = Some(Box::new(var.clone()));
        }
    }
}
