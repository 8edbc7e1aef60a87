//! The inline check of an access, and the stub that passes its operands to a routine when the check fails.
//!
//! The check gives a pointer into memory only if all of `AccessSite::span` is inside, whatever the operands hold.

use iced_x86::Code::{self, *};
use iced_x86::Register::{self, *};
use regalloc2::RegClass;

use super::assembler::{Label, MachineOperand, asm, at, imm8, imm32, imm32_wide, in_context, in_frame, in_pool};
use super::{CodeEmitter, Placed};
use crate::ir::attr::Space;
use crate::x86::layout::{
    ATOMIC_C, ATOMIC_OLD, AccessDirection, AccessShape, AccessSite, HostWindow, Indices, SlowAccess, context,
};
use crate::x86::lir::{ConditionCode, Size};
use crate::x86::{Isa, codes};

/// The offset of a field of [`HostWindow`].
macro_rules! window {
    ($field:ident) => {
        std::mem::offset_of!(HostWindow, $field) as u32
    };
}

/// A field of `Context::request`.
macro_rules! request {
    ($field:ident) => {
        in_context(context!(request)).plus(std::mem::offset_of!(SlowAccess, $field) as u32)
    };
}
pub(super) use {request, window};

/// The base, the index, the high halves and the mask.
pub type SiteOperands = [Placed; 4];

pub struct Stub {
    pub site: u32,
    pub cold: Label,
    pub hot: Label,
    /// To hand to the routine, if it is to run now.
    pub operands: Option<SiteOperands>,
    pub end: StubEnd,
}

/// What a stub does before it goes back.
pub enum StubEnd {
    Nothing,
    /// It points this register at staging.
    Point(MachineOperand),
    /// The same, and it sets `Context::offsets` to the lanes' places there.
    PointAtRows(MachineOperand),
    /// It fills this vector from staging.
    Load(Register),
}

impl CodeEmitter<'_> {
    pub fn locate(&mut self, site: u32, pointer: Placed, operands: SiteOperands) {
        let AccessSite { shape, span, .. } = self.lir.sites[site as usize];
        let (Some(wide), Some(narrow)) = (self.sized(pointer, Size::Qword), self.sized(pointer, Size::Dword)) else {
            return;
        };
        // This site has no direct path, so its data is always in staging.
        if span == 0 {
            self.call_routine(site, operands);
            return asm!(self.a, Mov_r64_rm64, wide, RBX);
        }
        let cold = self.a.label();
        self.check_direct(site, [wide, narrow], operands, cold);
        // If a check fails, a load has to fill staging now. A store only points there, and `commit` does the rest.
        let operands = (shape.direction == AccessDirection::Load).then_some(operands);
        self.stubs.push(Stub { site, cold, hot: self.a.label_here(), operands, end: StubEnd::Point(wide) });
    }

    /// Points a register, given at both its sizes, at the site's data in memory. Goes to `cold` if the lanes do not lie
    /// as the site expects, or not all inside.
    pub fn check_direct(
        &mut self,
        site: u32,
        [wide, narrow]: [MachineOperand; 2],
        operands: SiteOperands,
        cold: Label,
    ) {
        let AccessSite { shape, needs_all_lanes, part, .. } = self.lir.sites[site as usize];
        let [base, index, high, mask] = operands;
        let slicing = self.lir.slicing;
        let lanes = slicing.isa.lanes();
        if needs_all_lanes {
            self.mask_to_edx(mask);
            asm!(self.a, Cmp_rm32_imm32, EDX, imm32((1 << lanes) - 1));
            self.a.branch(ConditionCode::NOT_EQUAL, cold);
        }
        // Compute lane 0's address, having checked that the other lanes follow it as the site expects.
        let base = self.sized(base, Size::Qword);
        match self.sized(index, Size::Dword) {
            Option::None => match base {
                Some(base) => asm!(self.a, Mov_r64_rm64, wide, base),
                Option::None => asm!(self.a, Xor_r32_rm32, narrow, narrow),
            },
            Some(first) => {
                let first = if shape.indices == Indices::Linear { first } else { narrow };
                if shape.indices != Indices::Linear {
                    self.check_steps(index, Some(shape.steps), narrow, cold);
                }
                if shape.stride != 0 && shape.access.space == Space::Global {
                    // The 32-bit index must not wrap between the first lane and the last.
                    let last = (u32::MAX >> u32::from(shape.signed)) - shape.stride * (lanes - 1);
                    asm!(self.a, Cmp_rm32_imm32, first, imm32(last));
                    self.a.branch(if shape.signed { ConditionCode::GREATER } else { ConditionCode::ABOVE }, cold);
                }
                if shape.signed {
                    asm!(self.a, Movsxd_r64_rm32, wide, first);
                } else if shape.indices == Indices::Linear {
                    asm!(self.a, Mov_r32_rm32, narrow, first);
                }
                match (base, wide) {
                    (Some(MachineOperand::Reg(base)), MachineOperand::Reg(index)) if shape.shift <= 3 => {
                        asm!(self.a, Lea_r64_m, wide, at(base, 0).indexed(index, shape.shift as u8));
                    }
                    _ => {
                        if shape.shift != 0 {
                            asm!(self.a, Shl_rm64_imm8, wide, imm8(shape.shift));
                        }
                        if let Some(base) = base {
                            asm!(self.a, Add_r64_rm64, wide, base);
                        }
                    }
                }
                if shape.indices == Indices::Wide {
                    self.check_steps(high, Option::None, EAX.into(), cold);
                    asm!(self.a, Shl_rm64_imm8, RAX, imm8(32));
                    asm!(self.a, Add_r64_rm64, wide, RAX);
                }
            }
        }
        // Check the address against scratch or the site's window, and turn it into a host pointer.
        if shape.access.space == Space::Scratch {
            asm!(self.a, Test_rm32_imm32, narrow, imm32(3));
            self.a.branch(ConditionCode::NOT_EQUAL, cold);
            asm!(self.a, Cmp_rm32_imm32, narrow, imm32(slicing.info.scratch_bytes));
            self.a.branch(ConditionCode::BELOW.not(), cold);
            asm!(self.a, Shl_rm32_imm8, narrow, imm8(lanes.ilog2()));
            asm!(self.a, Add_r64_rm64, wide, RBP);
            asm!(self.a, Add_rm64_imm32, wide, imm32_wide(slicing.scratch_offset(part)));
        } else {
            let window = in_context(slicing.window_offset(site as usize));
            if shape.access.space == Space::Global {
                asm!(self.a, Sub_r64_rm64, wide, window.plus(window!(start)));
            }
            asm!(self.a, Cmp_r64_rm64, wide, window.plus(window!(span_limit)));
            self.a.branch(ConditionCode::BELOW.not(), cold);
            asm!(self.a, Add_r64_rm64, wide, window.plus(window!(host)));
        }
    }

    /// Copies a vector's first lane to `first`, and goes to `cold` unless the others follow it by `steps`.
    pub fn check_steps(&mut self, vector: Placed, steps: Option<i32>, first: MachineOperand, cold: Label) {
        let (Some(low), Some(all)) = (self.sized(vector, Size::Xmm), self.sized(vector, Size::Full)) else { return };
        let [expected, _] = self.a.temporaries(Size::Full);
        asm!(self.a, codes::BROADCAST, expected, low);
        if let Some(steps) = steps {
            asm!(self.a, codes::ADD, expected, expected, in_pool(steps));
        }
        self.require_same(expected, all, cold);
        match low {
            MachineOperand::Reg(_) => asm!(self.a, codes::STORE_DWORD, first, low),
            _ => asm!(self.a, Mov_r32_rm32, first, low),
        }
    }

    /// Goes to `otherwise` unless two vectors are equal in all lanes. It may overwrite the first.
    pub fn require_same(&mut self, temporary: Register, other: MachineOperand, otherwise: Label) {
        if self.a.isa == Isa::Avx512 {
            asm!(self.a, EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8, K0, temporary, other, imm8(4));
            asm!(self.a, VEX_Kortestw_kr_kr, K0, K0);
        } else {
            asm!(self.a, codes::XOR, temporary, temporary, other);
            asm!(self.a, VEX_Vptest_ymm_ymmm256, temporary, temporary);
        }
        self.a.branch(ConditionCode::NOT_EQUAL, otherwise);
    }

    pub fn commit(&mut self, site: u32, pointer: Placed, operands: SiteOperands) {
        let Some(pointer) = self.sized(pointer, Size::Qword) else { return self.call_routine(site, operands) };
        let cold = self.a.label();
        asm!(self.a, Cmp_r64_rm64, RBX, pointer);
        self.a.branch(ConditionCode::EQUAL, cold);
        self.stubs.push(Stub { site, cold, hot: self.a.label_here(), operands: Some(operands), end: StubEnd::Nothing });
    }

    pub fn store_masked(&mut self, to: MachineOperand, mask: MachineOperand, data: MachineOperand) {
        let (some, done) = (self.a.label(), self.a.label());
        asm!(self.a, codes::SIGNS, EAX, mask);
        // The byte wraps to zero only if all eight lanes are active.
        asm!(self.a, Inc_rm8, AL);
        self.a.branch(ConditionCode::NOT_EQUAL, some);
        asm!(self.a, codes::STORE, to, data);
        self.a.jump(done);
        self.a.bind(some);
        asm!(self.a, VEX_Vpmaskmovd_m256_ymm_ymm, to, mask, data);
        self.a.bind(done);
    }

    pub fn update_in_place(&mut self, code: Code, memory: MachineOperand, immediate: Option<MachineOperand>) {
        for lane in 0..self.a.isa.lanes() {
            let own = |row: i32| in_context(row).plus(4 * lane);
            asm!(self.a, Mov_r32_rm32, EAX, own(context!(offsets)));
            if immediate.is_none() {
                asm!(self.a, Mov_r32_rm32, ECX, own(ATOMIC_C));
            }
            asm!(self.a, code, memory.indexed(RAX, 0), immediate.unwrap_or(ECX.into()));
            if code == Xadd_rm32_r32 {
                asm!(self.a, Mov_rm32_r32, own(ATOMIC_OLD), ECX);
            }
        }
    }

    pub fn stubs(&mut self) {
        for Stub { site, cold, hot, operands, end } in std::mem::take(&mut self.stubs) {
            self.mark(Some(self.lir.sites[site as usize].pc));
            self.a.bind(cold);
            if let Some(operands) = operands {
                self.call_routine(site, operands);
            }
            match end {
                StubEnd::Nothing => {}
                StubEnd::Point(pointer) => asm!(self.a, Mov_r64_rm64, pointer, RBX),
                StubEnd::PointAtRows(pointer) => {
                    let [steps, _] = self.a.temporaries(Size::Full);
                    asm!(self.a, Mov_r64_rm64, pointer, RBX);
                    asm!(self.a, codes::LOAD, steps, in_pool(self.lir.sites[site as usize].shape.steps));
                    asm!(self.a, codes::STORE, in_context(context!(offsets)), steps);
                }
                StubEnd::Load(result) => {
                    let bytes = self.lir.sites[site as usize].shape.access.bytes;
                    asm!(self.a, codes::load_packed(bytes), result, in_context(0));
                }
            }
            self.a.jump(hot);
        }
    }

    fn mask_to_edx(&mut self, mask: Placed) {
        let all = imm32((1 << self.a.isa.lanes()) - 1);
        let [_, temporary] = self.a.temporaries(Size::Full);
        let (class, mask) = match mask {
            Placed::Value(class, allocation, size) => (class, self.location(allocation, size)),
            Placed::Fixed(uniform) => (RegClass::Int, uniform),
            Placed::Absent => return asm!(self.a, Mov_r32_imm32, EDX, all),
        };
        match (class, mask) {
            (RegClass::Int, mask) => {
                asm!(self.a, Mov_r32_rm32, EDX, mask);
                asm!(self.a, And_rm32_imm32, EDX, all);
            }
            (_, mask @ MachineOperand::Reg(_)) => asm!(self.a, codes::SIGNS, EDX, mask),
            (RegClass::Float, mask) => asm!(self.a, Movzx_r32_rm16, EDX, mask),
            (RegClass::Vector, mask) => {
                asm!(self.a, codes::LOAD, temporary, mask);
                asm!(self.a, codes::SIGNS, EDX, temporary);
            }
        }
    }

    /// A routine takes the base in `rcx`, the mask in `edx`, and the indices in the first temporary or, if they are
    /// linear, the first of them in `eax`.
    fn call_routine(&mut self, site: u32, [base, index, high, mask]: SiteOperands) {
        let AccessSite { shape, part, .. } = self.lir.sites[site as usize];
        let [indices, _] = self.a.temporaries(Size::Full);
        if let Some(high) = self.sized(high, Size::Full) {
            asm!(self.a, codes::LOAD, indices, high);
            asm!(self.a, codes::STORE, request!(high), indices);
        }
        match self.sized(base, Size::Qword) {
            Some(base) => asm!(self.a, Mov_r64_rm64, RCX, base),
            _ if shape.access.space == Space::Scratch => {
                asm!(self.a, Lea_r64_m, RCX, in_frame(self.lir.slicing.scratch_offset(part)))
            }
            _ => asm!(self.a, Xor_r32_rm32, ECX, ECX),
        }
        match self.sized(index, if shape.indices == Indices::Linear { Size::Dword } else { Size::Full }) {
            Some(first) if shape.indices == Indices::Linear => asm!(self.a, Mov_r32_rm32, EAX, first),
            Some(all) => asm!(self.a, codes::LOAD, indices, all),
            _ => asm!(self.a, Xor_r32_rm32, EAX, EAX),
        }
        self.mask_to_edx(mask);
        asm!(self.a, Mov_rm32_imm32, request!(window), imm32(site * size_of::<HostWindow>() as u32));
        let routine = self.routine(shape);
        self.a.call(routine);
    }

    fn routine(&mut self, shape: AccessShape) -> Label {
        if let Some(&label) = self.routine_labels.get(&shape) {
            return label;
        }
        let label = self.a.label();
        self.routine_labels.insert(shape, label);
        self.routines.push((shape, label));
        label
    }
}
