//! Calls of `ufunc!` and `fuse!`, whose arguments broadcast.

use crate::case::{Case, Check};
use crate::code::{Code, list};
use crate::types::{Class, Type, class, computed};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Passing {
    Scalar,
    Borrowed,
    Owned,
    Mutable,
    /// The destination of a result.
    Out,
}

#[derive(Clone)]
struct Argument {
    name: String,
    stored: Type,
    passing: Passing,
}

impl Case {
    pub fn elementwise(&mut self) -> Check {
        let axes: Vec<usize> = (0..self.pick(&[0, 1, 1, 2, 2, 2, 3, 3, 4])).map(|_| self.length(0)).collect();
        self.nests.push(axes.clone());
        let (ty, fused) = (self.result_type(), self.one_in(3));
        self.generic = Some(ty).filter(|ty| !fused && ["f32", "f64", "i32", "i64"].contains(ty) && self.one_in(2));
        let mut arguments = Vec::new();
        for n in 0..self.rng.usize(1..6) {
            let passing = match self.rng.u32(..8) {
                0 | 1 if n > 0 => Passing::Scalar,
                2 if !fused => Passing::Owned,
                3 | 4 if !fused && !self.grad => Passing::Mutable,
                _ => Passing::Borrowed,
            };
            let own = if n == 0 || self.rng.bool() { ty } else { self.operand_type() };
            let argument = self.argument(own, passing, &axes);
            let value = format!("({}{})", if passing == Passing::Mutable { "*" } else { "" }, argument.name);
            self.values.push((own, Code::word(value)));
            arguments.push(argument);
        }
        let has_mutable = arguments.iter().any(|own| own.passing == Passing::Mutable);
        let count = if has_mutable { self.pick(&[0, 0, 1]) } else { self.pick(&[1, 1, 1, 2, 3]) };
        let types: Vec<Type> = (0..count).map(|n| if n == 0 || self.grad { ty } else { self.any_type() }).collect();
        let (body, results) = self.function_body(&arguments, &types, fused);
        let writes = count > 0 && !self.grad && !(fused && count > 1) && self.one_in(3);
        let outs: Vec<Argument> = results
            .iter()
            .filter(|_| writes)
            .map(|&stored| self.declare_argument(stored, Passing::Out, &axes))
            .collect();
        let call = if fused { self.fuse(&body, &outs) } else { self.ufunc(&body, &arguments, &results, &outs) };
        self.check(&call, &body, &arguments, &results, &outs)
    }

    fn argument(&mut self, ty: Type, passing: Passing, axes: &[usize]) -> Argument {
        let stored = if passing == Passing::Scalar { ty } else { self.stored(ty) };
        self.declare_argument(stored, passing, axes)
    }

    fn declare_argument(&mut self, stored: Type, passing: Passing, axes: &[usize]) -> Argument {
        let is_written = matches!(passing, Passing::Mutable | Passing::Out);
        let is_whole = is_written || self.values.is_empty() || self.rng.bool();
        let axes = &axes[if is_whole { 0 } else { self.rng.usize(..=axes.len()) }..];
        let shape =
            list(axes.iter().map(|len| if is_whole || self.rng.bool() { format!("n{len}") } else { "1".into() }));
        if passing == Passing::Scalar {
            return Argument { name: self.scalar(stored).kernel, stored, passing };
        }
        let maker = if is_written { "destination" } else { "operand" };
        let name = self.variable("x", &format!("t.{maker}::<{stored}>(&[{shape}])"));
        let rank = if self.one_in(6) { "Dyn".to_owned() } else { format!("R{}", axes.len()) };
        let view = match passing {
            _ if is_written => format!("view_mut::<{rank}>()"),
            Passing::Owned => format!("view::<{rank}>().to_owned()"),
            _ => format!("view::<{rank}>()"),
        };
        let is_leaf = self.wants_leaf(stored);
        self.bind(&name, stored, &view, is_leaf);
        Argument { name, stored, passing }
    }

    /// The statements and the value, and the types that the results are stored as.
    fn function_body(&mut self, arguments: &[Argument], types: &[Type], fused: bool) -> ([Code; 2], Vec<Type>) {
        // `fuse!` takes its shape from the variables that it names, and the first has the whole of it.
        let mut statements = vec![Code::word(format!("let first = {};", self.values[0].1.kernel))];
        self.values.push((self.values[0].0, Code::word("first")));
        for Argument { name, stored, .. } in arguments.iter().filter(|own| own.passing == Passing::Mutable) {
            let parts = [self.expression(computed(stored), 3), self.condition(1)];
            let template = if self.one_in(3) { "if $1 { *# = $0; }" } else { "*# = $0;" };
            statements.push(Code::same(&template.replace('#', name), &parts));
        }
        let (mut values, mut results) = (Vec::new(), Vec::new());
        for &ty in types {
            let rounds = types.len() == 1 && class(ty) == Class::Float && self.real.is_none() && self.one_in(4);
            let (stored, value) =
                if rounds { (ty, self.rounded(ty, 3)) } else { (self.stored(ty), self.expression(ty, 3)) };
            values.push(if fused && stored != ty {
                Code::new(&format!("$0 as {stored}"), "$0", &[value])
            } else {
                value
            });
            results.push(stored);
        }
        ([Code::join(&statements, " "), Code::same("($0)", &[Code::join(&values, ", ")])], results)
    }

    /// Declares the function, and gives the call.
    fn ufunc(&mut self, body: &[Code; 2], arguments: &[Argument], results: &[Type], outs: &[Argument]) -> String {
        let parameters = list(arguments.iter().map(|Argument { name, stored, passing }| {
            format!("{name}: {}{}", if *passing == Passing::Mutable { "&mut " } else { "" }, self.spelt(stored))
        }));
        let generics = self.generic.map_or("", |ty| if class(ty) == Class::Float { "<T: Float>" } else { "<T: Int>" });
        let returned = match results {
            [] => String::new(),
            [only] => format!("-> {}", self.spelt(only)),
            _ => format!("-> ({})", list(results.iter().map(|ty| self.spelt(ty)))),
        };
        let [statements, value] = body.each_ref().map(|part| &part.kernel);
        let attribute = self.attribute();
        self.items += &format!(
            "ufunc! {{ {attribute}fn function{generics}({parameters}) {returned} {{ {statements} {value} }} }}\n"
        );
        let pass = |Argument { name, passing, .. }: &Argument| match passing {
            Passing::Scalar | Passing::Owned => name.clone(),
            Passing::Borrowed => format!("&{name}"),
            Passing::Mutable | Passing::Out => format!("&mut {name}"),
        };
        match list(arguments.iter().map(pass)) {
            passed if self.grad => format!("function({passed})"),
            passed if outs.is_empty() => format!("function::try_call({passed})?"),
            passed => format!("function::call_into(({}), {passed})", list(outs.iter().map(pass))),
        }
    }

    fn fuse(&self, [statements, value]: &[Code; 2], outs: &[Argument]) -> String {
        let assignment = outs.first().map_or(String::new(), |out| format!("{} = ", out.name));
        format!("fuse!({}{} {assignment}{})", self.attribute(), statements.kernel, value.kernel)
    }

    fn check(
        &self,
        call: &str,
        [statements, value]: &[Code; 2],
        arguments: &[Argument],
        results: &[Type],
        outs: &[Argument],
    ) -> Check {
        let (mut before, mut loads, mut stores, mut after) =
            (String::new(), String::new(), String::new(), String::new());
        let mut observed = Vec::new();
        for Argument { name, stored, passing } in arguments.iter().filter(|own| own.passing != Passing::Scalar) {
            before += &format!("let mut {name}_all = {name}; ");
            loads += &format!("let mut {name}_own = {name}_all.broadcast(&at); ");
            if *passing == Passing::Mutable {
                loads += &format!("let {name} = &mut {name}_own; ");
                stores += &format!("{name}_all.set(&at, *{name}); ");
                after += &format!("{name}_all.round::<{stored}>(); ");
                observed.push(Code::word(format!("{name}_all.observed()")));
            } else {
                loads += &format!("let {name} = {name}_own; ");
            }
        }
        let whole = format!("{}_all", arguments[0].name);
        for (n, stored) in results.iter().enumerate() {
            before += &format!("let mut r{n} = Array::<{}>::new(&{whole}.axes()); ", self.plain_type(stored));
            stores += &format!("r{n}.set(&at, v{n}); ");
            after += &format!("r{n}.round::<{stored}>(); ");
            let mut result = self.observe(&format!("r{n}"), stored, "_");
            if let Some(out) = outs.get(n) {
                result.kernel = format!("{}_all.observed()", out.name);
            }
            observed.push(result);
        }
        let names = |prefix: &str, count: usize| list((0..count).map(|n| format!("{prefix}{n}")));
        let kernel = format!("let ({}) = {call};", names("r", results.len() - outs.len()));
        let step = format!(
            "{loads}let ({}) = {{ {} {} }}; {stores}",
            names("v", results.len()),
            statements.plain,
            value.plain
        );
        let plain = format!("{before}for at in {whole}.points() {{ {step} }} {after}");
        self.conclude(Code { kernel, plain }, &observed)
    }
}
