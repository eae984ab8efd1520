//! Statements over `...`, which the plain loops spell as one to three indices.

use crate::access::Subscript;
use crate::case::{Case, Check};
use crate::code::{Code, list};

impl Case {
    /// The subscript `...`, if the statement has that.
    pub fn run_subscript(&self) -> Option<Subscript> {
        let plain = list(self.run.iter().map(|index| format!("At({})", index.name)));
        let (extent, lens) =
            (list(self.run.iter().map(|own| format!("n{}", own.len))), self.run.iter().map(|own| own.len));
        (!self.run.is_empty()).then(|| Subscript {
            code: Code::new("...", &plain, &[]),
            extent,
            whole: None,
            lens: lens.collect(),
        })
    }

    /// A new tensor that has those axes, or one that is summed along them.
    pub fn any_rank(&mut self) -> Check {
        self.indexed = true;
        for _ in 0..self.rng.usize(1..4) {
            let len = self.length(0);
            self.enter(0, len, true, None);
        }
        let (ty, run, nests) = (self.result_type(), self.indices.clone(), self.nests.len());
        let (_, outer) = self.leave(0);
        (0..self.rng.usize(..3)).for_each(|_| self.declare());
        self.run = run;
        let (spread, depth) = (self.run_subscript().expect("it has a run"), self.rng.u32(1..3));
        let mut subscripts = Vec::from_iter((0..self.indices.len()).map(|index| self.alone(index)));
        subscripts.insert(self.rng.usize(..=subscripts.len()), self.run_subscript().expect("it has a run"));
        let parts = [self.new_access(ty, "operand::<$>(&[#])", subscripts), self.expression(ty, depth)];
        self.nests[nests..].iter_mut().for_each(|nest| nest.extend(&spread.lens));

        let axis =
            |name: &str, start, len| (Code::new(name, &format!("At({name})"), &[]), format!("({start}, n{len})"));
        let mut axes = Vec::from_iter(self.indices.iter().map(|own| axis(&own.name, own.start, own.len)));
        let (is_kept, zero) = (ty == "bool" || !self.one_in(3), self.number(ty, 0));
        if is_kept {
            let shape = list(spread.lens.iter().map(|len| format!("(0, n{len})")));
            axes.insert(self.rng.usize(..=axes.len()), (spread.code, shape));
        }
        let ((subscripts, shape), value): ((Vec<_>, Vec<_>), _) =
            (axes.into_iter().unzip(), Self::difference(ty, &parts));
        self.indices.iter_mut().for_each(|index| index.stated = true);
        let (declarations, inner) = self.leave(0);
        let stated = if declarations.is_empty() { String::new() } else { format!("for {}", list(&declarations)) };
        let (operator, kernel) = match is_kept {
            true => ("=", format!("[$0] = $1 {stated}")),
            false => ("+=", format!("let y[$0] = $2 {stated}; y[$0] += $1 for ..., {}; y", list(&declarations))),
        };
        let step = outer.replace("$0", &inner.replace("$0", &format!("result.update(&[$0], {operator:?}, $1);")));
        let array = format!("Array::<{}>::new(&[{}])", self.plain_type(ty), list(shape));
        let statement = Code::new(
            &format!("let result = try_comprehend! {{ {}{kernel} }}?;", self.attribute()),
            &format!("let mut result = {array}; {step} result.round::<{ty}>();"),
            &[Code::join(&subscripts, ", "), value, zero],
        );
        self.conclude(statement, &[self.observe("result", ty, "_")])
    }
}
