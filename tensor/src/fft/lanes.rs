//! Dense lanes for a transform to run on, and its plans.

use std::any::Any;
use std::cell::RefCell;

use crate::exec::cpu::parallel::for_each;
use crate::layout::resolve_axis;
use crate::plan::target::Target;
use crate::{Element, Error, Tensor};

/// What a transform costs for each element, in the back end's units of work.
const WORK: usize = 100;
/// The plans that a thread remembers. rustfft's own planner would keep every length for ever.
const PLANS: usize = 8;

type Remembered = (usize, bool, Box<dyn Any>);

/// This thread's plan of type `Plan` for a length and a direction, or a new one.
pub(super) fn planned<Plan: Any + Clone>(len: usize, is_inverse: bool, make: impl FnOnce() -> Plan) -> Plan {
    thread_local!(static RECENT: RefCell<Vec<Remembered>> = const { RefCell::new(Vec::new()) });
    RECENT.with_borrow_mut(|recent| {
        let found = recent.iter().position(|own| (own.0, own.1) == (len, is_inverse) && own.2.is::<Plan>());
        let entry = found.map_or_else(|| (len, is_inverse, Box::new(make()) as _), |at| recent.remove(at));
        recent.insert(0, entry);
        recent.truncate(PLANS);
        recent[0].2.downcast_ref::<Plan>().expect("it has this type").clone()
    })
}

/// A tensor on the host, whose `axis` has been exchanged with its last.
pub(super) struct Lanes<T> {
    elements: Tensor<T>,
    axis: usize,
    pub len: usize,
}

impl<T: Element> Lanes<T> {
    /// `x` is row-major.
    pub fn of(operation: &'static str, x: Tensor<T>, axis: isize) -> Result<Self, Error> {
        let shape = x.shape();
        let axis = resolve_axis(operation, axis, &shape)?;
        if shape[axis] == 0 {
            return Err(Error::shape(operation, format_args!("axis {axis} of shape {shape:?} is empty")));
        }
        Ok(Self { elements: exchanged(x, axis)?, axis, len: shape[axis] })
    }

    /// With each lane cut short, or filled up with zeros.
    pub fn resized(self, len: usize) -> Result<Self, Error> {
        if len == self.len {
            return Ok(self);
        }
        let (mut elements, kept) = (self.blank(len)?, len.min(self.len));
        elements.slice_axis_mut(-1, ..kept).assign(self.elements.slice_axis(-1, ..kept));
        Ok(Self { elements, len, ..self })
    }

    /// Has `transform` overwrite each lane.
    pub fn update(mut self, scratch: usize, transform: impl Fn(&mut [T], &mut [T]) + Sync) -> Result<Tensor<T>, Error> {
        let ((threads, batch), len) = (self.batches(), self.len);
        for_each(threads, dense(&mut self.elements).chunks_mut(batch * len), |lanes| {
            let mut scratch = vec![T::ZERO; scratch];
            lanes.chunks_exact_mut(len).for_each(|lane| transform(lane, &mut scratch));
        });
        exchanged(self.elements, self.axis)
    }

    /// Has `transform` make a lane of `new_len` from each.
    pub fn map<U: Element, S: Element>(
        mut self,
        new_len: usize,
        scratch: usize,
        transform: impl Fn(&mut [T], &mut [U], &mut [S]) + Sync,
    ) -> Result<Tensor<U>, Error> {
        let ((threads, batch), len, mut results) = (self.batches(), self.len, self.blank(new_len)?);
        let inputs = dense(&mut self.elements).chunks_mut(batch * len);
        for_each(threads, inputs.zip(dense(&mut results).chunks_mut(batch * new_len)), |(inputs, outputs)| {
            let mut scratch = vec![S::ZERO; scratch];
            for (input, output) in inputs.chunks_exact_mut(len).zip(outputs.chunks_exact_mut(new_len)) {
                transform(input, output, &mut scratch);
            }
        });
        exchanged(results, self.axis)
    }

    fn blank<U: Element>(&self, len: usize) -> Result<Tensor<U>, Error> {
        let mut shape = self.elements.shape();
        shape[self.elements.rank() - 1] = len;
        Tensor::try_zeros(shape)
    }

    /// The number of threads, and of the lanes that one takes at a time.
    fn batches(&self) -> (usize, usize) {
        let threads = Target::cpu().threads(self.elements.len().saturating_mul(WORK), rayon::current_num_threads);
        (threads, (self.elements.len() / self.len).div_ceil(threads).max(1))
    }
}

fn dense<T>(x: &mut Tensor<T>) -> &mut [T] {
    x.as_mut_slice().expect("it is row-major")
}

fn exchanged<T: Element>(x: Tensor<T>, axis: usize) -> Result<Tensor<T>, Error> {
    if axis + 1 == x.rank() { Ok(x) } else { x.swap_axes(axis, -1).try_to_owned() }
}
