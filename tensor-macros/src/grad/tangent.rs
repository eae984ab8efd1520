//! Differentiates a scalar body by carrying a derivative beside each value.

use std::collections::HashMap;

use quote::ToTokens;
use syn::{BinOp, Error, Lit, Result, Type};

use super::calculus::{Calculus, Factor, Tangent};
use super::rules::smooth;
use crate::check::body::{PRIMITIVES, compound};
use crate::check::build::{binary, bind, block, branch, exact, method};
use crate::check::methods::Typed;
use crate::check::tree::{Expr, Local, Mode, Op, Pattern};
use crate::syntax::tokens::{names, text};

const COMPLEX: &str = "`#[grad]` differentiates real floats only: write this in terms of the real and imaginary parts";

/// Whether a type is a real float, where its text shows that.
pub fn is_float(ty: &Type) -> Option<bool> {
    match text(ty).as_str() {
        "f16" | "bf16" | "f32" | "f64" => Some(true),
        name => (name == "bool" || PRIMITIVES.contains(&name) || is_complex(ty)).then_some(false),
    }
}

fn is_complex(ty: &Type) -> bool {
    names(ty.to_token_stream()).iter().any(|name| name == "Complex")
}

/// Refuses the constructs through which a dependence could pass unseen.
pub fn check(body: &Expr) -> Result<()> {
    let mut first = None;
    body.visit(&mut |expr| {
        let message = match &expr.op {
            Op::Lend => "`#[grad]` cannot follow a `&mut` argument: have the ufunc return the value",
            Op::Method(method) if method.name == "to_bits" => {
                "`to_bits` has no derivative: compute this before the `#[grad]` kernel"
            }
            Op::Reduce(_) if expr.has_effects() => {
                "under `#[grad]`, a reduction cannot assign to a variable outside it"
            }
            _ => return,
        };
        first.get_or_insert_with(|| Error::new(expr.span, message));
    });
    first.map_or(Ok(()), Err)
}

/// What a derivative is taken by.
pub struct Seeds<'a> {
    /// The derivative of a variable, a captured value or an access, where that is given.
    pub of: &'a dyn Fn(&Expr) -> Tangent,
    /// The length of an operand's axis.
    pub len: &'a dyn Fn(usize, usize) -> Expr,
}

impl<'a> Seeds<'a> {
    pub fn elementwise(of: &'a dyn Fn(&Expr) -> Tangent) -> Self {
        Self { of, len: &|_, _| unreachable!("an elementwise kernel has no subscripts") }
    }
}

/// The derivative of a body that has no effects, and no reductions but those that are constant.
pub fn differentiate(calculus: &Calculus, body: &Expr, seeds: &Seeds<'_>) -> Result<Tangent> {
    calculus.must_extend.set(false);
    let tangent = carry(calculus, body, seeds, false)?;
    if calculus.must_extend.get() { carry(calculus, body, seeds, true) } else { Ok(tangent) }
}

/// [`differentiate`], with derivatives that are carried in extended range or as plain floats.
pub fn carry(calculus: &Calculus, body: &Expr, seeds: &Seeds<'_>, extends: bool) -> Result<Tangent> {
    calculus.extends.set(extends);
    let mut carrier = Carrier {
        calculus,
        seeds,
        tangents: HashMap::new(),
        zeros: HashMap::new(),
        returns: (Want::Value, false),
        late: false,
        error: None,
    };
    loop {
        let tangent = carrier.tangent(body);
        if !std::mem::take(&mut carrier.late) {
            return carrier.error.map_or(Ok(tangent), Err);
        }
    }
}

/// What rewritten code gives. Whichever it is, the code has the effects of the original on variables and on their
/// derivatives.
#[derive(Clone, Copy, PartialEq)]
enum Want {
    Value,
    Tangent,
    Both,
}

struct Carrier<'a> {
    calculus: &'a Calculus,
    seeds: &'a Seeds<'a>,
    /// For each variable whose derivative is not always zero, the variable that holds that, unless it is one.
    tangents: HashMap<usize, Option<Local>>,
    /// A zero derivative for each variable that is a tuple.
    zeros: HashMap<usize, Expr>,
    /// What `return` gives, and whether any has a derivative.
    returns: (Want, bool),
    /// Whether a variable turned out to need a derivative after it was declared without.
    late: bool,
    error: Option<Error>,
}

impl Carrier<'_> {
    fn fail(&mut self, at: &Expr, message: impl std::fmt::Display) -> Tangent {
        self.error.get_or_insert_with(|| Error::new(at.span, message));
        None
    }

    /// A zero with the shape of an expression's value.
    fn zero(&self, expr: &Expr) -> Expr {
        let scalar = || self.calculus.value(None, expr.span);
        match &expr.op {
            Op::Tuple => Expr::new(Op::Tuple, Vec::from_iter(expr.args.iter().map(|arg| self.zero(arg))), expr.span),
            Op::Method(method) if matches!(method.result, Typed::Pair(..)) => {
                Expr::new(Op::Tuple, [scalar(), scalar()], expr.span)
            }
            Op::Local(local) => self.zeros.get(&local.id).cloned().unwrap_or_else(scalar),
            Op::Block(true) | Op::If | Op::Match(_) => expr.args.last().map_or_else(scalar, |last| self.zero(last)),
            _ => scalar(),
        }
    }

    fn value(&self, tangent: Tangent, of: &Expr) -> Expr {
        if tangent.is_some() { self.calculus.value(tangent, of.span) } else { self.zero(of) }
    }

    /// The value to keep in a variable, where a loop or a long row of `let`s may multiply it any number of times.
    fn kept(&self, tangent: Tangent, of: &Expr) -> Expr {
        let value = self.value(tangent, of);
        let drifts = matches!(value.op, Op::Method(method) if method.home == "Extended");
        if drifts { method("__normalized", [value]) } else { value }
    }

    /// The derivative of each argument, unless all are zero.
    fn values(&mut self, args: &[Expr]) -> Option<Vec<Expr>> {
        let tangents: Vec<_> = args.iter().map(|arg| self.tangent(arg)).collect();
        let any = tangents.iter().any(Option::is_some);
        any.then(|| tangents.into_iter().zip(args).map(|(tangent, arg)| self.value(tangent, arg)).collect())
    }

    /// The derivative of an expression that has no effects.
    fn tangent(&mut self, expr: &Expr) -> Tangent {
        let (calculus, span) = (self.calculus, expr.span);
        if let Some(name) = smooth(&expr.op) {
            let varying = if name == "__with_slope" { &expr.args[..1] } else { &expr.args };
            let tangents = varying.iter().map(|arg| self.tangent(arg)).collect();
            let tangent = calculus.apply(name, expr, tangents);
            return tangent.unwrap_or_else(|()| self.fail(expr, format!("`{name}` has no derivative")));
        }
        match &expr.op {
            Op::Capture(_) => (self.seeds.of)(expr),
            Op::Local(local) => (self.seeds.of)(expr).or_else(|| {
                self.tangents.get(&local.id)?.as_ref().map_or(Some(Vec::new()), |own| calculus.carried(own.read()))
            }),
            Op::Access(_) => calculus.sum([(self.seeds.of)(expr), self.fill(expr)], span),
            Op::Ascribe(_) => self.tangent(&expr.args[0]),
            Op::Block(true) if expr.args.len() == 1 => self.tangent(&expr.args[0]),
            Op::Cast(ty) if is_complex(ty) => self.tangent(&expr.args[0]).and_then(|_| self.fail(expr, COMPLEX)),
            Op::Cast(ty) => match is_float(ty) {
                Some(true) => self.tangent(&expr.args[0]).inspect(|_| {
                    calculus.is_double.set(calculus.is_double.get() || text(ty) == "f64");
                }),
                Some(false) => None,
                None => {
                    // Only a float keeps a half.
                    let half = Expr::leaf(Op::Literal(Lit::new(proc_macro2::Literal::f64_suffixed(0.5))), span);
                    let kept = calculus.like(Expr::new(expr.op.clone(), [half], span));
                    let passes = calculus.like(binary(kept, "==", calculus.constant(0.5, span)));
                    Some([self.tangent(&expr.args[0])?, vec![Factor::Share(passes)]].concat())
                }
            },
            Op::Library(function, _) => match text(function).as_str() {
                "in_body::mean" => {
                    let count = Factor::Divisor(calculus.like(expr.args[1].clone()));
                    Some([self.tangent(&expr.args[0])?, vec![count]].concat())
                }
                // The others give integers or take them.
                name if name.starts_with("in_body::") => None,
                _ => self.values(&expr.args).and_then(|_| self.fail(expr, COMPLEX)),
            },
            Op::Call(callee) => {
                let args = [expr.args.clone(), self.values(&expr.args)?, vec![calculus.tie(expr)]].concat();
                calculus.carried(calculus.derivative(callee, args, span))
            }
            Op::Tuple => calculus.carried(Expr::new(Op::Tuple, self.values(&expr.args)?, span)),
            Op::Member(_) => calculus.carried(Expr::new(expr.op.clone(), self.values(&expr.args)?, span)),
            // The factors of its value stay apart, each after the variables that it needs.
            Op::Block(true) if self.declares_constants(expr) => {
                let (value, statements) = expr.args.split_last()?;
                let mut factors = self.tangent(value)?;
                for own in factors.iter_mut().map(Factor::expr_mut).filter(|own| own.has_free_local()) {
                    *own = block(statements.to_vec(), own.clone()).pruned();
                }
                Some(factors)
            }
            Op::Block(_) | Op::If | Op::Match(_) | Op::Returning => {
                let (code, varies) = self.control(expr, Want::Tangent);
                calculus.carried(varies.then(|| code.pruned())?)
            }
            _ => None,
        }
    }

    /// Whether a block only declares variables that nothing varies or assigns, before its value.
    fn declares_constants(&self, block: &Expr) -> bool {
        let varies = |part: &Expr| match &part.op {
            Op::Local(local) => self.tangents.contains_key(&local.id) || (self.seeds.of)(part).is_some(),
            op => matches!(op, Op::Capture(_) | Op::Access(_)) && (self.seeds.of)(part).is_some(),
        };
        let mut statements = block.args[..block.args.len() - 1].iter();
        !block.any(|part| matches!(part.op, Op::Assign(_) | Op::Lend | Op::Return))
            && statements.all(|own| matches!(own.op, Op::Let(..) | Op::Tuple) && !own.any(varies))
    }

    /// The derivative that an access has from its fill value.
    fn fill(&mut self, expr: &Expr) -> Tangent {
        let Op::Access(access) = &expr.op else { return None };
        let (tangent, span) = (self.tangent(expr.args.get(access.modes.len())?)?, expr.span);
        let padded = (0..access.modes.len()).filter(|&axis| access.modes[axis] == Mode::Pad);
        let inside = padded.fold(Expr::truth(span), |inside, axis| {
            let (position, len) = (&expr.args[axis], (self.seeds.len)(access.operand, axis));
            let last = exact(len, "-", Expr::integer(1, span));
            inside.and(binary(position.clone(), ">=", Expr::integer(0, span))).and(binary(position.clone(), "<=", last))
        });
        self.calculus.carried(branch(inside, self.calculus.value(None, span), self.calculus.value(Some(tangent), span)))
    }

    /// Rewrites any expression, and tells whether a derivative that it gives may be other than zero.
    fn run(&mut self, expr: &Expr, want: Want) -> (Expr, bool) {
        let is_unit = match &expr.op {
            Op::For(_) | Op::While(_) | Op::Block(false) => true,
            op => matches!(op, Op::If) && expr.args.len() == 2,
        };
        if expr.has_effects() {
            return self.control(expr, if is_unit { Want::Value } else { want });
        }
        if want == Want::Value || is_unit {
            return (expr.clone(), false);
        }
        let tangent = self.tangent(expr);
        let (varies, tangent) = (tangent.is_some(), self.value(tangent, expr));
        (if want == Want::Both { Expr::new(Op::Tuple, [expr.clone(), tangent], expr.span) } else { tangent }, varies)
    }

    fn control(&mut self, expr: &Expr, want: Want) -> (Expr, bool) {
        let (mut varies, span) = (false, expr.span);
        let mut each = |this: &mut Self, gives: &dyn Fn(usize) -> bool| {
            let args = expr.args.iter().enumerate().map(|(n, arg)| {
                let (code, own) = this.run(arg, if gives(n) { want } else { Want::Value });
                varies |= own;
                code
            });
            Expr::new(expr.op.clone(), Vec::from_iter(args), span)
        };
        let code = match &expr.op {
            &Op::Block(has_value) => {
                let (statements, value) = expr.args.split_at(expr.args.len() - usize::from(has_value));
                let mut args: Vec<_> = statements.iter().flat_map(|statement| self.statement(statement)).collect();
                args.extend(value.iter().map(|value| {
                    let (code, own) = self.run(value, want);
                    varies = own;
                    code
                }));
                Expr::new(expr.op.clone(), args, span)
            }
            Op::If => each(self, &|n| n > 0),
            Op::Match(arms) => {
                let mut bound = arms.iter().filter_map(|(_, local)| local.as_ref()).peekable();
                if let Op::Local(matched) = &expr.args[0].op {
                    let tangent = self.tangents.get(&matched.id).cloned();
                    self.tangents.extend(bound.filter_map(|local| Some((local.id, tangent.clone()?))));
                } else if bound.peek().is_some() {
                    return self.with_variables(expr, 0..1, want);
                }
                each(self, &|n| n > 0 && n % 2 == 0)
            }
            Op::For(_) | Op::While(_) | Op::Break(_) | Op::Continue(_) => each(self, &|_| false),
            Op::Returning => {
                let outer = std::mem::replace(&mut self.returns, (want, false));
                let code = each(self, &|_| true);
                varies |= std::mem::replace(&mut self.returns, outer).1;
                code
            }
            Op::Return => {
                let values: Vec<_> = expr.args.iter().map(|value| self.run(value, self.returns.0)).collect();
                self.returns.1 |= values.iter().any(|(_, varies)| *varies);
                Expr::new(Op::Return, Vec::from_iter(values.into_iter().map(|(code, _)| code)), span)
            }
            Op::Binary(BinOp::And(_) | BinOp::Or(_)) => {
                let (code, zero) = (each(self, &|_| false), self.calculus.value(None, span));
                match want {
                    Want::Value => code,
                    Want::Tangent => block([bind(Pattern::Ignore, code)], zero),
                    Want::Both => Expr::new(Op::Tuple, [code, zero], span),
                }
            }
            Op::Assign(_) if expr.args[1].has_effects() => return self.with_variables(expr, 1..2, Want::Value),
            Op::Assign(op) => self.assignment(expr, *op),
            _ => return self.with_variables(expr, 0..expr.args.len(), want),
        };
        (code, varies)
    }

    /// Puts some arguments in variables first, so that their effects happen once.
    fn with_variables(&mut self, expr: &Expr, args: std::ops::Range<usize>, want: Want) -> (Expr, bool) {
        let (mut rest, mut statements) = (expr.clone(), Vec::new());
        // Only its reduction assigns to a total, which has to be recognised in its place.
        for arg in rest.args[args].iter_mut().filter(|arg| !self.calculus.is_total(arg)) {
            let local = self.calculus.local();
            statements.push(local.bind(std::mem::replace(arg, local.read())));
        }
        self.control(&block(statements, rest), want)
    }

    /// The variable that holds a variable's derivative from now on.
    fn holder(&mut self, local: &Local) -> Local {
        let calculus = self.calculus;
        self.tangents.entry(local.id).or_default().get_or_insert_with(|| calculus.local()).clone()
    }

    fn pattern(&mut self, pattern: &Pattern) -> Pattern {
        match pattern {
            Pattern::Bind(local, mutable) => Pattern::Bind(self.holder(local), *mutable),
            Pattern::Ignore => Pattern::Ignore,
            Pattern::Tuple(members) => Pattern::Tuple(members.iter().map(|member| self.pattern(member)).collect()),
        }
    }

    /// A derivative is computed before its variable changes, since it may read the old value.
    fn statement(&mut self, statement: &Expr) -> Vec<Expr> {
        let Op::Let(pattern, _) = &statement.op else { return vec![self.run(statement, Want::Value).0] };
        let is_held = pattern.ids().iter().any(|id| matches!(self.tangents.get(id), Some(Some(_))));
        let Some(value) = statement.args.first() else {
            let holder = is_held.then(|| Expr::leaf(Op::Let(self.pattern(pattern), None), statement.span));
            return holder.into_iter().chain([statement.clone()]).collect();
        };
        let mut statements = Vec::new();
        let (own, tangent) = if value.has_effects() {
            let ([own, tangent], (code, varies)) =
                ([(); 2].map(|()| self.calculus.local()), self.run(value, Want::Both));
            if !varies {
                statements.push(own.bind(self.run(value, Want::Value).0));
            } else {
                let both = [&own, &tangent].map(|local| Pattern::Bind(local.clone(), None));
                statements.push(bind(Pattern::Tuple(both.into()), code));
            }
            (own.read(), self.calculus.carried(tangent.read()).filter(|_| varies))
        } else {
            (value.clone(), self.tangent(value))
        };
        if let (Pattern::Bind(local, _), zero @ Expr { op: Op::Tuple, .. }) = (pattern, self.zero(value)) {
            self.zeros.insert(local.id, zero);
        }
        match (pattern, tangent) {
            (Pattern::Bind(local, None), Some(factors)) if factors.is_empty() && !is_held => {
                self.tangents.insert(local.id, None);
            }
            (_, None) if !is_held => {}
            (_, None) => statements.push(bind(self.pattern(pattern), self.zero_for(pattern, value))),
            (_, tangent) => statements.push(bind(self.pattern(pattern), self.kept(tangent, value))),
        }
        statements.push(Expr::new(statement.op.clone(), [own], statement.span));
        statements
    }

    /// A zero that a pattern can take apart, even where the value is the result of a call.
    fn zero_for(&self, pattern: &Pattern, value: &Expr) -> Expr {
        match (pattern, self.zero(value)) {
            (_, zero @ Expr { op: Op::Tuple, .. }) | (Pattern::Bind(..) | Pattern::Ignore, zero) => zero,
            (Pattern::Tuple(members), _) => {
                Expr::new(Op::Tuple, Vec::from_iter(members.iter().map(|own| self.zero_for(own, value))), value.span)
            }
        }
    }

    fn assignment(&mut self, expr: &Expr, op: Option<BinOp>) -> Expr {
        let [place, value] = [&expr.args[0], &expr.args[1]];
        let tangent = match op.as_ref().and_then(compound) {
            Some(op) => self.tangent(&Expr::new(Op::Binary(op), expr.args.clone(), expr.span)),
            None => self.tangent(value),
        };
        let is_held = |id: &usize| self.tangents.contains_key(id);
        if tangent.is_none() && !place.variables().iter().any(is_held) {
            return expr.clone();
        }
        self.late |= !place.variables().iter().all(is_held);
        let mut holder = place.clone();
        holder.rewrite(&mut |part| match &part.op {
            Op::Local(local) => *part = self.holder(local).read(),
            Op::Member(syn::Member::Named(_)) => _ = self.fail(part, COMPLEX),
            _ => {}
        });
        let update = Expr::new(Op::Assign(None), [holder, self.kept(tangent, place)], expr.span);
        Expr::new(Op::Block(false), [update, expr.clone()], expr.span)
    }
}
