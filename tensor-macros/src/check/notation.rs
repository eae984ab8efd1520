//! Resolves index notation: accesses, subscripts and reductions.

use proc_macro2::{Ident, Span, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::Parse;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{BinOp, Lit, Path, Token};

use super::body::root;
use super::build::{exact, method};
use super::methods::{Method, Typed};
use super::resolver::{Binding, Context, Resolver};
use super::tree::{Access, Expr, Mode, Op, Reducer, Reduction};
use crate::syntax::clause::split_clause;
use crate::syntax::comprehension::peel;
use crate::syntax::tokens::{OVER, RUN, SUBSCRIPTS, names, parse, text, trees, unmark};

pub fn is_arithmetic(op: &BinOp) -> bool {
    use BinOp::*;
    matches!(op, Add(_) | Sub(_) | Mul(_) | Div(_) | Rem(_) | Shl(_) | Shr(_) | BitAnd(_) | BitOr(_) | BitXor(_))
}

impl Expr {
    /// The arguments that have its own type, if it is integer arithmetic.
    fn arithmetic_args(&self) -> std::ops::Range<usize> {
        match &self.op {
            Op::Binary(op) if is_arithmetic(op) => 0..2,
            Op::Negate => 0..1,
            Op::Method(method)
                if ["min", "max", "clamp", "abs", "signum", "rem_euclid", "div_euclid", "div_ceil", "pow"]
                    .contains(&method.name) =>
            {
                0..1 + method.parameters.iter().filter(|&&typed| typed == Typed::Same).count()
            }
            Op::If if self.args.len() == 3 => 1..3,
            Op::Block(true) => self.args.len() - 1..self.args.len(),
            _ => 0..0,
        }
    }

    /// Whether it is an index, or arithmetic on one.
    pub fn is_index_typed(&self) -> bool {
        match &self.op {
            Op::Index(_) | Op::Widen | Op::Exact(_) => true,
            Op::Reduce(reduction) => reduction.reducer.gives_position(),
            Op::Binary(BinOp::Shl(_) | BinOp::Shr(_)) => self.args[0].is_index_typed(),
            _ => self.args[self.arithmetic_args()].iter().any(Self::is_index_typed),
        }
    }
}

impl Resolver {
    /// Makes every integer in some arithmetic an `i64` before it is used.
    pub fn widened(&mut self, mut expr: Expr) -> Expr {
        let range = expr.arithmetic_args();
        match &expr.op {
            Op::Index(_) | Op::Widen | Op::Exact(_) | Op::Tuple => return expr,
            Op::Literal(Lit::Int(literal)) if !literal.suffix().starts_with('f') => {
                return match literal.base10_parse() {
                    Ok(value) => Expr::integer(value, expr.span),
                    Err(_) => self.fail(literal, "this does not fit an index, which is an `i64`"),
                };
            }
            _ if range.is_empty() => return Expr::new(Op::Widen, [expr.clone()], expr.span),
            _ => {}
        }
        for arg in range {
            expr.args[arg] = self.widened(expr.args[arg].clone());
        }
        match expr.op {
            Op::Binary(op @ (BinOp::Add(_) | BinOp::Sub(_) | BinOp::Mul(_) | BinOp::Div(_) | BinOp::Rem(_))) => {
                Expr { op: Op::Exact(op), ..expr }
            }
            // A power that saturates is outside every axis, or overflows in the next step.
            Op::Method(method) if method.name == "pow" => {
                Expr { op: Op::Method(Method::known("saturating_pow")), ..expr }
            }
            Op::Binary(BinOp::Shl(_)) => {
                let count =
                    Expr::new(Op::Library(quote!(in_body::shift_count), false), expr.args.split_off(1), expr.span);
                let power = method("saturating_pow", [Expr::integer(2, expr.span), count]);
                exact(expr.args.remove(0), "*", power).at(expr.span)
            }
            Op::Negate => exact(Expr::integer(0, expr.span), "-", expr.args.remove(0)),
            _ => expr,
        }
    }

    /// Whether an expression names nothing of the kernel's own.
    fn is_foreign(&self, expr: &syn::Expr) -> bool {
        let is_own = |name: &Ident| {
            [SUBSCRIPTS, OVER, RUN].iter().any(|marker| name == marker)
                || self.lookup(name).is_some()
                || self.model.temporary(name).is_some()
        };
        self.context == Context::Comprehension && !names(expr.to_token_stream()).iter().any(is_own)
    }

    /// Whether an expression is a place with an element on its way, such as `layers[l].w`, and names no index.
    pub fn is_foreign_place(&self, expr: &syn::Expr) -> bool {
        fn is_place(expr: &syn::Expr) -> bool {
            match peel(expr) {
                syn::Expr::Index(syn::ExprIndex { expr, .. })
                | syn::Expr::Field(syn::ExprField { base: expr, .. })
                | syn::Expr::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr, .. }) => is_place(expr),
                other => matches!(other, syn::Expr::Path(_)),
            }
        }
        root(expr).is_none() && is_place(expr) && self.is_foreign(expr)
    }

    /// An expression that names nothing of the kernel's own, and is more than a variable, as a value from outside.
    pub fn outside(&mut self, expr: &syn::Expr) -> Option<Expr> {
        let is_plain = matches!(peel(expr), syn::Expr::Lit(_) | syn::Expr::Binary(_) | syn::Expr::Unary(_))
            || root(expr).is_some();
        if is_plain || !self.is_foreign(expr) {
            return None;
        }
        self.values.extend(names(expr.to_token_stream()).into_iter().take(1));
        Some(self.model.outside(expr.to_token_stream(), expr.span()))
    }

    /// A subscript or a bound, as an `i64`. In a bound, an element that mentions no index is Rust's to look up.
    pub fn position(&mut self, expr: &syn::Expr, is_bound: bool) -> Expr {
        fn resolve(this: &mut Resolver, expr: &syn::Expr, is_bound: bool) -> Expr {
            let is_element = matches!(peel(expr), syn::Expr::Index(_)) && this.is_foreign_place(expr);
            match peel(expr) {
                syn::Expr::Binary(binary) if is_arithmetic(&binary.op) => Expr::new(
                    Op::Binary(binary.op),
                    [&binary.left, &binary.right].map(|side| resolve(this, side, is_bound)),
                    binary.op.span(),
                ),
                syn::Expr::Unary(unary) if matches!(unary.op, syn::UnOp::Neg(_)) => {
                    Expr::new(Op::Negate, [resolve(this, &unary.expr, is_bound)], expr.span())
                }
                // Index arithmetic is widened inside these too.
                syn::Expr::MethodCall(call)
                    if ["min", "max"].iter().any(|name| call.method == name) && call.args.len() == 1 =>
                {
                    let args = [&*call.receiver, &call.args[0]].map(|arg| resolve(this, arg, is_bound));
                    method(&call.method.to_string(), args).at(call.method.span())
                }
                syn::Expr::Lit(_) => this.expr(expr),
                inner => match (is_bound || !is_element).then(|| this.outside(inner)).flatten() {
                    Some(outside) => outside,
                    None if this.host => this.host_position(inner),
                    None => this.expr(inner),
                },
            }
        }
        self.scoped(|this| {
            this.exits = (0, false);
            let resolved = resolve(this, expr, is_bound);
            this.widened(resolved)
        })
    }

    /// The right side of a statement, or the inside of a reduction.
    pub fn value(&mut self, tokens: &[TokenTree]) -> Expr {
        if self.host {
            return self.host_value(tokens);
        }
        match parse(syn::Expr::parse, tokens) {
            Ok(expr) => self.expr(&expr),
            Err(error) => self.report(error),
        }
    }

    /// `operand[subscripts]`, or a temporary that has none.
    pub fn access(&mut self, expr: &syn::Expr) -> Expr {
        let (place, subscripts) = match peel(expr) {
            syn::Expr::Index(index) => match unmark(&index.index, SUBSCRIPTS) {
                Some(list) => (
                    peel(&index.expr),
                    parse(Punctuated::<syn::Expr, Token![,]>::parse_terminated, &list).map(Vec::from_iter),
                ),
                None => (peel(&index.expr), Ok(vec![*index.index.clone()])),
            },
            place => (place, Ok(Vec::new())),
        };
        let subscripts = match subscripts {
            Ok(subscripts) => subscripts,
            Err(error) => return self.report(error),
        };
        let name = root(place).and_then(|path| path.path.get_ident());
        let temporary =
            name.filter(|_| matches!(place, syn::Expr::Path(_))).and_then(|name| self.model.temporary(name));
        let is_run = |&axis: &usize| matches!(peel(&subscripts[axis]), syn::Expr::Path(own) if own.path.is_ident(RUN));
        let runs = Vec::from_iter((0..subscripts.len()).filter(is_run));
        let operand = match (place, temporary) {
            _ if runs.len() > 1 => return self.fail(&subscripts[runs[1]], "an access has `...` only once"),
            _ if self.is_foreign_place(place) => self.model.borrow(place.to_token_stream(), place.span(), runs.clone()),
            (syn::Expr::Index(_), _) => {
                return self.fail(expr, "put all the subscripts in one pair of brackets: `x[i, j]`");
            }
            _ if root(place).is_none() => {
                let message = "an operand is a variable, or a field or an element of one that depends on no index: put \
                    this in a variable first";
                return self.fail(place, message);
            }
            _ if name.is_some_and(|name| matches!(self.lookup(name), Some(Binding::Local(_)))) => {
                return self.fail(place, "this is a scalar of the kernel's own, and has no subscripts");
            }
            (_, Some(temporary)) => match self.misuse(temporary, subscripts.len(), &runs) {
                Some(message) => return self.fail(expr, message),
                None => temporary,
            },
            _ => self.model.borrow(place.to_token_stream(), place.span(), runs.clone()),
        };
        self.values.extend(name.cloned());
        let ranks = &mut self.model.operands[operand].ranks;
        if !ranks.iter().any(|(rank, _)| *rank == subscripts.len()) {
            ranks.push((subscripts.len(), place.span()));
        }
        let (mut modes, mut args, mut fill) = (Vec::new(), Vec::new(), None::<&syn::Expr>);
        for (axis, subscript) in subscripts.iter().enumerate() {
            let (mode, position, value) = self.boundary(subscript);
            match (fill, value) {
                (Some(first), Some(second)) if text(first) != text(second) => {
                    _ = self.fail(
                        second,
                        format!("an access has one fill value, and this one already has `{}`", text(first)),
                    )
                }
                _ => fill = fill.or(value),
            }
            modes.push(mode);
            args.push(match peel(position) {
                _ if runs.contains(&axis) => self.run(position.span()),
                syn::Expr::Range(_) => {
                    self.fail(position, "a subscript is one position: use an index, and give that the range")
                }
                syn::Expr::Array(_) => self.fail(position, "use one pair of brackets in a kernel: `x[i, j]`"),
                _ => self.position(position, false),
            });
        }
        args.extend(
            fill.map(|fill| if self.host { self.host_value(&trees(fill.to_token_stream())) } else { self.expr(fill) }),
        );
        Expr::new(Op::Access(Access { operand, modes, is_whole: false, text: text(expr) }), args, place.span())
    }

    /// Why a temporary cannot have that many subscripts, of which these are `...`.
    pub fn misuse(&self, temporary: usize, count: usize, runs: &[usize]) -> Option<String> {
        let (own, name) = (&self.model.operands[temporary], &self.model.operands[temporary].name);
        match () {
            () if self.expired.contains(&temporary) => Some(format!(
                "`{name}` lasts for one step of its `scan`: to keep it, give it the ordered indices as subscripts"
            )),
            () if own.runs != runs => Some(format!(
                "`{name}` was defined as `{}`: use it with `...` in the same place",
                self.model.whole(temporary).text()
            )),
            () if own.axes.len() != count => Some(format!(
                "wrong number of subscripts: `{name}` was defined with {}, and has {count} here",
                own.axes.len()
            )),
            () => None,
        }
    }

    /// The subscript `...`.
    fn run(&mut self, span: Span) -> Expr {
        match self.lookup(&Ident::new(RUN, Span::call_site())) {
            Some(&Binding::Index(index)) => Expr::leaf(Op::Index(index), span),
            _ => self
                .report(syn::Error::new(span, "`...` is declared as an index is: put it on the left, or after `for`")),
        }
    }

    /// A subscript's boundary mode, its position, and its fill value.
    fn boundary<'e>(&mut self, subscript: &'e syn::Expr) -> (Mode, &'e syn::Expr, Option<&'e syn::Expr>) {
        let syn::Expr::Call(call) = peel(subscript) else { return (Mode::Checked, subscript, None) };
        let mode = match text(&call.func).as_str() {
            "pad" => Mode::Pad,
            "clamp" if call.args.len() != 3 => Mode::Clamp,
            "wrap" => Mode::Wrap,
            "reflect" => Mode::Reflect,
            _ => return (Mode::Checked, subscript, None),
        };
        if !(call.args.len() == 1 || (mode == Mode::Pad && call.args.len() == 2)) {
            let usage = if mode == Mode::Pad { "a subscript, and perhaps a fill value" } else { "one subscript" };
            self.fail(call, format!("`{}` takes {usage}", text(&call.func)));
        }
        (mode, call.args.first().unwrap_or(&call.func), call.args.get(1).filter(|_| mode == Mode::Pad))
    }

    /// `reducer(tokens)`, where the tokens end in a `for` clause.
    pub fn reduction(&mut self, path: &Path, tokens: &[TokenTree], text: String) -> Expr {
        let (value, clause) = match split_clause(tokens) {
            Ok((_, clause)) if clause.declarations.is_empty() => return self.fail(path, "a reduction needs a `for`"),
            Ok(parts) => parts,
            Err(error) => return self.report(error),
        };
        let (span, reducer) = (path.span(), path.get_ident().and_then(|name| Reducer::named(&name.to_string())));
        if let Some(fix) = path.get_ident().and_then(|name| Reducer::instead_of(&name.to_string())) {
            return self.fail(path, format!("`{}` is not a reduction that kernels know: {fix}", self::text(path)));
        }
        let reducer = reducer.unwrap_or_else(|| Reducer::Ufunc(path.clone()));
        if reducer.gives_position() && clause.declarations[0].name == RUN {
            self.fail(path, format!("`{}` gives the value of an index, and `...` has none", self::text(path)));
        }
        if let Some(second) = clause.declarations.get(1).filter(|_| reducer.gives_position()) {
            self.fail(
                &second.name,
                format!("`{}` gives the value of one index, so it takes only one", self::text(path)),
            );
        }
        self.scoped(|this| {
            this.exits = (0, false);
            let mut reduction =
                Reduction { reducer, indices: Vec::new(), varying: Vec::new(), varied: false, shortcut: None, text };
            let (first, mut bounds) =
                (this.model.statements.last().map_or(0, |statement| statement.indices.end), Vec::new());
            let mut inside = Expr::truth(span);
            for declaration in &clause.declarations {
                let (interval, index) =
                    (this.interval(declaration, false), this.declare_index(&declaration.name, first));
                reduction.indices.push(index);
                if let Some((filter, ends)) = interval.map(|own| this.reduced_range(index, own)) {
                    inside = inside.and(filter);
                    reduction.varying.extend(ends.as_ref().map(|_| index));
                    bounds.extend(ends.into_iter().flatten());
                }
            }
            reduction.varied = !bounds.is_empty();
            let (body, filter) = (
                this.value(value),
                clause.filter.as_ref().map_or_else(|| Expr::truth(span), |(_, filter)| this.value(filter)),
            );
            this.check_fill(&reduction.reducer, &body);
            let (own, finds) = (reduction.indices[0], reduction.reducer.gives_position());
            let reduced = this.boxed(reduction, [body, inside.and(filter)].into_iter().chain(bounds).collect(), span);
            // What is found is a count of steps.
            if finds { this.model.value_of(own, span).with_index(own, &reduced) } else { reduced }
        })
    }

    /// Zero is no neutral value for `min` and `max`.
    fn check_fill(&mut self, reducer: &Reducer, body: &Expr) {
        let example = match reducer {
            Reducer::Min | Reducer::ArgMin => "f32::INFINITY",
            Reducer::Max | Reducer::ArgMax => "f32::NEG_INFINITY",
            _ => return,
        };
        let body = if let (Op::Host(fragments), [only]) = (&body.op, &body.args[..])
            && fragments.len() == 1
        {
            only
        } else {
            body.tail()
        };
        if let Op::Access(access) = &body.op
            && access.modes.contains(&Mode::Pad)
            && body.args.len() == access.modes.len()
        {
            let message = format!(
                "under `min` or `max` a padding zero would count as a value: give the fill, as in `pad(i, {example})`"
            );
            self.report(syn::Error::new(body.span, message));
        }
    }
}
