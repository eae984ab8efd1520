//! A formula as C statements. Calls are inlined, and `return`, `break` and `continue` are jumps.

mod branches;
mod loops;
mod reductions;
mod tree;
mod variables;

use self::branches::Join;
use self::tree::Tree;
use super::source::{Source, Term, put};
use super::values::{Item, UNIT};
use crate::base::DType;
use crate::driver::faults::FaultKind;
use crate::ir::formula::{Callee, Formula, Op, Reducer, Slot};

/// One call of a formula. A method that gives `None` has written code that never gets to its end.
struct Frame<'a> {
    source: &'a mut Source,
    formula: &'a Formula,
    parameters: Vec<Item>,
    arguments: &'a [Term],
    /// The calls that this one is inside.
    callers: Vec<Callee>,
    changed: Vec<usize>,
    /// A variable that has no value yet has no type.
    locals: Vec<(usize, Option<Item>)>,
    indices: Vec<(usize, Term)>,
    /// The stem of each enclosing loop's labels.
    loops: Vec<String>,
    exits: Vec<Join>,
}

/// Runs a formula on its by-value parameters followed by its `&mut` ones. Gives those last, then its results.
pub(super) fn apply(
    source: &mut Source,
    formula: &Formula,
    mut parameters: Vec<Item>,
    arguments: &[Term],
) -> Vec<Term> {
    let Op::Function(mutable) = formula.nodes[0].0 else { unreachable!("a formula starts with its function") };
    let olds = parameters.split_off(parameters.len() - mutable.count_ones() as usize);
    let places: Vec<Item> = olds.iter().map(|old| source.copy(old)).collect();
    for (n, place) in (0..u32::BITS as usize).filter(|n| mutable >> n & 1 == 1).zip(&places) {
        parameters.insert(n, place.clone());
    }
    let result = call(source, formula, parameters, arguments, Vec::new());
    places.iter().chain(&result).flat_map(Item::terms).cloned().collect()
}

fn call(
    source: &mut Source,
    formula: &Formula,
    parameters: Vec<Item>,
    arguments: &[Term],
    callers: Vec<Callee>,
) -> Option<Item> {
    let (tree, (mut changed, locals, indices, loops, exits)) =
        (Tree::parse(&mut formula.nodes.iter()), <(Vec<_>, _, _, _, _)>::default());
    tree.changed(false, &mut changed);
    let mut frame = Frame { source, formula, parameters, arguments, callers, changed, locals, indices, loops, exits };
    frame.expr(&tree)
}

impl Frame<'_> {
    fn term(&mut self, tree: &Tree) -> Option<Term> {
        self.expr(tree).map(|item| item.term().clone())
    }

    fn all(&mut self, trees: &[Tree]) -> Option<Vec<Item>> {
        trees.iter().map(|tree| self.expr(tree)).collect()
    }

    /// Writes a C block after `opening`, whose variables end with it.
    fn scope<V>(&mut self, opening: &str, inside: impl FnOnce(&mut Self) -> V) -> V {
        let declared = self.locals.len();
        put!(self.source, "{opening}{{");
        let value = inside(self);
        put!(self.source, "}}");
        self.locals.truncate(declared);
        value
    }

    fn expr(&mut self, tree: &Tree) -> Option<Item> {
        let args = &tree.args[..];
        let slot = match tree.op {
            Op::Constant(n) | Op::Cast(n) | Op::Call(n) | Op::Reduce { reducer: n, .. } => Some(self.formula.slots[n]),
            _ => None,
        };
        let scalar = match (tree.op, slot) {
            (Op::Constant(_), Some(Slot::Constant(value))) => self.source.constant(value),
            (Op::Truth(truth), _) => Term::new(DType::Bool, u8::from(truth)),
            (Op::Argument(n), _) => self.arguments[n].clone(),
            (Op::Index(index), _) => self.indices.iter().rev().find(|own| own.0 == index)?.1.clone(),
            (Op::Lookup { table, text, modes }, _) => {
                let arguments = self.all(args)?;
                let Item::Table(table) = &self.parameters[table] else { unreachable!("a lookup has a table") };
                table.at(self.source, text, modes, &arguments)
            }
            (Op::Cast(_), Some(Slot::Type(dtype))) => {
                let value = self.term(&args[0])?;
                let stored = self.source.convert(&value, dtype);
                self.source.convert(&stored, dtype.compute())
            }
            (Op::And | Op::Or, _) => {
                let left = self.term(&args[0])?;
                let value = self.source.bind(DType::Bool, left);
                self.scope(&format!("if ({}{value}) ", if matches!(tree.op, Op::Or) { "!" } else { "" }), |this| {
                    this.term(&args[1]).map(|right| put!(this.source, "{value} = {right};"))
                });
                value
            }
            (Op::Reduce { indices, finds, .. }, Some(Slot::Reducer(reducer))) => {
                return self.reduce(Reducer { finds, ..reducer }, indices, args);
            }
            (Op::Call(_), Some(Slot::Callee(callee))) => {
                let (parameters, callers) = (self.all(args)?, [&self.callers[..], &[callee]].concat());
                self.source.recursive |= self.callers.contains(&callee);
                return (!self.source.recursive).then(|| call(self.source, &(callee.0)(), parameters, &[], callers))?;
            }
            (Op::Method(method), _) => return self.all(args).map(|arguments| self.source.method(method, &arguments)),
            _ => return self.statement(tree),
        };
        Some(Item::Scalar(scalar))
    }

    /// Evaluates what is not arithmetic: variables, tuples and control.
    fn statement(&mut self, tree: &Tree) -> Option<Item> {
        let args = &tree.args[..];
        match tree.op {
            Op::Function(mutable) => {
                let (body, patterns) = args.split_last()?;
                for (n, (pattern, value)) in patterns.iter().zip(self.parameters.clone()).enumerate() {
                    match pattern.op {
                        Op::Local(id) if mutable >> n & 1 == 1 => self.locals.push((id, Some(value))),
                        _ => self.declare(pattern, Some(value)),
                    }
                }
                self.returning(body)
            }
            Op::Parameter(n) => match &self.parameters[n] {
                Item::Guarded(value, miss) => {
                    put!(self.source, "if ({miss}[0]) {{ RAISE({miss}[0], {miss}[1], {miss}[2]) }}");
                    Some(Item::Scalar(value.clone()))
                }
                value => Some(value.clone()),
            },
            Op::Local(id) => {
                let value = self.local(id).clone()?;
                Some(if self.changed.contains(&id) { self.source.copy(&value) } else { value })
            }
            Op::Finished(text) => {
                let holds = self.term(&args[0])?;
                self.source.raise_if(format_args!("!{holds}"), FaultKind::Unfinished(text));
                Some(UNIT)
            }
            Op::Lend => self.place(&args[0]),
            Op::Tuple => self.all(args).map(Item::Tuple),
            Op::Member(n) => Some(self.expr(&args[0])?.member(n)),
            // A block needs none in C, so its value can be a variable that it declares.
            Op::Block { has_value } => {
                let (declared, values) = (self.locals.len(), self.all(args));
                self.locals.truncate(declared);
                Some(values?.pop().filter(|_| has_value).unwrap_or(UNIT))
            }
            Op::Let => {
                let value = self.all(&args[1..])?.pop();
                self.declare(&args[0], value);
                Some(UNIT)
            }
            Op::Assign => self.expr(&args[1]).and_then(|value| self.assign(&args[0], &value)).map(|()| UNIT),
            Op::Update(method) => {
                let (right, left) = (self.term(&args[1])?, self.term(&args[0])?);
                let value = Item::Scalar(self.source.binary(method, &left, &right));
                self.assign(&args[0], &value).map(|()| UNIT)
            }
            Op::If => self.branch(args),
            Op::Match => self.expr(&args[0]).and_then(|value| self.choose(&value, &args[1..])),
            Op::For { inclusive, reversed } => self.count(inclusive, reversed, args),
            Op::While => self.repeat_while(&args[0], &args[1]),
            Op::Break(depth) | Op::Continue(depth) => {
                let label = if matches!(tree.op, Op::Break(_)) { "end" } else { "next" };
                put!(self.source, "goto {}_{label};", self.loops[self.loops.len() - 1 - depth]);
                None
            }
            Op::Return => self.leave(args),
            Op::Returning => self.returning(&args[0]),
            op => unreachable!("{op:?} is a pattern, or lacks its slot"),
        }
    }
}
