//! Resolves the names in a body, and refuses what cannot run on every device.

use proc_macro2::Span;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{BinOp, Lit, Member, Pat, Stmt, UnOp};

use super::build::method;
use super::methods::Method;
use super::notation::is_arithmetic;
use super::resolver::{Binding, Context, Resolver};
use super::tree::{Expr, Local, Op, Pattern};
use super::ufunc::may_be_number;
use crate::syntax::comprehension::peel;
use crate::syntax::tokens::{OVER, RUN, text, unmark};

pub const PRIMITIVES: [&str; 14] =
    ["f32", "f64", "i8", "i16", "i32", "i64", "i128", "isize", "u8", "u16", "u32", "u64", "u128", "usize"];

/// The variable, if an expression is one or a path of fields from one.
pub fn root(expr: &syn::Expr) -> Option<&syn::ExprPath> {
    match peel(expr) {
        syn::Expr::Path(path) => Some(path),
        syn::Expr::Field(field) => root(&field.base),
        syn::Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => root(expr),
        _ => None,
    }
}

/// The operator of a compound assignment: `+` for `+=`.
pub fn compound(op: &BinOp) -> Option<BinOp> {
    syn::parse_str(op.to_token_stream().to_string().strip_suffix('=').filter(|_| !compares(op))?).ok()
}

pub fn compares(op: &BinOp) -> bool {
    matches!(op, BinOp::Eq(_) | BinOp::Ne(_) | BinOp::Lt(_) | BinOp::Le(_) | BinOp::Gt(_) | BinOp::Ge(_))
}

/// Makes an `i64` of each Rust value in the arithmetic that an index takes part in.
fn widen_variables(expr: &mut Expr) {
    match &expr.op {
        Op::Capture(_) | Op::Outside(_) | Op::Constant(_) => *expr = Expr::new(Op::Widen, [expr.clone()], expr.span),
        Op::Binary(BinOp::Shl(_) | BinOp::Shr(_)) => widen_variables(&mut expr.args[0]),
        Op::Binary(op) if is_arithmetic(op) && !expr.is_index_typed() => expr.args.iter_mut().for_each(widen_variables),
        _ => {}
    }
}

impl Resolver {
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

    /// A variable that is given an index is compared as an index is.
    pub fn note_position(&mut self, pattern: &Pattern, values: &[Expr]) {
        if let Pattern::Bind(local, None) = pattern
            && values.iter().any(Expr::is_index_typed)
        {
            self.positions.push(local.id);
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
                    Pat::Type(typed) => (&*typed.pat, Some(typed.ty.clone())),
                    pattern => (pattern, None),
                };
                let pattern = self.pattern(pattern);
                self.note_position(&pattern, &args);
                Expr::new(Op::Let(pattern, ty), args, local.let_token.span)
            }
            // A constant is a variable that nothing changes.
            Stmt::Item(syn::Item::Const(constant)) => {
                let value = self.expr(&constant.expr);
                let mut local = self.declare(&constant.ident);
                local.name = quote::format_ident!("__constant{}", local.id, span = Span::mixed_site());
                self.scope.push((constant.ident.clone(), Binding::Local(local.clone())));
                Expr::new(
                    Op::Let(Pattern::Bind(local, None), Some(constant.ty.clone())),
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
        let may_be_outside = match expr {
            E::MethodCall(call) => !Method::is_of_numbers(&call.method.to_string(), call.args.len()),
            E::Index(index) => matches!(peel(&index.expr), E::MethodCall(_)),
            _ => false,
        };
        if may_be_outside && let Some(outside) = self.outside(expr) {
            return outside;
        }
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
                method(&text(&field.member), [self.expr(&field.base)]).at(field.member.span())
            }
            E::Field(_) if self.is_foreign_place(expr) => self.model.outside(expr.to_token_stream(), span),
            E::Path(_) | E::Field(_) | E::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => self.place(expr),
            E::Unary(unary) => Expr::new(
                if matches!(unary.op, UnOp::Neg(_)) { Op::Negate } else { Op::Not },
                [self.expr(&unary.expr)],
                span,
            ),
            E::Binary(binary) if compound(&binary.op).is_some() => {
                self.assign(&binary.left, Some(binary.op), &binary.right, binary.op.span())
            }
            E::Assign(assign) => self.assign(&assign.left, None, &assign.right, assign.eq_token.span),
            E::Binary(binary) => {
                let mut args = self.exprs([&*binary.left, &*binary.right]);
                if compares(&binary.op) && args.iter().any(Expr::is_index_typed) {
                    args = args.into_iter().map(|arg| self.widened(arg)).collect();
                }
                let is_shift = matches!(binary.op, BinOp::Shl(_) | BinOp::Shr(_));
                if is_arithmetic(&binary.op) && !is_shift && args.iter().any(Expr::is_index_typed) {
                    args.iter_mut().for_each(widen_variables);
                }
                if matches!(binary.op, BinOp::Mul(_)) && self.context == Context::Comprehension {
                    // Lowering regroups factors, but not those in brackets, which it knows as a block.
                    for (arg, side) in args.iter_mut().zip([&binary.left, &binary.right]) {
                        if matches!((&arg.op, &**side), (Op::Binary(BinOp::Mul(_)), E::Paren(_) | E::Group(_))) {
                            *arg = Expr::new(Op::Block(true), [arg.clone()], arg.span);
                        }
                    }
                }
                Expr::new(Op::Binary(binary.op), args, binary.op.span())
            }
            E::Cast(cast) if !may_be_number(&cast.ty) => {
                self.fail(&cast.ty, "a kernel casts to a number or to `bool`, and has to name which")
            }
            E::Cast(cast) => Expr::new(Op::Cast(cast.ty.clone()), [self.expr(&cast.expr)], cast.as_token.span),
            E::Tuple(tuple) => Expr::new(Op::Tuple, self.exprs(&tuple.elems), span),
            E::MethodCall(call)
                if ["len", "shape"].iter().any(|own| call.method == own)
                    && root(&call.receiver).and_then(|own| self.model.temporary(own.path.get_ident()?)).is_some() =>
            {
                self.fail(call, "a temporary is not a Rust value: use the length of an operand, or of its range")
            }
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
            E::Struct(literal) if literal.path.segments.last().is_some_and(|last| last.ident == "Complex") => {
                self.fail(expr, "write `Complex::new(re, im)`")
            }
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
            _ if name.is_some_and(|name| name == RUN) => {
                self.fail(expr, "`...` stands for several axes, and has no value: it can only be a whole subscript")
            }
            (syn::Expr::Path(_), Some(Binding::Index(index))) => self.model.value_of(index, span),
            (syn::Expr::Path(_), Some(Binding::Local(local))) if self.positions.contains(&local.id) => {
                Expr::new(Op::Widen, [Expr::leaf(Op::Local(local.at(span)), span)], span)
            }
            (syn::Expr::Path(_), Some(Binding::Local(local))) => Expr::leaf(Op::Local(local.at(span)), span),
            (syn::Expr::Path(_), Some(Binding::Reference(local))) => Expr::leaf(Op::Referent(local.at(span)), span),
            (syn::Expr::Unary(unary), Some(Binding::Reference(_))) => self.expr(&unary.expr),
            (syn::Expr::Path(_), None) if temporary.is_some() => self.access(expr),
            (_, None) if path.is_some() => {
                let is_constant = name.is_none_or(|name| {
                    self.context == Context::Comprehension
                        && name.to_string().len() > 1
                        && !name.to_string().contains(char::is_lowercase)
                        && !self.sizes.contains(name)
                });
                if is_constant || self.context == Context::Ufunc {
                    return Expr::leaf(Op::Constant(expr.to_token_stream()), span);
                }
                self.values.extend(name.cloned());
                Expr::leaf(Op::Capture(self.model.capture(expr)), span)
            }
            (syn::Expr::Field(syn::ExprField { member: Member::Unnamed(member), base, .. }), _) => {
                Expr::new(Op::Member(member.clone().into()), [self.expr(base)], span)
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
        let mut args = self.exprs([left, right]);
        if let (syn::Expr::Field(field), Op::Method(_)) = (peel(left), &args[0].op) {
            args[0].op = Op::Member(field.member.clone());
        }
        if is_variable(&args[0]) {
            return Expr::new(Op::Assign(op), args, span);
        }
        self.fail(
            left,
            match self.context {
                Context::Ufunc => "a ufunc assigns only to its own `let mut` variables and its `&mut` parameters",
                Context::Fuse => {
                    "only the last statement of `fuse!` assigns to a tensor; before it, assign to `let mut` \
                variables"
                }
                Context::Comprehension => {
                    "inside an expression only `let mut` variables can be assigned; write to a \
                tensor in a statement of its own"
                }
            },
        )
    }
}

impl Local {
    /// The same variable, named at another place.
    fn at(mut self, span: Span) -> Self {
        self.name.set_span(self.name.span().located_at(span));
        self
    }
}
