//! The names in scope while a body is resolved, and the mistakes found so far.

use proc_macro2::Ident;
use quote::ToTokens;
use syn::Error;

use super::model::Model;
use super::tree::{Expr, Local, Op};
use crate::syntax::hygiene::same_name;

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
    /// The variables, by number, that are sure to hold an index or arithmetic on one.
    pub positions: Vec<usize>,
    /// The sizes that a ufunc's signature names, which are variables though they are in capitals.
    pub sizes: Vec<Ident>,
    /// The temporaries that lasted for one step of a recurrence.
    pub expired: Vec<usize>,
    /// The loops that can be left from here, and whether the body can.
    pub exits: (usize, bool),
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
            positions: Vec::new(),
            sizes: Vec::new(),
            expired: Vec::new(),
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

    pub fn unportable(&mut self, at: impl ToTokens, what: &str) -> Expr {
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
        let spelled = || self.scope.iter().rev().filter(|(other, _)| other == name);
        // A ufunc sees no variable but its own, so there a name from another macro can mean nothing else.
        let lenient = || spelled().next().filter(|_| self.context == Context::Ufunc);
        spelled().find(|(other, _)| same_name(other, name)).or_else(lenient).map(|(_, binding)| binding)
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
}
