//! Adds the phis that new edges call for, and removes those that have only one value.

use hashbrown::HashMap;

use super::{Block, Dominators, Function, Op, Value};
use crate::error::Result;
use crate::limits;

const END: u32 = u32::MAX;

/// Bounds the search, which is otherwise quadratic at worst. A phi that it misses only makes slower code.
const LINKS_PER_PHI: usize = 16;

/// The phis that carry values to uses which they do not dominate.
struct Carriers {
    dominators: Dominators,
    /// What a value is on entry to a block.
    on_entry: HashMap<(Value, Block), Value>,
    /// The phis that have no operands yet, each with its value.
    unfinished: Vec<(Value, Value)>,
}

impl Carriers {
    /// The value as it was last computed, at the end of a block. Where it has not been computed, it is zero.
    fn at_end(&mut self, function: &mut Function, value: Value, mut block: Block) -> Value {
        // Walk up through lone predecessors until the definition dominates. At a join, a new phi stands for the value.
        let mut passed = Vec::new();
        let found = loop {
            if self.dominators.dominates(function.block(value), block) {
                break value;
            }
            if let Some(&known) = self.on_entry.get(&(value, block)) {
                break known;
            }
            passed.push(block);
            match function.blocks[block].preds[..] {
                [] => break function.constant(function.ty(value), 0),
                [only] => block = only,
                _ => {
                    let phi = function.append(block, Op::Phi, function.ty(value), 0, &[], function.pc(value));
                    self.unfinished.push((phi, value));
                    break phi;
                }
            }
        };
        self.on_entry.extend(passed.into_iter().map(|block| ((value, block), found)));
        found
    }
}

impl Function {
    /// After edges have been added, makes each use see what its operand was when that was last computed.
    pub fn restore_dominance(&mut self) -> Result<()> {
        let mut carriers =
            Carriers { dominators: Dominators::new(self), on_entry: HashMap::new(), unfinished: Vec::new() };
        for user in self.values().collect::<Vec<_>>() {
            let block = self.block(user);
            for index in 0..self.args(user).len() {
                let place = if self.op(user) == Op::Phi { self.blocks[block].preds[index] } else { block };
                let arg = self.arg(user, index);
                if !carriers.dominators.dominates(self.block(arg), place) {
                    self.args_mut(user)[index] = carriers.at_end(self, arg, place);
                }
            }
            while let Some((phi, value)) = carriers.unfinished.pop() {
                let preds = self.blocks[self.block(phi)].preds.clone();
                let args: Vec<Value> = preds.into_iter().map(|pred| carriers.at_end(self, value, pred)).collect();
                self.redefine(phi, Op::Phi, 0, &args);
            }
            limits::VALUES.check(self.value_count() + carriers.on_entry.len())?;
        }
        self.replace_trivial_phis();
        self.resolve_identities();
        Ok(())
    }

    /// The value of all of a phi's operands but the phi itself, if they have just one. They must have been resolved.
    pub fn only_operand(&self, phi: Value) -> Option<Value> {
        let mut others = self.args(phi).iter().copied().filter(|&arg| arg != phi);
        others.next().filter(|&first| others.all(|other| other == first))
    }

    /// Makes an identity of each phi with only one operand, and of those that this leaves with only one. In a
    /// reducible graph no redundant phi remains (Braun et al., 2013). Returns whether there were any.
    pub fn replace_trivial_phis(&mut self) -> bool {
        let mut work: Vec<Value> = self.blocks.values().iter().flat_map(|block| &block.phis).rev().copied().collect();
        let mut has_trivial = false;
        for &phi in &work {
            self.resolve_args(phi);
            if self.op(phi) == Op::Phi && self.only_operand(phi).is_some() {
                has_trivial = true;
                break;
            }
        }
        if !has_trivial {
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
                    links.push((phi, first[watched].0));
                    first[watched].0 = links.len() as u32 - 1;
                }
                first[phi].1 = true;
                continue;
            }
            self.replace_all_uses(phi, only);
            // The phis that waited for this one get another look.
            let mut link = first[phi].0;
            while let Some(&(waiting, next)) = links.get(link as usize) {
                if first[waiting].1 {
                    first[waiting].1 = false;
                    work.push(waiting);
                }
                link = next;
            }
        }
        true
    }
}
