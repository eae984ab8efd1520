//! The backward kernels of `fuse!` and of a ufunc: one `fuse!` for each operand.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Error, Result};

use crate::check::build::{binary, block};
use crate::check::model::{Model, intern};
use crate::check::tree::{Expr, Op};
use crate::emit::expr::{numbered, private};
use crate::grad::calculus::{Calculus, Factor};
use crate::grad::tangent::{Seeds, differentiate};
use crate::syntax::attributes::Attributes;
use crate::syntax::ufunc::Fuse;

/// The most values that an elementwise kernel with one result reads.
const MAX_INPUTS: usize = 31;

/// The need for a gradient of any of some operands.
pub fn any_of(operands: &BTreeSet<usize>) -> TokenStream {
    let needs = operands.iter().map(|&operand| numbered("need", operand).into_token_stream());
    needs.reduce(|left, right| quote!(#left.or(#right))).expect("something is needed for some operand's sake")
}

/// What a backward kernel captures in order to have a value in the type of gradients.
pub fn unit_variable(library: &TokenTree) -> TokenStream {
    let unit = private("unit");
    quote!(#library::__private::grad::Unit(#unit))
}

/// A derivative keeps the user's variables, but not every use of them.
pub fn unlinted() -> TokenStream {
    quote!(#[allow(unused_variables, unused_assignments, unused_mut, unused_labels, clippy::all)])
}

/// A `fuse!` that makes new tensors, and whose captured values are at these places.
pub fn kernel(library: &TokenTree, places: Vec<TokenStream>, body: &Expr) -> TokenStream {
    let (fuse, mut model) =
        (Fuse { attributes: Attributes::default(), body: Vec::new(), destination: None }, Model::default());
    model.captures = places;
    crate::emit::fuse::fuse(library, &fuse, &model, body, crate::emit::comprehension::Form::Run)
}

/// A kernel whose operands are its captured values.
pub struct Elementwise<'a> {
    pub library: &'a TokenTree,
    /// The value after the operands has the type of gradients.
    pub calculus: &'a Calculus,
    pub body: &'a Expr,
    pub operands: usize,
    /// The results that have gradients, which are members of a tuple unless this is `[None]`.
    pub results: Vec<Option<usize>>,
    /// The expression that reads a saved operand.
    pub load: &'a dyn Fn(usize) -> TokenStream,
}

impl Elementwise<'_> {
    /// The closure that computes the gradients of `wanted`, and for each operand that it reads, for whose sake.
    pub fn backward(&self, wanted: &[usize]) -> Result<(TokenStream, BTreeMap<usize, BTreeSet<usize>>)> {
        let ([pass, unit], mut saved) = (["pass", "unit"].map(private), BTreeMap::<_, BTreeSet<_>>::new());
        let gradients: Vec<_> = (0..self.results.len()).map(|n| numbered("gradient", n)).collect();
        let mut code: TokenStream =
            gradients.iter().enumerate().map(|(n, own)| quote!(let #own = #pass.take(#n, &[], #unit);)).collect();
        for &operand in wanted {
            let (need, seed) = (numbered("need", operand), |expr: &Expr| {
                matches!(expr.op, Op::Capture(n) if n == operand).then(Vec::new)
            });
            let Some(factors) = differentiate(self.calculus, self.body, &Seeds::elementwise(&seed))? else {
                code.extend(quote!(#need.then(|| #pass.give_zeros(#operand, #unit));));
                continue;
            };
            if factors.is_empty() {
                code.extend(quote!(#need.then(|| #pass.pass_on(#operand, &#(#gradients)*));));
                continue;
            }
            let (mut body, mut read) = (self.weighted(factors), Vec::new());
            body.rewrite(&mut |expr| {
                if let Op::Capture(n) = &mut expr.op {
                    *n = intern(&mut read, n, usize::eq);
                }
            });
            if read.len() > MAX_INPUTS {
                let message =
                    format!("a `#[grad]` kernel has at most {} operands and results together", MAX_INPUTS - 1);
                return Err(Error::new(Span::call_site(), message));
            }
            let (mut loads, mut places) = (TokenStream::new(), Vec::new());
            for n in read {
                places.push(match n.checked_sub(self.operands) {
                    Some(0) => unit_variable(self.library),
                    Some(result) => gradients[result - 1].to_token_stream(),
                    None => {
                        let (value, load) = (numbered("value", n), (self.load)(n));
                        saved.entry(n).or_default().insert(operand);
                        loads.extend(quote!(let #value = #load;));
                        value.into_token_stream()
                    }
                });
            }
            let kernel = kernel(self.library, places, &body);
            code.extend(quote!(#need.then(|| { #loads #pass.give(#operand, #kernel) });));
        }
        Ok((quote!(move |#pass| { #code }), saved))
    }

    /// The derivative of each result times its gradient, summed.
    fn weighted(&self, derivative: Vec<Factor>) -> Expr {
        let (calculus, span) = (self.calculus, self.body.span);
        let times = |n: usize, factors: Vec<Factor>| {
            let gradient = Factor::Ready(Expr::leaf(Op::Capture(self.operands + 1 + n), span));
            calculus.product([gradient].into_iter().chain(factors).collect(), span)
        };
        if self.results == [None] {
            return times(0, derivative);
        }
        let (all, Some(tuple)) = (calculus.local(), derivative.first()) else { unreachable!("a tuple is one factor") };
        let terms = self.results.iter().flatten().enumerate().map(|(n, &member)| {
            let mut factor = tuple.clone();
            *factor.expr_mut() = Expr::new(Op::Member(member.into()), [all.read()], span);
            times(n, vec![factor])
        });
        let total = terms.reduce(|left, right| binary(left, "+", right)).expect("some result has a gradient");
        block([all.bind(tuple.expr().clone())], total)
    }
}
