//! Tells the wave size from the width that the code gives its lane masks.

use crate::guest::target::WaveSize::{self, Wave32, Wave64};
use crate::isa::{Category, Fields, Instruction, Opcode, Operand, OperandType, sgpr};

/// What the code shows, from the weakest sign to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    Nothing,
    NeighbourIsData,
    LowLaneCount,
    NarrowLogic,
    WideLogic,
    NarrowExec,
    WideExec,
    OddMask,
}

/// The size, and the reason for it. `instructions` were decoded as wave32.
pub fn infer(instructions: &[Instruction]) -> (WaveSize, &'static str) {
    // One bit for each SGPR that a vector instruction wrote a mask to last, and for the one after it.
    let mut masks = 0u128;
    let mut neighbours = 0u128;
    let mut strongest = Sign::Nothing;
    // A wave64 needs both of these to number its lanes.
    let has = |opcode| instructions.iter().any(|instruction| instruction.opcode == opcode);
    if has(Opcode::v_mbcnt_lo_u32_b32) && !has(Opcode::v_mbcnt_hi_u32_b32) {
        strongest = Sign::LowLaneCount;
    }
    for instruction in instructions {
        let row = instruction.row();
        let mut sign = |sign| strongest = strongest.max(sign);
        let is_scalar = row.category == Category::Scalar && !matches!(instruction.fields, Fields::Immediate(_));
        if row.name.ends_with("exec_b64") {
            sign(Sign::WideExec);
        } else if row.name.ends_with("exec_b32") {
            sign(Sign::NarrowExec);
        }
        let results = [(instruction.dst, row.dst), (instruction.sdst, OperandType::Mask)];
        for (index, (operand, ty)) in instruction.src.into_iter().zip(row.src).chain(results).enumerate() {
            let Operand::Sgpr(number) = operand else { continue };
            let is_source = index < instruction.src.len();
            let is_wide = ty.dwords(Wave32) == 2;
            let holds_mask = is_source && masks >> number & 1 != 0;
            sign(match number {
                sgpr::NULL => Sign::Nothing,
                _ if ty == OperandType::Mask && number % 2 == 1 => Sign::OddMask,
                _ if ty == OperandType::Mask => Sign::Nothing,
                sgpr::EXEC_HI => Sign::WideExec,
                sgpr::EXEC_LO if is_wide => Sign::WideExec,
                sgpr::EXEC_LO => Sign::NarrowExec,
                _ if holds_mask && is_wide => Sign::WideLogic,
                _ if holds_mask && is_scalar => Sign::NarrowLogic,
                _ if is_source && neighbours >> number & 1 != 0 => Sign::NeighbourIsData,
                _ => Sign::Nothing,
            });
        }
        if let Operand::Sgpr(first) = instruction.dst {
            let written = ((1 << instruction.dst_dwords.min(16)) - 1) << first;
            masks &= !written;
            neighbours &= !written;
        }
        if let Operand::Sgpr(number @ ..sgpr::M0) = instruction.sdst {
            masks |= 1 << number;
            neighbours = neighbours & !(1 << number) | 2 << number;
        }
    }
    match strongest {
        Sign::Nothing => (Wave64, "nothing in the code shows otherwise"),
        Sign::NeighbourIsData => (Wave32, "the code keeps data in the SGPR after a lane mask"),
        Sign::LowLaneCount => (Wave32, "the code counts lanes with `v_mbcnt_lo` alone"),
        Sign::NarrowLogic => (Wave32, "the code treats a lane mask as 32 bits"),
        Sign::WideLogic => (Wave64, "the code treats a lane mask as 64 bits"),
        Sign::NarrowExec => (Wave32, "the code uses only the low half of EXEC"),
        Sign::WideExec => (Wave64, "the code uses all 64 bits of EXEC"),
        Sign::OddMask => (Wave32, "the code keeps a lane mask in an odd SGPR"),
    }
}
