//! A formula as C statements. Calls are inlined, and `return`, `break` and `continue` are jumps.

use super::source::{Source, Term, put};
use super::total::Total;
use super::types::{from_bits, name};
use super::values::{Item, UNIT};
use crate::base::DType;
use crate::base::formula::{Callee, Formula, Node, Op, Operator, Reducer, Slot};
use crate::driver::faults::Hazard;

/// A sum in a body is taken in runs of this many values, which keeps a long one accurate.
const RUN: usize = 256;

struct Tree {
    op: Op,
    args: Vec<Tree>,
}

impl Tree {
    fn parse(nodes: &mut std::slice::Iter<'_, Node>) -> Self {
        let Node(op, arity) = *nodes.next().expect("a node has its arguments");
        Self { op, args: (0..arity).map(|_| Self::parse(nodes)).collect() }
    }

    /// Collects the variables that are assigned or lent.
    fn changed(&self, is_place: bool, ids: &mut Vec<usize>) {
        if let (Op::Local(id), true) = (self.op, is_place) {
            ids.push(id);
        }
        for (n, arg) in self.args.iter().enumerate() {
            arg.changed(is_place || (n == 0 && matches!(self.op, Op::Assign | Op::Update(_) | Op::Lend)), ids);
        }
    }
}

/// Where branches leave their value. It is declared by the first that has one.
struct Join {
    label: String,
    value: Option<Item>,
}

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

    fn local(&mut self, id: usize) -> &mut Option<Item> {
        &mut self.locals.iter_mut().rev().find(|local| local.0 == id).expect("a variable is declared").1
    }

    fn declare(&mut self, pattern: &Tree, value: Option<Item>) {
        match pattern.op {
            Op::Local(id) => {
                let value =
                    if self.changed.contains(&id) { value.map(|value| self.source.copy(&value)) } else { value };
                self.locals.push((id, value));
            }
            _ => (0..)
                .zip(&pattern.args)
                .for_each(|(n, member)| self.declare(member, value.as_ref().map(|value| value.member(n)))),
        }
    }

    /// The variable, or the part of one, that a tree names.
    fn place(&mut self, tree: &Tree) -> Option<Item> {
        match tree.op {
            Op::Local(id) => self.local(id).clone(),
            Op::Member(n) => Some(self.place(&tree.args[0])?.member(n)),
            _ => self.expr(tree).map(|value| self.source.copy(&value)),
        }
    }

    fn assign(&mut self, place: &Tree, value: &Item) -> Option<()> {
        match place.op {
            Op::Tuple => {
                return (0..).zip(&place.args).try_for_each(|(n, member)| self.assign(member, &value.member(n)));
            }
            Op::Local(id) if self.local(id).is_none() => {
                *self.local(id) = Some(value.map(&mut |term| self.source.variable(term.dtype)))
            }
            _ => {}
        }
        self.place(place).map(|place| self.source.assign(&place, value))
    }

    /// Leaves a branch's value where the others leave theirs.
    fn join(source: &mut Source, joined: &mut Option<Item>, value: Option<Item>) {
        let Some(value) = value else { return };
        let place = joined.get_or_insert_with(|| value.map(&mut |term| source.variable(term.dtype)));
        source.assign(place, &value);
    }

    /// Evaluates a tree that `return` may leave.
    fn returning(&mut self, body: &Tree) -> Option<Item> {
        self.exits.push(Join { label: self.source.fresh("returned"), value: None });
        self.scope("", |this| {
            let value = this.expr(body);
            Self::join(this.source, &mut this.exits.last_mut().expect("it was just added").value, value);
        });
        let Join { label, value } = self.exits.pop().expect("it was just added");
        put!(self.source, "{label}:;");
        value
    }

    /// Whether `value` fits a pattern of `match`.
    fn fits(&mut self, pattern: &Tree, value: &Item) -> String {
        let compare = |this: &mut Self, operator: &str, bound: &Tree| {
            let bound = match bound.op {
                Op::Any => return "1".to_owned(),
                Op::Whole(bits) => Some(this.source.constant(from_bits(value.term().dtype, bits))),
                _ => this.term(bound),
            };
            format!("{} {operator} {}", value.term(), bound.expect("a constant has a value"))
        };
        let (tests, joint): (Vec<String>, _) = match pattern.op {
            Op::Or => (pattern.args.iter().map(|case| self.fits(case, value)).collect(), " || "),
            Op::Tuple => ((0..).zip(&pattern.args).map(|(n, own)| self.fits(own, &value.member(n))).collect(), " && "),
            Op::Range { inclusive } => {
                let below = if inclusive { "<=" } else { "<" };
                (vec![compare(self, ">=", &pattern.args[0]), compare(self, below, &pattern.args[1])], " && ")
            }
            _ => (vec![compare(self, "==", pattern)], ""),
        };
        if tests.is_empty() { "1".to_owned() } else { format!("({})", tests.join(joint)) }
    }

    fn choose(&mut self, value: &Item, arms: &[Tree]) -> Option<Item> {
        let (label, mut joined) = (self.source.fresh("matched"), None);
        for arm in arms.chunks(4) {
            let fits = self.fits(&arm[0], value);
            self.scope(&format!("if ({fits}) "), |this| {
                this.declare(&arm[1], Some(value.clone()));
                let guard = this.term(&arm[2])?;
                this.scope(&format!("if ({guard}) "), |this| {
                    let result = this.expr(&arm[3]);
                    Self::join(this.source, &mut joined, result);
                    put!(this.source, "goto {label};");
                });
                Some(())
            });
        }
        put!(self.source, "{label}:;");
        joined
    }

    /// A fault ends every loop, which might otherwise never end.
    fn repeat(&mut self, header: &str, body: impl FnOnce(&mut Self) -> Option<Item>) -> Option<Item> {
        let stem = self.source.fresh("loop");
        self.loops.push(stem.clone());
        self.scope(&format!("for ({header}) "), |this| {
            put!(this.source, "if (fault) break;");
            this.scope("", body);
            put!(this.source, "{stem}_next:;");
        });
        self.loops.pop();
        put!(self.source, "{stem}_end:;");
        Some(UNIT)
    }

    fn count(&mut self, inclusive: bool, reversed: bool, args: &[Tree]) -> Option<Item> {
        let (start, end, n) = (self.term(&args[1])?, self.term(&args[2])?, self.source.fresh("n"));
        let own = name(start.dtype);
        let header = match (inclusive, reversed) {
            (false, false) => format!("{own} {n} = {start}; {n} < {end}; {n}++"),
            (false, true) => format!("{own} {n} = {end}; {n} > {start} && ({n}--, 1);"),
            (true, false) => {
                format!("{own} {n} = {start}, {n}_on = {n} <= {end}; {n}_on; {n}_on = {n} < {end}, {n} += {n}_on")
            }
            (true, true) => {
                format!("{own} {n} = {end}, {n}_on = {n} >= {start}; {n}_on; {n}_on = {n} > {start}, {n} -= {n}_on")
            }
        };
        self.repeat(&header, |this| {
            this.declare(&args[0], Some(Item::Scalar(Term::new(start.dtype, n))));
            this.expr(&args[3])
        })
    }

    /// Loops over the indices, whose ends are `bounds`, around `inside`.
    fn over(
        &mut self,
        indices: &[usize],
        bounds: &[Tree],
        inside: &mut dyn FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        let Some((&index, indices)) = indices.split_first() else { return inside(self) };
        let (start, end, at) = (self.term(&bounds[0])?, self.term(&bounds[1])?, self.source.fresh("index"));
        self.indices.push((index, Term::new(DType::I64, &at)));
        let header = format!("for (i64 {at} = {start}; {at} < {end} && !fault; {at}++) ");
        self.scope(&header, |this| this.over(indices, &bounds[2..], inside));
        self.indices.pop().map(drop)
    }

    fn reduce(&mut self, reducer: Reducer, indices: &[usize], args: &[Tree]) -> Option<Item> {
        let (total, count) = (Total::empty(self.source, &reducer), self.source.bind(DType::I64, 0));
        let adds =
            matches!(reducer.operator, Operator::Sum | Operator::Squares) && !reducer.identity.dtype.is_integer();
        let run = if adds { Total::empty(self.source, &reducer) } else { total.clone() };
        // Positions are counted from the first value, as a negative one stands for none.
        let first = self.source.bind(DType::I64, 0);
        self.over(indices, &args[2..], &mut |this| {
            let filter = this.term(&args[1])?;
            this.scope(&format!("if ({filter}) "), |this| {
                let (value, at) = (this.term(&args[0])?, this.indices.last()?.1.clone());
                put!(this.source, "if ({count}++ == 0) {first} = {at};");
                run.absorb(this.source, &reducer, &[value], &format!("({at} - {first})"));
                adds.then(|| {
                    this.scope(&format!("if ({count} % {RUN} == 0) "), |this| {
                        total.merge(this.source, &reducer, &run);
                        let empty = Total::empty(this.source, &reducer);
                        run.set(this.source, &empty);
                    });
                })
            })
        })?;
        if adds {
            total.merge(self.source, &reducer, &run);
        }
        let Some(position) = total.position else { return Some(Item::Scalar(total.value)) };
        self.source.raise_if(format_args!("{position} < 0"), Hazard::NoCandidate);
        Some(Item::Scalar(self.source.bind(DType::I64, format_args!("{position} < 0 ? 0 : {first} + {position}"))))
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
            Op::If => {
                let (condition, mut joined) = (self.term(&args[0])?, (args.len() == 2).then_some(UNIT));
                for (opening, branch) in [format!("if ({condition}) "), "else ".to_owned()].iter().zip(&args[1..]) {
                    self.scope(opening, |this| {
                        let value = this.expr(branch);
                        Self::join(this.source, &mut joined, value);
                    });
                }
                joined
            }
            Op::Match => self.expr(&args[0]).and_then(|value| self.choose(&value, &args[1..])),
            Op::For { inclusive, reversed } => self.count(inclusive, reversed, args),
            Op::While => {
                self.repeat(";;", |this| {
                    let condition = this.term(&args[0])?;
                    put!(this.source, "if (!{condition}) break;");
                    this.expr(&args[1])
                });
                // Without a `break`, `loop` has whatever type is wanted of it.
                (!matches!(args[0].op, Op::Truth(true)) || args[1].breaks(0)).then_some(UNIT)
            }
            Op::Break(depth) | Op::Continue(depth) => {
                let label = if matches!(tree.op, Op::Break(_)) { "end" } else { "next" };
                put!(self.source, "goto {}_{label};", self.loops[self.loops.len() - 1 - depth]);
                None
            }
            Op::Return => {
                let (value, exit) = (self.all(args)?.pop().unwrap_or(UNIT), self.exits.last_mut()?);
                Self::join(self.source, &mut exit.value, Some(value));
                put!(self.source, "goto {};", exit.label);
                None
            }
            Op::Returning => self.returning(&args[0]),
            op => unreachable!("{op:?} is a pattern, or lacks its slot"),
        }
    }
}

impl Tree {
    /// Whether it leaves the loop that is `depth` outside it.
    fn breaks(&self, depth: usize) -> bool {
        let is_inside = |n: usize| matches!(self.op, Op::While) || (matches!(self.op, Op::For { .. }) && n == 3);
        matches!(self.op, Op::Break(own) if own == depth)
            || self.args.iter().enumerate().any(|(n, arg)| arg.breaks(depth + usize::from(is_inside(n))))
    }
}
