//! A formula's flat nodes as a tree, and what can be seen in one without its types.

use crate::ir::formula::{Node, Op};

pub(super) struct Tree {
    pub op: Op,
    pub args: Vec<Tree>,
}

impl Tree {
    pub fn parse(nodes: &mut std::slice::Iter<'_, Node>) -> Self {
        let Node(op, arity) = *nodes.next().expect("a node has its arguments");
        Self { op, args: (0..arity).map(|_| Self::parse(nodes)).collect() }
    }

    /// Collects the variables that are assigned or lent.
    pub fn changed(&self, is_place: bool, ids: &mut Vec<usize>) {
        if let (Op::Local(id), true) = (self.op, is_place) {
            ids.push(id);
        }
        for (n, arg) in self.args.iter().enumerate() {
            arg.changed(is_place || (n == 0 && matches!(self.op, Op::Assign | Op::Update(_) | Op::Lend)), ids);
        }
    }

    /// Whether it leaves the loop that is `depth` outside it.
    pub fn breaks(&self, depth: usize) -> bool {
        let is_inside = |n: usize| matches!(self.op, Op::While) || (matches!(self.op, Op::For { .. }) && n == 3);
        matches!(self.op, Op::Break(own) if own == depth)
            || self.args.iter().enumerate().any(|(n, arg)| arg.breaks(depth + usize::from(is_inside(n))))
    }
}
