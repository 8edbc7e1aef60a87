//! The scalar operations that treat every bit, or every quad of bits, alike.
//!
//! They work on lane masks where an operand holds one, and otherwise dword by dword. Both ways are exact.

use super::is_wave_wide;
use crate::ir::{self, Op, Sym, Word};
use crate::isa::{Instruction, Opcode, Operand, OperandType};
use crate::lift::Lifter;

#[derive(Clone, Copy)]
pub struct Logic {
    function: BitFunction,
    shape: DataFlow,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum BitFunction {
    And,
    Or,
    Xor,
    AndNotFirst,
    AndNotSecond,
    OrNotFirst,
    OrNotSecond,
    Nand,
    Nor,
    Xnor,
    Not,
    WholeQuads,
    /// The first if SCC, else the second. Keeps SCC.
    Select,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum DataFlow {
    /// `D = f(S0, S1)`
    Plain,
    /// `D = f(S0, D)`
    Update,
    /// `D = EXEC; EXEC = f(S0, EXEC)`
    SaveExec,
    /// `D = EXEC = f(S0, EXEC)`
    WriteExec,
}

impl Logic {
    pub fn of(opcode: Opcode) -> Option<Self> {
        use {BitFunction::*, DataFlow::*, Opcode::*};
        let (function, shape) = match opcode {
            s_and_b32 | s_and_b64 => (And, Plain),
            s_or_b32 | s_or_b64 => (Or, Plain),
            s_xor_b32 | s_xor_b64 => (Xor, Plain),
            s_andn2_b32 | s_andn2_b64 => (AndNotSecond, Plain),
            s_orn2_b32 | s_orn2_b64 => (OrNotSecond, Plain),
            s_nand_b32 | s_nand_b64 => (Nand, Plain),
            s_nor_b32 | s_nor_b64 => (Nor, Plain),
            s_xnor_b32 | s_xnor_b64 => (Xnor, Plain),
            s_not_b32 | s_not_b64 => (Not, Plain),
            s_wqm_b32 | s_wqm_b64 => (WholeQuads, Plain),
            s_cselect_b32 | s_cselect_b64 => (Select, Plain),
            s_cmov_b32 | s_cmov_b64 | s_cmovk_i32 => (Select, Update),
            s_and_saveexec_b32 | s_and_saveexec_b64 => (And, SaveExec),
            s_or_saveexec_b32 | s_or_saveexec_b64 => (Or, SaveExec),
            s_xor_saveexec_b32 | s_xor_saveexec_b64 => (Xor, SaveExec),
            s_andn1_saveexec_b32 | s_andn1_saveexec_b64 => (AndNotFirst, SaveExec),
            s_andn2_saveexec_b32 | s_andn2_saveexec_b64 => (AndNotSecond, SaveExec),
            s_orn1_saveexec_b32 | s_orn1_saveexec_b64 => (OrNotFirst, SaveExec),
            s_orn2_saveexec_b32 | s_orn2_saveexec_b64 => (OrNotSecond, SaveExec),
            s_nand_saveexec_b32 | s_nand_saveexec_b64 => (Nand, SaveExec),
            s_nor_saveexec_b32 | s_nor_saveexec_b64 => (Nor, SaveExec),
            s_xnor_saveexec_b32 | s_xnor_saveexec_b64 => (Xnor, SaveExec),
            s_andn1_wrexec_b32 | s_andn1_wrexec_b64 => (AndNotFirst, WriteExec),
            s_andn2_wrexec_b32 | s_andn2_wrexec_b64 => (AndNotSecond, WriteExec),
            _ => return None,
        };
        Some(Self { function, shape })
    }

    pub fn lift<'b>(self, lifter: &mut Lifter<'b>, instruction: &Instruction) {
        let ty = instruction.row().dst;
        let dst = instruction.dst;
        let first = instruction.src[0];
        let second = match self.shape {
            DataFlow::Plain => instruction.src[1],
            DataFlow::Update => dst,
            DataFlow::SaveExec | DataFlow::WriteExec => Operand::EXEC,
        };
        let on_masks =
            is_wave_wide(lifter, ty) && (dst == Operand::EXEC || lifter.holds_mask(second) || lifter.holds_mask(first));
        let mut read = |operand| if on_masks { lifter.mask(operand) } else { lifter.read(operand, ty) };
        let a = read(first);
        let b = if second == Operand::None { a } else { read(second) };
        let scc = (self.function == BitFunction::Select).then(|| lifter.scc());
        let apply = |a, b| scc.map_or_else(|| self.function.apply(a, b), |scc| scc.select(a, b));
        let result = if ty == OperandType::B64 && !on_masks {
            apply(a.lo(), b.lo()).pack(apply(a.hi(), b.hi()))
        } else {
            apply(a, b)
        };

        let mut write =
            |operand, value| if on_masks { lifter.set_mask(operand, value) } else { lifter.write(operand, value) };
        write(dst, if self.shape == DataFlow::SaveExec { b } else { result });
        if matches!(self.shape, DataFlow::SaveExec | DataFlow::WriteExec) {
            write(Operand::EXEC, result);
        }
        if scc.is_none() {
            lifter.set_scc(match result.ty() {
                ir::Type::Bool => result.any(),
                ir::Type::B64 => result.lo().or(result.hi()).ne(0),
                _ => result.ne(0),
            });
        }
    }
}

impl BitFunction {
    /// On lane masks or dwords.
    fn apply<'b>(self, a: Sym<'b>, b: Sym<'b>) -> Sym<'b> {
        match self {
            Self::And => a.and(b),
            Self::Or => a.or(b),
            Self::Xor => a.xor(b),
            Self::AndNotFirst => a.not().and(b),
            Self::AndNotSecond => a.and(b.not()),
            Self::OrNotFirst => a.not().or(b),
            Self::OrNotSecond => a.or(b.not()),
            Self::Nand => a.and(b).not(),
            Self::Nor => a.or(b).not(),
            Self::Xnor => a.xor(b).not(),
            Self::Not => a.not(),
            Self::WholeQuads if a.ty() == ir::Type::Bool => Sym::emit(Op::QuadAny, ir::Type::Bool, 0, &[a]),
            Self::WholeQuads => occupied_quads(a).mul(0xf),
            Self::Select => unreachable!("a select needs SCC"),
        }
    }
}

/// The lowest bit of each nibble that is not zero.
pub fn occupied_quads(a: Sym<'_>) -> Sym<'_> {
    let pairs = a.or(a.shr(1));
    pairs.or(pairs.shr(2)).and(0x1111_1111)
}
