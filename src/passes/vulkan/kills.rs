//! Finds out that a pixel shader keeps every covered pixel. It then needs no kill, which would cost early depth tests.

use crate::analysis::Analyses;
use crate::entity::Table;
use crate::ir::stage::{StageInput, StageOutput};
use crate::ir::{Function, Value};

pub fn kills(function: &mut Function, analyses: &Analyses) {
    if always_keeps(function, analyses) {
        function.retain(|function, value| function.stage_output(value) != Some(StageOutput::Keep));
        function.info.keeps_every_pixel = true;
    }
}

/// Whether every end is dominated by a block that keeps all covered pixels.
fn always_keeps(function: &Function, analyses: &Analyses) -> bool {
    let covers_all = |mask| mask == Function::TRUE || function.stage_input(mask) == Some(StageInput::Live);
    let keeps =
        |&value: &Value| function.stage_output(value) == Some(StageOutput::Keep) && covers_all(function.arg(value, 0));
    let dominators = analyses.dominators(function);
    let mut has_kept = Table::filled(function.blocks.len(), false);
    for block in function.blocks.keys() {
        has_kept[block] = has_kept[dominators.idom(block)] || function.blocks[block].insts.iter().any(keeps);
        if !has_kept[block] && function.blocks[block].succs.is_empty() {
            return false;
        }
    }
    true
}
