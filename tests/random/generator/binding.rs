//! How each side of a check takes its operands, and gives its results.

use crate::case::{Case, Check};
use crate::code::Code;
use crate::types::Type;

impl Case {
    /// Declares a scalar for the kernel to capture.
    pub fn scalar(&mut self, ty: Type) -> Code {
        let name = self.variable("c", &format!("t.scalar::<{ty}>()"));
        self.bindings.push(Code::new("", &format!("let {name} = cast::<{}>({name});", self.plain_type(ty)), &[]));
        Code::word(name)
    }

    /// Whether the next operand should be a leaf. The first that can be is one.
    pub fn wants_leaf(&mut self, stored: Type) -> bool {
        self.grad && self.is_real(stored) && !(std::mem::replace(&mut self.has_leaf, true) && self.one_in(4))
    }

    /// Has each side take its own copy of an operand. The kernel's is what the method `view` of a `Placed` gives.
    pub fn bind(&mut self, name: &str, stored: Type, view: &str, is_leaf: bool) {
        let array = if self.is_real(stored) { "reals()" } else { "array()" };
        let mut value = Code::new(&format!("{name}_all.{view}"), &format!("{name}.{array}"), &[]);
        if is_leaf {
            value = Code::new("leaves.add(&$0)", &format!("leaves.add::<{stored}>({name:?}, $0)"), &[value]);
        }
        let kernel = format!("let mut {name}_all = {name}.placed(); let mut {name} = $0;");
        self.bindings.push(Code::new(&kernel, &format!("let mut {name} = $0;"), &[value]));
    }

    /// What a result holds, and under `#[grad]` its gradients.
    pub fn observe(&self, name: &str, stored: Type, rank: &str) -> Code {
        let kernel = format!("observe::<{stored}, {rank}>(&{name})");
        match self.grad {
            true => Code::new(&format!("leaves.{kernel}"), &format!("leaves.observe::<{stored}>(&{name})"), &[]),
            false => Code::new(&kernel, &format!("{name}.observed()"), &[]),
        }
    }

    /// The same for an operand that has been written.
    pub fn observe_written(&self, name: &str, stored: Type, rank: &str) -> Code {
        match self.grad {
            true => self.observe(name, stored, rank),
            false => Code::new(&format!("{name}_all.observed()"), &format!("{name}.observed()"), &[]),
        }
    }

    /// The check that runs some statements, and gives what they leave to observe.
    pub fn conclude(&self, statements: Code, observed: &[Code]) -> Check {
        let all = Code::same(if self.grad { "[$0].concat()" } else { "vec![$0]" }, &[Code::join(observed, ", ")]);
        let statements = if self.timed { Code::same("t.start();\n$0\nt.stop();", &[statements]) } else { statements };
        Code::new("$0\nOk($1)", "$0\n$1", &[statements, all])
    }
}
