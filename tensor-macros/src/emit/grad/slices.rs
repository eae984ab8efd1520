//! The parts of a `#[grad]` comprehension's expansion that write a slice of an operand, or keep one.

use proc_macro2::TokenStream;
use quote::quote;
use syn::Result;

use super::comprehension::Expansion;
use super::fuse::borrowed_var;
use crate::check::tree::{Expr, Mode, Op};
use crate::emit::expr::{numbered, private};
use crate::steps::graph::Write;
use crate::syntax::attributes::Attributes;

impl Expansion<'_> {
    /// Writes slices of a `Var`, which then stands for a result, and goes on to `rest`.
    pub fn in_place(
        &self,
        writes: &[Write],
        (place, slot): (&TokenStream, usize),
        attributes: &Attributes,
        rest: TokenStream,
    ) -> Result<TokenStream> {
        let (kernel, [destination, node, error]) = (
            self.kernel((&Vec::from_iter(writes), &[]), Some(attributes), &|_, _| ())?,
            ["destination", "node", "error"].map(private),
        );
        let (tensor, values) = (
            self.graph.variable(writes[0].operand()),
            Vec::from_iter(writes.iter().filter_map(|own| own.value.operand())),
        );
        let (variables, saved) =
            (values.iter().map(|&own| self.graph.variable(own)), values.iter().map(|&own| numbered("saved", own)));
        let borrow = borrowed_var(place);
        Ok(quote!({
            let #destination = #borrow;
            let mut #tensor = __runtime::grad::elements(#destination);
            #(let #variables = #saved.get();)*
            match #kernel {
                ::core::result::Result::Ok(()) => {
                    __runtime::grad::relink(#destination, &#node, #slot);
                    #rest
                }
                ::core::result::Result::Err(#error) => ::core::result::Result::Err(#error),
            }
        }))
    }

    /// The axes of an operand along which the backward pass reads one position, and those positions.
    pub fn slice_read(&self, operand: usize) -> (Vec<usize>, Vec<Expr>) {
        let (own, mut accesses) = (&self.graph.model.operands[operand], Vec::new());
        let is_own = |read: usize| read == operand || self.backward.converted.get(&read) == Some(&operand);
        let measures = self.backward.measures.iter().map(|own| &own.1.write);
        for write in self.backward.writes.iter().map(|own| &own.1).chain(measures) {
            for expr in [&write.target, &write.value] {
                expr.visit(&mut |part| accesses.extend(part.operand().is_some_and(is_own).then_some(part)));
            }
        }
        let position = |axis: usize| {
            let first = accesses.first()?.args.get(axis).filter(|own| own.is_fixed() && !own.any(Expr::divides))?;
            let is_at = |access: &&Expr| {
                matches!(&access.op, Op::Access(own) if !matches!(own.modes.get(axis), None | Some(Mode::Wrap | Mode::Reflect)))
                    && access.args[axis].is_same(first)
            };
            let is_named = |part: &Expr| !matches!(part.op, Op::Outside(n) if n >= self.bounds);
            (accesses.iter().all(is_at) && !first.any(|part| !is_named(part))).then(|| (axis, first.clone()))
        };
        // The steps that make wide tensors again may read it too.
        (0..own.axes.len())
            .filter(|_| own.runs.is_empty() && self.graph.sources.is_empty())
            .filter_map(position)
            .unzip()
    }
}
