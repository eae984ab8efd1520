//! Checks a ufunc over axes: the shapes in its signature, and its block against those.

use proc_macro2::{Ident, Span, TokenTree};
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::{Error, FnArg, Pat, Result, Token, Type};

use super::literals::Classes;
use super::model::{Model, Origin, Outcome};
use super::ranges::accesses;
use super::resolver::{Context, Resolver};
use super::tree::{Expr, Op};
use super::ufunc::{header, may_be_number, peel, refuse, results};
use crate::syntax::attributes::{Attributes, Portability};
use crate::syntax::clause::{Declaration, bounds};
use crate::syntax::comprehension::{Assignment, Comprehension, Item, Left, Statement};
use crate::syntax::tokens::{RUN, SUBSCRIPTS, stream, text, trees, unmark};
use crate::syntax::ufunc::{self as syntax, Definition};

/// One entry of a shape.
pub enum Extent {
    Run,
    /// A size, by its number.
    Size(usize),
    Expression(Box<syn::Expr>),
    Any,
}

/// The type of a parameter or a result.
pub struct Declared {
    pub element: Type,
    /// Unless it is a scalar.
    pub shape: Option<Vec<Extent>>,
    /// How errors name it.
    pub text: String,
}

pub struct Parameter {
    pub name: Ident,
    pub is_mutable: bool,
    pub ty: Declared,
}

pub struct Shaped<'a> {
    pub library: &'a TokenTree,
    pub syntax: &'a syntax::Ufunc,
    pub attributes: Attributes,
    pub type_parameters: Vec<Ident>,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Declared>,
    /// Whether those are a tuple.
    pub tupled: bool,
    /// The sizes, of which the first `given` come from parameters.
    pub sizes: Vec<Ident>,
    pub given: usize,
    pub block: Comprehension,
}

impl Declared {
    pub fn extents(&self) -> &[Extent] {
        self.shape.as_deref().unwrap_or_default()
    }

    /// The number of its subscripts, and which is `...`.
    pub fn subscripts(&self) -> (usize, Option<usize>) {
        (self.extents().len(), self.extents().iter().position(|own| matches!(own, Extent::Run)))
    }

    fn of(ty: &Type, text: String, sizes: &mut Vec<Ident>) -> Result<Self> {
        let Type::Array(array) = peel(ty) else { return Ok(Self { element: ty.clone(), shape: None, text }) };
        let entries = unmark(&array.len, SUBSCRIPTS).map_or_else(|| array.len.to_token_stream(), |own| stream(&own));
        let entries = syn::parse::Parser::parse2(Punctuated::<syn::Expr, Token![,]>::parse_terminated, entries)?;
        let extent = |entry: syn::Expr| match &entry {
            syn::Expr::Infer(_) => Extent::Any,
            syn::Expr::Path(own) if own.path.is_ident(RUN) => Extent::Run,
            syn::Expr::Path(own) if own.path.get_ident().is_some_and(is_capital) => {
                Extent::Size(super::model::intern(sizes, &own.path.segments[0].ident, Ident::eq))
            }
            _ => Extent::Expression(Box::new(entry)),
        };
        let shape = Vec::from_iter(entries.into_iter().map(extent));
        if shape.iter().filter(|own| matches!(own, Extent::Run)).count() > 1 {
            return refuse(ty, "a shape has `...` only once");
        }
        Ok(Self { element: (*array.elem).clone(), shape: Some(shape), text })
    }
}

/// A type as it was written.
fn spelled(ty: &Type) -> String {
    if let Type::Array(own) = peel(ty) { format!("[{}; {}]", text(&own.elem), text(&own.len)) } else { text(ty) }
}

fn is_capital(name: &Ident) -> bool {
    name.to_string().starts_with(char::is_uppercase)
}

/// A type without its reference, and whether that is `&mut`.
fn referent(ty: &Type) -> (&Type, bool) {
    match peel(ty) {
        Type::Reference(own) if matches!(peel(&own.elem), Type::Array(_)) => {
            (peel(&own.elem), own.mutability.is_some())
        }
        ty => (ty, false),
    }
}

/// Whether a signature has shapes. Under `#[host]`, one that is a Rust type is that of an element.
pub fn is_shaped(syntax: &syntax::Ufunc) -> bool {
    let is_host = syntax.attributes.iter().any(|own| own.path().is_ident("host"));
    let inputs = syntax
        .signature
        .inputs
        .iter()
        .filter_map(|own| if let FnArg::Typed(own) = own { Some(&*own.ty) } else { None });
    let is_shape =
        |ty| matches!(referent(ty).0, Type::Array(own) if !is_host || unmark(&own.len, SUBSCRIPTS).is_some());
    matches!(syntax.definition, Definition::Body(_)) && inputs.chain(results(syntax).0).any(is_shape)
}

pub fn check<'a>(library: &'a TokenTree, syntax: &'a syntax::Ufunc) -> Result<Shaped<'a>> {
    let ((attributes, type_parameters), mut sizes) = (header(syntax)?, Vec::new());
    if let Some(identity) = &attributes.identity {
        return refuse(identity, "a `#[reduce]` ufunc takes two numbers, not shapes");
    }
    let mut parameter = |input: &FnArg| {
        if let FnArg::Typed(own) = input
            && let Pat::Ident(syn::PatIdent { ident: name, .. }) = &*own.pat
        {
            let (ty, is_mutable) = referent(&own.ty);
            if is_mutable && attributes.grad.is_some() {
                return refuse(name, "a `#[grad]` ufunc has no `&mut` parameters: return the new value");
            }
            let ty = Declared::of(ty, format!("`{name}: {}`", spelled(ty)), &mut sizes)?;
            Ok(Parameter { name: name.clone(), is_mutable, ty })
        } else {
            refuse(input, "expected a name and its type, such as `x: [T; ..., D]`")
        }
    };
    let parameters: Vec<_> = syntax.signature.inputs.iter().map(&mut parameter).collect::<Result<_>>()?;
    let (given, (results, tupled)) = (sizes.len(), results(syntax));
    let result = |ty: &Type| Declared::of(ty, format!("the result `{}`", spelled(ty)), &mut sizes);
    let results: Vec<_> = results.into_iter().map(result).collect::<Result<_>>()?;
    let mut all = parameters.iter().map(|own| &own.ty).chain(&results);
    if let Some(wrong) = all.find(|own| attributes.portability == Portability::Portable && !may_be_number(&own.element))
    {
        return refuse(&wrong.element, "expected a type of number, or a shape of those such as `[T; ..., D]`");
    }
    for extent in parameters.iter().map(|own| &own.ty).chain(&results).flat_map(Declared::extents) {
        if let Extent::Expression(own) = extent
            && let syn::Expr::Path(syn::ExprPath { path, .. }) = &**own
            && path.get_ident().is_some_and(|name| parameters.iter().all(|own| own.name != *name))
        {
            return refuse(path, format!("a size starts with a capital: write `{}`", text(path).to_uppercase()));
        }
    }
    if let Some(size) = sizes.iter().find(|own| type_parameters.contains(own)) {
        return refuse(size, format!("`{size}` is a type already: give this size another name"));
    }
    let Definition::Body(braces) = &syntax.definition else { unreachable!("a lifted function has no shapes") };
    let own = Attributes { others: Vec::new(), ..attributes.clone() };
    let block = Comprehension::new(own, &trees(braces.stream()), braces.span())?;
    Ok(Shaped { library, syntax, attributes, type_parameters, parameters, results, tupled, sizes, given, block })
}

impl Shaped<'_> {
    /// The block with its last statement writing to `out`, if that gives the same.
    pub fn block_into(&self, out: &Ident) -> Option<Comprehension> {
        let is_known =
            |own: &Extent| !matches!(own, Extent::Any) && !matches!(own, Extent::Size(n) if *n >= self.given);
        (!self.tupled && self.results[0].extents().iter().all(is_known)).then_some(())?;
        let mut block = Comprehension { has_value: false, ..self.block.clone() };
        let statement = &mut block.items.last_mut().filter(|own| own.ordered.is_empty())?.statements[0];
        let Left::New(names) = statement.left.clone() else { return None };
        let declarations = &mut statement.clause.declarations;
        let is_whole =
            |own: &Declaration| own.range.as_ref().is_none_or(|own| text(&own.start) == "0" && own.step.is_none());
        let repeats = (0..names.len()).any(|n| names[..n].contains(&names[n]));
        (declarations.iter().all(is_whole) && !repeats).then_some(())?;
        for name in &names {
            if declarations.iter().all(|own| own.name != *name) {
                declarations.push(Declaration { name: name.clone(), range: None });
            }
        }
        statement.left = Left::Existing(trees(quote!(#out[#(#names),*])), Assignment::Set);
        Some(block)
    }

    /// The block with the lengths that its result declares as ranges, for an index that nothing else gives one.
    fn with_ranges(&self, block: &Comprehension) -> Option<Comprehension> {
        let mut block = block.clone();
        let Item { statements, ordered, .. } = block.items.last_mut().filter(|_| !self.tupled)?;
        let Statement { left: Left::New(names), clause, .. } = &mut statements[0] else { return None };
        for (name, extent) in names.iter().zip(self.results[0].extents()) {
            let end = match extent {
                Extent::Size(n) if *n < self.given => self.sizes[*n].to_token_stream(),
                Extent::Expression(end) => end.to_token_stream(),
                _ => continue,
            };
            if clause.declarations.iter().chain(&*ordered).all(|own| own.name != *name) {
                clause
                    .declarations
                    .push(Declaration { name: name.clone(), range: Some(bounds(&syn::parse_quote!(0..#end)).ok()?) });
            }
        }
        Some(block)
    }

    /// The model of the block, or of that which writes to `out`.
    pub fn model(&self, block: &Comprehension, out: Option<&Ident>) -> Result<(Model, Outcome)> {
        let resolve = |block: &Comprehension| {
            let mut resolver =
                Resolver::new(Context::Comprehension, self.attributes.portability != Portability::Portable);
            resolver.sizes = self.sizes[..self.given].to_vec();
            resolver.block_of(block)
        };
        let (mut model, outcome) =
            resolve(block).or_else(|error| self.with_ranges(block).and_then(|own| resolve(&own).ok()).ok_or(error))?;
        let mut types = Vec::new();
        for (n, operand) in model.operands.iter().enumerate() {
            let Origin::Borrowed(place) = &operand.origin else { continue };
            types.extend(out.filter(|&out| *out == place.to_string()).map(|_| (n, &self.results[0].element)));
            let Some(own) = self.parameters.iter().find(|own| own.name == place.to_string()) else { continue };
            let ((count, run), declared) = (own.ty.subscripts(), &own.ty.text);
            let differs = |&&(used, _): &&(usize, Span)| used != count || operand.runs.first() != run.as_ref();
            match operand.ranks.iter().find(differs) {
                Some(&(_, at)) if own.ty.shape.is_some() => {
                    return Err(Error::new(at, format!("these subscripts do not match the shape of {declared}")));
                }
                _ if operand.written && !own.is_mutable => {
                    let message = format!("to write to `{}`, declare it as `&mut [...]`", own.name);
                    return Err(Error::new(operand.span, message));
                }
                _ => types.push((n, &own.ty.element)),
            }
        }
        if out.is_none() {
            self.give_results(&mut model, &outcome)?;
            types.extend(outcome.members().into_iter().zip(self.results.iter().map(|own| &own.element)));
        }
        if self.attributes.portability == Portability::Portable {
            let scalar =
                |place: &_| self.parameters.iter().find(|own| own.name == text(place)).map(|own| &own.ty.element);
            let captures = Vec::from_iter(model.captures.iter().map(scalar));
            Classes::new(&self.type_parameters, &syn::parse_quote!(())).apply_to_block(&mut model, &types, &captures);
        }
        Ok((model, outcome))
    }

    /// Checks what the block gives against the signature, and stores it as the types that are declared.
    fn give_results(&self, model: &mut Model, outcome: &Outcome) -> Result<()> {
        let (output, name, library) = (&self.syntax.signature.output, &self.syntax.signature.ident, self.library);
        let members = if let Outcome::Tuple(members) = outcome { &members[..] } else { std::slice::from_ref(outcome) };
        if members.len() != self.results.len() || self.tupled != matches!(outcome, Outcome::Tuple(_)) {
            return match members.len() {
                0 => refuse(output, "the block has no value: remove its last `;`"),
                _ if self.results.is_empty() => refuse(name, "declare the result, as in `-> [T; ..., D]`"),
                count => refuse(output, format!("the block gives {count} results, not {}", self.results.len())),
            };
        }
        for (member, declared) in members.iter().zip(&self.results) {
            let n = member.members()[0];
            let (operand, element) = (&mut model.operands[n], &declared.element);
            if (operand.axes.len(), operand.runs.first().copied()) != declared.subscripts()
                || matches!(member, Outcome::Scalar(_)) != declared.shape.is_none()
            {
                return Err(Error::new(
                    operand.span,
                    format!("this does not have the subscripts of {}", declared.text),
                ));
            }
            if operand.stored.as_ref().is_none_or(|own| text(own) != text(element)) {
                // What is read again is rounded only when it is returned.
                let is_read =
                    model.statements.iter().any(|own| accesses(own).iter().any(|own| own.access.operand == n));
                let element = match is_read && self.attributes.portability == Portability::Portable {
                    true => syn::parse_quote!(<#element as #library::Element>::Compute),
                    false => element.clone(),
                };
                operand.stored = Some(element.clone());
                let defines = |own: &&mut super::model::Statement| own.defines && own.destination.operand() == Some(n);
                let value = &mut model.statements.iter_mut().find(defines).expect("a result is made").value;
                *value = Expr::new(Op::Ascribe(Box::new(element)), [value.clone()], value.span);
            }
        }
        Ok(())
    }
}
