//! Moves loads, and the code that computes their addresses, down to their first use in the block. A GPU's compiler
//! starts every load as early as it can, which here would only fill the registers.

use crate::entity::Table;
use crate::ir::attr::{Access, Space};
use crate::ir::{Class, Function, Op, Value};

pub fn sink(function: &mut Function) {
    let mut sinker = Sinker { waits: find_sinking(function), after: function.table(None), stack: Vec::new() };
    let (mut loads, mut sinking) = (Vec::new(), Vec::new());
    for block in function.blocks.keys() {
        let (mut order, mut last_faulting) = (Vec::with_capacity(function.blocks[block].insts.len()), None);
        for &value in &function.blocks[block].insts {
            let op = function.op(value);
            if sinker.waits[value] {
                if op == Op::Load { &mut loads } else { &mut sinking }.push(value);
                if op == Op::Load && Access::from_attr(function.attr(value)).space == Space::Global {
                    sinker.after[value] = last_faulting.replace(value);
                }
                continue;
            }
            if op.class() == Class::Exit {
                sinking.drain(..).for_each(|waiting| sinker.place(function, waiting, &mut order));
            }
            if !op.is_pure() {
                loads.drain(..).for_each(|load| sinker.place(function, load, &mut order));
            }
            sinker.waits[value] = true;
            sinker.place(function, value, &mut order);
        }
        function.blocks[block].insts = order;
    }
}

/// The loads, their parts, and the arithmetic that serves nothing but loads in its own block.
fn find_sinking(function: &Function) -> Table<Value, bool> {
    let (mut sinks, mut stays) = (function.table(false), function.table(false));
    for value in function.values().rev() {
        let op = function.op(value);
        let is_plain_load = op == Op::Load && !Access::from_attr(function.attr(value)).coherent;
        let feeds_loads = op.is_arithmetic() && sinks[value] && !stays[value];
        sinks[value] = is_plain_load || feeds_loads || op == Op::Extract;
        for &arg in function.args(value).iter().filter(|&&arg| function.op(arg).is_arithmetic()) {
            if sinks[value] && function.block(arg) == function.block(value) {
                sinks[arg] = true;
            } else {
                stays[arg] = true;
            }
        }
    }
    sinks
}

struct Sinker {
    /// Whether a value is to be placed when it is first needed, and has not been yet.
    waits: Table<Value, bool>,
    /// Loads that may fault keep their order: this is the one before.
    after: Table<Value, Option<Value>>,
    stack: Vec<Value>,
}

impl Sinker {
    /// Appends a value that is waiting, after all that it needs.
    fn place(&mut self, function: &Function, value: Value, order: &mut Vec<Value>) {
        self.stack.extend(self.waits[value].then_some(value));
        while let Some(&top) = self.stack.last() {
            match self.after[top].iter().chain(function.args(top)).find(|&&needed| self.waits[needed]) {
                Some(&needed) => self.stack.push(needed),
                None => {
                    self.waits[top] = false;
                    order.extend(self.stack.pop());
                }
            }
        }
    }
}
