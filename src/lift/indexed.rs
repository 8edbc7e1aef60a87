//! Registers that M0 indexes.
//!
//! An index that is not a constant becomes a chain of selects over every register that it could reach. It wraps, since
//! compilers fold constant offsets into the register number and leave M0 negative.

use std::ops::Range;

use super::Lifter;
use crate::ir::{Sym, Word};
use crate::isa::{self, Opcode, Operand, sgpr};

impl<'b> Lifter<'b> {
    /// What M0 adds to the numbers of an instruction's source and destination.
    pub fn register_offsets(&mut self, opcode: Opcode) -> [Option<Sym<'b>>; 2] {
        use Opcode::*;
        match opcode {
            s_movrels_b32 | s_movrels_b64 | v_movrels_b32 => [Some(self.sgpr(sgpr::M0)), None],
            s_movreld_b32 | s_movreld_b64 | v_movreld_b32 => [None, Some(self.sgpr(sgpr::M0))],
            v_movrelsd_b32 => [Some(self.sgpr(sgpr::M0)); 2],
            s_movrelsd_2_b32 | v_movrelsd_2_b32 | v_swaprel_b32 => {
                let m0 = self.sgpr(sgpr::M0);
                [Some(m0.field(0, 10)), Some(m0.field(16, 10))]
            }
            _ => [None; 2],
        }
    }

    /// The dword `offset` registers after `base`, in all lanes. Out of range it is the first of its file.
    pub fn read_indexed(&mut self, base: Operand, offset: Sym<'b>) -> Sym<'b> {
        let mut value = self.whole(if let Operand::Vgpr(_) = base { Operand::Vgpr(0) } else { Operand::Sgpr(0) });
        for (register, chosen) in self.candidates(base, offset) {
            value = chosen.select(self.whole(register), value);
        }
        value
    }

    /// Replaces the dword `offset` registers after `base` with a function of itself. Out of range nothing happens.
    pub fn update_indexed(&mut self, base: Operand, offset: Sym<'b>, update: impl Fn(Sym<'b>) -> Sym<'b>) {
        for (register, chosen) in self.candidates(base, offset) {
            let old = self.read(register, isa::Type::B32);
            self.write(register, chosen.select(update(old), old));
        }
    }

    /// A dword operand, in all lanes.
    pub fn whole(&mut self, operand: Operand) -> Sym<'b> {
        if let Operand::Vgpr(number) = operand { self.whole_vgpr(number) } else { self.read(operand, isa::Type::B32) }
    }

    /// Each register that may be meant, with the condition for it.
    fn candidates(&self, base: Operand, offset: Sym<'b>) -> impl Iterator<Item = (Operand, Sym<'b>)> + use<'b> {
        let (first, file): (u8, Range<u32>) = match base {
            Operand::Vgpr(first) => (first, 0..self.vgprs),
            Operand::Sgpr(first @ ..sgpr::TTMP0) => (first, 0..sgpr::TTMP0.into()),
            Operand::Sgpr(first @ ..sgpr::M0) => (first, sgpr::TTMP0.into()..sgpr::M0.into()),
            Operand::Sgpr(first) => (first, sgpr::M0.into()..sgpr::COUNT as u32),
            _ => (0, 0..0),
        };
        let known = offset.bits().map(|offset| (offset as u32).wrapping_add(first.into()));
        file.filter(move |&number| known.is_none_or(|known| known == number)).map(move |number| {
            let register = if let Operand::Vgpr(_) = base { Operand::Vgpr } else { Operand::Sgpr };
            (register(number as u8), offset.eq(number.wrapping_sub(first.into())))
        })
    }
}
