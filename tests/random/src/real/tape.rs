//! Reverse-mode differentiation of the plain loops.
//!
//! A gradient is a sum, over the paths from a result to a leaf, of the product of the partial derivatives on each.
//! A kernel may multiply and add those in any order, and the bound allows for all of them.

use std::cell::RefCell;

use super::ball::Ball;
use super::reduction::summation_error;
use super::{PRECISION, PRODUCT_EPSILONS, Real};
use crate::plain::Wide::Parts;
use crate::plain::{Array, Expected, Number, Observed, Scalar, cast};

/// The identity of a value.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Node {
    id: u32,
    /// Whether it was computed from a leaf.
    pub is_recorded: bool,
}

/// A total over some paths.
#[derive(Clone, Copy, Default)]
struct Paths {
    count: f64,
    total: Ball,
    /// The total of their magnitudes.
    magnitude: f64,
    /// The total of the greatest product that some of a path's factors make.
    growth: f64,
}

impl Paths {
    fn one(factors: &[Ball]) -> Self {
        let total = factors.iter().copied().reduce(|a, b| a * b).expect("a derivative has factors");
        let growth = factors.iter().map(|factor| factor.size().max(1.0)).product();
        Self { count: 1.0, total, magnitude: total.mid.high.abs(), growth }
    }

    /// Adds the paths of `first`, each followed by `edge`.
    fn extend(&mut self, first: &Self, edge: &Self) {
        let (magnitude, partial) = (first.magnitude * edge.magnitude, edge.total);
        // An unknown derivative spoils even a path that no result lies on, as it does inside a matrix product.
        let inherited = first.total.radius * partial.size() + first.magnitude * partial.radius;
        self.total.radius += inherited + 2.0 * PRECISION.get().epsilon * magnitude;
        self.total.mid = self.total.mid + first.total.mid * partial.mid;
        self.count += first.count;
        self.magnitude += magnitude;
        self.growth += first.growth * edge.growth;
    }

    fn gradient(&self) -> Ball {
        let (precision, Ball { mid, radius }) = (PRECISION.get(), self.total);
        let rounding = summation_error(self.count, PRODUCT_EPSILONS) * (self.magnitude + radius);
        let radius = radius + rounding + 4.0 * precision.tiny * self.growth;
        if radius.is_finite() && self.growth <= precision.limit { Ball { mid, radius } } else { Ball::UNKNOWN }
    }
}

#[derive(Default)]
struct Tape {
    /// The greatest identity so far. That of `Real::default()` is 0.
    last: u32,
    /// A result, an operand and the derivative between them, in the order of the results.
    edges: Vec<(u32, u32, Paths)>,
}

thread_local! {
    static TAPE: RefCell<Tape> = RefCell::default();
}

pub fn clear() {
    TAPE.take();
}

pub fn node(is_recorded: bool) -> Node {
    TAPE.with_borrow_mut(|tape| {
        tape.last += 1;
        Node { id: tape.last, is_recorded }
    })
}

/// Records the factors of the derivative of `result` by `operand`.
pub fn link(result: Node, operand: Node, factors: &[Ball]) {
    TAPE.with_borrow_mut(|tape| tape.edges.push((result.id, operand.id, Paths::one(factors))));
}

/// The weight of a result's element in the sum that is differentiated.
pub(crate) fn cotangent<S: Number>(position: usize) -> S {
    const WEIGHTS: [f64; 7] = [0.7, -1.3, 0.1, 2.9, 0.0, 1.1, 0.3];
    S::of(Parts(WEIGHTS[position % WEIGHTS.len()].into()))
}

struct Leaf {
    name: &'static str,
    array: Array<Real>,
    /// Rounds a gradient to the leaf's type.
    store: fn(Real) -> Real,
}

/// The operands that the plain loops are differentiated by.
#[derive(Default)]
pub struct Leaves(Vec<Leaf>);

impl Leaves {
    /// Makes a leaf of an operand that is stored as `S`.
    pub fn add<S: Number>(&mut self, name: &'static str, mut array: Array<Real>) -> Array<Real> {
        array.values.iter_mut().for_each(|value| value.node = node(true));
        self.0.push(Leaf { name, array: array.clone(), store: Real::stored::<S> });
        array
    }

    /// A result that is stored as `S`, and its gradient by each leaf.
    pub fn observe<S: Number>(&self, result: &Array<Real>) -> Vec<Observed<Expected>> {
        self.backward(result, |position| cast(cotangent::<S>(position)))
    }

    fn backward(&self, result: &Array<Real>, weight: fn(usize) -> f64) -> Vec<Observed<Expected>> {
        let paths = TAPE.with_borrow(|tape| {
            let (mut paths, root) = (vec![Paths::default(); tape.last as usize + 1], Paths::one(&[Ball::ONE]));
            for (position, value) in result.values.iter().enumerate() {
                let weight = Ball::new(weight(position), 0.0);
                paths[value.node.id as usize].extend(&root, &Paths::one(&[weight]));
            }
            for (result, operand, edge) in tape.edges.iter().rev() {
                let first = paths[*result as usize];
                paths[*operand as usize].extend(&first, edge);
            }
            paths
        });
        let gradients = self.0.iter().map(|Leaf { name, array, store }| {
            let gradient = array.map(|value| store(Real::constant(paths[value.node.id as usize].gradient())));
            Observed { leaf: Some(name), ..gradient.observed() }
        });
        [result.observed()].into_iter().chain(gradients).collect()
    }
}
