//! The record of what was computed from what, and the pass backwards through it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use super::flow::{Flow, Lent, summed};
use super::gradients::{Erased, Gradients};
use super::leaf::{Leaf, OUTDATED, Version};
use super::placement::Placement;
use super::replay;
use crate::base::OrPanic;
use crate::base::recording::{is_recording, recording};
use crate::{Device, Dims, Dyn, Float, Rank, Tensor, TensorCow};

/// Runs `compute` without recording anything on this thread: every result in it is a constant.
///
/// ```
/// use tensor::prelude::*;
///
/// let w = tensor![1.0, 2.0].require_grad();
/// assert!(!no_grad(|| w.exp()).requires_grad());
/// ```
pub fn no_grad<V>(compute: impl FnOnce() -> V) -> V {
    replay::unwatched(|| recording(false, compute))
}

/// Whether what this thread computes gets gradients: it is recorded, or a checkpoint will record it later.
pub(super) fn tracks_gradients() -> bool {
    is_recording() || replay::is_watching()
}

enum Work {
    /// A leaf as graphs hold it. The function gives a gradient the type of the leaf's value.
    Leaf(Arc<Leaf>, fn(Flow) -> Erased),
    /// A leaf as `Var`s hold it, with the node for graphs, whose number it shares.
    Version(Version, Arc<Node>),
    /// A view of its one operand, which repeats no element.
    View(Box<Placement>),
    /// It holds values but no nodes, except inside a `Captured`, so dropping it never recurses.
    Backward(Box<dyn Fn(&mut Pass<'_>) + Send + Sync>),
}

/// A leaf, or one operation.
pub struct Node {
    /// Greater than those of its operands.
    id: u64,
    operands: SmallVec<[Option<Edge>; 2]>,
    work: Work,
}

/// The operation that made some results, unless none of its operands needs a gradient.
pub type Link = Option<Arc<Node>>;

/// Where an operand's gradient goes.
#[derive(Clone)]
pub struct Edge {
    node: Arc<Node>,
    /// Which of the node's results the operand is.
    slot: usize,
    shape: Dims,
    device: Device,
}

impl Edge {
    #[track_caller]
    pub(super) fn new(node: &Link, slot: usize, shape: &[usize], device: Device) -> Option<Self> {
        let node = node.as_ref().inspect(|node| node.note_use())?;
        let is_outdated = || node.version().is_some_and(Version::is_outdated) && !replay::is_replaying();
        assert!(!(tracks_gradients() && is_outdated()), "a `Var` of shape {shape:?} is {OUTDATED}");
        if !is_recording() {
            replay::note_need();
            return None;
        }
        Some(Self { node: node.in_graph().clone(), slot, shape: shape.into(), device })
    }

    /// If the operand is a view, the edge to its base, and its place there.
    pub(super) fn base(&self) -> Option<(&Self, &Placement)> {
        let Work::View(placement) = &self.node.work else { return None };
        Some((self.node.operands[0].as_ref()?, placement))
    }

    /// Records a view of the operand.
    pub(super) fn viewed(self, placement: Placement) -> Arc<Node> {
        Node::new([Some(self)].into_iter().collect(), Work::View(Box::new(placement)))
    }
}

static NEXT_ID: AtomicU64 = AtomicU64::new(0);

impl Node {
    fn new(operands: SmallVec<[Option<Edge>; 2]>, work: Work) -> Arc<Self> {
        Arc::new(Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), operands, work })
    }

    pub(super) fn leaf<T: Float, R: Rank>() -> Arc<Self> {
        let finish = |flow: Flow| -> Erased { Box::new(flow.into_tensor::<T>().into_rank::<R>().or_panic()) };
        Self::new(SmallVec::new(), Work::Leaf(Arc::default(), finish)).with_version(0)
    }

    /// The same leaf, for a `Var` of another version.
    pub(super) fn with_version(self: &Arc<Self>, number: u64) -> Arc<Self> {
        let node = self.in_graph();
        let Work::Leaf(leaf, _) = &node.work else { unreachable!("only a leaf has versions") };
        let work = Work::Version(Version::new(leaf.clone(), number), node.clone());
        Arc::new(Self { id: self.id, operands: SmallVec::new(), work })
    }

    /// It is there if this is the node of a `Var` that is a leaf.
    pub(crate) fn version(&self) -> Option<&Version> {
        if let Work::Version(version, _) = &self.work { Some(version) } else { None }
    }

    pub(super) fn note_use(&self) {
        self.version().inspect(|version| version.note_use());
    }

    pub(super) fn in_graph(self: &Arc<Self>) -> &Arc<Self> {
        if let Work::Version(_, node) = &self.work { node } else { self }
    }

    /// It is the same for all clones of a leaf.
    pub(crate) fn id(&self) -> u64 {
        self.id
    }

    /// No node that is made from now on has a lower `id`.
    pub(crate) fn next_id() -> u64 {
        NEXT_ID.load(Ordering::Relaxed)
    }
}

impl Drop for Node {
    /// Unlinks a chain in a loop, as a long one would overflow the stack.
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.operands);
        while let Some(edge) = pending.pop() {
            if let Some(mut node) = edge.and_then(|edge| Arc::into_inner(edge.node)) {
                pending.append(&mut node.operands);
            }
        }
    }
}

/// Records an operation. `backward` takes the gradients of its results, and gives those of its operands.
pub fn record(
    operands: impl IntoIterator<Item = Option<Edge>>,
    backward: impl Fn(&mut Pass<'_>) + Send + Sync + 'static,
) -> Link {
    let operands: SmallVec<_> = operands.into_iter().collect();
    operands.iter().any(Option::is_some).then(|| Node::new(operands, Work::Backward(Box::new(backward))))
}

/// Records an operation that finds its operands in the backward pass, and goes on with [`Pass::resume`].
pub(super) fn record_deferred(backward: impl Fn(&mut Pass<'_>) + Send + Sync + 'static) -> Arc<Node> {
    Node::new(SmallVec::new(), Work::Backward(Box::new(backward)))
}

/// The gradient so far of each of a node's results.
type Slots = SmallVec<[Option<Flow>; 1]>;

/// The nodes that have been given a gradient, by their numbers.
#[derive(Default)]
struct Pending(BTreeMap<u64, (Arc<Node>, Slots)>);

impl Pending {
    fn add(&mut self, node: &Arc<Node>, slot: usize, flow: Flow) {
        let (_, slots) = self.0.entry(node.id).or_insert_with(|| (node.clone(), Slots::new()));
        slots.resize_with(slots.len().max(slot + 1), || None);
        slots[slot] = Some(match slots[slot].take() {
            Some(total) => total.plus(flow),
            None => flow,
        });
    }

    /// Adds the gradient of a view to that of its base.
    fn place(&mut self, base: &Edge, placement: &Placement, flow: Flow) {
        let total = placement.add(self.take(base), flow);
        self.add(&base.node, base.slot, total);
    }

    /// Takes out what has come along an edge, and along the others that lead to the same result.
    fn take(&mut self, edge: &Edge) -> Option<Flow> {
        self.0.get_mut(&edge.node.id)?.1.get_mut(edge.slot)?.take()
    }
}

/// The backward pass, as one operation sees it. A `unit` argument only says which type is wanted.
pub struct Pass<'a> {
    operands: &'a [Option<Edge>],
    results: Slots,
    /// The caller's own gradient for one of the results, where the pass starts.
    lent: Option<(usize, Lent<'a>)>,
    device: Device,
    /// Whether nothing else has the operation, which will then never run again.
    is_last: bool,
    pending: &'a mut Pending,
}

impl<'a> Pass<'a> {
    /// Where the results are.
    pub fn device(&self) -> Device {
        self.device
    }

    pub(super) fn is_last(&self) -> bool {
        self.is_last
    }

    /// The gradient of a result, or zeros of this shape if nothing used it.
    pub fn take<C: Float>(&mut self, result: usize, shape: &[usize], _unit: C) -> Tensor<C> {
        self.flow(result).map_or_else(|| Tensor::zeros_on(shape, self.device).or_panic(), Flow::into_tensor)
    }

    /// The same, for an operation that only reads it.
    pub fn read<C: Float>(&mut self, result: usize, shape: &[usize], unit: C) -> TensorCow<'a, C, Dyn> {
        let lent = self.lent.as_ref().filter(|lent| lent.0 == result).and_then(|lent| lent.1.view());
        lent.map_or_else(|| self.take(result, shape, unit).into(), TensorCow::from)
    }

    fn flow(&mut self, result: usize) -> Option<Flow> {
        let lent = self.lent.take_if(|lent| lent.0 == result).map(|lent| lent.1.copied());
        lent.or_else(|| self.results.get_mut(result)?.take())
    }

    /// Whether an operand needs a gradient.
    pub(super) fn wants(&self, operand: usize) -> bool {
        self.operands[operand].is_some()
    }

    /// Takes out an operand's gradient so far, or zeros: row-major, with the operand's shape and on its device.
    /// The caller adds to it and hands it back with [`give`](Self::give), which then copies and adds nothing.
    /// So an operation that reads a small part of its operand costs only that part.
    ///
    /// # Panics
    /// If the operand needs no gradient.
    pub fn total<C: Float>(&mut self, operand: usize, _unit: C) -> Tensor<C> {
        let edge = self.operands[operand].as_ref().expect("only an operand that needs a gradient has a total");
        match self.pending.take(edge) {
            Some(total) => total.into_tensor::<C>().into_row_major(),
            None => Tensor::zeros_on(&edge.shape, edge.device).or_panic(),
        }
    }

    /// Adds to the gradient of an operand, given that of a broadcast or a reshape of it.
    pub fn give<C: Float, R: Rank>(&mut self, operand: usize, gradient: Tensor<C, R>) {
        self.send(operand, Flow::new(gradient.into_dyn()));
    }

    fn send(&mut self, operand: usize, flow: Flow) {
        if let Some(edge) = &self.operands[operand] {
            self.pending.add(&edge.node, edge.slot, flow.fitted(&edge.shape));
        }
    }

    /// Gives an operand the gradient that `compute` makes. If the operand is a transposed view, that is asked for the
    /// gradient's transpose instead, which lies as the base's does.
    pub(super) fn give_matrices<C: Float>(&mut self, operand: usize, compute: impl FnOnce(bool) -> Tensor<C>) {
        let base = self.operands[operand].as_ref().and_then(Edge::base);
        match base.and_then(|(base, placement)| Some((base, placement.untransposed()?))) {
            Some((base, placement)) => self.pending.place(base, &placement, Flow::new(compute(true))),
            None => self.give(operand, compute(false)),
        }
    }

    /// [`give`](Self::give), of a gradient that other operands get too.
    pub fn pass_on<C: Float>(&mut self, operand: usize, gradient: &Tensor<C>) {
        let Some(edge) = &self.operands[operand] else { return };
        self.give(operand, summed(gradient, &edge.shape).unwrap_or_else(|| gradient.clone()));
    }

    /// Gives the one operand the gradient of the one result.
    pub(super) fn forward(&mut self) {
        let flow = self.flow(0).expect("a pending node has a gradient");
        self.send(0, flow);
    }

    /// Hands the gradient of a result to a `Var` that has just been computed in its place.
    ///
    /// The new nodes are the newest, so they run next. They end at nodes that are older than this operation, which
    /// have not run yet, and so still run once.
    pub(super) fn resume(&mut self, result: usize, substitute: &Edge) {
        if let Some(flow) = self.flow(result) {
            self.pending.add(&substitute.node, substitute.slot, flow);
        }
    }

    /// Says that the results do not change with an operand.
    pub fn give_zeros<C: Float>(&mut self, operand: usize, _unit: C) {
        let Some(edge) = &self.operands[operand] else { return };
        self.give(operand, Tensor::<C>::zeros_on(&edge.shape, edge.device).or_panic());
    }
}

/// Runs the backward pass, from the gradient of one of a node's results. It lets go of each node that has run.
pub(super) fn backward(node: Arc<Node>, slot: usize, gradient: Lent<'_>) -> Gradients {
    let (mut gradients, mut pending) = (Gradients::default(), Pending::default());
    if let Work::Backward(backward) = &node.work {
        let (operands, device, lent) = (&node.operands[..], gradient.device(), Some((slot, gradient)));
        backward(&mut Pass { operands, results: Slots::new(), lent, device, is_last: false, pending: &mut pending });
    } else {
        pending.add(&node, slot, gradient.copied());
    }
    drop(node);
    // Whatever used the newest node is newer still, so its gradient is complete.
    while let Some((id, (node, mut results))) = pending.0.pop_last() {
        let Some(device) = results.iter().flatten().next().map(Flow::device) else { continue };
        let mut only = || results[0].take().expect("it has one result");
        match &node.work {
            Work::Leaf(leaf, finish) => {
                leaf.note_gradient();
                gradients.add(id, finish(only()));
            }
            Work::View(placement) => {
                let base = node.operands[0].as_ref().expect("a view is recorded only if its base is");
                pending.place(base, placement, only());
            }
            Work::Version(..) => unreachable!("no graph holds a version"),
            Work::Backward(backward) => {
                let (operands, is_last) = (&node.operands[..], Arc::strong_count(&node) == 1);
                backward(&mut Pass { operands, results, lent: None, device, is_last, pending: &mut pending });
            }
        }
    }
    gradients
}
