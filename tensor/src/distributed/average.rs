//! Averaging gradients, for data-parallel training.

use std::any::Any;
use std::collections::BTreeMap;

use super::World;
use super::call::{Call, part};
use super::reduce::all_reduce;
use super::transport::{MESSAGE_BYTES, Transport, unstage};
use crate::autograd::Visitor;
use crate::{Error, Float, Gradients, Params, Rank, TensorViewMut, Var};

const OPERATION: &str = "average";

impl World {
    /// Replaces the gradient of each leaf of `model` with its mean over the ranks, which all get the same bits.
    ///
    /// A rank that has no gradient for a leaf counts as zero, and gets the mean too. A leaf that has none on any rank
    /// still has none. Tied weights are averaged once, halves are added as `f32`s, and small gradients travel together.
    ///
    /// ```no_run
    /// use tensor::prelude::*;
    ///
    /// let world = tensor::distributed::World::init()?;
    /// let mut w = tensor![1.0, 2.0].require_grad();
    /// let mut gradients = (&w * world.rank() as f64).sum().backward();
    /// world.average(&w, &mut gradients)?;
    /// tensor::optim::Sgd::new(0.1).step(&mut w, &gradients);
    /// # Ok::<(), tensor::Error>(())
    /// ```
    pub fn average(&self, model: &(impl Params + ?Sized), gradients: &mut Gradients) -> Result<(), Error> {
        let mut survey = Survey {
            call: Call::new(OPERATION),
            gradients,
            groups: BTreeMap::new(),
            has_gradient: Vec::new(),
            checked: Ok(()),
        };
        model.visit("", &mut survey);
        let Survey { call, groups, has_gradient, checked, .. } = survey;
        let ((), transport) = self.begin(&call, checked)?;
        if self.size() == 1 {
            return Ok(());
        }
        let has_gradient = self.host.bitwise_or(&has_gradient);
        transport.run(OPERATION, || {
            groups.values().try_for_each(|group| group.average(&transport, &has_gradient, gradients))
        })
    }
}

/// Finds the leaves of a model, each once.
struct Survey<'a> {
    call: Call,
    gradients: &'a Gradients,
    /// By the name of their element type.
    groups: BTreeMap<&'static str, Box<dyn Group>>,
    /// For each leaf, 1 or 0.
    has_gradient: Vec<u64>,
    checked: Result<(), Error>,
}

impl Visitor for Survey<'_> {
    fn var<T: Float, R: Rank>(&mut self, name: &str, var: &Var<T, R>) {
        if !self.call.var(name, var) {
            return;
        }
        let gradient = self.gradients.get(var);
        if let Some(gradient) = gradient.filter(|gradient| gradient.shape() != var.shape()) {
            let (name, own, other) = (part(name), var.shape(), gradient.shape());
            let detail = format_args!("{name} has shape {own:?}, but its gradient has shape {other:?}");
            self.checked = Err(Error::shape(OPERATION, detail));
        }
        let group = self.groups.entry(T::DTYPE.name()).or_insert_with(|| Box::new(Leaves::<T>::new()));
        let leaves = (&mut **group as &mut dyn Any).downcast_mut::<Leaves<T>>().expect("it is under its type's name");
        leaves.push((self.has_gradient.len(), Box::new(var.clone())));
        self.has_gradient.push(gradient.is_some().into());
    }
}

/// A leaf of any rank.
trait Leaf<T> {
    fn len(&self) -> usize;
    /// Its gradient, which is made of zeros if it has none.
    fn gradient<'a>(&self, gradients: &'a mut Gradients) -> TensorViewMut<'a, T>;
}

impl<T: Float, R: Rank> Leaf<T> for Var<T, R> {
    fn len(&self) -> usize {
        Var::len(self)
    }

    fn gradient<'a>(&self, gradients: &'a mut Gradients) -> TensorViewMut<'a, T> {
        if gradients.get(self).is_none() {
            *gradients += self.backward_with(&self.value().zeros_like());
        }
        gradients.get_mut(self).expect("it has one by now").view_mut().into_dyn()
    }
}

/// The leaves of one element type, each with its number in the survey.
type Leaves<T> = Vec<(usize, Box<dyn Leaf<T>>)>;

/// [`Leaves`] of any element type.
trait Group: Any {
    /// `has_gradient` says, for each leaf of the survey, whether any rank has one.
    fn average(&self, transport: &Transport<'_>, has_gradient: &[u64], gradients: &mut Gradients) -> Result<(), Error>;
}

impl<T: Float> Group for Leaves<T> {
    fn average(&self, transport: &Transport<'_>, has_gradient: &[u64], gradients: &mut Gradients) -> Result<(), Error> {
        let (mut bucket, mut bytes) = (Vec::new(), 0);
        for (_, leaf) in self.iter().filter(|(number, _)| has_gradient[*number] != 0) {
            let more = leaf.len() * size_of::<T>();
            if bytes + more > MESSAGE_BYTES {
                average_bucket(transport, &bucket, gradients)?;
                (bucket, bytes) = (Vec::new(), 0);
            }
            bucket.push(&**leaf);
            bytes += more;
        }
        average_bucket(transport, &bucket, gradients)
    }
}

/// Averages some gradients as one tensor.
fn average_bucket<T: Float>(
    transport: &Transport<'_>,
    bucket: &[&dyn Leaf<T>],
    gradients: &mut Gradients,
) -> Result<(), Error> {
    let mut packed = transport.zeros::<T>(bucket.iter().map(|leaf| leaf.len()).sum())?;
    let places = || bucket.iter().scan(0, |end, leaf| Some((leaf, std::mem::replace(end, *end + leaf.len())..*end)));
    for (leaf, place) in places() {
        let gradient = leaf.gradient(gradients);
        let mut place = packed.slice_axis_mut(0, place);
        if gradient.device() == place.device() {
            place.assign(gradient.flatten());
        } else {
            place.assign(transport.stage(&gradient)?);
        }
    }
    all_reduce(transport, &mut packed, |rows| rows.mean_axis(0))?;
    places().try_for_each(|(leaf, place)| unstage(&packed.slice_axis(0, place), &mut leaf.gradient(gradients)))
}
