//! Finds the variables that a `#[host]` `fuse!` reads, and makes each stand for its element.

use proc_macro2::Ident;
use quote::{ToTokens, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Lit, Stmt, Token};

use super::body::root;
use super::model::Model;
use crate::syntax::hygiene::same_name;
use crate::syntax::tokens::{format_fields, generated};

/// The statements, with `(*element(n))` for the model's `n`th captured variable.
pub fn resolve(statements: &[Stmt], element: impl Fn(usize) -> Ident) -> (Model, Vec<Stmt>) {
    let (mut finder, mut statements) =
        (Finder { model: Model::default(), bound: Vec::new(), element }, statements.to_vec());
    statements.iter_mut().for_each(|statement| finder.visit_stmt_mut(statement));
    (finder.model, statements)
}

struct Finder<F> {
    model: Model,
    /// The body's own variables that are in scope.
    bound: Vec<Ident>,
    element: F,
}

impl<F: Fn(usize) -> Ident> Finder<F> {
    /// The name of the element, if this is a variable from outside or a path of fields from one.
    fn capture(&mut self, place: &Expr) -> Option<Ident> {
        let name = root(place).filter(|path| path.qself.is_none())?.path.get_ident()?;
        let is_own =
            name.to_string().starts_with(char::is_uppercase) || self.bound.iter().any(|own| same_name(own, name));
        (!is_own).then(|| (self.element)(self.model.capture(place)))
    }

    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let depth = self.bound.len();
        visit(self);
        self.bound.truncate(depth);
    }

    /// Rewrites a macro whose arguments are expressions, and binds the names in its format string.
    fn call(&mut self, call: &mut syn::Macro) -> Expr {
        let mut bindings = Vec::new();
        if let Ok(mut arguments) = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated) {
            let mut named = Vec::new();
            for argument in arguments.iter_mut().rev() {
                match argument {
                    Expr::Assign(assign) => {
                        named.push(assign.left.to_token_stream().to_string());
                        self.visit_expr_mut(&mut assign.right);
                    }
                    Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => {
                        let fields = format_fields(&text.value());
                        let names = fields.iter().filter(|field| !named.contains(field));
                        for mut name in names.filter_map(|field| syn::parse_str::<Ident>(field).ok()) {
                            name.set_span(text.span());
                            let element = self.capture(&syn::parse_quote!(#name));
                            bindings.extend(
                                element.map(|element| quote_spanned!(generated(text.span())=> let #name = &*#element;)),
                            );
                        }
                    }
                    argument => self.visit_expr_mut(argument),
                }
            }
            call.tokens = arguments.into_token_stream();
        }
        Expr::Verbatim(quote_spanned!(generated(call.span())=> ({ #(#bindings)* #call })))
    }
}

/// Patterns are visited after the expressions that they match, which cannot see their names.
impl<F: Fn(usize) -> Ident> VisitMut for Finder<F> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            // Parentheses end a path, so that `(points).x` is a field of each element.
            Expr::Field(field)
                if matches!(*field.base, Expr::Paren(_))
                    || ["re", "im"].iter().any(|part| field.member.to_token_stream().to_string() == *part) =>
            {
                if let Expr::Paren(paren) = &mut *field.base {
                    *field.base = (*paren.expr).clone();
                }
                self.visit_expr_mut(&mut field.base);
            }
            Expr::Path(_) | Expr::Field(_) => match self.capture(expr) {
                Some(element) => *expr = Expr::Verbatim(quote_spanned!(generated(expr.span())=> (*#element))),
                None => visit_mut::visit_expr_mut(self, expr),
            },
            Expr::Call(call) if matches!(*call.func, Expr::Path(_)) => {
                call.args.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
            }
            Expr::Macro(call) => *expr = self.call(&mut call.mac),
            Expr::Let(test) => {
                self.visit_expr_mut(&mut test.expr);
                self.visit_pat_mut(&mut test.pat);
            }
            Expr::If(branch) => {
                self.scoped(|this| {
                    this.visit_expr_mut(&mut branch.cond);
                    this.visit_block_mut(&mut branch.then_branch);
                });
                branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.visit_expr_mut(otherwise));
            }
            Expr::ForLoop(repeat) => self.scoped(|this| {
                this.visit_expr_mut(&mut repeat.expr);
                this.visit_pat_mut(&mut repeat.pat);
                this.visit_block_mut(&mut repeat.body);
            }),
            Expr::Closure(_) | Expr::While(_) => self.scoped(|this| visit_mut::visit_expr_mut(this, expr)),
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        match statement {
            Stmt::Local(local) => {
                local.init.iter_mut().for_each(|init| self.visit_local_init_mut(init));
                self.visit_pat_mut(&mut local.pat);
            }
            Stmt::Macro(call) => *statement = Stmt::Expr(self.call(&mut call.mac), call.semi_token),
            Stmt::Expr(expr, _) => self.visit_expr_mut(expr),
            Stmt::Item(_) => {}
        }
    }

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        self.scoped(|this| visit_mut::visit_block_mut(this, block));
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        self.scoped(|this| visit_mut::visit_arm_mut(this, arm));
    }

    fn visit_pat_ident_mut(&mut self, pattern: &mut syn::PatIdent) {
        self.bound.push(pattern.ident.clone());
        visit_mut::visit_pat_ident_mut(self, pattern);
    }

    fn visit_field_value_mut(&mut self, field: &mut syn::FieldValue) {
        self.visit_expr_mut(&mut field.expr);
        // `Point { x }` is no longer shorthand once `x` is replaced.
        if matches!(field.expr, Expr::Verbatim(_)) {
            field.colon_token.get_or_insert_default();
        }
    }

    fn visit_type_mut(&mut self, _: &mut syn::Type) {}
}
