//! Moves loads, and the code that computes their addresses, down to their first use in the block. A GPU's compiler
//! starts every load as early as it can, which here would only fill the registers. So would unpacking a value early, so
//! arithmetic on one value and immediates moves down too.

use crate::entity::Table;
use crate::ir::attr::{Access, Space};
use crate::ir::{Class, Function, Op, Value};

pub fn sink(function: &mut Function) {
    let mut sinker = Sinker { waits: find_sinking(function), after: function.table(None), stack: Vec::new() };
    let mut loads = Vec::new();
    let mut sinking = Vec::new();
    for block in function.blocks.keys() {
        let mut order = Vec::with_capacity(function.blocks[block].insts.len());
        let mut last_faulting = None;
        for &value in &function.blocks[block].insts {
            let op = function.op(value);
            if sinker.waits[value] {
                if op == Op::Load {
                    loads.push(value);
                } else {
                    sinking.push(value);
                }
                if op == Op::Load && Access::from_attr(function.attr(value)).space == Space::Global {
                    sinker.after[value] = last_faulting;
                    last_faulting = Some(value);
                }
                continue;
            }
            // Nothing sinks out of its block, and no load sinks past an instruction that is not pure.
            if op.class() == Class::Exit {
                for waiting in sinking.drain(..) {
                    sinker.place(function, waiting, &mut order);
                }
            }
            if !op.is_pure() {
                for load in loads.drain(..) {
                    sinker.place(function, load, &mut order);
                }
            }
            sinker.waits[value] = true;
            sinker.place(function, value, &mut order);
        }
        function.blocks[block].insts = order;
    }
}

/// The loads, their parts, the arithmetic that serves nothing but loads in its own block, and that on one value.
fn find_sinking(function: &Function) -> Table<Value, bool> {
    let (mut sinks, mut stays) = (function.table(false), function.table(false));
    // Going backwards, a value's users have marked it as feeding a load, or something else.
    for value in function.values().rev() {
        let op = function.op(value);
        let is_plain_load = op == Op::Load && !Access::from_attr(function.attr(value)).coherent;
        let goes_with_load = is_plain_load || (op.is_arithmetic() && sinks[value] && !stays[value]);
        let mut operands = 0;
        for &arg in function.args(value).iter().filter(|&&arg| function.op(arg) != Op::Const) {
            operands += 1;
            if !function.op(arg).is_arithmetic() {
                continue;
            } else if goes_with_load && function.block(arg) == function.block(value) {
                sinks[arg] = true;
            } else {
                stays[arg] = true;
            }
        }
        sinks[value] = goes_with_load || op == Op::Extract || (op.is_arithmetic() && operands == 1);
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
        if self.waits[value] {
            self.stack.push(value);
        }
        while let Some(&top) = self.stack.last() {
            match self.after[top].iter().chain(function.args(top)).find(|&&needed| self.waits[needed]) {
                Some(&needed) => self.stack.push(needed),
                None => {
                    self.waits[top] = false;
                    self.stack.pop();
                    order.push(top);
                }
            }
        }
    }
}
