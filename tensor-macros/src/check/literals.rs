//! Finds the unsuffixed literals of a generic ufunc that have a type parameter's compute type.
//!
//! Rust would type them as `f64` or `i32`. Values that must share a type are put in one class, and a
//! class learns its type from a parameter, a cast or the result.

use std::collections::HashMap;

use proc_macro2::Ident;
use syn::{BinOp, Lit, Type};

use super::body::compares;
use super::build::{bind, block};
use super::methods::Typed;
use super::model::{Model, Statement};
use super::tree::{Expr, Local, Op, Pattern};
use super::ufunc::peel;

#[derive(Clone)]
enum Class {
    Open,
    /// Open here, but an argument or the result of a call, whose signature only rustc sees.
    Called,
    Concrete,
    Parameter(Ident),
    Tuple(Vec<usize>),
    /// It has joined another.
    Joined(usize),
}

pub struct Classes<'a> {
    parameters: &'a [Ident],
    classes: Vec<Class>,
    locals: HashMap<usize, usize>,
    /// In a block, the class of each operand and of each capture.
    operands: Vec<usize>,
    captures: Vec<usize>,
    result: usize,
    /// The class of each expression, in the order that they are visited.
    visited: Vec<usize>,
}

impl<'a> Classes<'a> {
    pub fn new(parameters: &'a [Ident], result: &Type) -> Self {
        let (classes, locals, operands, captures, visited) = Default::default();
        let mut classes = Self { parameters, classes, locals, operands, captures, result: 0, visited };
        classes.result = classes.of_type(result);
        classes
    }

    pub fn declare(&mut self, pattern: &Pattern, ty: &Type) {
        let class = self.of_type(ty);
        self.bind(pattern, class);
    }

    /// Retypes the literals of the ufunc's body.
    pub fn apply(mut self, body: &mut Expr) {
        let class = self.infer(body);
        self.join(class, self.result);
        let mut visited = std::mem::take(&mut self.visited).into_iter();
        self.retype(body, &mut visited, false);
    }

    /// The same for the statements of a block, given the types of some `operands`, and that of each capture that has one.
    pub fn apply_to_block(mut self, model: &mut Model, operands: &[(usize, &Type)], captures: &[Option<&Type>]) {
        for (n, operand) in model.operands.iter().enumerate() {
            let class = match operands.iter().find(|own| own.0 == n).map(|own| own.1).or(operand.stored.as_ref()) {
                Some(ty) => self.of_type(ty),
                None => self.add(if operand.is_borrowed() { Class::Concrete } else { Class::Open }),
            };
            self.operands.push(class);
        }
        for ty in captures {
            let class = if let Some(ty) = ty { self.of_type(ty) } else { self.add(Class::Concrete) };
            self.captures.push(class);
        }
        for statement in &model.statements {
            self.result = self.infer(&statement.destination);
            let class = self.infer(&statement.value);
            self.join(class, self.result);
            statement.filter.iter().for_each(|own| _ = self.infer(&own.condition));
        }
        let mut visited = std::mem::take(&mut self.visited).into_iter();
        for Statement { destination, value, filter, .. } in &mut model.statements {
            let parts = [destination, value].into_iter().chain(filter.iter_mut().map(|own| &mut own.condition));
            parts.for_each(|part| _ = self.retype(part, &mut visited, false));
        }
    }

    fn add(&mut self, class: Class) -> usize {
        self.classes.push(class);
        self.classes.len() - 1
    }

    fn find(&self, class: usize) -> usize {
        let next = |&class: &usize| if let Class::Joined(other) = self.classes[class] { Some(other) } else { None };
        std::iter::successors(Some(class), next).last().unwrap_or(class)
    }

    fn join(&mut self, a: usize, b: usize) -> usize {
        let (a, b) = (self.find(a), self.find(b));
        match (self.classes[a].clone(), self.classes[b].clone()) {
            _ if a == b => {}
            (Class::Open, _) => self.classes[a] = Class::Joined(b),
            (_, Class::Open) => self.classes[b] = Class::Joined(a),
            (Class::Called, _) => self.classes[a] = Class::Joined(b),
            (_, Class::Called) => self.classes[b] = Class::Joined(a),
            (Class::Tuple(left), Class::Tuple(right)) => {
                self.classes[b] = Class::Joined(a);
                left.into_iter().zip(right).for_each(|(a, b)| _ = self.join(a, b));
            }
            _ => {}
        }
        a
    }

    fn of_type(&mut self, ty: &Type) -> usize {
        let class = match peel(ty) {
            Type::Tuple(tuple) => Class::Tuple(tuple.elems.iter().map(|ty| self.of_type(ty)).collect()),
            Type::Path(path) => self
                .parameters
                .iter()
                .find(|name| path.path.is_ident(*name))
                .cloned()
                .map_or(Class::Concrete, Class::Parameter),
            _ => Class::Concrete,
        };
        self.add(class)
    }

    fn bind(&mut self, pattern: &Pattern, class: usize) {
        match pattern {
            Pattern::Bind(local, _) => _ = self.locals.insert(local.id, class),
            Pattern::Ignore => {}
            Pattern::Tuple(patterns) => {
                let members: Vec<_> = patterns.iter().map(|_| self.add(Class::Open)).collect();
                let tuple = self.add(Class::Tuple(members.clone()));
                self.join(class, tuple);
                patterns.iter().zip(members).for_each(|(pattern, class)| self.bind(pattern, class));
            }
        }
    }

    fn infer(&mut self, expr: &Expr) -> usize {
        let class = self.class_of(expr);
        self.visited.push(class);
        class
    }

    fn class_of(&mut self, expr: &Expr) -> usize {
        let mut args: Vec<usize> = Vec::new();
        for (n, arg) in expr.args.iter().enumerate() {
            match &expr.op {
                Op::For(repeat) if n == 2 => self.bind(&repeat.variable, args[0]),
                Op::Match(arms) if n == 1 => {
                    self.locals.extend(arms.iter().filter_map(|(_, local)| Some((local.as_ref()?.id, args[0]))))
                }
                _ => {}
            }
            args.push(self.infer(arg));
        }
        let (open, concrete) = (self.add(Class::Open), self.add(Class::Concrete));
        let all = |this: &mut Self, classes: &mut dyn Iterator<Item = &usize>| {
            classes.fold(open, |joined, &class| this.join(joined, class))
        };
        match &expr.op {
            Op::Literal(literal @ (Lit::Int(_) | Lit::Float(_))) if literal.suffix().is_empty() => open,
            Op::Literal(_) | Op::Index(_) | Op::Len(_) | Op::Outside(_) => concrete,
            Op::Widen | Op::Exact(_) => args.iter().fold(concrete, |joined, &class| self.join(joined, class)),
            Op::Capture(n) => self.captures[*n],
            Op::Access(access) => {
                all(self, &mut [self.operands[access.operand]].iter().chain(&args[access.modes.len()..]))
            }
            Op::Reduce(own) if own.reducer.is_discrete() => concrete,
            Op::Reduce(_) => args[0],
            Op::Call(_) => {
                for arg in args {
                    let called = self.add(Class::Called);
                    self.join(arg, called);
                }
                self.add(Class::Called)
            }
            Op::Local(local) | Op::Referent(local) => self.locals.get(&local.id).copied().unwrap_or(open),
            // The one constant of a type parameter that has another type.
            Op::Constant(path) if path.clone().into_iter().last().is_some_and(|name| name.to_string() == "BITS") => {
                concrete
            }
            Op::Constant(path) => {
                let owner = path.clone().into_iter().next().map(|token| token.to_string()).unwrap_or_default();
                self.parameters
                    .iter()
                    .find(|name| **name == owner)
                    .map_or(concrete, |name| self.add(Class::Parameter(name.clone())))
            }
            Op::Negate | Op::Not | Op::Lend | Op::Binary(BinOp::Shl(_) | BinOp::Shr(_)) => args[0],
            Op::Assign(Some(BinOp::ShlAssign(_) | BinOp::ShrAssign(_))) => open,
            Op::Binary(op) if !compares(op) => all(self, &mut args.iter()),
            Op::Binary(_) | Op::Assign(_) | Op::For(_) => {
                self.join(args[0], args[1]);
                concrete
            }
            Op::Cast(ty) => self.of_type(ty),
            Op::Ascribe(ty) => {
                let class = self.of_type(ty);
                self.join(class, args[0])
            }
            Op::Method(method) => {
                for (&typed, &arg) in method.parameters.iter().zip(&args[1..]) {
                    self.join(if typed == Typed::Same { args[0] } else { concrete }, arg);
                }
                match method.result {
                    Typed::Same => args[0],
                    Typed::Other => concrete,
                    Typed::Pair(first, second) => {
                        self.add(Class::Tuple([first, second].map(|same| if same { args[0] } else { concrete }).into()))
                    }
                }
            }
            Op::Library(..) => args.iter().fold(concrete, |joined, &class| self.join(joined, class)),
            Op::Tuple => self.add(Class::Tuple(args)),
            Op::Member(syn::Member::Unnamed(member)) => match &self.classes[self.find(args[0])] {
                Class::Tuple(members) => members.get(member.index as usize).copied().unwrap_or(open),
                _ => open,
            },
            Op::Block(true) => args[args.len() - 1],
            Op::Let(pattern, ty) => {
                let declared = ty.as_ref().map(|ty| self.of_type(ty));
                let class = all(self, &mut declared.iter().chain(&args));
                self.bind(pattern, class);
                concrete
            }
            Op::If => all(self, &mut args[1..].iter()),
            Op::Match(_) => all(self, &mut args.iter().skip(2).step_by(2)),
            Op::Return => {
                args.first().inspect(|&&class| _ = self.join(class, self.result));
                open
            }
            _ => open,
        }
    }

    /// Gives the type parameter that an expression has, if any. A literal that is `cast` at once keeps its precision.
    fn retype(&self, expr: &mut Expr, visited: &mut impl Iterator<Item = usize>, cast: bool) -> Option<&Ident> {
        let inside = matches!(expr.op, Op::Cast(_)) || (cast && matches!(expr.op, Op::Negate));
        let args: Vec<_> = expr.args.iter_mut().map(|arg| self.retype(arg, visited, inside)).collect();
        let class = &self.classes[self.find(visited.next().expect("each expression was visited"))];
        let own = if let Class::Parameter(name) = class { Some(name) } else { None };
        let Op::Literal(literal) = &expr.op else {
            make_concrete(expr, &args);
            return own;
        };
        match (class, self.parameters) {
            (Class::Parameter(name), _) => expr.op = Op::Generic(literal.clone(), Some(name.clone())),
            (Class::Open | Class::Called, [only]) if matches!(literal, Lit::Float(_)) && !cast => {
                expr.op = Op::Generic(literal.clone(), Some(only.clone()));
            }
            (Class::Called, [_, ..]) => expr.op = Op::Generic(literal.clone(), None),
            _ => {}
        }
        own
    }
}

/// Rust has no ranges, patterns or shift counts of a generic integer, so those go through a concrete one.
/// `parameters` has the type parameter of each argument.
fn make_concrete(expr: &mut Expr, parameters: &[Option<&Ident>]) {
    let cast = |value: &Expr, ty: Type| Expr::new(Op::Cast(Box::new(ty)), [value.clone()], value.span);
    let widest = |value: &Expr| cast(value, syn::parse_quote!(::core::primitive::i128));
    let restore = |local: &Local, mutable, name: &Ident, inside: &Expr| {
        let value = cast(&Expr::leaf(Op::Local(local.clone()), inside.span), syn::parse_quote!(#name));
        block([bind(Pattern::Bind(local.clone(), mutable), value)], inside.clone())
    };
    let Expr { op, args, .. } = expr;
    match (op, parameters) {
        (Op::For(repeat), [Some(name), ..]) => {
            (args[0], args[1]) = (widest(&args[0]), widest(&args[1]));
            if let Pattern::Bind(local, mutable) = &mut repeat.variable {
                args[2] = restore(local, mutable.take(), name, &args[2]);
            }
        }
        (Op::Match(arms), [Some(name), ..]) => {
            args[0] = widest(&args[0]);
            for (local, arm) in arms.iter().map(|arm| &arm.1).zip(args[1..].chunks_mut(2)) {
                for (local, part) in local.iter().cycle().zip(arm).filter(|(local, part)| part.mentions(local.id)) {
                    *part = restore(local, None, name, part);
                }
            }
        }
        (
            Op::Binary(BinOp::Shl(_) | BinOp::Shr(_)) | Op::Assign(Some(BinOp::ShlAssign(_) | BinOp::ShrAssign(_))),
            [left, right],
        ) if right.is_some() || (left.is_some() && !matches!(args[1].op, Op::Literal(_))) => {
            args[1] = cast(&args[1], syn::parse_quote!(::core::primitive::u32));
        }
        _ => {}
    }
}
