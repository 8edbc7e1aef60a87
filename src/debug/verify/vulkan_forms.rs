//! Makes a function from Vulkan's list of passes one that the interpreter can run.

use crate::guest::target::Launching;
use crate::ir::stage::StageOutput;
use crate::ir::{Block, Class, Function, Op, OpSet, Type, Value};

/// The lanes that Vulkan promises to launch together in a vertex or pixel shader.
pub fn promised_lanes(function: &Function) -> Option<usize> {
    match function.info.launching() {
        Launching::Alone => Some(1),
        Launching::InQuads => Some(4),
        Launching::InWorkgroup => None,
    }
}

/// Why the interpreter cannot run it, if it cannot.
pub fn refusal(function: &Function) -> Option<&'static str> {
    let has_quad_ops = || function.values().any(|value| function.op(value).class() == Class::Quad);
    (function.info.per_thread && (!function.info.narrowed || has_quad_ops()))
        .then_some("the interpreter cannot let lanes part and meet again")
}

/// Spells out what the function leaves to Vulkan.
pub fn spell_out(function: &mut Function) {
    // Lanes without work may have effects now, so the wave must end behind those that have some.
    if let Some(lanes) = promised_lanes(function) {
        function.info.group_size = [lanes as u32, 1, 1];
    }
    // A `demote` comes only with quad ops, which `refusal` rules out.
    let stops = function.find(OpSet::of(&[Op::Terminate]));
    for &stop in &stops {
        branch_to_end(function, stop);
    }
    if !stops.is_empty() {
        function.reorder_blocks();
        function.resolve_identities();
    }
    if function.info.keeps_every_pixel {
        let (entry, one) = (Block(0), function.constant(Type::B32, 1));
        let keep = function.create(Op::Output, Type::Void, StageOutput::Keep.attr(), &[Function::TRUE, one], entry, 0);
        function.blocks[entry].insts.insert(0, keep);
    }
}

/// Makes a `terminate` a branch to a `return`.
fn branch_to_end(function: &mut Function, stop: Value) {
    let (block, mask, pc) = (function.block(stop), function.arg(stop, 0), function.pc(stop));
    let index = function.blocks[block].insts.iter().position(|&value| value == stop).unwrap_or_default();
    let rest = function.split_block(block, index + 1);
    let end = function.add_block();
    function.append(end, Op::Return, Type::Void, 0, &[], pc);
    function.redefine(stop, Op::Branch, 0, &[mask]);
    function.add_edge(block, end);
    function.add_edge(block, rest);
}
