//! Makes a node for each basic block in each frame that reaches it.

use hashbrown::HashMap;

use super::code::DecodedCode;
use super::targets::{FramePc, JumpTargets};
use super::{Exit, FlowNode};
use crate::error::Result;
use crate::isa::Transfer;
use crate::limits;

/// Node 0 is empty, and jumps to `entry`.
pub(super) fn build(code: &DecodedCode, entry: u32, targets: &JumpTargets) -> Result<Vec<FlowNode>> {
    let outermost = vec![0; code.instructions.len()];
    let mut numbering = Numbering { code, places: Vec::new(), outermost, inner: HashMap::new(), edges: 0 };
    let mut nodes = vec![FlowNode::empty(Exit::Jump(numbering.node(FramePc { frame: 0, pc: entry })), entry)];
    let mut instructions = 0;
    // Naming a successor gives it the next number, so this goes on until every named place has its node.
    while let Some(&FramePc { frame, pc }) = numbering.places.get(nodes.len() - 1) {
        let block = code.block(pc);
        let last = &code.instructions[block.end - 1];
        let mut local = |pc| numbering.node(FramePc { frame, pc });
        let exit = match last.transfer() {
            Transfer::Next => Exit::Jump(local(last.next_pc())),
            Transfer::Jump(target) => Exit::Jump(local(target)),
            Transfer::Branch { condition, when, target } => {
                let next = local(last.next_pc());
                let target = local(target);
                let (taken, not_taken) = if when { (target, next) } else { (next, target) };
                Exit::Branch { condition, taken, not_taken }
            }
            Transfer::End => Exit::End,
            Transfer::Trap => Exit::Trap,
            Transfer::Call(_) => Exit::Jump(numbering.node(targets[&FramePc { frame, pc: last.pc }].places[0])),
            Transfer::IndirectJump | Transfer::IndirectCall => {
                let jump = &targets[&FramePc { frame, pc: last.pc }];
                let mut targets = Vec::with_capacity(jump.places.len());
                for &place in &jump.places {
                    targets.push((place.pc, numbering.node(place)));
                }
                Exit::Indirect { targets, is_proven: !jump.is_guess }
            }
        };
        instructions += block.len();
        limits::INSTRUCTIONS.check(instructions)?;
        limits::EDGES.check(numbering.edges)?;
        nodes.push(FlowNode { instructions: block.start as u32..block.end as u32, ..FlowNode::empty(exit, last.pc) });
    }
    Ok(nodes)
}

/// Numbers nodes from 1, as they are first named.
struct Numbering<'a> {
    code: &'a DecodedCode<'a>,
    places: Vec<FramePc>,
    /// The node at each instruction in frame 0, or 0. Most shaders have no other frame.
    outermost: Vec<u32>,
    inner: HashMap<FramePc, u32>,
    edges: usize,
}

impl Numbering<'_> {
    fn node(&mut self, place: FramePc) -> u32 {
        let node = match self.code.index(place.pc) {
            Some(index) if place.frame == 0 => &mut self.outermost[index as usize],
            _ => self.inner.entry(place).or_default(),
        };
        if *node == 0 {
            self.places.push(place);
            *node = self.places.len() as u32;
        }
        self.edges += 1;
        *node
    }
}
