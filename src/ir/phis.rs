//! Finds phis that have only one value.

use super::{Function, Op, Value};

const END: u32 = u32::MAX;

/// Bounds the search, which is otherwise quadratic at worst. A phi that it misses only makes slower code.
const LINKS_PER_PHI: usize = 16;

impl Function {
    /// The one value besides itself that a phi's operands are. They have been resolved.
    pub fn only_operand(&self, phi: Value) -> Option<Value> {
        let mut others = self.args(phi).iter().copied().filter(|&arg| arg != phi);
        others.next().filter(|&first| others.all(|other| other == first))
    }

    /// Makes an identity of each phi with only one operand, and of those that this leaves with only one. In a
    /// reducible graph no redundant phi remains (Braun et al., 2013). Returns whether there were any.
    pub fn replace_trivial_phis(&mut self) -> bool {
        let mut work: Vec<Value> = self.blocks.values().iter().flat_map(|block| &block.phis).rev().copied().collect();
        let is_trivial = |&phi: &Value| {
            self.resolve_args(phi);
            self.op(phi) == Op::Phi && self.only_operand(phi).is_some()
        };
        if !work.iter().any(is_trivial) {
            return false;
        }
        // For each phi, a linked list of the phis that wait for it to be replaced, and whether it waits itself.
        let mut first = self.table((END, false));
        let mut links: Vec<(Value, u32)> = Vec::new();
        let most_links = LINKS_PER_PHI * work.len();
        while let Some(phi) = work.pop().filter(|_| links.len() < most_links) {
            if self.op(phi) != Op::Phi {
                continue;
            }
            self.resolve_args(phi);
            let mut others = self.args(phi).iter().copied().filter(|&arg| arg != phi);
            let Some(only) = others.next() else { continue };
            if let Some(other) = others.find(|&other| other != only) {
                // It cannot become trivial before one of these two is replaced.
                for watched in [only, other].into_iter().filter(|&watched| self.op(watched) == Op::Phi) {
                    links.push((phi, std::mem::replace(&mut first[watched].0, links.len() as u32)));
                }
                first[phi].1 = true;
                continue;
            }
            self.replace_all_uses(phi, only);
            let mut link = first[phi].0;
            while let Some(&(waiting, next)) = links.get(link as usize) {
                work.extend(std::mem::take(&mut first[waiting].1).then_some(waiting));
                link = next;
            }
        }
        true
    }
}
