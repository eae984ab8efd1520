//! Finds the unsuffixed literals of a generic ufunc that have a type parameter's compute type.
//!
//! Rust would type them as `f64` or `i32`. Values that must share a type are put in one class, and a
//! class learns its type from a parameter, a cast or the result.

use std::collections::HashMap;

use proc_macro2::Ident;
use syn::{BinOp, Lit, Type};

use super::body::compares;
use super::methods::Typed;
use super::tree::{Expr, Op, Pattern};

#[derive(Clone)]
enum Class {
    Open,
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
    result: usize,
    /// The class of each literal, in the order that they are visited.
    literals: Vec<usize>,
}

impl<'a> Classes<'a> {
    pub fn new(parameters: &'a [Ident], result: &Type) -> Self {
        let mut classes =
            Self { parameters, classes: Vec::new(), locals: HashMap::new(), result: 0, literals: Vec::new() };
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
        let mut literals = std::mem::take(&mut self.literals).into_iter();
        self.retype(body, &mut literals, false);
    }

    fn add(&mut self, class: Class) -> usize {
        self.classes.push(class);
        self.classes.len() - 1
    }

    fn find(&self, class: usize) -> usize {
        if let Class::Joined(other) = self.classes[class] { self.find(other) } else { class }
    }

    fn join(&mut self, a: usize, b: usize) -> usize {
        let (a, b) = (self.find(a), self.find(b));
        match (self.classes[a].clone(), self.classes[b].clone()) {
            _ if a == b => {}
            (Class::Open, _) => self.classes[a] = Class::Joined(b),
            (_, Class::Open) => self.classes[b] = Class::Joined(a),
            (Class::Tuple(left), Class::Tuple(right)) => {
                self.classes[b] = Class::Joined(a);
                left.into_iter().zip(right).for_each(|(a, b)| _ = self.join(a, b));
            }
            _ => {}
        }
        a
    }

    fn of_type(&mut self, ty: &Type) -> usize {
        let class = match ty {
            Type::Tuple(tuple) => Class::Tuple(tuple.elems.iter().map(|ty| self.of_type(ty)).collect()),
            Type::Paren(syn::TypeParen { elem, .. }) | Type::Group(syn::TypeGroup { elem, .. }) => {
                return self.of_type(elem);
            }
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
            Op::Literal(literal) => {
                let class = if literal.suffix().is_empty() && matches!(literal, Lit::Int(_) | Lit::Float(_)) {
                    open
                } else {
                    concrete
                };
                self.literals.push(class);
                class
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
            Op::Member(member) => match &self.classes[self.find(args[0])] {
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

    /// A literal that is `cast` at once keeps its full precision.
    fn retype(&self, expr: &mut Expr, literals: &mut impl Iterator<Item = usize>, cast: bool) {
        let inside = matches!(expr.op, Op::Cast(_)) || (cast && matches!(expr.op, Op::Negate));
        expr.args.iter_mut().for_each(|arg| self.retype(arg, literals, inside));
        let Op::Literal(literal) = &expr.op else { return };
        let class = self.find(literals.next().expect("each literal was visited"));
        let parameter = match (&self.classes[class], self.parameters) {
            (Class::Parameter(name), _) => name,
            (Class::Open, [only]) if matches!(literal, Lit::Float(_)) && !cast => only,
            _ => return,
        };
        expr.op = Op::Generic(literal.clone(), parameter.clone());
    }
}
