//! Ends a quad that has only helpers, where each quad is a wave.
//!
//! A host may run such a quad, but the hardware launches no wave with an empty EXEC. A loop that is left only from code
//! which a live lane reaches would never end in it.

use crate::analysis::Analyses;
use crate::ir::stage::StageInput;
use crate::ir::{Block, Function, Op, OpSet, Type};

pub fn empty_quads(function: &mut Function, analyses: &Analyses) {
    let loops = analyses.loops(function);
    let mut lives = function.find(OpSet::of(&[Op::StageInput]));
    lives.retain(|&input| function.stage_input(input) == Some(StageInput::Live));
    let has_loop = function.blocks.keys().any(|block| loops.last(block).is_some());
    let Some(&first) = lives.first().filter(|_| has_loop) else { return };

    let (entry, attr, pc) = (Block(0), function.attr(first), function.pc(first));
    let (body, end) = (function.split_block(entry, 0), function.add_block());
    let live = function.append(entry, Op::StageInput, Type::Bool, attr, &[], pc);
    let is_covered = function.append(entry, Op::QuadAny, Type::Bool, 0, &[live], pc);
    function.append(entry, Op::Branch, Type::Void, 0, &[is_covered], pc);
    function.append(end, Op::Return, Type::Void, 0, &[], pc);
    function.add_edge(entry, body);
    function.add_edge(entry, end);
    for old in lives {
        function.replace_all_uses(old, live);
    }
    function.reorder_blocks();
    function.resolve_identities();
}
