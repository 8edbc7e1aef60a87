//! Finds where LLVM's calling convention saves and restores the VGPRs that hold spilled SGPRs: with all lanes, or all
//! idle ones, switched on, to a fixed place in the stack frame.

use bitvec::array::BitArray;

use crate::isa::{Control, Instruction, Meaning, Opcode, Operand};

/// The sorted pcs of those stores and loads.
pub fn find(instructions: &[Instruction]) -> Vec<u32> {
    if !instructions.iter().any(|instruction| instruction.meaning() == Meaning::Control(Control::IndirectJump)) {
        return Vec::new();
    }
    let [mut spilled, mut saved, mut restored] = [BitArray::<[u64; 4]>::ZERO; 3];
    let mut found = Vec::new();
    // Whether EXEC was last set from a mask of all lanes.
    let mut whole_wave = false;
    for instruction in instructions {
        use Opcode::*;
        let has_fixed_address = whole_wave && instruction.src[0] == Operand::None;
        match (instruction.opcode, instruction.dst, instruction.src[1]) {
            (s_or_saveexec_b32 | s_or_saveexec_b64 | s_xor_saveexec_b32 | s_xor_saveexec_b64, ..) => {
                whole_wave = instruction.src[0] == Operand::Int(-1);
            }
            (_, Operand::EXEC, _) => whole_wave &= instruction.src[0] == Operand::Int(-1),
            (v_writelane_b32, Operand::Vgpr(vgpr), _) => spilled.set(vgpr.into(), true),
            (buffer_store_dword | scratch_store_dword, _, Operand::Vgpr(vgpr)) if has_fixed_address => {
                saved.set(vgpr.into(), true);
                found.push((instruction.pc, usize::from(vgpr)));
            }
            (buffer_load_dword | scratch_load_dword, Operand::Vgpr(vgpr), _) if has_fixed_address => {
                restored.set(vgpr.into(), true);
                found.push((instruction.pc, usize::from(vgpr)));
            }
            _ => {}
        }
    }
    found.sort_unstable();
    found.into_iter().filter(|&(_, vgpr)| spilled[vgpr] && saved[vgpr] && restored[vgpr]).map(|(pc, _)| pc).collect()
}
