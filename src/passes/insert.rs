//! Adds instructions all over a function, each as early as its operands allow.

use crate::entity::Table;
use crate::ir::{Block, Function, Op, Type, Value};

/// Instructions that wait to be listed in their blocks.
pub struct Insertions {
    /// Where each value stands: its block, and 1 + the index of the listed instruction that it is or follows.
    place: Table<Value, (Block, u32)>,
    waiting: Vec<Value>,
}

impl Insertions {
    pub fn new(function: &Function) -> Self {
        let mut place = function.table((Block(0), 0));
        for block in function.blocks.keys() {
            for &phi in &function.blocks[block].phis {
                place[phi] = (block, 0);
            }
            for (index, &value) in (1..).zip(&function.blocks[block].insts) {
                place[value] = (block, index);
            }
        }
        Self { place, waiting: Vec::new() }
    }

    /// A pure instruction, right after the last of its operands. They have to dominate some one point.
    pub fn add(&mut self, function: &mut Function, op: Op, ty: Type, args: &[Value], pc: u32) -> Value {
        let place = args.iter().map(|&arg| self.place.get(arg).copied().unwrap_or_default()).max().unwrap_or_default();
        let value = function.create(op, ty, 0, args, place.0, pc);
        self.waiting.push(value);
        self.record(function, value, place)
    }

    /// A phi, whose operands the caller sets with `redefine`.
    pub fn add_phi(&mut self, function: &mut Function, block: Block, ty: Type, pc: u32) -> Value {
        let phi = function.create(Op::Phi, ty, 0, &[], block, pc);
        function.blocks[block].phis.push(phi);
        self.record(function, phi, (block, 0))
    }

    fn record(&mut self, function: &Function, value: Value, place: (Block, u32)) -> Value {
        self.place.resize(function.value_count(), (Block(0), 0));
        self.place[value] = place;
        value
    }

    /// Lists the new instructions in their blocks. The sorts are stable, so each follows the ones that it uses.
    pub fn finish(mut self, function: &mut Function) {
        self.waiting.sort_by_key(|&value| self.place[value]);
        for group in self.waiting.chunk_by(|&a, &b| self.place[a].0 == self.place[b].0) {
            let insts = &mut function.blocks[self.place[group[0]].0].insts;
            insts.extend(group);
            insts.sort_by_key(|&value| self.place[value].1);
        }
    }
}
