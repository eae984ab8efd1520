//! The loops of a direct form while it is written, and the variables that each declares.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};

use super::recurrence::Step;
use super::variants::Shape;
use super::{Part, Statement};
use crate::check::tree::Expr;
use crate::emit::expr::{numbered, private};
use crate::emit::slots::Slots;

/// A form with deeper loops than this would cost more to compile than it could save.
const MAX_DEPTH: usize = 12;

/// The steps that a dense variant takes at a time, in an innermost loop that checks a subscript. The compiler leaves such
/// a loop as it is, and one of a few instructions runs at half speed if it happens to cross a line of the cache.
const UNROLL: usize = 4;

/// Writes the inside of a loop, or gives up on the whole form.
pub(super) type Inside<'i, 'a> = &'i mut dyn FnMut(&mut Nest<'a>) -> Option<()>;

/// The inside of one loop, or of the whole closure.
#[derive(Default)]
pub(super) struct Scope {
    pub index: Option<usize>,
    /// Whether it is one lane of a strip.
    pub is_lane: bool,
    /// Whether it is one side of a branch. It then declares what the scope around it would.
    pub is_branch: bool,
    /// If it is run only for the lanes whose subscripts are inside their axes, the code that finds those.
    pub interior: Option<TokenStream>,
    pub code: TokenStream,
    /// Whether it checks a subscript, and whether it has a loop.
    pub checks: bool,
    has_loop: bool,
    /// The variables that are declared here, by what they hold.
    known: BTreeMap<String, Ident>,
}

impl Scope {
    /// That of a loop over an index.
    pub fn of(index: usize) -> Self {
        Self { index: Some(index), ..Self::default() }
    }

    /// That of a loop over its lanes.
    pub fn lane(index: usize, interior: Option<TokenStream>) -> Self {
        Self { is_lane: true, interior, ..Self::of(index) }
    }
}

pub(super) struct Nest<'a> {
    pub statement: &'a Statement<'a>,
    pub shape: Shape,
    pub step: Step,
    pub slots: &'a mut Slots,
    pub scopes: Vec<Scope>,
    pub parts: Vec<Part>,
    /// The variables of a body that have a value for each lane, with their arrays.
    pub arrays: BTreeMap<usize, Ident>,
    /// The variables of a body, and the indices of its own loops, that are the same in every lane.
    pub uniform: BTreeSet<usize>,
    pub uniform_indices: BTreeSet<usize>,
    /// The indices of loops that are being written out, with their current values.
    pub fixed: BTreeMap<usize, i64>,
    /// For each bound that narrows a loop around here, the operand that its stage stores.
    pub narrowed: Vec<usize>,
    pub names: usize,
    /// The loops of a body that are around the lanes here, and take the same steps in each.
    pub counted_loops: usize,
    /// The index of a loop that is yet to be written, and the code that ends each run of its steps.
    pub in_runs: Option<(usize, TokenStream)>,
    /// Whether anything has a value for each lane, which limits the length of a strip.
    has_arrays: bool,
}

impl<'a> Nest<'a> {
    pub fn new(statement: &'a Statement<'a>, shape: Shape, slots: &'a mut Slots) -> Self {
        let (scopes, (parts, arrays, uniform, uniform_indices, fixed, names, step)) =
            (vec![Scope::default()], Default::default());
        Self {
            statement,
            shape,
            step,
            slots,
            scopes,
            parts,
            arrays,
            uniform,
            uniform_indices,
            fixed,
            narrowed: Vec::new(),
            names,
            counted_loops: 0,
            in_runs: None,
            has_arrays: false,
        }
    }

    pub fn push(&mut self, code: TokenStream) {
        self.scopes.last_mut().expect("the closure is a scope").code.extend(code);
    }

    /// The index of the innermost loop so far.
    pub fn innermost(&self) -> Option<usize> {
        self.scopes.iter().rev().find_map(|own| own.index)
    }

    pub fn name(&mut self) -> Ident {
        self.names += 1;
        numbered("v", self.names)
    }

    /// The length of an array that has a value for each lane.
    pub fn room(&mut self) -> TokenStream {
        let rt = self.statement.emitter.rt();
        self.has_arrays = true;
        quote!({ #rt::direct::STRIP })
    }

    /// A number that is known before the kernel runs.
    pub fn number(&mut self, expr: &Expr) -> TokenStream {
        if let Some(constant) = expr.constant() {
            return quote!((#constant));
        }
        let (values, slot) = (private("values"), self.slots.value(expr));
        quote!(#values[#slot])
    }

    /// An index's value.
    pub fn index(&self, index: usize) -> TokenStream {
        self.fixed.get(&index).map_or_else(|| numbered("i", index).into_token_stream(), |value| quote!((#value)))
    }

    /// Whether something with these indices differs between lanes.
    pub fn varies(&self, indices: &BTreeSet<usize>) -> bool {
        self.shape.lane.is_some_and(|lane| indices.contains(&lane))
    }

    /// A scope, once `inside` has filled it.
    pub fn within(&mut self, scope: Scope, inside: Inside<'_, 'a>) -> Option<Scope> {
        self.scopes.push(scope);
        (self.scopes.iter().filter(|own| !own.is_branch).count() <= MAX_DEPTH).then_some(())?;
        inside(self)?;
        self.scopes.pop()
    }

    /// The code that `inside` writes, in a scope that gives no index a value.
    pub fn block(&mut self, inside: Inside<'_, 'a>) -> Option<TokenStream> {
        self.within(Scope::default(), inside).map(|scope| scope.code)
    }

    /// The same, for one side of a branch.
    pub fn side(&mut self, inside: Inside<'_, 'a>) -> Option<TokenStream> {
        self.within(Scope { is_branch: true, ..Scope::default() }, inside).map(|scope| scope.code)
    }

    /// Loops over an index. `range` holds its start and its end, and is not empty unless it is `narrowed`.
    pub fn run_over(&mut self, index: usize, range: &Ident, narrowed: bool, inside: Inside<'_, 'a>) -> Option<()> {
        let total = self.in_runs.take_if(|own| own.0 == index);
        let Scope { code, checks, has_loop, .. } = self.within(Scope::of(index), inside)?;
        self.scopes.iter_mut().for_each(|own| own.has_loop = true);
        let (counter, count, rt) = (numbered("i", index), private("count"), self.statement.emitter.rt());
        let (start, step) = match self.shape.lane == Some(index) {
            true => {
                // Around an unlimited strip, the compiler would test once whether any step overlaps any other.
                let is_limited = self.has_arrays || self.statement.stages.iter().any(|own| !own.ordered.is_empty());
                (
                    quote!(let #count = #rt::direct::strip(#counter, #range.1, #is_limited);),
                    quote!(#count as ::core::primitive::i64),
                )
            }
            false => (TokenStream::new(), quote!(1)),
        };
        let test = narrowed.then(|| quote!(if #range.0 < #range.1));
        let step = quote!(#start #code #counter = #counter.wrapping_add(#step););
        let (short, taken, label) = (private("short"), self.name(), syn::Lifetime::new("'__steps", Span::mixed_site()));
        let until = |end: TokenStream| match self.shape.is_dense && checks && !has_loop {
            true => quote!(#label: loop {
                let mut #taken = 0;
                while #taken < if #short == 0 { 1 } else { #UNROLL } {
                    #step
                    if #counter == #end { break #label; }
                    #taken += 1;
                }
            }),
            false => quote!(loop { #step if #counter == #end { break; } }),
        };
        let steps = match total {
            Some((_, end_run)) => {
                let end = private("run_end");
                let steps = until(quote!(#end));
                quote!(loop {
                    let #end = #rt::direct::run_from(#counter, #range.1);
                    #steps
                    if #counter == #range.1 { break; }
                    #end_run
                })
            }
            None => until(quote!(#range.1)),
        };
        self.push(quote!(#test {
            let mut #counter = #range.0;
            #steps
        }));
        Some(())
    }

    /// Loops over the lanes of the current strip. Those whose subscripts are all inside their axes get a loop of their
    /// own, which tests nothing.
    pub fn each_lane(&mut self, inside: Inside<'_, 'a>) -> Option<()> {
        let (index, [lane, count, interior]) = (self.shape.lane?, ["lane", "count", "interior"].map(private));
        let counter = numbered("i", index);
        let mut one = |nest: &mut Self, interior| {
            let Scope { interior, code, .. } = nest.within(Scope::lane(index, interior), inside)?;
            let code = quote! {
                let #counter = #counter.wrapping_add(#lane as ::core::primitive::i64);
                #code
                #lane = #lane.wrapping_add(1);
            };
            Some((interior.unwrap_or_default(), code))
        };
        let (narrowing, inner) = one(self, Some(TokenStream::new()))?;
        let loops = if narrowing.is_empty() {
            quote!(loop { #inner if #lane == #count { break; } })
        } else {
            let outer = one(self, None)?.1;
            quote! {
                let mut #interior = (0, #count);
                #narrowing
                while #lane != #count {
                    if #lane == #interior.0 && #lane < #interior.1 {
                        loop { #inner if #lane == #interior.1 { break; } }
                    } else {
                        #outer
                    }
                }
            }
        };
        self.push(quote!({ let mut #lane = 0usize; #loops }));
        Some(())
    }

    /// The innermost scope that gives one of these indices its value. Unless `by_lane`, a strip stands for its lanes.
    pub fn depth(&self, indices: &BTreeSet<usize>, by_lane: bool) -> usize {
        let gives =
            |scope: &Scope| (by_lane || !scope.is_lane) && scope.index.is_some_and(|own| indices.contains(&own));
        self.scopes.iter().rposition(gives).unwrap_or(0)
    }

    /// A variable that is declared in an outer scope, before the loops inside that. There is one for each `key`.
    pub fn declare(
        &mut self,
        depth: usize,
        key: Option<String>,
        value: impl FnOnce(&mut Self) -> Option<TokenStream>,
    ) -> Option<Ident> {
        let (outermost, depth) =
            (depth, depth + self.scopes[depth + 1..].iter().take_while(|own| own.is_branch).count());
        if let Some(known) = self.scopes[outermost..=depth].iter().find_map(|own| own.known.get(key.as_ref()?)) {
            return Some(known.clone());
        }
        let inner = self.scopes.split_off(depth + 1);
        let (value, name) = (value(self)?, self.name());
        self.push(quote!(let #name = #value;));
        self.scopes[depth].known.extend(key.map(|key| (key, name.clone())));
        self.scopes.extend(inner);
        Some(name)
    }

    /// A variable with a function of `indices`, as far out as it can be.
    pub fn variable(&mut self, indices: &BTreeSet<usize>, value: TokenStream) -> Option<Ident> {
        self.declare(self.depth(indices, true), Some(value.to_string()), |_| Some(value))
    }
}
