//! Checks the signature and the body of a ufunc, and the body of `fuse!`.

use proc_macro2::{Ident, Span};
use quote::format_ident;
use syn::spanned::Spanned;
use syn::{Error, FnArg, GenericParam, Pat, Result, ReturnType, Safety, Type};

use super::literals::Classes;
use super::model::Model;
use super::resolver::{Binding, Context, Resolver};
use super::tree::{Expr, Op, Pattern};
use crate::syntax::attributes::{Attributes, Portability};
use crate::syntax::hygiene::same_name;
use crate::syntax::tokens::{text, trees};
use crate::syntax::ufunc::{self as syntax, Definition, Fuse};

const MAX_PARAMETERS: usize = 16;
/// The most variables in one `fuse!`, which leaves room for its results.
const MAX_CAPTURES: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    Value,
    Shared,
    Mutable,
}

pub struct Parameter {
    pub name: Ident,
    pub passing: Passing,
    /// Without the reference.
    pub ty: Type,
    pub pattern: Pattern,
}

/// A ufunc whose signature is sound.
pub struct Ufunc<'a> {
    pub syntax: &'a syntax::Ufunc,
    pub attributes: Attributes,
    pub type_parameters: Vec<Ident>,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Type>,
    /// Whether those are a tuple.
    pub tupled: bool,
    /// Unless it is `#[host]`, its body and its identity, or why they are wrong.
    pub body: Option<Result<(Expr, Option<Expr>)>>,
}

pub fn peel(ty: &Type) -> &Type {
    match ty {
        Type::Paren(syn::TypeParen { elem, .. }) | Type::Group(syn::TypeGroup { elem, .. }) => peel(elem),
        _ => ty,
    }
}

const TENSORS: [&str; 5] = ["Tensor", "TensorRef", "TensorView", "TensorViewMut", "TensorCow"];

fn last_name(ty: &Type) -> Option<String> {
    if let Type::Path(path) = peel(ty) { Some(path.path.segments.last()?.ident.to_string()) } else { None }
}

/// False where the text alone shows that a type is not one that kernels know.
pub fn may_be_number(ty: &Type) -> bool {
    const OTHERS: [&str; 9] = ["String", "str", "char", "Vec", "Option", "Result", "Box", "Rc", "Arc"];
    last_name(ty).is_some_and(|name| !OTHERS.iter().chain(&TENSORS).any(|other| *other == name))
}

pub fn refuse<T>(at: impl quote::ToTokens, message: impl std::fmt::Display) -> Result<T> {
    Err(Error::new_spanned(at, message))
}

/// The types of a ufunc's results, and whether those are a tuple.
pub fn results(syntax: &syntax::Ufunc) -> (Vec<&Type>, bool) {
    match &syntax.signature.output {
        ReturnType::Default => (Vec::new(), true),
        ReturnType::Type(_, ty) => match peel(ty) {
            Type::Tuple(tuple) => (tuple.elems.iter().collect(), true),
            single => (vec![single], false),
        },
    }
}

/// Checks what every kind of ufunc has, and gives its attributes and its type parameters.
pub fn header(syntax: &syntax::Ufunc) -> Result<(Attributes, Vec<Ident>)> {
    let (signature, mut attributes) = (&syntax.signature, Attributes::sort(syntax.attributes.clone())?);
    if attributes.portability == Portability::Portable && matches!(syntax.definition, Definition::Lifted(_)) {
        attributes.portability = Portability::Host;
    }
    attributes.check_grad()?;
    let (name, portable) = (&signature.ident, attributes.portability == Portability::Portable);
    if let Some(device) = &attributes.device {
        return refuse(device, "a ufunc runs where its arguments are, so it takes no `#[on]`");
    }
    if signature.constness.is_some()
        || signature.asyncness.is_some()
        || signature.abi.is_some()
        || !matches!(signature.safety, Safety::Default)
    {
        return refuse(name, "a ufunc is a plain `fn`: not `const`, `async`, `unsafe` or `extern`");
    }
    let type_parameter = |parameter: &GenericParam| match parameter {
        GenericParam::Type(parameter) => Ok(parameter.ident.clone()),
        _ => refuse(parameter, "a ufunc is generic only over types"),
    };
    let type_parameters: Vec<_> = signature.generics.params.iter().map(type_parameter).collect::<Result<_>>()?;
    if let Some(unbounded) = signature
        .generics
        .type_params()
        .find(|parameter| portable && parameter.bounds.is_empty() && signature.generics.where_clause.is_none())
    {
        return refuse(
            unbounded,
            format!("say which numbers `{0}` stands for: `{0}: Float`, `{0}: Int` or `{0}: Num`", unbounded.ident),
        );
    }
    if signature.inputs.is_empty() || signature.inputs.len() > MAX_PARAMETERS {
        return refuse(
            name,
            format!("a ufunc has 1 to {MAX_PARAMETERS} parameters, and this one has {}", signature.inputs.len()),
        );
    }

    let spelled: Vec<_> = signature
        .inputs
        .iter()
        .filter_map(|input| match input {
            FnArg::Typed(typed) => match &*typed.pat {
                Pat::Ident(name) => Some(&name.ident),
                _ => None,
            },
            FnArg::Receiver(_) => None,
        })
        .collect();
    if let Some(n) = (0..spelled.len()).find(|&n| spelled[..n].iter().any(|earlier| same_name(earlier, spelled[n]))) {
        return refuse(spelled[n], format!("`{}` is declared twice", spelled[n]));
    }
    Ok((attributes, type_parameters))
}

pub fn check(syntax: &syntax::Ufunc) -> Result<Ufunc<'_>> {
    let (signature, (attributes, type_parameters)) = (&syntax.signature, header(syntax)?);
    let (name, portable) = (&signature.ident, attributes.portability == Portability::Portable);
    let mut resolver = Resolver::new(Context::Ufunc, false);
    let parameters: Vec<_> = signature
        .inputs
        .iter()
        .enumerate()
        .map(|(n, input)| parameter(&mut resolver, n, input, portable))
        .collect::<Result<_>>()?;
    if let Some(mutable) = parameters.iter().find(|own| attributes.grad.is_some() && own.passing == Passing::Mutable) {
        return refuse(&mutable.name, "a `#[grad]` ufunc has no `&mut` parameters: return the new value");
    }
    let result = match &signature.output {
        ReturnType::Default => &syn::parse_quote!(()),
        ReturnType::Type(_, ty) => peel(ty),
    };
    let (results, tupled) = results(syntax);
    let results = Vec::from_iter(results.into_iter().cloned());
    if let Some(wrong) = results.iter().find(|ty| portable && !may_be_number(ty)) {
        return refuse(wrong, "a ufunc gives numbers, or one tuple of them; mark it `#[host]` to give any Rust type");
    }
    if results.len() > MAX_PARAMETERS {
        return refuse(result, format!("a ufunc has at most {MAX_PARAMETERS} results"));
    }
    if portable && results.is_empty() && parameters.iter().all(|parameter| parameter.passing != Passing::Mutable) {
        return refuse(name, "this ufunc does nothing: give it a return type, or a `&mut` parameter");
    }
    let combines = parameters.len() == 2
        && !tupled
        && parameters
            .iter()
            .all(|parameter| parameter.passing != Passing::Mutable && text(&parameter.ty) == text(result));
    if attributes.identity.is_some() && !combines {
        return refuse(name, "a `#[reduce]` ufunc takes two values of one type, and gives a third");
    }

    let body = match &syntax.definition {
        Definition::Body(block) if portable => {
            let mut body = match syntax::statements(&trees(block.stream())) {
                Ok(statements) => resolver.block(&statements, block.span()),
                Err(error) => resolver.report(error),
            };
            resolver.scope.clear();
            let mut identity = attributes.identity.as_ref().map(|identity| resolver.expr(identity));
            for expr in [&mut body].into_iter().chain(&mut identity) {
                let mut classes = Classes::new(&type_parameters, result);
                parameters.iter().for_each(|parameter| classes.declare(&parameter.pattern, &parameter.ty));
                classes.apply(expr);
            }
            Some(resolver.verdict().map(|()| (body, identity)))
        }
        _ => None,
    };
    Ok(Ufunc { syntax, attributes, type_parameters, parameters, results, tupled, body })
}

fn parameter(resolver: &mut Resolver, n: usize, input: &FnArg, portable: bool) -> Result<Parameter> {
    let FnArg::Typed(input) = input else { return refuse(input, "a ufunc has no `self`") };
    let (passing, ty) = match peel(&input.ty) {
        Type::Reference(reference) if reference.mutability.is_some() => (Passing::Mutable, peel(&reference.elem)),
        Type::Reference(reference) => (Passing::Shared, peel(&reference.elem)),
        ty => (Passing::Value, ty),
    };
    if last_name(ty).is_some_and(|name| TENSORS.contains(&name.as_str())) && portable {
        return refuse(
            &input.ty,
            "declare the type of one element, or a shape such as `[f32; ..., D]`, and pass the ufunc a tensor",
        );
    }
    if portable && !may_be_number(ty) {
        return refuse(ty, "a parameter is one number; mark the ufunc `#[host]` to take any Rust type");
    }
    if portable && passing == Passing::Shared {
        return refuse(&input.ty, "take a number by value; for other types, mark the ufunc `#[host]`");
    }
    if let Type::ImplTrait(_) = ty {
        return refuse(ty, "name this type: `fn f<T: Trait>(x: T)`");
    }
    let name = match &*input.pat {
        // Lints object to the use of a name that says it is unused.
        Pat::Ident(name) if !name.ident.to_string().starts_with('_') => name.ident.clone(),
        _ => format_ident!("__argument{n}", span = Span::mixed_site()),
    };
    let pattern = if portable { resolver.pattern(&input.pat) } else { Pattern::Ignore };
    if let (Passing::Mutable, Pattern::Bind(local, _)) = (passing, &pattern) {
        resolver.scope.push((local.name.clone(), Binding::Reference(local.clone())));
    }
    Ok(Parameter { name, passing, ty: ty.clone(), pattern })
}

/// Marks each ufunc that calls itself, through any of the others, as wrong.
pub fn refuse_recursion(ufuncs: &mut [Ufunc<'_>]) {
    let callees = |ufunc: &Ufunc<'_>| {
        let mut callees = Vec::new();
        if let Some(Ok((body, _))) = &ufunc.body {
            body.visit(&mut |expr| {
                if let Op::Call(path) = &expr.op {
                    callees.extend(
                        ufuncs
                            .iter()
                            .position(|other| path.is_ident(&other.syntax.signature.ident))
                            .map(|callee| (callee, expr.span)),
                    );
                }
            });
        }
        callees
    };
    let mut calls: Vec<_> = ufuncs.iter().map(callees).collect();
    for caller in 0..calls.len() {
        let (mut pending, mut seen) = (calls[caller].clone(), vec![false; calls.len()]);
        while let Some((callee, span)) = pending.pop() {
            if callee == caller {
                ufuncs[caller].body = Some(Err(Error::new(
                    span,
                    "recursion cannot run on every device: write a loop, or mark the ufunc `#[host]`",
                )));
                calls[caller].clear();
                break;
            }
            if !std::mem::replace(&mut seen[callee], true) {
                pending.extend(calls[callee].iter().map(|&(next, _)| (next, span)));
            }
        }
    }
}

/// The body of `fuse!`, and what it captures.
pub fn check_fuse(fuse: &Fuse) -> Result<(Model, Expr)> {
    let mut resolver = Resolver::new(Context::Fuse, false);
    let body = resolver.block(&fuse.body, fuse.body.last().span());
    if let Some(extra) = resolver.model.captures.get(MAX_CAPTURES).cloned() {
        resolver.fail(extra, format!("`fuse!` reads at most {MAX_CAPTURES} variables"));
    }
    if matches!(body.tail().op, Op::Tuple) && body.tail().args.len() > 8 {
        resolver.report(Error::new(body.tail().span, "`fuse!` has at most 8 results"));
    }
    // What stands in for a mistake is an empty tuple too.
    if matches!(body.tail().op, Op::Tuple) && body.tail().args.is_empty() && resolver.errors.is_empty() {
        resolver.report(Error::new(
            body.tail().span,
            "this `fuse!` has no value: end it with a number, or a tuple of them",
        ));
    }
    resolver.verdict().map(|()| (resolver.model, body))
}
