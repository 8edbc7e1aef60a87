//! Which bits of the MODE hardware register are known at compile time.

use super::FlowNode;
use crate::isa::{HardwareRegister, Instruction, Opcode, Operand, mode};

/// The MODE register, as far as it is known. Unknown bits of `value` are zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct KnownMode {
    pub value: u32,
    pub known: u32,
}

impl KnownMode {
    /// Moves past an instruction.
    #[inline]
    pub fn step(&mut self, instruction: &Instruction) {
        let immediate = || Some(u32::from(instruction.immediate()));
        match instruction.opcode {
            Opcode::s_round_mode => self.write(mode::ROUND.mask(), immediate()),
            Opcode::s_denorm_mode => self.write(mode::DENORM.mask(), immediate()),
            Opcode::s_setreg_b32 | Opcode::s_setreg_imm32_b32 => {
                let field = instruction.hardware_register();
                if field.id == HardwareRegister::MODE {
                    let value = match instruction.src[0] {
                        Operand::Literal(value) => Some(value),
                        Operand::NULL => Some(0),
                        _ => None,
                    };
                    self.write(field.mask(), value);
                }
            }
            _ => {}
        }
    }

    fn write(&mut self, mask: u32, field: Option<u32>) {
        self.value = self.value & !mask | field.unwrap_or(0) << mask.trailing_zeros() & mask;
        self.known = if field.is_some() { self.known | mask } else { self.known & !mask };
    }

    /// What is known where two paths join.
    fn meet(self, other: Self) -> Self {
        let known = self.known & other.known & !(self.value ^ other.value);
        Self { value: self.value & known, known }
    }
}

/// Sets each node's `mode`. Known bits are only ever lost, so a node is visited at most 33 times.
pub(super) fn propagate(nodes: &mut [FlowNode], instructions: &[Instruction], value: u32) {
    let initial = KnownMode { value, known: u32::MAX };
    let after = |mut mode: KnownMode, instruction| {
        mode.step(instruction);
        mode
    };
    for node in nodes.iter_mut() {
        node.mode = initial;
    }
    // Most shaders never change the mode.
    if instructions.iter().all(|instruction| after(initial, instruction) == initial) {
        return;
    }
    let mut reached = vec![false; nodes.len()];
    let mut pending = vec![0];
    while let Some(index) = pending.pop() {
        let mode = instructions[nodes[index].range()].iter().fold(nodes[index].mode, after);
        let mut slot = 0;
        while let Some(next) = nodes[index].exit.successor(slot).map(|next| next as usize) {
            // The first path to a node gives it its mode, and each later one can only take known bits away.
            let first_visit = !reached[next];
            reached[next] = true;
            let merged = if first_visit { mode } else { nodes[next].mode.meet(mode) };
            if first_visit || merged != nodes[next].mode {
                nodes[next].mode = merged;
                pending.push(next);
            }
            slot += 1;
        }
    }
}
