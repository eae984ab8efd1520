//! What `...` adds to an expansion: the ranks of results, which follow from those of operands.

use proc_macro2::TokenStream;
use quote::quote;

use super::expr::{Emitter, numbered};
use crate::check::tree::Op;
use crate::lower::stage::{Load, Stage};

/// Of some operands with that many subscripts, the first that differs least from a result, and by how many axes the
/// result is larger.
pub fn nearest(operands: impl Iterator<Item = (usize, usize)>, subscripts: usize) -> Option<(usize, isize)> {
    operands.map(|(operand, own)| (operand, subscripts as isize - own as isize)).min_by_key(|own| own.1.abs())
}

impl Emitter<'_> {
    /// Whether an operand's tensor has the axes that `...` stands for.
    pub fn is_spread(&self, operand: usize) -> bool {
        !self.model.operands[operand].runs.is_empty() && !self.model.operands[operand].is_flat
    }

    /// A value whose type is the rank of an operand that the program owns.
    pub fn rank(&self, operand: usize) -> TokenStream {
        let (library, rt, axes) = (self.library, self.rt(), self.model.operands[operand].axes.len());
        let given = self.model.spread_operands().map(|own| (own, self.model.subscripts(own)));
        let Some((model, more)) = nearest(given, axes).filter(|_| self.is_spread(operand)) else {
            let rank = if axes <= 8 { quote::format_ident!("R{axes}") } else { quote::format_ident!("Dyn") };
            return quote!(#library::#rank);
        };
        let (rank, change) = (numbered("rank", model), if more < 0 { quote!(smaller) } else { quote!(larger) });
        (0..more.abs()).fold(quote!(#rank), |rank, _| quote!(#rt::run::#change(#rank)))
    }

    /// Whether some body counts along `...`, as one that looks its elements up does. Those axes then have to be one.
    pub fn counts_runs(&self, stages: &[Stage]) -> bool {
        let is_run = |&index: &usize| self.model.is_run(index);
        stages.iter().any(|stage| {
            stage.loads.iter().any(|load| matches!(load, Load::Index(index) if is_run(index)))
                || stage.body.any(|part| matches!(&part.op, Op::Reduce(own) if own.indices.iter().any(is_run)))
        })
    }
}
