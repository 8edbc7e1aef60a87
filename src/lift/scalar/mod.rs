//! The scalar ALU. Every source is read before anything is written.

mod arithmetic;
mod hardware;
mod logic;

use super::{Lifter, bits, unsupported};
use crate::error::Result;
use crate::ir::{Sym, Word};
use crate::isa::{Instruction, Meaning, Opcode, Operand, OperandType, Test};

pub fn lift(lifter: &mut Lifter, instruction: &Instruction) -> Result<()> {
    use Opcode::*;
    let row = instruction.row();
    let dst = instruction.dst;
    let [first, _, _] = instruction.src;
    match instruction.opcode {
        s_mov_b32 | s_mov_b64 | s_movk_i32 => {
            let value = lifter.read(first, row.src[0]);
            lifter.write(dst, value);
        }
        s_getpc_b64 => lifter.write(dst, lifter.code_address(instruction.next_pc())),
        s_getreg_b32 => hardware::get(lifter, instruction),
        s_setreg_b32 | s_setreg_imm32_b32 | s_round_mode | s_denorm_mode => hardware::set(lifter, instruction),
        s_movrels_b32 | s_movrels_b64 | s_movreld_b32 | s_movreld_b64 | s_movrelsd_2_b32 => {
            return move_indexed(lifter, instruction);
        }
        opcode => match (row.meaning, logic::Logic::of(opcode)) {
            (Meaning::Compare { test, .. }, _) => {
                let result = compare(lifter, instruction, test);
                lifter.set_scc(result);
            }
            (_, Some(logic)) => logic.lift(lifter, instruction),
            (_, None) => return arithmetic::lift(lifter, instruction),
        },
    }
    Ok(())
}

/// Whether an operand of this type has one bit for each lane.
fn is_wave_wide(lifter: &Lifter, ty: OperandType) -> bool {
    (ty == OperandType::B64) == lifter.is_wave64()
}

fn compare<'b>(lifter: &mut Lifter<'b>, instruction: &Instruction, test: Test) -> Sym<'b> {
    let ty = instruction.row().src[0];
    let [a, b, _] = instruction.src;
    if matches!(test, Test::Eq | Test::Ne)
        && b.constant(ty) == Some(0)
        && is_wave_wide(lifter, ty)
        && lifter.holds_mask(a)
    {
        let any = lifter.mask(a).any();
        return if test == Test::Ne { any } else { any.not() };
    }
    bits::compare(test, ty.is_signed(), lifter.read(a, ty), lifter.read(b, ty))
}

fn move_indexed(lifter: &mut Lifter, instruction: &Instruction) -> Result<()> {
    let source = instruction.src[0];
    let ty = instruction.row().dst;
    let [from, to] = lifter.register_offsets(instruction.opcode);
    let value = match (from, source) {
        (None, _) => lifter.read(source, ty),
        (Some(offset), Operand::Sgpr(_)) => {
            let low = lifter.read_indexed(source, offset);
            if ty == OperandType::B64 { low.pack(lifter.read_indexed(source.dword(1), offset)) } else { low }
        }
        _ => return Err(unsupported(instruction, "only a register can be indexed")),
    };
    match to {
        None => lifter.write(instruction.dst, value),
        Some(offset) if ty == OperandType::B64 => {
            lifter.update_indexed(instruction.dst, offset, |_| value.lo());
            lifter.update_indexed(instruction.dst.dword(1), offset, |_| value.hi());
        }
        Some(offset) => lifter.update_indexed(instruction.dst, offset, |_| value),
    }
    Ok(())
}
