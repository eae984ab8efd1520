//! Turns the loops of a body inside out, so that each of their steps is taken in every lane of a strip.
//!
//! What is the same in all lanes is *uniform*. A loop over a uniform range runs once for the strip, and the variables
//! that are not uniform become arrays. Everything here gives `None` for a body that cannot be run that way.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};

use super::access::landed;
use super::scope::Nest;
use super::searches::{descends, only_counts};
use crate::check::build::{block, branch, when};
use crate::check::condition::Conjuncts;
use crate::check::tree::{Expr, Local, Mode, Op, Pattern};
use crate::emit::expr::{Emitter, numbered, private};
use crate::lower::stage::{Load, Stage};
use crate::syntax::tokens::generated;

/// A `while` runs in step until only this share of the lanes is left. Each of those then finishes alone.
const STRAGGLERS: usize = 4;

/// A pattern without `mut`, and what it binds.
fn immutable(pattern: &Pattern, locals: &mut Vec<Local>) -> Pattern {
    match pattern {
        Pattern::Bind(local, _) => {
            locals.push(local.clone());
            Pattern::Bind(local.clone(), None)
        }
        Pattern::Ignore => Pattern::Ignore,
        Pattern::Tuple(members) => Pattern::Tuple(members.iter().map(|own| immutable(own, locals)).collect()),
    }
}

impl Nest<'_> {
    pub fn is_uniform(&self, stage: &Stage, expr: &Expr) -> bool {
        !expr.any(|part| match &part.op {
            Op::Local(local) => !self.uniform.contains(&local.id),
            Op::Index(index) => !self.uniform_indices.contains(index),
            &Op::Load(n, _) => match &stage.loads[n] {
                Load::Element(element) => self.varies(&element.indices),
                &Load::Index(index) => self.shape.lane == Some(index),
                Load::Bounds(_) | Load::Table(..) => false,
            },
            op => matches!(op, Op::Old),
        })
    }

    /// A variable of our own.
    pub fn local(&mut self, name: Ident) -> Local {
        self.names += 1;
        Local { id: usize::MAX - self.names, name }
    }

    /// Declares an array, and gives the variable that stands for a lane of it.
    fn array(&mut self, local: Option<Local>) -> (Ident, Local) {
        let (array, name, rt) = (self.name(), self.name(), self.statement.emitter.rt());
        let local = local.unwrap_or_else(|| self.local(name));
        let room = self.room();
        self.push(quote!(let mut #array = #rt::direct::lanes::<_, #room>();));
        self.arrays.insert(local.id, array.clone());
        (array, local)
    }

    /// Computes part of a body where the nest is: in one lane, or once if it is uniform.
    pub fn evaluate(&mut self, stage: &Stage, expr: &Expr) -> Option<Ident> {
        let (mut expr, lane, value) = (expr.clone(), private("lane"), self.name());
        if self.scopes.last().is_some_and(|scope| scope.is_lane) && !expr.jumps() {
            self.hoist_lookups(stage, &mut expr)?;
        }
        // A lookup does not vectorise. It gains from lanes only where each waits for the last, as in a search.
        if self.counted_loops > 0 && self.scopes.last().is_some_and(|scope| scope.is_lane) && expr.looks_up() {
            return None;
        }
        let (arguments, reached) = self.arguments(stage, Some(&expr))?;
        let (mut names, mut arguments): (Vec<_>, Vec<_>) =
            arguments.into_iter().map(|(n, own)| (numbered("l", n), own)).unzip();
        if expr.any(|part| matches!(part.op, Op::Old)) {
            names.push(private("old"));
            arguments.push(self.old(stage)?);
        }
        let (changed, mut seen, mut reads, mut writes) =
            (expr.assigned(), expr.declared(), TokenStream::new(), TokenStream::new());
        expr.visit(&mut |part| {
            if let Op::Local(Local { id, name }) = &part.op
                && let Some(array) = self.arrays.get(id).filter(|_| seen.insert(*id))
            {
                let mutable = changed.contains(id).then(|| quote!(mut));
                reads.extend(quote!(let #mutable #name = #array.get(#lane); let _ = &#name;));
                writes.extend(mutable.map(|_| quote!(#array.set(#lane, #name);)));
            }
        });
        let code = self.statement.emitter.expr(&expr);
        self.push(quote! {
            let #value = { #(let #names = #arguments;)* #reads let #value = #code; #writes #value };
            #reached
        });
        Some(value)
    }

    /// Takes the checks of the lookups that are sure to be reached out of the loop over lanes.
    fn hoist_lookups(&mut self, stage: &Stage, expr: &mut Expr) -> Option<()> {
        let Some(load) = self.hoisted(stage, expr)? else {
            let unconditional = Vec::from_iter((0..expr.args.len()).filter(|&n| !expr.is_conditional(n)));
            return unconditional.into_iter().try_for_each(|n| self.hoist_lookups(stage, &mut expr.args[n]));
        };
        *expr = self.local(load).read();
        Some(())
    }

    /// The variable that holds a lookup whose subscripts are uniform, or are the lane's index.
    fn hoisted(&mut self, stage: &Stage, expr: &Expr) -> Option<Option<Ident>> {
        let Op::Lookup(n, access) = &expr.op else { return Some(None) };
        let (Load::Table(operand, rank), statement) = (&stage.loads[*n], self.statement) else { return Some(None) };
        let (strip, index, cx, text) = (self.scopes.len() - 2, self.shape.lane?, private("cx"), &access.text);
        if self.is_uniform(stage, expr) {
            return self.declare(strip, None, |nest| nest.evaluate(stage, expr).map(|own| quote!(#own))).map(Some);
        }
        let covers = |axis: usize| statement.limits.covers(statement.emitter.model, *operand, axis, index);
        let is_lane = |axis: usize| {
            matches!(expr.args[axis].op, Op::Load(n, _) if matches!(stage.loads[n], Load::Index(own) if own == index))
                && (covers(axis) || access.modes[axis] == Mode::Checked)
        };
        let is_plain = |axis: usize| is_lane(axis) || self.is_uniform(stage, &expr.args[axis]);
        if access.modes.contains(&Mode::Pad) || !(0..*rank).all(is_plain) {
            return Some(None);
        }
        let (table, counter, mut offset) = (self.table(*operand, *rank)?, numbered("i", index), quote!(0isize));
        for (axis, &mode) in access.modes.iter().enumerate() {
            let along = if is_lane(axis) {
                if !covers(axis) {
                    let count = private("count");
                    let check = quote! {
                        if let ::core::option::Option::Some(__position) = #table.first_outside(#axis, #counter, #count) {
                            #table.miss(#cx, #text, #axis, __position);
                            return;
                        }
                    };
                    self.declare(strip, None, |_| Some(check))?;
                }
                quote!(#table.offset(#axis, #counter))
            } else {
                let along = self.declare(strip, None, |nest| {
                    let (position, mode) = (nest.evaluate(stage, &expr.args[axis])?, statement.emitter.mode(mode));
                    Some(landed(
                        &quote!(#table.land(#axis, #position, #mode)),
                        &quote!(#table.miss(#cx, #text, #axis, #position);),
                    ))
                })?;
                quote!(#along)
            };
            offset = quote!(#offset.wrapping_add(#along));
        }
        let value = self.name();
        self.push(quote!(let #value = #table.load(#offset);));
        Some(Some(value))
    }

    /// Runs part of a body in each lane, and has `then` use its value there.
    fn in_each_lane(&mut self, stage: &Stage, expr: &Expr, then: &dyn Fn(&Ident) -> TokenStream) -> Option<()> {
        self.each_lane(&mut |nest| nest.evaluate(stage, expr).map(|value| nest.push(then(&value))))
    }

    fn uniformly(&mut self, stage: &Stage, expr: &Expr) -> Option<Ident> {
        if self.is_uniform(stage, expr) { self.evaluate(stage, expr) } else { None }
    }

    /// The code of a loop's body. The loop is `counted` if it takes the same steps in every lane, and does not descend.
    fn repeated(&mut self, counted: bool, inside: &mut dyn FnMut(&mut Self) -> Option<()>) -> Option<TokenStream> {
        self.counted_loops += usize::from(counted);
        let code = self.block(inside)?;
        self.counted_loops -= usize::from(counted);
        Some(code)
    }

    /// Runs the loops of an expression, and gives what is left for each lane to compute.
    pub fn spread(&mut self, stage: &Stage, expr: &Expr) -> Option<Expr> {
        if !expr.has_loop() {
            return Some(expr.clone());
        }
        let lane = private("lane");
        match &expr.op {
            _ if expr.jumps() || !expr.assigned().is_empty() => None,
            Op::Block(true) => {
                let ((array, local), (last, statements)) = (self.array(None), expr.args.split_last()?);
                let code = self.block(&mut |nest| {
                    statements.iter().try_for_each(|own| nest.statement(stage, own))?;
                    let last = nest.spread(stage, last)?;
                    nest.in_each_lane(stage, &last, &|value| quote!(#array.set(#lane, #value);))
                })?;
                self.push(quote!({ #code }));
                Some(local.read())
            }
            Op::Reduce(_) => self.reduction(stage, expr),
            Op::Block(_) | Op::For(_) | Op::While(_) | Op::Match(_) => None,
            _ => {
                let mut spread = |(n, arg): (usize, &Expr)| {
                    if expr.is_conditional(n) && arg.has_loop() { None } else { self.spread(stage, arg) }
                };
                let args: Vec<Expr> = expr.args.iter().enumerate().map(&mut spread).collect::<Option<_>>()?;
                Some(Expr::new(expr.op.clone(), args, expr.span))
            }
        }
    }

    fn statement(&mut self, stage: &Stage, expr: &Expr) -> Option<()> {
        let [cx, lane, count] = ["cx", "lane", "count"].map(private);
        match (&expr.op, &expr.args[..]) {
            (Op::Let(pattern, ty), [value]) => {
                let mut locals = Vec::new();
                let binding = Expr::new(
                    Op::Let(immutable(pattern, &mut locals), ty.clone()),
                    [self.spread(stage, value)?],
                    expr.span,
                );
                let values = Expr::new(Op::Tuple, Vec::from_iter(locals.iter().map(Local::read)), expr.span);
                if matches!(pattern, Pattern::Bind(_, None)) && self.is_uniform(stage, &binding) {
                    let (values, name) = (self.evaluate(stage, &block([binding], values))?, &locals[0].name);
                    self.push(quote!(let (#name,) = #values; let _ = &#name;));
                    self.uniform.insert(locals[0].id);
                    return Some(());
                }
                let arrays = Vec::from_iter(locals.into_iter().map(|own| self.array(Some(own)).0));
                self.in_each_lane(stage, &block([binding], values), &|values| {
                    let members = (0..arrays.len()).map(syn::Index::from);
                    quote!(#(#arrays.set(#lane, #values.#members);)*)
                })
            }
            (Op::Let(..), _) => None,
            _ if !expr.has_loop() => self.in_each_lane(stage, expr, &|_| quote!()),
            (Op::Block(_), statements) => {
                let code = self.block(&mut |nest| statements.iter().try_for_each(|own| nest.statement(stage, own)))?;
                self.push(quote!({ #code }));
                Some(())
            }
            (Op::For(repeat), [start, end, body])
                if matches!(repeat.variable, Pattern::Bind(_, None) | Pattern::Ignore) =>
            {
                let [start, end] = [self.uniformly(stage, start)?, self.uniformly(stage, end)?].map(|own| quote!(#own));
                self.uniform.extend(repeat.variable.ids());
                let descends = !body.has_loop() && descends(body);
                let body = if descends { &self.without_branches(body) } else { body };
                let code = self.repeated(!descends, &mut |nest| nest.statement(stage, body))?;
                let variable = Emitter::pattern(&repeat.variable);
                let range = Emitter::range(repeat, &start, &end, generated(expr.span));
                self.push(quote!(for #variable in #range { if !#cx.sound() { return; } #code }));
                Some(())
            }
            (Op::While(_), [condition, body])
                if !body.has_loop() && !condition.has_loop() && condition.assigned().is_empty() =>
            {
                let (active, test) = (self.name(), self.name());
                let test = self.local(test);
                let step =
                    block([test.bind(condition.clone()), when(test.read(), self.without_branches(body))], test.read());
                let code = self.repeated(only_counts(condition, body) && !descends(body), &mut |nest| {
                    nest.in_each_lane(stage, &step, &|went| quote!(#active += #went as ::core::primitive::usize;))
                })?;
                self.push(quote!(loop {
                    let mut #active = 0usize;
                    #code
                    if #active * #STRAGGLERS <= #count || !#cx.sound() { break; }
                }));
                self.in_each_lane(stage, expr, &|_| quote!())
            }
            (Op::Assign(op), [target, value]) if !target.has_loop() => {
                let assignment = Expr::new(Op::Assign(*op), [target.clone(), self.spread(stage, value)?], expr.span);
                self.statement(stage, &assignment)
            }
            _ => None,
        }
    }

    /// Runs a reduction that stayed in the body.
    fn reduction(&mut self, stage: &Stage, expr: &Expr) -> Option<Expr> {
        let (reduction, emitter, [cx, checks, lane, count]) =
            (expr.reduction(), self.statement.emitter, ["cx", "checks", "lane", "count"].map(private));
        let (body, filter) = (&expr.args[0], &expr.args[1]);
        if reduction.reducer.gives_position() || filter.has_loop() {
            return None;
        }
        let (span, rt, monoid) =
            (generated(expr.span), emitter.runtime(expr.span), emitter.monoid(&reduction.reducer, expr.span));
        let (total, (array, local), room) = (self.name(), self.array(None), self.room());
        let of = quote_spanned!(span=> ::<#monoid, _, #room>);
        self.push(quote_spanned!(span=> let mut #total = #rt::direct::totals #of(#count); #rt::direct::begin #of(&mut #total);));
        self.ranges(stage, &reduction.indices, &expr.args[2..], &mut |nest| {
            // The start of the filter may be the same in every lane.
            let mut common = Conjuncts::of(filter, true);
            let rest = Conjuncts(common.0.split_off(common.0.iter().take_while(|own| nest.is_uniform(stage, own)).count()));
            (rest.is_empty() || !body.has_loop()).then_some(())?;
            let test = nest.evaluate(stage, &common.to_expr(filter))?;
            let code = nest.block(&mut |nest| {
                let identity = Expr::leaf(Op::Identity(reduction.reducer.clone()), expr.span);
                let term = branch(rest.to_expr(filter), nest.spread(stage, body)?, identity);
                nest.push(quote_spanned!(span=> #rt::direct::advance #of(&mut #total);));
                nest.in_each_lane(
                    stage,
                    &term,
                    &|value| quote_spanned!(span=> #rt::direct::absorb #of(#cx, #checks, (&mut #total, #lane), #value);),
                )
            })?;
            nest.push(quote!(if #test { #code }));
            Some(())
        })?;
        self.each_lane(&mut |nest| {
            nest.push(quote_spanned!(span=> #array.set(#lane, #rt::direct::result #of(&#total, #lane));));
            Some(())
        })?;
        Some(local.read())
    }

    /// Nests the loops of such a reduction. `ends` has the start and the end of each index.
    fn ranges(
        &mut self,
        stage: &Stage,
        indices: &[usize],
        ends: &[Expr],
        inside: &mut dyn FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        let Some((&index, rest)) = indices.split_first() else { return inside(self) };
        let (start, end, cx) = (self.uniformly(stage, &ends[0])?, self.uniformly(stage, &ends[1])?, private("cx"));
        self.uniform_indices.insert(index);
        let (code, counter) =
            (self.repeated(true, &mut |nest| nest.ranges(stage, rest, &ends[2..], inside))?, numbered("i", index));
        self.push(quote!(for #counter in #start..#end { if !#cx.sound() { return; } #code }));
        Some(())
    }
}
