//! The out-of-line code of accesses whose lanes lie anywhere in one window. Sites of one shape share a routine.
//!
//! A routine checks every active lane, and then moves data between memory and staging. What it cannot check goes to
//! Rust. It changes only the registers that hold no values, and leaves the stack alone.

use iced_x86::Code::*;
use iced_x86::Register::{self, *};

use super::CodeEmitter;
use super::access::{request, window};
use super::assembler::{Label, MachineOperand, asm, at, imm8, imm32, imm32_wide, imm64, in_context, in_pool};
use crate::ir::attr::{AtomicOp, Space};
use crate::x86::layout::{
    ATOMIC_C, ATOMIC_D, ATOMIC_OLD, AccessDirection, AccessShape, HostWindow, Indices, SlowAccess, context,
};
use crate::x86::lir::{ConditionCode, Size};
use crate::x86::{Isa, codes};

/// The registers that may hold values, and that a routine sets aside so that it can use them.
const BORROWED: [Register; 3] = [RSI, RDI, R8];

fn offsets() -> MachineOperand {
    in_context(context!(offsets))
}

/// Whether there is more to do than to call Rust.
fn has_native_form(shape: AccessShape) -> bool {
    use AtomicOp::*;
    let AccessShape { access, direction, indices, pitch, .. } = shape;
    match direction {
        // A load of one address, or of linear global ones, fails the inline check when its window has to move or
        // it is at the edge of a region. Only Rust can deal with either.
        AccessDirection::Load => pitch != 0 && (access.space != Space::Global || indices != Indices::Linear),
        AccessDirection::Store => true,
        AccessDirection::Image(_) | AccessDirection::Block(_) => false,
        AccessDirection::Atomic => {
            let is_simple = matches!(access.atomic, Swap | CompareSwap | Add | Sub | And | Or | Xor | Increment);
            access.bytes == 4
                && access.space != Space::Scratch
                && (is_simple || matches!(access.atomic, SMin | UMin | SMax | UMax))
        }
    }
}

impl CodeEmitter<'_> {
    pub fn routines(&mut self) {
        for (shape, label) in std::mem::take(&mut self.routines) {
            self.a.bind(label);
            self.routine_body(shape);
        }
    }

    fn routine_body(&mut self, shape: AccessShape) {
        let [indices, _] = self.a.temporaries(Size::Full);
        let [slow, done, idle] = [(); 3].map(|()| self.a.label());
        if shape.is_gather() {
            self.shortcut(shape);
        }
        asm!(self.a, Test_rm32_r32, EDX, EDX);
        self.a.branch(ConditionCode::EQUAL, idle);
        if shape.indices == Indices::Linear {
            self.broadcast(0, EAX);
            if shape.stride != 0 {
                asm!(self.a, codes::ADD, indices, indices, in_pool(shape.steps));
            }
        }
        asm!(self.a, codes::STORE, request!(index), indices);
        asm!(self.a, Mov_rm64_r64, request!(base), RCX);
        asm!(self.a, Mov_rm32_r32, request!(mask), EDX);
        if has_native_form(shape) {
            let borrowed = &BORROWED[..if shape.direction == AccessDirection::Atomic { 3 } else { 2 }];
            let borrowed =
                || borrowed.iter().zip(0..).map(|(&reg, index)| (reg, in_context(context!(borrowed)).plus(8 * index)));
            for (reg, place) in borrowed() {
                asm!(self.a, Mov_rm64_r64, place, reg);
            }
            match shape.access.space {
                Space::Scratch => self.check_scratch(shape, slow),
                _ => self.check_window(shape, slow),
            }
            asm!(self.a, codes::STORE, offsets(), indices);
            match (shape.direction, shape.access.bytes, shape.pitch) {
                (AccessDirection::Atomic, ..) => self.update_lanes(shape),
                (AccessDirection::Load, 4, 4) | (AccessDirection::Load, 12 | 16, 16) => self.gather(shape, done),
                _ => self.copy_lanes(shape),
            }
            self.a.bind(done);
            for (reg, place) in borrowed() {
                asm!(self.a, Mov_r64_rm64, reg, place);
            }
            asm!(self.a, Retnq);
            self.a.bind(slow);
            for (reg, place) in borrowed() {
                asm!(self.a, Mov_r64_rm64, reg, place);
            }
        }
        self.a.jump(self.thunks.callout);
        self.a.bind(idle);
        asm!(self.a, Retnq);
    }

    /// Has the window take the load's base, if that is inside, so that the inline code can serve the next load. A load
    /// that has no such code is done here, if the window holds all lanes, even the idle ones. Otherwise it goes on, with
    /// the operands as they were.
    fn shortcut(&mut self, shape: AccessShape) {
        let [first, _] = self.a.temporaries(Size::Full);
        let window = in_context(self.lir.slicing.window_offset(0)).indexed(RAX, 0);
        let [new_base, outside, otherwise] = [(); 3].map(|()| self.a.label());
        let start = self.a.label_here();
        asm!(self.a, Mov_r32_rm32, EAX, request!(window));
        asm!(self.a, Cmp_r64_rm64, RCX, window.plus(window!(base)));
        self.a.branch(ConditionCode::NOT_EQUAL, new_base);
        asm!(self.a, Cmp_rm32_imm32, window.plus(window!(index_count)), imm32(0));
        self.a.branch(ConditionCode::EQUAL, new_base);
        if shape.is_loaded_inline() {
            self.a.jump(otherwise);
        } else {
            self.require_below(first, window.plus(window!(index_count)), otherwise);
            asm!(self.a, Mov_r64_rm64, RCX, window.plus(window!(base_host)));
            if shape.shift != 0 {
                asm!(self.a, codes::SHL_BY, first, first, imm8(shape.shift));
            }
            self.store_for_scalars(offsets(), self.a.first_temporary());
            self.gather_scattered(shape.access.bytes);
            asm!(self.a, Retnq);
        }

        // A site's base seldom changes, so what follows from it is kept in the window. Until the end of this part, `base`
        // holds its distance from the window's start.
        self.a.bind(new_base);
        asm!(self.a, Sub_r64_rm64, RCX, window.plus(window!(start)));
        asm!(self.a, Cmp_r64_rm64, RCX, window.plus(window!(lane_limit)));
        self.a.branch(ConditionCode::BELOW.not(), outside);
        asm!(self.a, Mov_rm64_r64, window.plus(window!(base)), RCX);
        asm!(self.a, Add_r64_rm64, RCX, window.plus(window!(host)));
        asm!(self.a, Mov_rm64_r64, window.plus(window!(base_host)), RCX);
        // The greatest index is below 2^30, so a negative index counts as greater.
        asm!(self.a, Mov_r32_rm32, ECX, window.plus(window!(lane_limit)));
        asm!(self.a, Sub_r32_rm32, ECX, window.plus(window!(base)));
        asm!(self.a, Dec_rm32, ECX);
        if shape.shift != 0 {
            asm!(self.a, Shr_rm32_imm8, ECX, imm8(shape.shift));
        }
        asm!(self.a, Inc_rm32, ECX);
        asm!(self.a, Mov_rm32_r32, window.plus(window!(index_count)), ECX);
        asm!(self.a, Mov_r64_rm64, RCX, window.plus(window!(base)));
        asm!(self.a, Add_r64_rm64, RCX, window.plus(window!(start)));
        asm!(self.a, Mov_rm64_r64, window.plus(window!(base)), RCX);
        self.a.jump(start);

        self.a.bind(outside);
        asm!(self.a, Add_r64_rm64, RCX, window.plus(window!(start)));
        self.a.bind(otherwise);
    }

    /// Fills a temporary with a general register.
    fn broadcast(&mut self, temporary: usize, from: Register) {
        let [all, low] = [Size::Full, Size::Xmm].map(|size| self.a.temporaries(size)[temporary]);
        if self.a.isa == Isa::Avx512 {
            return asm!(self.a, EVEX_Vpbroadcastd_zmm_k1z_r32, all, from);
        }
        asm!(self.a, codes::LOAD_DWORD, low, from);
        asm!(self.a, codes::BROADCAST, all, low);
    }

    /// Goes to `otherwise` unless the second temporary equals `other` in every active lane. Overwrites it and `esi`.
    fn require_equal(&mut self, other: MachineOperand, otherwise: Label) {
        let [_, second] = self.a.temporaries(Size::Full);
        let equal = if self.a.isa == Isa::Avx512 { K0 } else { second };
        asm!(self.a, codes::EQUAL, equal, second, other);
        asm!(self.a, codes::SIGNS, ESI, equal);
        asm!(self.a, VEX_Andn_r32_r32_rm32, ESI, ESI, EDX);
        self.a.branch(ConditionCode::NOT_EQUAL, otherwise);
    }

    /// Limits the first temporary to `esi`, and goes to `slow` if that changes an active lane.
    fn clamp(&mut self, slow: Label) {
        let [first, second] = self.a.temporaries(Size::Full);
        self.broadcast(1, ESI);
        asm!(self.a, codes::UMIN, second, second, first);
        if self.a.isa == Isa::Avx512 {
            asm!(self.a, codes::EQUAL, K0, first, second);
            asm!(self.a, codes::SIGNS, ESI, K0);
        } else {
            asm!(self.a, codes::EQUAL, first, first, second);
            asm!(self.a, codes::SIGNS, ESI, first);
        }
        asm!(self.a, codes::LOAD, first, second);
        asm!(self.a, VEX_Andn_r32_r32_rm32, ESI, ESI, EDX);
        self.a.branch(ConditionCode::NOT_EQUAL, slow);
    }

    /// Leaves a host pointer in `rcx` and each lane's distance from it in the first temporary. Idle lanes are inside
    /// the window too.
    fn check_window(&mut self, shape: AccessShape, slow: Label) {
        let [first, second] = self.a.temporaries(Size::Full);
        let window = in_context(self.lir.slicing.window_offset(0)).indexed(RAX, 0);
        asm!(self.a, Mov_r32_rm32, EAX, request!(window));
        if shape.indices == Indices::Wide {
            asm!(self.a, codes::BROADCAST, second, window.plus(window!(start) + 4));
            self.require_equal(request!(high), slow);
            asm!(self.a, Mov_r32_rm32, ECX, window.plus(window!(start) + 4));
            asm!(self.a, Shl_rm64_imm8, RCX, imm8(32));
        }
        // Compute the range of indices that lie inside the window, from `rdi` up to `rsi`, and cut it to what 32 bits
        // hold.
        asm!(self.a, Mov_r64_rm64, RDI, window.plus(window!(start)));
        asm!(self.a, Sub_r64_rm64, RDI, RCX);
        asm!(self.a, Mov_r64_rm64, RCX, window.plus(window!(host)));
        asm!(self.a, Sub_r64_rm64, RCX, RDI);
        if shape.shift != 0 {
            asm!(self.a, Add_rm64_imm32, RDI, imm32_wide((1 << shape.shift) - 1));
        }
        asm!(self.a, Mov_r64_rm64, RSI, window.plus(window!(lane_limit)));
        asm!(self.a, Add_r64_rm64, RSI, RDI);
        let (least, end) = if shape.signed { (-1_i64 << 31, 1 << 31) } else { (0, 1 << 32) };
        for (reg, bound, beyond) in [(RDI, least as u64, ConditionCode::LESS), (RSI, end, ConditionCode::GREATER)] {
            if shape.shift != 0 {
                asm!(self.a, Sar_rm64_imm8, reg, imm8(shape.shift));
            }
            asm!(self.a, Mov_r64_imm64, RAX, imm64(bound));
            asm!(self.a, Cmp_r64_rm64, reg, RAX);
            asm!(self.a, beyond.cmov(Size::Qword), reg, RAX);
        }
        asm!(self.a, Sub_r64_rm64, RSI, RDI);
        self.a.branch(ConditionCode::GREATER.not(), slow);
        // Count each lane's index from the start of that range, so that one unsigned comparison checks both ends.
        self.broadcast(1, EDI);
        asm!(self.a, codes::SUB, first, first, second);
        asm!(self.a, Dec_rm32, ESI);
        self.clamp(slow);
        if shape.shift != 0 {
            asm!(self.a, codes::SHL_BY, first, first, imm8(shape.shift));
            asm!(self.a, Shl_rm64_imm8, RDI, imm8(shape.shift));
        }
        asm!(self.a, Add_r64_rm64, RCX, RDI);
    }

    /// The same for scratch, where an access must also stay within a dword.
    fn check_scratch(&mut self, shape: AccessShape, slow: Label) {
        let [first, second] = self.a.temporaries(Size::Full);
        let bytes = shape.access.bytes;
        let Some(last) = self.lir.slicing.info.scratch_bytes.checked_sub(bytes) else { return self.a.jump(slow) };
        asm!(self.a, Mov_r32_imm32, ESI, imm32(last));
        self.clamp(slow);
        asm!(self.a, codes::SHR_BY, second, first, imm8(2));
        asm!(self.a, codes::SHL_BY, second, second, imm8(2 + self.a.isa.lanes().ilog2()));
        asm!(self.a, codes::STORE, offsets(), second);
        asm!(self.a, codes::SHL_BY, first, first, imm8(30));
        asm!(self.a, codes::SHR_BY, first, first, imm8(30));
        asm!(self.a, Mov_r32_imm32, ESI, imm32(4 - bytes));
        self.clamp(slow);
        asm!(self.a, codes::ADD, first, first, offsets());
        asm!(self.a, codes::ADD, first, first, in_pool(shape.steps));
    }

    /// Loads all lanes into staging, in whole vectors, so that the loads which follow are forwarded.
    fn gather(&mut self, shape: AccessShape, done: Label) {
        let [first, second] = self.a.temporaries(Size::Full);
        let [_, second_low] = self.a.temporaries(Size::Xmm);
        let bytes = shape.access.bytes;
        let lanes = self.a.isa.lanes();
        let scattered = self.a.label();
        let from = at(RCX, 0).indexed(RAX, 0);
        let staging = |vector: u32| in_context(0).plus(4 * lanes * vector);
        // If all active lanes have the first one's address, one load serves them all.
        asm!(self.a, Tzcnt_r32_rm32, EAX, EDX);
        asm!(self.a, codes::BROADCAST, second, offsets().indexed(RAX, 2));
        self.require_equal(first.into(), scattered);
        asm!(self.a, Mov_r32_rm32, EAX, offsets().indexed(RAX, 2));
        match bytes {
            4 => asm!(self.a, codes::BROADCAST, first, from),
            16 => asm!(self.a, codes::BROADCAST_XMM, first, from),
            _ => {
                self.load_twelve(from);
                asm!(self.a, codes::STORE_XMM, staging(0), second_low);
                asm!(self.a, codes::BROADCAST_XMM, first, staging(0));
            }
        }
        for vector in 0..shape.pitch / 4 {
            asm!(self.a, codes::STORE, staging(vector), first);
        }
        self.a.jump(done);

        self.a.bind(scattered);
        self.gather_scattered(bytes);
    }

    /// Loads 12 bytes into the second temporary.
    fn load_twelve(&mut self, from: MachineOperand) {
        let [_, second_low] = self.a.temporaries(Size::Xmm);
        asm!(self.a, codes::LOAD_QWORD, second_low, from);
        asm!(self.a, codes::INSERT_DWORD, second_low, second_low, from.plus(8), imm8(2));
    }

    /// The same, from each lane's own offset. Of the general registers it changes only `rax`.
    fn gather_scattered(&mut self, bytes: u32) {
        let [first, _] = self.a.temporaries(Size::Full);
        let [first_low, second_low] = self.a.temporaries(Size::Xmm);
        let lanes = self.a.isa.lanes();
        let from = at(RCX, 0).indexed(RAX, 0);
        let staging = |vector: u32| in_context(0).plus(4 * lanes * vector);
        let offset = |this: &mut Self, lane: u32| asm!(this.a, Mov_r32_rm32, EAX, offsets().plus(4 * lane));
        if bytes <= 8 {
            for lane in 0..lanes {
                offset(self, lane);
                // The lane's place in staging: its vector, the 16 bytes of that, and its number within those.
                let start = lane * bytes;
                let (vector, chunk, place) = (start / (4 * lanes), start % (4 * lanes) / 16, start % 16 / bytes);
                let part = if chunk == 0 { first_low } else { second_low };
                match (bytes, place) {
                    (4, 0) => asm!(self.a, codes::LOAD_DWORD, part, from),
                    (8, 0) => asm!(self.a, codes::LOAD_QWORD, part, from),
                    (1, _) => asm!(self.a, codes::INSERT_BYTE, part, part, from, imm8(place)),
                    (2, _) => asm!(self.a, codes::INSERT_WORD, part, part, from, imm8(place)),
                    (4, _) => asm!(self.a, codes::INSERT_DWORD, part, part, from, imm8(place)),
                    _ => asm!(self.a, codes::INSERT_QWORD, part, part, from, imm8(place)),
                }
                let end = start + bytes;
                if chunk > 0 && end.is_multiple_of(16) {
                    asm!(self.a, codes::INSERT_XMM, first, first, part, imm8(chunk));
                }
                if end.is_multiple_of(4 * lanes) || lane == lanes - 1 {
                    asm!(self.a, codes::STORE, staging(vector), first);
                }
            }
            return;
        }
        for lane in 0..lanes {
            offset(self, lane);
            if bytes == 12 {
                self.load_twelve(from);
            }
            let row = lane % (lanes / 4);
            let source = if bytes == 12 { second_low.into() } else { from };
            match row {
                0 => asm!(self.a, codes::LOAD_XMM, first_low, source),
                _ => asm!(self.a, codes::INSERT_XMM, first, first, source, imm8(row)),
            }
            if row == lanes / 4 - 1 {
                asm!(self.a, codes::STORE, staging(lane / (lanes / 4)), first);
            }
        }
    }

    /// Runs `body` for each active lane in order, with the lane in `esi` and its host address in `rdi`.
    fn each_lane(&mut self, body: impl FnOnce(&mut Self)) {
        let next = self.a.label_here();
        asm!(self.a, Tzcnt_r32_rm32, ESI, EDX);
        asm!(self.a, Mov_r32_rm32, EDI, offsets().indexed(RSI, 2));
        asm!(self.a, Add_r64_rm64, RDI, RCX);
        body(self);
        asm!(self.a, VEX_Blsr_r32_rm32, EDX, EDX);
        self.a.branch(ConditionCode::NOT_EQUAL, next);
    }

    fn copy_lanes(&mut self, shape: AccessShape) {
        let memory = at(RDI, 0);
        let staging = in_context(0).indexed(RSI, 0);
        let (from, to) = if shape.direction == AccessDirection::Load { (memory, staging) } else { (staging, memory) };
        self.each_lane(|this| {
            asm!(this.a, Imul_r32_rm32_imm32, ESI, ESI, imm32(shape.pitch));
            for offset in (0..shape.access.bytes).step_by(8) {
                let (load, loaded, store, stored) = match shape.access.bytes - offset {
                    1 => (Movzx_r32_rm8, EAX, Mov_rm8_r8, AL),
                    2 => (Movzx_r32_rm16, EAX, Mov_rm16_r16, AX),
                    4 => (Mov_r32_rm32, EAX, Mov_rm32_r32, EAX),
                    _ => (Mov_r64_rm64, RAX, Mov_rm64_r64, RAX),
                };
                asm!(this.a, load, loaded, from.plus(offset));
                asm!(this.a, store, to.plus(offset), stored);
            }
        });
    }

    /// An atomic on dwords. Its window starts at a multiple of 4, in the guest and in the host.
    fn update_lanes(&mut self, shape: AccessShape) {
        let op = shape.access.atomic;
        let is_shared = shape.access.space != Space::Lds;
        let memory = at(RDI, 0);
        let row = |offset: i32| in_context(offset).indexed(RSI, 2);
        self.each_lane(|this| {
            let a = &mut this.a;
            asm!(a, And_rm64_imm32, RDI, imm32_wide(-4));
            if is_shared && op == AtomicOp::Add {
                asm!(a, Mov_r32_rm32, EAX, row(ATOMIC_C));
                a.emit_locked(Xadd_rm32_r32, &[memory, EAX.into()]);
                return asm!(a, Mov_rm32_r32, row(ATOMIC_OLD), EAX);
            }
            asm!(a, Mov_r32_rm32, EAX, memory);
            let retry = a.label_here();
            asm!(a, Mov_r32_rm32, R8D, row(ATOMIC_C));
            let mut keep_old_if = |condition: ConditionCode, other: MachineOperand| {
                asm!(a, Cmp_r32_rm32, EAX, other);
                asm!(a, condition.cmov(Size::Dword), R8D, EAX);
            };
            match op {
                AtomicOp::CompareSwap => keep_old_if(ConditionCode::NOT_EQUAL, row(ATOMIC_D)),
                AtomicOp::SMin => keep_old_if(ConditionCode::LESS, R8D.into()),
                AtomicOp::UMin => keep_old_if(ConditionCode::BELOW, R8D.into()),
                AtomicOp::SMax => keep_old_if(ConditionCode::GREATER, R8D.into()),
                AtomicOp::UMax => keep_old_if(ConditionCode::ABOVE, R8D.into()),
                AtomicOp::Add => asm!(a, Add_r32_rm32, R8D, EAX),
                AtomicOp::And => asm!(a, And_r32_rm32, R8D, EAX),
                AtomicOp::Or => asm!(a, Or_r32_rm32, R8D, EAX),
                AtomicOp::Xor => asm!(a, Xor_r32_rm32, R8D, EAX),
                AtomicOp::Sub => {
                    asm!(a, Neg_rm32, R8D);
                    asm!(a, Add_r32_rm32, R8D, EAX);
                }
                AtomicOp::Increment => {
                    asm!(a, Cmp_r32_rm32, EAX, R8D);
                    asm!(a, Lea_r32_m, R8D, at(RAX, 1));
                    asm!(a, Cmovae_r32_rm32, R8D, in_context(context!(zeros)));
                }
                _ => {}
            }
            if is_shared {
                a.emit_locked(Cmpxchg_rm32_r32, &[memory, R8D.into()]);
                a.branch(ConditionCode::NOT_EQUAL, retry);
            } else {
                asm!(a, Mov_rm32_r32, memory, R8D);
            }
            asm!(a, Mov_rm32_r32, row(ATOMIC_OLD), EAX);
        });
    }
}
