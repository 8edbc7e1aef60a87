//! Whether a pixel shader can kill.

use crate::entity::Table;
use crate::ir::stage::{StageInput, StageOutput};
use crate::ir::{Dominators, Function, Op, Value};

/// Whether every end is dominated by a block that keeps all covered pixels.
pub fn always_keeps(function: &Function, dominators: &Dominators) -> bool {
    let covers_all = |mask| {
        let own = function.matches(mask, Op::QuadAny).map_or(mask, |[own]| own);
        own == Function::TRUE || function.stage_input(own) == Some(StageInput::Live)
    };
    let keeps =
        |&value: &Value| function.stage_output(value) == Some(StageOutput::Keep) && covers_all(function.arg(value, 0));
    let mut has_kept = Table::filled(function.blocks.len(), false);
    for block in function.blocks.keys() {
        has_kept[block] = has_kept[dominators.idom(block)] || function.blocks[block].insts.iter().any(keeps);
        if !has_kept[block] && function.blocks[block].succs.is_empty() {
            return false;
        }
    }
    true
}
