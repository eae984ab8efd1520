//! Resolves the names in a body, and refuses what cannot run on every device.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{BinOp, Error, Lit, Member, Pat, Stmt, UnOp};

use super::methods::Method;
use super::model::Model;
use super::tree::{Expr, Local, Loop, Op, Pattern, Reducer};
use crate::syntax::comprehension::{bounds, peel};
use crate::syntax::tokens::{OVER, text, unmark};

pub const PRIMITIVES: [&str; 14] =
    ["f32", "f64", "i8", "i16", "i32", "i64", "i128", "isize", "u8", "u16", "u32", "u64", "u128", "usize"];

/// Which macro a body is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    Ufunc,
    Fuse,
    Comprehension,
}

/// What a name in scope stands for.
#[derive(Clone)]
pub enum Binding {
    Local(Local),
    /// A `&mut` parameter.
    Reference(Local),
    Index(usize),
}

pub struct Resolver {
    pub context: Context,
    pub host: bool,
    pub model: Model,
    pub errors: Vec<Error>,
    /// Innermost last.
    pub scope: Vec<(Ident, Binding)>,
    /// The Rust values that the current statement names.
    pub values: Vec<Ident>,
    /// The loops that can be left from here, and whether the body can.
    pub exits: (usize, bool),
}

/// The variable, if an expression is one or a path of fields from one.
pub fn root(expr: &syn::Expr) -> Option<&syn::ExprPath> {
    match peel(expr) {
        syn::Expr::Path(path) => Some(path),
        syn::Expr::Field(field) => root(&field.base),
        syn::Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => root(expr),
        _ => None,
    }
}

/// The operator of a compound assignment.
fn compound(op: &BinOp) -> bool {
    use BinOp::*;
    matches!(
        op,
        AddAssign(_)
            | SubAssign(_)
            | MulAssign(_)
            | DivAssign(_)
            | RemAssign(_)
            | BitXorAssign(_)
            | BitAndAssign(_)
            | BitOrAssign(_)
            | ShlAssign(_)
            | ShrAssign(_)
    )
}

pub fn compares(op: &BinOp) -> bool {
    matches!(op, BinOp::Eq(_) | BinOp::Ne(_) | BinOp::Lt(_) | BinOp::Le(_) | BinOp::Gt(_) | BinOp::Ge(_))
}

impl Resolver {
    pub fn new(context: Context, host: bool) -> Self {
        Self {
            context,
            host,
            model: Model::default(),
            errors: Vec::new(),
            scope: Vec::new(),
            values: Vec::new(),
            exits: (0, true),
        }
    }

    /// Notes a mistake, and gives a stand-in so that the rest can be checked.
    pub fn fail(&mut self, at: impl ToTokens, message: impl std::fmt::Display) -> Expr {
        self.report(Error::new_spanned(at, message))
    }

    pub fn report(&mut self, error: Error) -> Expr {
        let span = error.span();
        self.errors.push(error);
        Expr::leaf(Op::Tuple, span)
    }

    fn unportable(&mut self, at: impl ToTokens, what: &str) -> Expr {
        self.fail(at, format!("{what} cannot run on every device; mark the kernel `#[host]` to use any Rust"))
    }

    /// All the mistakes, if there are any.
    pub fn verdict(&mut self) -> syn::Result<()> {
        let combined = self.errors.drain(..).reduce(|mut all, error| {
            all.combine(error);
            all
        });
        combined.map_or(Ok(()), Err)
    }

    pub fn lookup(&self, name: &Ident) -> Option<&Binding> {
        self.scope.iter().rev().find(|(other, _)| other == name).map(|(_, binding)| binding)
    }

    pub fn declare(&mut self, name: &Ident) -> Local {
        let local = self.model.local(name.clone());
        self.scope.push((name.clone(), Binding::Local(local.clone())));
        local
    }

    pub fn scoped<V>(&mut self, resolve: impl FnOnce(&mut Self) -> V) -> V {
        let (depth, exits) = (self.scope.len(), self.exits);
        let value = resolve(self);
        self.scope.truncate(depth);
        self.exits = exits;
        value
    }

    pub fn pattern(&mut self, pattern: &Pat) -> Pattern {
        match pattern {
            Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none() => {
                Pattern::Bind(self.declare(&name.ident), name.mutability)
            }
            Pat::Wild(_) => Pattern::Ignore,
            Pat::Paren(inner) => self.pattern(&inner.pat),
            Pat::Tuple(tuple) => Pattern::Tuple(tuple.elems.iter().map(|pattern| self.pattern(pattern)).collect()),
            _ => {
                self.unportable(pattern, "this pattern");
                Pattern::Ignore
            }
        }
    }

    pub fn block(&mut self, statements: &[Stmt], span: Span) -> Expr {
        let args: Vec<_> = self.scoped(|this| statements.iter().map(|statement| this.statement(statement)).collect());
        Expr::new(Op::Block(matches!(statements.last(), Some(Stmt::Expr(_, None)))), args, span)
    }

    fn statement(&mut self, statement: &Stmt) -> Expr {
        match statement {
            Stmt::Expr(expr, _) => self.expr(expr),
            Stmt::Local(local) if local.init.as_ref().is_some_and(|init| init.diverge.is_some()) => {
                self.unportable(local, "`let ... else`")
            }
            Stmt::Local(local) => {
                let args: Vec<_> = local.init.iter().map(|init| self.expr(&init.expr)).collect();
                let (pattern, ty) = match &local.pat {
                    Pat::Type(typed) => (&*typed.pat, Some(*typed.ty.clone())),
                    pattern => (pattern, None),
                };
                Expr::new(Op::Let(self.pattern(pattern), ty), args, local.let_token.span)
            }
            // A constant is a variable that nothing changes.
            Stmt::Item(syn::Item::Const(constant)) => {
                let value = self.expr(&constant.expr);
                let mut local = self.declare(&constant.ident);
                local.name = quote::format_ident!("__constant{}", local.id, span = Span::mixed_site());
                self.scope.push((constant.ident.clone(), Binding::Local(local.clone())));
                Expr::new(
                    Op::Let(Pattern::Bind(local, None), Some(*constant.ty.clone())),
                    [value],
                    constant.ident.span(),
                )
            }
            Stmt::Item(item) => self.fail(item, "declare this outside the kernel"),
            Stmt::Macro(call) => self.unportable(&call.mac, &format!("the macro `{}!`", text(&call.mac.path))),
        }
    }

    pub fn exprs<'e>(&mut self, exprs: impl IntoIterator<Item = &'e syn::Expr>) -> Vec<Expr> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub fn expr(&mut self, expr: &syn::Expr) -> Expr {
        use syn::Expr as E;
        let span = expr.span();
        match expr {
            E::Paren(paren) if unmark(&paren.expr, OVER).is_some() => {
                self.fail(paren, "say how to combine these values: `sum(... for ...)`, `max(... for ...)`")
            }
            E::Paren(syn::ExprParen { expr, .. }) | E::Group(syn::ExprGroup { expr, .. }) => self.expr(expr),
            E::Lit(literal) => match literal.lit {
                Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_) => {
                    Expr::leaf(Op::Literal(literal.lit.clone()), span)
                }
                _ => self.unportable(literal, "text"),
            },
            E::Field(field) if matches!(&field.member, Member::Named(part) if part == "re" || part == "im") => {
                Expr::new(
                    Op::Method(Method::known(&text(&field.member))),
                    [self.expr(&field.base)],
                    field.member.span(),
                )
            }
            E::Path(_) | E::Field(_) | E::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => self.place(expr),
            E::Unary(unary) => Expr::new(
                if matches!(unary.op, UnOp::Neg(_)) { Op::Negate } else { Op::Not },
                [self.expr(&unary.expr)],
                span,
            ),
            E::Binary(binary) if compound(&binary.op) => {
                self.assign(&binary.left, Some(binary.op), &binary.right, binary.op.span())
            }
            E::Assign(assign) => self.assign(&assign.left, None, &assign.right, assign.eq_token.span),
            E::Binary(binary) => {
                let mut args = self.exprs([&*binary.left, &*binary.right]);
                if compares(&binary.op) && args.iter().any(Expr::is_index_typed) {
                    args = args.into_iter().map(|arg| self.widened(arg)).collect();
                }
                Expr::new(Op::Binary(binary.op), args, binary.op.span())
            }
            E::Cast(cast) => Expr::new(Op::Cast(*cast.ty.clone()), [self.expr(&cast.expr)], cast.as_token.span),
            E::Tuple(tuple) => Expr::new(Op::Tuple, self.exprs(&tuple.elems), span),
            E::MethodCall(call) => {
                let args = self.exprs([&*call.receiver].into_iter().chain(&call.args));
                self.method(&call.method, args)
            }
            E::Call(call) => self.call(call),
            E::Index(_) if self.context == Context::Comprehension => self.access(expr),
            E::Index(index) => self.fail(
                index,
                "an elementwise kernel has no subscripts: use `comprehend!`, or read the element into a variable first",
            ),
            E::Block(block) if block.label.is_none() => self.block(&block.block.stmts, span),
            E::If(branch) => {
                let mut args =
                    vec![self.expr(&branch.cond), self.block(&branch.then_branch.stmts, branch.then_branch.span())];
                args.extend(branch.else_branch.iter().map(|(_, otherwise)| self.expr(otherwise)));
                Expr::new(Op::If, args, span)
            }
            E::Match(choice) => self.choice(choice),
            E::ForLoop(repeat) => self.repeat(repeat),
            E::While(syn::ExprWhile { label, body, .. }) | E::Loop(syn::ExprLoop { label, body, .. }) => {
                let condition = if let E::While(repeat) = expr { self.expr(&repeat.cond) } else { Expr::truth(span) };
                Expr::new(
                    Op::While(label.as_ref().map(|label| label.name.clone())),
                    [condition, self.loop_body(body)],
                    span,
                )
            }
            E::Break(exit) if exit.expr.is_some() => {
                self.fail(exit, "a loop in a kernel has no value: assign to a `let mut` before `break`")
            }
            E::Break(_) | E::Continue(_) if self.exits.0 == 0 => self.fail(expr, "there is no loop here to leave"),
            E::Break(exit) => Expr::leaf(Op::Break(exit.label.clone()), span),
            E::Continue(exit) => Expr::leaf(Op::Continue(exit.label.clone()), span),
            E::Return(_) if !self.exits.1 => {
                self.fail(expr, "`return` cannot leave a reduction or a subscript: use `if` and `else`")
            }
            E::Return(exit) => Expr::new(Op::Return, self.exprs(exit.expr.as_deref()), span),
            E::Closure(_) => self.unportable(expr, "a closure"),
            E::Macro(call) => self.unportable(expr, &format!("the macro `{}!`", text(&call.mac.path))),
            E::Reference(_) => self.fail(expr, "a kernel works on values: remove the `&`"),
            E::Array(_) | E::Repeat(_) => self.unportable(expr, "an array"),
            E::Struct(_) => self.unportable(expr, "a struct"),
            E::Range(_) => self.unportable(expr, "a range outside `for`"),
            E::Let(_) => self.unportable(expr, "`if let`"),
            E::Try(_) => self.unportable(expr, "`?`"),
            E::Unsafe(_) => self.unportable(expr, "`unsafe`"),
            _ => self.unportable(expr, "this expression"),
        }
    }

    /// A variable, a constant, or a path of fields.
    pub fn place(&mut self, expr: &syn::Expr) -> Expr {
        let (span, path) = (expr.span(), root(expr));
        let name = path.filter(|path| path.qself.is_none()).and_then(|path| path.path.get_ident());
        let temporary = name.and_then(|name| self.model.temporary(name));
        match (peel(expr), name.and_then(|name| self.lookup(name)).cloned()) {
            (syn::Expr::Path(_), Some(Binding::Index(index))) => Expr::leaf(Op::Index(index), span),
            (syn::Expr::Path(_), Some(Binding::Local(local))) => Expr::leaf(Op::Local(local.at(span)), span),
            (syn::Expr::Path(_), Some(Binding::Reference(local))) => Expr::leaf(Op::Referent(local.at(span)), span),
            (syn::Expr::Unary(unary), Some(Binding::Reference(_))) => self.expr(&unary.expr),
            (syn::Expr::Path(_), None) if temporary.is_some() => self.access(expr),
            (_, None) if path.is_some() => {
                let is_constant = name.is_none_or(|name| {
                    self.context == Context::Comprehension
                        && name.to_string().len() > 1
                        && !name.to_string().contains(char::is_lowercase)
                });
                if is_constant || self.context == Context::Ufunc {
                    return Expr::leaf(Op::Constant(expr.to_token_stream()), span);
                }
                self.values.extend(name.cloned());
                Expr::leaf(Op::Capture(self.model.capture(expr)), span)
            }
            (syn::Expr::Field(syn::ExprField { member: Member::Unnamed(member), base, .. }), _) => {
                Expr::new(Op::Member(member.clone()), [self.expr(base)], span)
            }
            (syn::Expr::Field(field), _) => self.unportable(&field.member, "a field of an element"),
            _ => self.fail(expr, "this is a value, not a reference: remove the `*`"),
        }
    }

    fn assign(&mut self, left: &syn::Expr, op: Option<BinOp>, right: &syn::Expr, span: Span) -> Expr {
        fn is_variable(expr: &Expr) -> bool {
            match &expr.op {
                Op::Local(_) | Op::Referent(_) => true,
                Op::Member(_) | Op::Tuple => expr.args.iter().all(is_variable),
                _ => false,
            }
        }
        let args = self.exprs([left, right]);
        if is_variable(&args[0]) {
            return Expr::new(Op::Assign(op), args, span);
        }
        self.fail(left, match self.context {
            Context::Ufunc => "a ufunc assigns only to its own `let mut` variables and its `&mut` parameters",
            Context::Fuse => "only the last statement of `fuse!` assigns to a tensor; before it, assign to `let mut` variables",
            Context::Comprehension => "inside an expression only `let mut` variables can be assigned; write to a tensor in a statement of its own",
        })
    }

    fn method(&mut self, name: &Ident, args: Vec<Expr>) -> Expr {
        let spelled = name.to_string();
        match (Method::named(&spelled), Method::rust_name(&spelled)) {
            (Some(method), _) if method.parameters.len() + 1 == args.len() => Expr::new(Op::Method(method), args, name.span()),
            (Some(method), _) => {
                let hint = if spelled == "log" { "; the natural logarithm is `ln`" } else { "" };
                let (wanted, plural) = (method.parameters.len(), if method.parameters.len() == 1 { "" } else { "s" });
                self.fail(name, format!("`{name}` takes {wanted} argument{plural}, not {}{hint}", args.len().saturating_sub(1)))
            }
            (None, Some(rust)) => self.fail(name, format!("there is no method `{name}`: Rust calls it `{rust}`")),
            (None, None) if ["sigmoid", "relu", "gelu", "gelu_tanh", "factorial"].contains(&spelled.as_str()) => {
                self.fail(name, format!("`{name}` is a ufunc, not a method of numbers: call `tensor::ufuncs::{name}(x)`"))
            }
            (None, None) => self.fail(name, format!(
                "the method `{name}` is not one that kernels know; compute the value before the kernel, define it with `ufunc!`, or mark the kernel `#[host]`"
            )),
        }
    }

    fn call(&mut self, call: &syn::ExprCall) -> Expr {
        let syn::Expr::Path(syn::ExprPath { qself: None, path, .. }) = peel(&call.func) else {
            return self.unportable(&call.func, "a call to this");
        };
        if let Some(tokens) = call.args.first().and_then(|first| unmark(first, OVER)) {
            return match self.context {
                Context::Comprehension => self.reduction(path, &tokens, text(call)),
                _ => self.fail(call, "an elementwise kernel has no reductions: use `comprehend!`"),
            };
        }
        let mut names = path.segments.iter().rev().map(|segment| &segment.ident);
        let (name, owner) =
            (names.next().expect("a path has a segment"), names.next().map(Ident::to_string).unwrap_or_default());
        let mut args: Vec<Expr> = call.args.iter().map(|arg| self.argument(arg)).collect();
        let library = |function: TokenStream, takes_isa: bool, args: Vec<Expr>| {
            Expr::new(Op::Library(function, takes_isa), args, name.span())
        };
        let primitive = || syn::parse_str::<syn::Type>(&owner).expect("a name is a type");
        match (owner.as_str(), name.to_string().as_str()) {
            ("Complex", "new") => library(quote!(Complex::new), false, args),
            ("Complex", "from_polar") => library(quote!(elementary::complex::from_polar), true, args),
            ("f32" | "f64", "from_bits") => {
                library(format!("in_body::{owner}_from_bits").parse().expect("a path"), false, args)
            }
            (_, "from") if args.len() == 1 && PRIMITIVES.contains(&owner.as_str()) => {
                Expr::new(Op::Cast(primitive()), args, name.span())
            }
            _ if PRIMITIVES.contains(&owner.as_str()) && !args.is_empty() => {
                args[0] = Expr::new(Op::Ascribe(primitive()), [args[0].clone()], name.span());
                self.method(name, args)
            }
            ("", word)
                if self.context == Context::Comprehension && args.len() == 1 && Reducer::named(word).is_some() =>
            {
                self.fail(
                    call,
                    format!("`{word}` needs to know which indices to reduce: `{word}({} for k)`", text(&call.args)),
                )
            }
            _ if owner.starts_with(char::is_uppercase) || self.lookup(name).is_some() => self.fail(
                path,
                format!("`{}` is not a ufunc; define it with `ufunc!`, or mark the kernel `#[host]`", text(path)),
            ),
            _ if path.segments.iter().any(|segment| !segment.arguments.is_none()) => {
                self.fail(path, "leave out the type arguments: they follow from the values")
            }
            _ => Expr::new(Op::Call(path.clone()), args, name.span()),
        }
    }

    /// An argument of a call, which may lend a variable to a `&mut` parameter.
    fn argument(&mut self, arg: &syn::Expr) -> Expr {
        match (peel(arg), root(arg).and_then(|path| self.lookup(path.path.get_ident()?))) {
            (syn::Expr::Reference(lent), _) if lent.mutability.is_some() => {
                Expr::new(Op::Lend, [self.expr(&lent.expr)], arg.span())
            }
            (syn::Expr::Path(_), Some(Binding::Reference(_))) => Expr::new(Op::Lend, [self.expr(arg)], arg.span()),
            _ => self.expr(arg),
        }
    }

    fn choice(&mut self, choice: &syn::ExprMatch) -> Expr {
        fn is_simple(pattern: &Pat) -> bool {
            match pattern {
                Pat::Lit(literal) => matches!(literal.lit, Lit::Int(_) | Lit::Bool(_) | Lit::Byte(_)),
                Pat::Range(_) | Pat::Wild(_) | Pat::Path(_) => true,
                Pat::Ident(name) => name.subpat.is_none() && !name.ident.to_string().contains(char::is_lowercase),
                Pat::Or(cases) => cases.cases.iter().all(is_simple),
                Pat::Tuple(tuple) => tuple.elems.iter().all(is_simple),
                Pat::Paren(inner) => is_simple(&inner.pat),
                _ => false,
            }
        }
        let (mut args, mut arms) = (vec![self.expr(&choice.expr)], Vec::new());
        for arm in &choice.arms {
            let (pattern, guard) = if let Pat::Guard(guarded) = &arm.pat {
                (&*guarded.pat, Some(&*guarded.guard))
            } else {
                (&arm.pat, None)
            };
            self.scoped(|this| {
                let local = match pattern {
                    _ if is_simple(pattern) => None,
                    Pat::Ident(name)
                        if name.by_ref.is_none() && name.subpat.iter().all(|(_, inner)| is_simple(inner)) =>
                    {
                        Some(this.declare(&name.ident))
                    }
                    _ => {
                        this.unportable(pattern, "a pattern that is not made of integers");
                        None
                    }
                };
                arms.push((pattern.to_token_stream(), local));
                args.extend([
                    guard.map_or_else(|| Expr::truth(arm.span()), |guard| this.expr(guard)),
                    this.expr(&arm.body),
                ]);
            });
        }
        Expr::new(Op::Match(arms), args, choice.match_token.span)
    }

    fn loop_body(&mut self, body: &syn::Block) -> Expr {
        self.scoped(|this| {
            this.exits.0 += 1;
            this.block(&body.stmts, body.span())
        })
    }

    fn repeat(&mut self, repeat: &syn::ExprForLoop) -> Expr {
        let (range, reversed) = match peel(&repeat.expr) {
            syn::Expr::MethodCall(call) if call.method == "rev" && call.args.is_empty() => (&*call.receiver, true),
            range => (range, false),
        };
        let (start, end, inclusive) = match bounds(range) {
            Ok(bounds) => bounds,
            Err(_) => return self.unportable(range, "a loop over anything but a range `a..b`"),
        };
        let mut args: Vec<_> =
            [start, end].iter().map(|bound| self.outside(bound).unwrap_or_else(|| self.expr(bound))).collect();
        if args.iter().any(Expr::is_index_typed) {
            args = args.into_iter().map(|arg| self.widened(arg)).collect();
        }
        self.scoped(|this| {
            let (label, variable) = (repeat.label.as_ref().map(|label| label.name.clone()), this.pattern(&repeat.pat));
            args.push(this.loop_body(&repeat.body));
            Expr::new(Op::For(Loop { label, variable, inclusive, reversed }), args, repeat.for_token.span)
        })
    }
}

impl Local {
    /// The same variable, named at another place.
    fn at(mut self, span: Span) -> Self {
        self.name.set_span(self.name.span().located_at(span));
        self
    }
}
