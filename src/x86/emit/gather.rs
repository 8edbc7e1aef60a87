//! The inline loads from a base and an index for each lane: texels, or the elements of an array.
//!
//! The indices go through general registers. On Zen 3 that takes two thirds of the time of `vpgatherdd`, and half that of
//! reading them back from memory. Some of Intel's processors also have microcode that makes their gathers slow.

use iced_x86::Code::*;
use iced_x86::Register::{self, *};
use regalloc2::Allocation;

use super::access::{SiteOperands, Stub, StubEnd, window};
use super::assembler::{Label, MachineOperand, asm, at, imm8, imm32, in_context};
use super::{CodeEmitter, Placed};
use crate::x86::layout::{AccessShape, AccessSite, HostWindow, context};
use crate::x86::lir::{ConditionCode, Size};
use crate::x86::{Isa, codes};

/// The greatest shift of an index that an address can hold.
const MOST_SCALE: u32 = 3;

/// A load of a dword or less for each lane whose guess has failed.
pub struct Scattered {
    site: u32,
    base: Placed,
    /// The numbers of two vector registers.
    result: usize,
    indices: usize,
    /// Where it starts, where it goes if a lane is outside the window, and where it ends.
    labels: [Label; 3],
}

impl CodeEmitter<'_> {
    pub fn load_lanes(&mut self, site: u32, result: Placed, operands: SiteOperands) {
        let AccessSite { shape, span, .. } = self.lir.sites[site as usize];
        let [base, index, ..] = operands;
        let (Some(result), Some(indices)) = (self.vector_number(result), self.vector_number(index)) else { return };
        let all = self.a.vector(result, Size::Full);
        let labels @ [scattered, cold, done] = [(); 3].map(|()| self.a.label());
        // First try the site's guess, which takes one load: the lanes lie side by side, or all at one place.
        if span != 0 {
            self.check_direct(site, [RDX.into(), EDX.into()], operands, scattered);
            asm!(self.a, codes::load_packed(shape.access.bytes), all, at(RDX, 0));
            self.scattered.push(Scattered { site, base, result, indices, labels });
        } else {
            self.check_base(site, base, cold);
            self.check_steps(index, Option::None, EAX.into(), scattered);
            asm!(self.a, Cmp_r32_rm32, EAX, self.index_count(site));
            self.a.branch(ConditionCode::BELOW.not(), cold);
            self.load_for_all(shape, result);
            self.a.jump(done);
            self.a.bind(scattered);
            self.require_below(self.a.vector(indices, Size::Full), self.index_count(site), cold);
            self.load_each(shape, result, indices);
        }
        self.a.bind(done);
        self.stubs.push(Stub { site, cold, hot: done, operands: Some(operands), end: StubEnd::Load(all) });
    }

    /// Lanes that may lie side by side mostly do, so the code for when they do not is kept out of the way.
    pub fn scattered_loads(&mut self) {
        for Scattered { site, base, result, indices, labels: [start, cold, done] } in
            std::mem::take(&mut self.scattered)
        {
            let AccessSite { shape, pc, .. } = self.lir.sites[site as usize];
            self.mark(Some(pc));
            self.a.bind(start);
            self.check_base(site, base, cold);
            self.require_below(self.a.vector(indices, Size::Full), self.index_count(site), cold);
            self.load_each(shape, result, indices);
            self.a.jump(done);
        }
    }

    /// Gives a pointer, from which `Context::offsets` leads to each lane's 8 or 16 bytes.
    pub fn locate_rows(&mut self, site: u32, pointer: Placed, operands: SiteOperands) {
        let shift = self.lir.sites[site as usize].shape.shift;
        let [base, index, ..] = operands;
        let (Some(pointer), Some(mut offsets)) = (self.sized(pointer, Size::Qword), self.vector_number(index)) else {
            return;
        };
        let indices = self.a.vector(offsets, Size::Full);
        let cold = self.a.label();
        self.check_base(site, base, cold);
        self.require_below(indices, self.index_count(site), cold);
        asm!(self.a, Mov_r64_rm64, pointer, RCX);
        if shift != 0 {
            offsets = self.a.first_temporary();
            asm!(self.a, codes::SHL_BY, self.a.vector(offsets, Size::Full), indices, imm8(shift));
        }
        self.store_for_scalars(in_context(context!(offsets)), offsets);
        let end = StubEnd::PointAtRows(pointer);
        self.stubs.push(Stub { site, cold, hot: self.a.label_here(), operands: Some(operands), end });
    }

    /// Fills each 16 bytes of a vector with those of one lane, or with the 8 bytes of two.
    pub fn gather_row(&mut self, result: Allocation, from: MachineOperand, first_lane: u32, bytes: u32) {
        let [all, low] = [Size::Full, Size::Xmm].map(|size| self.location(result, size));
        let [_, temporary] = self.a.temporaries(Size::Xmm);
        let from = from.indexed(RAX, 0);
        for chunk in 0..self.a.isa.lanes() / 4 {
            let offset = in_context(context!(offsets)).plus(4 * (first_lane + 4 * chunk));
            asm!(self.a, Mov_r32_rm32, EAX, offset);
            let mut both = from;
            if bytes == 8 {
                both = if chunk == 0 { low } else { temporary.into() };
                asm!(self.a, codes::LOAD_QWORD, both, from);
                asm!(self.a, Mov_r32_rm32, EAX, offset.plus(4));
                asm!(self.a, codes::INSERT_QWORD, both, both, from, imm8(1));
            } else if chunk == 0 {
                asm!(self.a, codes::BROADCAST_XMM, all, from);
            }
            if chunk > 0 {
                asm!(self.a, codes::INSERT_XMM, all, all, both, imm8(chunk));
            }
        }
    }

    fn index_count(&self, site: u32) -> MachineOperand {
        in_context(self.lir.slicing.window_offset(site as usize)).plus(window!(index_count))
    }

    /// Puts the host address of the base in `rcx`, or goes to `cold` if the window has another base.
    fn check_base(&mut self, site: u32, base: Placed, cold: Label) {
        let window = in_context(self.lir.slicing.window_offset(site as usize));
        if !self.lir.sites[site as usize].has_fixed_base {
            match self.sized(base, Size::Qword) {
                Some(base) => asm!(self.a, Mov_r64_rm64, RCX, base),
                Option::None => asm!(self.a, Xor_r32_rm32, ECX, ECX),
            }
            asm!(self.a, Cmp_r64_rm64, RCX, window.plus(window!(base)));
            self.a.branch(ConditionCode::NOT_EQUAL, cold);
        }
        asm!(self.a, Mov_r64_rm64, RCX, window.plus(window!(base_host)));
    }

    pub fn fix_base(&mut self, site: u32, base: MachineOperand) {
        let window = in_context(self.lir.slicing.window_offset(site as usize));
        let same = self.a.label();
        asm!(self.a, Cmp_r64_rm64, base, window.plus(window!(base)));
        self.a.branch(ConditionCode::EQUAL, same);
        asm!(self.a, Mov_rm32_imm32, window.plus(window!(index_count)), imm32(0));
        self.a.bind(same);
    }

    fn vector_number(&self, placed: Placed) -> Option<usize> {
        let Placed::Value(_, allocation, _) = placed else { return Option::None };
        allocation.as_reg().map(|reg| reg.hw_enc())
    }

    /// Goes to `otherwise` unless every lane is below the dword at `limit`. It overwrites the second temporary.
    pub fn require_below(&mut self, lanes: Register, limit: MachineOperand, otherwise: Label) {
        let [_, second] = self.a.temporaries(Size::Full);
        asm!(self.a, codes::BROADCAST, second, limit);
        asm!(self.a, codes::UMAX, second, second, lanes);
        if self.a.isa == Isa::Avx512 {
            asm!(self.a, codes::EQUAL, K0, second, lanes);
            asm!(self.a, VEX_Kortestw_kr_kr, K0, K0);
        } else {
            asm!(self.a, codes::EQUAL, second, second, lanes);
            asm!(self.a, VEX_Vtestps_ymm_ymmm256, second, second);
        }
        self.a.branch(ConditionCode::NOT_EQUAL, otherwise);
    }

    /// The element at an index from `rcx`. The index has been checked, so shifting it loses nothing.
    fn element(&mut self, shape: AccessShape, index: Register) -> MachineOperand {
        if shape.shift > MOST_SCALE {
            asm!(self.a, Shl_rm64_imm8, index, imm8(shape.shift - MOST_SCALE));
        }
        at(RCX, 0).indexed(index, shape.shift.min(MOST_SCALE) as u8)
    }

    /// Gives every lane the element at the index in `rax`.
    fn load_for_all(&mut self, shape: AccessShape, result: usize) {
        let [all, low] = [Size::Full, Size::Xmm].map(|size| self.a.vector(result, size));
        let from = self.element(shape, RAX);
        if shape.access.bytes == 4 {
            return asm!(self.a, codes::BROADCAST, all, from);
        }
        asm!(self.a, if shape.access.bytes == 1 { Movzx_r32_rm8 } else { Movzx_r32_rm16 }, EAX, from);
        asm!(self.a, codes::LOAD_DWORD, low, EAX);
        asm!(self.a, codes::BROADCAST, all, low);
    }

    /// Gives each lane the element at its own index, four lanes at a time.
    fn load_each(&mut self, shape: AccessShape, result: usize, indices: usize) {
        let bytes = shape.access.bytes;
        let insert = [codes::INSERT_BYTE, codes::INSERT_WORD, codes::INSERT_DWORD][bytes.ilog2() as usize];
        let [own_indices, own_lanes] = self.a.temporaries(Size::Xmm);
        let all = self.a.vector(result, Size::Full);
        for chunk in 0..self.a.isa.lanes() / 4 {
            let (picks, lanes) = match chunk {
                0 => (self.a.vector(indices, Size::Xmm), self.a.vector(result, Size::Xmm)),
                _ => (own_indices, own_lanes),
            };
            if chunk > 0 {
                asm!(self.a, codes::EXTRACT_XMM, picks, self.a.vector(indices, Size::Full), imm8(chunk));
            }
            if bytes < 4 {
                asm!(self.a, codes::LOAD_DWORD, lanes, in_context(context!(zeros)));
            }
            for pair in 0..2 {
                self.extract_pair(RDX, picks, pair);
                asm!(self.a, Mov_r32_rm32, EAX, EDX);
                asm!(self.a, Shr_rm64_imm8, RDX, imm8(32));
                for (lane, index) in [(2 * pair, RAX), (2 * pair + 1, RDX)] {
                    let from = self.element(shape, index);
                    match (lane, bytes) {
                        (0, 4) => asm!(self.a, codes::LOAD_DWORD, lanes, from),
                        _ => asm!(self.a, insert, lanes, lanes, from, imm8(lane * 4 / bytes)),
                    }
                }
            }
            if chunk > 0 {
                asm!(self.a, codes::INSERT_XMM, all, all, lanes, imm8(chunk));
            }
        }
    }

    /// Copies the first or the second pair of four lanes to a general register.
    fn extract_pair(&mut self, to: Register, lanes: Register, pair: u32) {
        match pair {
            0 => asm!(self.a, codes::STORE_QWORD, to, lanes),
            _ => asm!(self.a, codes::EXTRACT_QWORD, to, lanes, imm8(1)),
        }
    }

    /// Stores a vector that will be read one lane at a time. It overwrites `rax` and the second temporary.
    pub fn store_for_scalars(&mut self, to: MachineOperand, vector: usize) {
        let [_, own_lanes] = self.a.temporaries(Size::Xmm);
        for chunk in 0..self.a.isa.lanes() / 4 {
            let lanes = if chunk == 0 { self.a.vector(vector, Size::Xmm) } else { own_lanes };
            if chunk > 0 {
                asm!(self.a, codes::EXTRACT_XMM, lanes, self.a.vector(vector, Size::Full), imm8(chunk));
            }
            for pair in 0..2 {
                self.extract_pair(RAX, lanes, pair);
                asm!(self.a, Mov_rm64_r64, to.plus(16 * chunk + 8 * pair), RAX);
            }
        }
    }
}
