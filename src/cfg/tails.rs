//! Undoes a compiler's tail duplication, so that skipped code again rejoins at the target of the branch that skips it.
//!
//! A node that ends in a copy of a whole other node, with the same exit, jumps to that node instead. Memory accesses
//! are never merged, since a fault must name its own pc. Node 0 is an empty jump, and stays one.

use super::order::DepthFirst;
use super::{Condition, Exit, FlowNode, find};
use crate::isa::{Category, Control, Instruction, Meaning, Opcode};

/// Merging a tail can make two more nodes end alike, which takes another round.
const MAX_ROUNDS: usize = 8;
/// How many of the shortest nodes with one exit are tried as the original, and how long they may be.
const MAX_ORIGINALS: usize = 32;
const MAX_ORIGINAL_INSTRUCTIONS: usize = 64;

pub(super) fn merge(nodes: &mut Vec<FlowNode>, instructions: &[Instruction]) {
    share_end(nodes);
    for round in 0..=MAX_ROUNDS {
        bypass_empty_nodes(nodes, instructions);
        if round == MAX_ROUNDS || !merge_copies(nodes, instructions) {
            break;
        }
    }
}

/// Sends every path that ends to one `s_endpgm`, so that tails before it have the same exit.
fn share_end(nodes: &mut Vec<FlowNode>) {
    let shared = nodes.len() as u32;
    if nodes.iter().filter(|node| node.exit == Exit::End).count() < 2 {
        return;
    }
    // Each such node gives up its last instruction, and the first of those becomes the shared node.
    let mut end = None;
    for node in nodes.iter_mut().filter(|node| node.exit == Exit::End) {
        let last = node.instructions.end - 1;
        if end.is_none() {
            end = Some(FlowNode { instructions: last..last + 1, ..node.clone() });
        }
        node.instructions.end = last;
        node.exit = Exit::Jump(shared);
    }
    nodes.extend(end);
}

/// Whether the instruction does nothing but what the node's exit says. Cache control is kept, for its order.
fn is_inert(instruction: &Instruction) -> bool {
    let row = instruction.row();
    match row.meaning {
        Meaning::Hint => !matches!(row.category, Category::ScalarMemory | Category::Buffer),
        Meaning::Control(Control::Jump | Control::Branch { .. }) => row.category == Category::Program,
        _ => false,
    }
}

/// Points each edge past the nodes that only jump on, so that exits to the same place compare equal.
fn bypass_empty_nodes(nodes: &mut [FlowNode], instructions: &[Instruction]) {
    let mut forward: Vec<u32> = (0..nodes.len() as u32).collect();
    for (index, node) in nodes.iter().enumerate().skip(1) {
        if let Exit::Jump(next) = node.exit
            && instructions[node.range()].iter().all(is_inert)
        {
            // In an endless loop of empty nodes, the last one resolves to itself and stays.
            forward[index] = find(&mut forward, next);
        }
    }
    for node in nodes {
        node.exit.redirect(|next| find(&mut forward, next));
        if let Exit::Branch { taken, not_taken, .. } = node.exit
            && taken == not_taken
        {
            node.exit = Exit::Jump(taken);
        }
    }
}

/// Returns whether anything changed.
fn merge_copies(nodes: &mut [FlowNode], instructions: &[Instruction]) -> bool {
    let search = DepthFirst::new(nodes);
    // Merging a way into a loop with a way around it could give the loop a second entry, so the key tells them apart.
    let key = |index: u32| {
        let exit = &nodes[index as usize].exit;
        let side = |slot| exit.successor(slot).map(|next| 2 * next + u32::from(search.descends(index, next)));
        match exit {
            Exit::Branch { condition: Condition::SubvectorSkip | Condition::SubvectorRepeat, .. } => None,
            _ if index == 0 => None,
            _ => Some(u64::from(side(0)?) << 32 | u64::from(side(1).unwrap_or(0))),
        }
    };
    // Sorting puts the nodes with one exit side by side, from the shortest to the longest.
    let mut sorted: Vec<_> = (search.postorder.iter())
        .filter_map(|&index| Some((key(index)?, nodes[index as usize].instructions.len() as u32, index)))
        .collect();
    sorted.sort_unstable();
    let mut changed = false;
    for group in sorted.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1) {
        let originals = group.iter().take(MAX_ORIGINALS).filter(|entry| entry.1 as usize <= MAX_ORIGINAL_INSTRUCTIONS);
        // Each node is matched with the longest original that it ends in.
        for &(.., copy) in group.iter().rev() {
            let found = originals.clone().rev().filter(|entry| entry.2 != copy).find_map(|&(.., original)| {
                Some((original, start_of_copy(&nodes[copy as usize], &nodes[original as usize], instructions)?))
            });
            if let Some((original, start)) = found {
                nodes[copy as usize].instructions.end = start;
                nodes[copy as usize].exit = Exit::Jump(original);
                changed = true;
            }
        }
    }
    changed
}

/// The index of the instruction where `node`'s copy of `original` starts, if it ends in one.
fn start_of_copy(node: &FlowNode, original: &FlowNode, instructions: &[Instruction]) -> Option<u32> {
    if node.exit != original.exit {
        return None;
    }
    // The two are compared from their ends, without the instructions that do nothing.
    let significant = |node: &FlowNode| node.range().rev().filter(|&index| !is_inert(&instructions[index]));
    let mut own = significant(node);
    let mut start = node.range().end;
    for index in significant(original) {
        start = own.next()?;
        let (a, b) = (&instructions[start], &instructions[index]);
        if a.opcode != b.opcode || !is_movable(a) || *a != (Instruction { pc: a.pc, ..*b }) {
            return None;
        }
    }
    // The copy also takes in the inert instructions just before it.
    Some(own.next().map_or(node.instructions.start, |before| before as u32 + 1).min(start as u32))
}

/// Whether the instruction does the same at any pc.
fn is_movable(instruction: &Instruction) -> bool {
    match instruction.meaning() {
        Meaning::Alu => instruction.opcode != Opcode::s_getpc_b64,
        Meaning::Compare { .. } | Meaning::Control(Control::IndirectJump) | Meaning::Interpolate => true,
        Meaning::Barrier | Meaning::Export | Meaning::Message | Meaning::Hint => true,
        _ => false,
    }
}
