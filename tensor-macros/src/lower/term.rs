//! Arithmetic on indices, and how its value moves along the lanes of a decoder's vector.

use syn::BinOp;

use crate::check::tree::{Expr, Op};
use crate::syntax::tokens::text;

/// The lanes of a vector, as the run time has them.
const LANES: i64 = 16;

#[derive(Clone)]
pub enum Term {
    Index(usize),
    /// It is evaluated before the kernel runs.
    Fixed(Expr),
    /// One of `+ - * / %`.
    Binary(u8, Box<[Term; 2]>),
}

/// An index, and how far apart its positions are in neighbouring lanes.
#[derive(Clone, Copy)]
pub struct Lanes {
    pub index: usize,
    pub interleave: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    Uniform,
    /// It rises by a step in each lane. If it is *aligned*, the first lane's is less than a step past a multiple of
    /// `LANES` steps.
    Linear {
        step: i64,
        is_aligned: bool,
    },
    Irregular,
}

/// Divisors that the macro cannot see, each with what it has to be a multiple of for a pace to hold.
pub type Provisos = Vec<(Expr, i64)>;

impl Term {
    /// An expression of type `i64`, if it is such arithmetic.
    pub fn of(expr: &Expr) -> Option<Self> {
        let expr = expr.peeled();
        let (operator, right) = match (&expr.op, &expr.args[..]) {
            (&Op::Index(index), _) => return Some(Self::Index(index)),
            _ if expr.is_fixed() => return (!expr.any(Expr::divides)).then(|| Self::Fixed(expr.clone())),
            (Op::Widen, [inner]) => {
                let Expr { op: Op::Cast(ty), args, .. } = inner.peeled() else { return Self::of(inner) };
                // Such a cast keeps the value of what is not negative, as a dividend has to be.
                ["usize", "isize", "u64", "i64"].contains(&text(ty).as_str()).then_some(())?;
                return Some(Self::Binary(
                    b'/',
                    Box::new([Self::of(&args[0])?, Self::Fixed(Expr::integer(1, expr.span))]),
                ));
            }
            (Op::Binary(operator) | Op::Exact(operator), [_, right]) => (operator, right),
            _ => return None,
        };
        let number = |value: Option<i64>| Some(Self::Fixed(Expr::integer(value?, right.span)));
        let power = || number(right.peeled().constant().filter(|bits| (0..31).contains(bits)).map(|bits| 1 << bits));
        let (operator, right) = match operator {
            BinOp::Add(_) => (b'+', Self::of(right)?),
            BinOp::Sub(_) => (b'-', Self::of(right)?),
            BinOp::Mul(_) => (b'*', Self::of(right)?),
            BinOp::Div(_) if right.is_fixed() => (b'/', Self::of(right)?),
            BinOp::Rem(_) if right.is_fixed() => (b'%', Self::of(right)?),
            BinOp::Shl(_) => (b'*', power()?),
            BinOp::Shr(_) => (b'/', power()?),
            BinOp::BitAnd(_) => {
                let period = right.peeled().constant().and_then(|mask| mask.checked_add(1));
                (b'%', number(period.filter(|own| own.count_ones() == 1))?)
            }
            _ => return None,
        };
        Some(Self::Binary(operator, Box::new([Self::of(&expr.args[0])?, right])))
    }

    /// Its value, if that is a positive literal of no great size.
    fn literal(&self) -> Option<i64> {
        if let Self::Fixed(value) = self { value.constant().filter(|own| (1..1 << 20).contains(own)) } else { None }
    }

    /// A number that it is sure to be a multiple of.
    fn multiple(&self) -> i64 {
        match self {
            Self::Binary(b'*', sides) => sides.iter().map(Self::multiple).max().unwrap_or(1),
            _ => self.literal().unwrap_or(1),
        }
    }

    pub fn mentions(&self, index: usize) -> bool {
        match self {
            Self::Index(own) => *own == index,
            Self::Fixed(_) => false,
            Self::Binary(_, sides) => sides.iter().any(|side| side.mentions(index)),
        }
    }

    /// The literals that it divides by.
    pub fn divisors(&self) -> Vec<i64> {
        let Self::Binary(operator, sides) = self else { return Vec::new() };
        let own = sides[1].literal().filter(|_| b"/%".contains(operator));
        sides.iter().flat_map(Self::divisors).chain(own).collect()
    }

    /// No dividend may be negative.
    pub fn pace(&self, lanes: Lanes, provisos: &mut Provisos) -> Pace {
        let (operator, sides) = match self {
            _ if !self.mentions(lanes.index) => return Pace::Uniform,
            Self::Binary(operator, sides) => (*operator, sides),
            _ => return Pace::Linear { step: lanes.interleave, is_aligned: true },
        };
        let (step, is_aligned, other) = match sides.each_ref().map(|side| side.pace(lanes, provisos)) {
            [Pace::Uniform, Pace::Uniform] => return Pace::Uniform,
            [Pace::Linear { step, is_aligned }, Pace::Uniform] => (step, is_aligned, &sides[1]),
            [Pace::Uniform, Pace::Linear { step, is_aligned }] if b"+*".contains(&operator) => {
                (step, is_aligned, &sides[0])
            }
            _ => return Pace::Irregular,
        };
        let (span, same) = (LANES * step, Pace::Linear { step, is_aligned });
        let within_span = if operator == b'/' { Pace::Uniform } else { same };
        match (operator, other.literal(), other) {
            (b'+' | b'-', ..) => Pace::Linear { step, is_aligned: is_aligned && other.multiple() % span == 0 },
            (b'*', Some(times), _) if step < 1 << 20 => Pace::Linear { step: step * times, is_aligned: false },
            (b'/', Some(divisor), _) if step % divisor == 0 => Pace::Linear { step: step / divisor, is_aligned },
            (b'%', Some(divisor), _) if step % divisor == 0 => Pace::Uniform,
            (b'/' | b'%', Some(divisor), _) if is_aligned && divisor % span == 0 => within_span,
            (b'/' | b'%', None, Self::Fixed(divisor)) if is_aligned => {
                provisos.push((divisor.clone(), span));
                within_span
            }
            _ => Pace::Irregular,
        }
    }
}

/// The pace of an element, given its subscripts. It is linear only along the last axis, by one element.
pub fn pace_of_element(subscripts: &[Term], lanes: Lanes, provisos: &mut Provisos) -> Pace {
    match Vec::from_iter(subscripts.iter().map(|own| own.pace(lanes, provisos))).split_last() {
        None => Pace::Uniform,
        Some((&last @ (Pace::Uniform | Pace::Linear { step: 1, .. }), others))
            if others.iter().all(|&own| own == Pace::Uniform) =>
        {
            last
        }
        _ => Pace::Irregular,
    }
}

impl Expr {
    /// Visits its largest parts that are arithmetic on indices, and each access, with no regard to the subscripts that
    /// are such.
    pub fn visit_terms(&self, term: &mut impl FnMut(Term), access: &mut impl FnMut(&Self, Vec<Option<Term>>)) {
        if let Op::Access(_) = self.op {
            let subscripts = Vec::from_iter(self.args.iter().map(Term::of));
            let others = self.args.iter().zip(&subscripts).filter(|own| own.1.is_none());
            others.for_each(|(subscript, _)| subscript.visit_terms(term, access));
            return access(self, subscripts);
        }
        match Term::of(self) {
            Some(Term::Fixed(_)) => {}
            Some(own) => term(own),
            None => self.args.iter().for_each(|arg| arg.visit_terms(term, access)),
        }
    }
}
