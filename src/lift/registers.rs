//! Guest registers and operands as IR values.
//!
//! EXEC and SCC are bools. Every other register is a b32, and a lane mask in SGPRs is the `ballot`s of a bool, which
//! reading it as a mask takes off again. Where that fails, at joins, `passes::masks` finishes the job. A VGPR write
//! is a `select` on EXEC.

use super::Lifter;
use super::ssa::RegisterSlot;
use crate::guest::target::WaveSize;
use crate::ir::attr::Input;
use crate::ir::{Function, Op, Sym, Type, Value, Word};
use crate::isa::{self, Operand, Special, sgpr};

impl<'b> Lifter<'b> {
    #[inline]
    pub fn get(&mut self, slot: RegisterSlot) -> Sym<'b> {
        if let Some(touches) = &mut self.touches {
            touches.read(slot);
        }
        self.b.sym(self.ssa.read(self.b, slot))
    }

    #[inline]
    pub fn set(&mut self, slot: RegisterSlot, value: Sym<'b>) {
        self.set_lanes(slot, value, Function::TRUE);
    }

    /// Only the lanes of `mask` are new in `value`.
    #[inline]
    fn set_lanes(&mut self, slot: RegisterSlot, value: Sym<'b>, mask: Value) {
        if let Some(touches) = &mut self.touches {
            touches.write(slot, mask);
        }
        self.ssa.write(slot, value.value);
    }

    #[inline]
    pub fn exec(&mut self) -> Sym<'b> {
        self.get(RegisterSlot::EXEC)
    }

    pub fn set_exec(&mut self, mask: Sym<'b>) {
        self.set(RegisterSlot::EXEC, mask);
    }

    pub fn scc(&mut self) -> Sym<'b> {
        self.get(RegisterSlot::SCC)
    }

    pub fn set_scc(&mut self, condition: Sym<'b>) {
        self.set(RegisterSlot::SCC, condition);
    }

    pub fn lane_id(&self) -> Sym<'b> {
        self.b.input(Input::LaneId, 0)
    }

    #[inline]
    pub fn is_wave64(&self) -> bool {
        self.source.wave == WaveSize::Wave64
    }

    /// A scalar register by hardware number, as bits.
    #[inline]
    pub fn sgpr(&mut self, number: u8) -> Sym<'b> {
        match number {
            sgpr::EXEC_LO => self.exec().ballot(0),
            sgpr::EXEC_HI if self.is_wave64() => self.exec().ballot(1),
            _ => self.get(RegisterSlot(number.into())),
        }
    }

    /// `value` has to be uniform.
    #[inline]
    pub fn set_sgpr(&mut self, number: u8, value: Sym<'b>) {
        let (low, high) = match (number, self.is_wave64()) {
            (sgpr::NULL, _) => return,
            (sgpr::EXEC_LO, false) => (value, self.b.b32(0)),
            (sgpr::EXEC_LO, true) => (value, self.sgpr(sgpr::EXEC_HI)),
            (sgpr::EXEC_HI, true) => (self.sgpr(sgpr::EXEC_LO), value),
            _ => return self.set(RegisterSlot(number.into()), value),
        };
        self.set_exec(self.mask_of(low, high));
    }

    /// A VGPR, right only in the lanes of EXEC.
    #[inline]
    pub fn vgpr(&mut self, number: u8) -> Sym<'b> {
        let whole = self.whole_vgpr(number);
        // If it was last written under this same EXEC, those lanes have the written value, and the select is not
        // needed.
        if whole.op() == Op::Select && whole.arg(0).value == self.exec().value { whole.arg(1) } else { whole }
    }

    /// A VGPR in all lanes, for reads across lanes.
    #[inline]
    pub fn whole_vgpr(&mut self, number: u8) -> Sym<'b> {
        self.load_if_resident(number);
        self.get(RegisterSlot::vgpr(number))
    }

    /// Writes the lanes of EXEC.
    #[inline]
    pub fn set_vgpr(&mut self, number: u8, value: Sym<'b>) {
        let exec = self.exec();
        self.set_vgpr_where(number, exec, value);
    }

    /// Writes the lanes of `mask`, whatever EXEC is.
    #[inline]
    pub fn set_vgpr_where(&mut self, number: u8, mut mask: Sym<'b>, mut value: Sym<'b>) {
        if u32::from(number) >= self.first_shared_vgpr {
            // The two halves of the wave write one dword, the high half last.
            let low = self.lane_id().and(31);
            let high = self.lane_id().or(32);
            value = mask.shuffle(high).select(value.shuffle(high), value.shuffle(low));
            mask = mask.shuffle(high).or(mask.shuffle(low));
        }
        let written = value;
        if mask.value != Function::TRUE {
            let old = self.touching_if(Function::FALSE, |this| this.whole_vgpr(number));
            // An earlier write under the same mask is wholly overwritten, so the other lanes come from before it.
            let overwritten = old.op() == Op::Select && old.arg(0).value == mask.value;
            value = mask.select(value, if overwritten { old.arg(2) } else { old });
        }
        self.set_lanes(RegisterSlot::vgpr(number), value, mask.value);
        self.store_if_resident(number, mask, written);
    }

    /// An operand that is read as `ty`, with no modifiers: a b64 for the 64-bit types, and otherwise a b32.
    #[inline]
    pub fn read(&mut self, operand: Operand, ty: isa::OperandType) -> Sym<'b> {
        let wide = matches!(ty, isa::OperandType::B64 | isa::OperandType::I64 | isa::OperandType::F64);
        let low = match operand {
            Operand::Vgpr(number) => self.vgpr(number),
            Operand::Sgpr(number) => self.sgpr(number),
            Operand::Special(special) => {
                let value = self.special(special);
                return if wide { value } else { value.lo() };
            }
            constant => {
                let bits = constant.constant(ty).unwrap_or_default();
                return if wide { self.b.b64(bits) } else { self.b.b32(bits as u32) };
            }
        };
        if wide { low.pack(self.read(operand.dword(1), isa::OperandType::B32)) } else { low }
    }

    /// Writes a b32 or a b64 to SGPRs, or to VGPRs in the lanes of EXEC.
    #[inline]
    pub fn write(&mut self, operand: Operand, value: Sym<'b>) {
        match operand {
            Operand::EXEC if value.ty() == Type::B64 && self.is_wave64() => {
                self.set_exec(self.mask_of(value.lo(), value.hi()));
            }
            _ if value.ty() == Type::B64 => {
                self.write(operand, value.lo());
                self.write(operand.dword(1), value.hi());
            }
            Operand::Vgpr(number) => self.set_vgpr(number, value),
            Operand::Sgpr(number) => self.set_sgpr(number, value),
            _ => {}
        }
    }

    /// An operand of one wave's width, as a lane mask.
    pub fn mask(&mut self, operand: Operand) -> Sym<'b> {
        let (low, high) = match (operand, self.is_wave64()) {
            (Operand::EXEC, _) => return self.exec(),
            (_, false) => (self.read(operand, isa::OperandType::B32), self.b.b32(0)),
            (Operand::Sgpr(_), true) => {
                (self.read(operand, isa::OperandType::B32), self.read(operand.dword(1), isa::OperandType::B32))
            }
            (_, true) => {
                let bits = self.read(operand, isa::OperandType::B64);
                (bits.lo(), bits.hi())
            }
        };
        self.mask_of(low, high)
    }

    /// Writes all lanes of a mask to one wave's width of SGPRs.
    pub fn set_mask(&mut self, operand: Operand, mask: Sym<'b>) {
        match operand {
            Operand::EXEC => self.set_exec(mask),
            Operand::Sgpr(number) if operand != Operand::NULL => {
                self.set_sgpr(number, mask.ballot(0));
                if self.is_wave64() {
                    self.set_sgpr(number + 1, mask.ballot(1));
                }
            }
            _ => {}
        }
    }

    /// Whether an operand was last written as a mask. Bit logic of one wave's width (and, or, xor, not, mov, cselect
    /// and their kin) should use `mask` and `set_mask`, with `any` for SCC, if that holds for a source or the
    /// destination is EXEC. Both ways are exact.
    pub fn holds_mask(&mut self, operand: Operand) -> bool {
        match operand {
            Operand::EXEC => true,
            Operand::Sgpr(number) => self.get(RegisterSlot(number.into())).op() == Op::Ballot,
            _ => false,
        }
    }

    fn mask_of(&self, low: Sym<'b>, high: Sym<'b>) -> Sym<'b> {
        let mask = self.b.function().mask_of_bits(low.value, high.value);
        mask.map_or_else(|| Sym::emit(Op::LaneBit, Type::Bool, 0, &[low, high]), |mask| self.b.sym(mask))
    }

    /// As a b64.
    fn special(&mut self, special: Special) -> Sym<'b> {
        let apertures = self.source.target.apertures();
        let aperture = |high: u32, low: u32| self.b.b64(u64::from(high) << 32 | u64::from(low));
        let low = match special {
            Special::SharedBase => return aperture(apertures.shared, 0),
            Special::SharedLimit => return aperture(apertures.shared, u32::MAX),
            Special::PrivateBase => return aperture(apertures.private, 0),
            Special::PrivateLimit => return aperture(apertures.private, u32::MAX),
            Special::PopsExitingWaveId => self.b.b32(0),
            Special::Vccz => self.mask(Operand::VCC).any().not().to_b32(),
            Special::Execz => self.exec().any().not().to_b32(),
            Special::Scc => self.scc().to_b32(),
            Special::LdsDirect => super::memory::lds_direct(self),
        };
        low.pack(0)
    }
}
