//! Registers that M0 indexes.
//!
//! An index that is not a constant becomes a chain of selects over every register that it could reach. It is unsigned
//! and does not wrap, so it reaches no register before the one that the instruction names.
//!
//! Chains keep every value in SSA form, but cost as much as there are registers. So in a shader with many such
//! instructions the VGPRs are *resident* in `Space::Registers`, where an indexed access is one load or store. Each
//! write then goes there too, and SSA only remembers what a register holds until the block ends or an indexed write
//! comes.

use std::ops::Range;

use bitvec::array::BitArray;

use super::Lifter;
use super::ssa::RegisterSlot;
use crate::ir::attr::{Access, Space};
use crate::ir::{Function, Sym, Word};
use crate::isa::{self, Instruction, Opcode, Operand, sgpr};

/// Past this many links in all chains together, the VGPRs become resident.
const MAX_LINKS: usize = 2048;

/// The resident VGPRs.
#[derive(Default)]
pub struct Residents {
    numbers: Range<u32>,
    /// Those whose SSA value is current.
    known: BitArray<[u64; 4]>,
}

impl Residents {
    /// Call it at the start of each block.
    pub fn forget(&mut self) {
        self.known = BitArray::ZERO;
    }

    /// Whether a VGPR is resident. Its SSA value counts as current from now on.
    fn remember(&mut self, number: u8) -> bool {
        self.known.set(number.into(), true);
        self.numbers.contains(&number.into())
    }
}

fn register_access() -> Access {
    Access::new(Space::Registers, 4)
}

impl<'b> Lifter<'b> {
    /// Makes the VGPRs resident if that pays. Those that the wave starts with stay in SSA form, so that thread ids and
    /// a stage's inputs are still recognised. So do all, for a debugger or if the wave's halves share some.
    pub(super) fn settle_vgprs(&mut self, instructions: &[Instruction]) {
        use Opcode::*;
        let indexes = |instruction: &&Instruction| {
            matches!(
                instruction.opcode,
                v_movrels_b32 | v_movreld_b32 | v_movrelsd_b32 | v_movrelsd_2_b32 | v_swaprel_b32
            )
        };
        let links = instructions.iter().filter(indexes).count() * self.vgprs as usize;
        if links <= MAX_LINKS || self.touches.is_some() || self.first_shared_vgpr < self.vgprs {
            return;
        }
        let last_set =
            (0..self.vgprs).rev().find(|&number| self.get(RegisterSlot::vgpr(number as u8)).value != Function::ZERO);
        self.residents.numbers = last_set.map_or(0, |last| last + 1)..self.vgprs;
        self.b.function_mut().info.register_bytes = 4 * self.residents.numbers.len() as u32;
        for number in self.residents.numbers.clone() {
            self.store_if_resident(number as u8, self.b.bool(true), self.b.b32(0));
        }
    }

    /// Brings a VGPR's SSA value up to date.
    #[inline]
    pub(super) fn load_if_resident(&mut self, number: u8) {
        if !self.residents.numbers.is_empty()
            && !self.residents.known[usize::from(number)]
            && self.residents.remember(number)
        {
            let value = self.b.load(register_access(), self.b.bool(true), self.resident_address(number))[0];
            self.set(RegisterSlot::vgpr(number), value);
        }
    }

    /// Follows a write to a VGPR's SSA value.
    #[inline]
    pub(super) fn store_if_resident(&mut self, number: u8, mask: Sym<'b>, value: Sym<'b>) {
        if !self.residents.numbers.is_empty() && self.residents.remember(number) {
            self.b.store(register_access(), mask, self.resident_address(number), &[value]);
        }
    }

    fn resident_address(&self, number: u8) -> Sym<'b> {
        self.b.b32(4 * (u32::from(number) - self.residents.numbers.start))
    }

    /// For an index that is not a constant: whether it picks a resident VGPR, and the address of that VGPR. If it picks
    /// none, the address is still that of some resident.
    fn pick_resident(&self, base: Operand, offset: Sym<'b>) -> Option<(Sym<'b>, Sym<'b>)> {
        let (Operand::Vgpr(first), None) = (base, offset.bits()) else { return None };
        let last = (self.residents.numbers.len() as u32).checked_sub(1)?;
        let index = offset.add(u32::from(first).wrapping_sub(self.residents.numbers.start));
        let mut is_resident = index.ult(last + 1);
        if u32::from(first) > self.residents.numbers.start {
            // The sum may have wrapped, to a register before `first`.
            is_resident = offset.ult(self.residents.numbers.end.saturating_sub(first.into()));
        }
        Some((is_resident, index.umin(last).shl(2)))
    }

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
        let first = if let Operand::Vgpr(_) = base { Operand::Vgpr(0) } else { Operand::Sgpr(0) };
        let mut value = self.touching_if(Function::FALSE, |this| this.whole(first));
        for (register, chosen) in self.candidates(base, offset) {
            value = chosen.select(self.touching_if(chosen.value, |this| this.whole(register)), value);
        }
        if let Some((chosen, address)) = self.pick_resident(base, offset) {
            value = chosen.select(self.b.load(register_access(), self.b.bool(true), address)[0], value);
        }
        value
    }

    /// Replaces the dword `offset` registers after `base` with a function of itself. Out of range nothing happens.
    pub fn update_indexed(&mut self, base: Operand, offset: Sym<'b>, update: impl Fn(Sym<'b>) -> Sym<'b>) {
        for (register, chosen) in self.candidates(base, offset) {
            self.touching_if(chosen.value, |this| {
                let old = this.read(register, isa::OperandType::B32);
                this.write(register, chosen.select(update(old), old));
            });
        }
        if let Some((chosen, address)) = self.pick_resident(base, offset) {
            let old = self.b.load(register_access(), self.b.bool(true), address)[0];
            self.b.store(register_access(), self.exec().and(chosen), address, &[update(old)]);
            self.residents.forget();
        }
    }

    /// A dword operand, in all lanes.
    pub fn whole(&mut self, operand: Operand) -> Sym<'b> {
        if let Operand::Vgpr(number) = operand {
            self.whole_vgpr(number)
        } else {
            self.read(operand, isa::OperandType::B32)
        }
    }

    /// Each register that may be meant and that `pick_resident` leaves out, with the condition for it.
    fn candidates(&self, base: Operand, offset: Sym<'b>) -> impl Iterator<Item = (Operand, Sym<'b>)> + use<'b> {
        let (first, end): (u8, u32) = match base {
            Operand::Vgpr(first) if offset.bits().is_none() && !self.residents.numbers.is_empty() => {
                (first, self.residents.numbers.start)
            }
            Operand::Vgpr(first) => (first, self.vgprs),
            Operand::Sgpr(first @ ..sgpr::TTMP0) => (first, sgpr::TTMP0.into()),
            Operand::Sgpr(first @ ..sgpr::M0) => (first, sgpr::M0.into()),
            Operand::Sgpr(first) => (first, sgpr::COUNT as u32),
            _ => (0, 0),
        };
        let first = u32::from(first);
        let is_possible = move |&number: &u32| offset.bits().is_none_or(|known| known == u64::from(number - first));
        (first..end).filter(is_possible).map(move |number| {
            let register = if let Operand::Vgpr(_) = base { Operand::Vgpr } else { Operand::Sgpr };
            (register(number as u8), offset.eq(number - first))
        })
    }
}
