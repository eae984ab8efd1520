//! Resolves calls: to methods of numbers, to their associated functions, and to ufuncs.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::spanned::Spanned;

use super::body::{PRIMITIVES, root};
use super::methods::{CONVERSIONS, Method};
use super::resolver::{Binding, Context, Resolver};
use super::tree::{Expr, Op, Reducer};
use crate::syntax::comprehension::peel;
use crate::syntax::tokens::{OVER, text, unmark};

/// A function's path, with `<Type>::name` as `Type::name`.
fn callee(function: &syn::Expr) -> Option<syn::Path> {
    let syn::Expr::Path(syn::ExprPath { qself, path, .. }) = peel(function) else { return None };
    let Some(qself) = qself else { return Some(path.clone()) };
    let mut whole: syn::Path = syn::parse2(quote::ToTokens::to_token_stream(&qself.ty)).ok()?;
    whole.segments.extend(path.segments.iter().cloned());
    (qself.position == 0).then_some(whole)
}

/// The `T` of `Complex::<T>::name`.
fn part_type(path: &syn::Path) -> Option<syn::Type> {
    let syn::PathArguments::AngleBracketed(arguments) = &path.segments.iter().nth_back(1)?.arguments else {
        return None;
    };
    if let syn::GenericArgument::Type(ty) = arguments.args.first()? { Some(ty.clone()) } else { None }
}

impl Resolver {
    pub fn method(&mut self, name: &Ident, args: Vec<Expr>) -> Expr {
        let spelled = name.to_string();
        match (Method::named(&spelled), Method::rust_name(&spelled)) {
            (Some(method), _) if method.parameters.len() + 1 == args.len() => {
                Expr::new(Op::Method(method), args, name.span())
            }
            (Some(method), _) => {
                let hint = if spelled == "log" { "; the natural logarithm is `ln`" } else { "" };
                let (wanted, plural) = (method.parameters.len(), if method.parameters.len() == 1 { "" } else { "s" });
                self.fail(
                    name,
                    format!("`{name}` takes {wanted} argument{plural}, not {}{hint}", args.len().saturating_sub(1)),
                )
            }
            (None, Some(rust)) => self.fail(name, format!("there is no method `{name}`: Rust calls it `{rust}`")),
            (None, None) if CONVERSIONS.contains(&spelled.as_str()) => {
                self.fail(name, format!("a kernel converts with `as`, not `{name}`: write `x as f32`"))
            }
            (None, None) if ["sigmoid", "relu", "gelu", "gelu_tanh", "factorial"].contains(&spelled.as_str()) => self
                .fail(
                    name,
                    format!(
                        "`{name}` is a ufunc, not a method of numbers: call \
                    `tensor::ufuncs::{name}(x)`"
                    ),
                ),
            (None, None) => self.fail(
                name,
                format!(
                    "the method `{name}` is not one that kernels know; compute the value before the kernel, define it \
                    with `ufunc!`, or mark the kernel `#[host]`"
                ),
            ),
        }
    }

    pub fn call(&mut self, call: &syn::ExprCall) -> Expr {
        let Some(path) = &callee(&call.func) else {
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
        let primitive = || syn::parse_str::<Box<syn::Type>>(&owner).expect("a name is a type");
        if let (Some(part), Some(first), "Complex") = (part_type(path), args.first_mut(), owner.as_str()) {
            *first = Expr::new(Op::Ascribe(Box::new(part)), [first.clone()], first.span);
        }
        match (owner.as_str(), name.to_string().as_str()) {
            ("Complex", "new") => library(quote!(Complex::new), false, args),
            ("Complex", "i") if args.is_empty() => {
                let mut constant = path.clone();
                constant.segments.iter_mut().rev().take(1).for_each(|last| last.ident = Ident::new("I", name.span()));
                Expr::leaf(Op::Constant(quote!(#constant)), name.span())
            }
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
            (_, method)
                if (owner == "Complex" || (owner.len() == 1 && owner.starts_with(char::is_uppercase)))
                    && Method::named(method).is_some()
                    && !args.is_empty() =>
            {
                self.method(name, args)
            }
            ("f16" | "bf16", _) => self.fail(path, format!("a kernel converts with `as`: write `x as {owner}`")),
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
}
