//! The code around the blocks: entering and leaving, starting groups, ending slices, and calling Rust.
//!
//! Slices run in a ring. One that reaches a barrier or ends passes on to the next, so when its turn comes again, every
//! other has reached a barrier or ended too.

use iced_x86::Code::*;
use iced_x86::Register::*;

use super::CodeEmitter;
use super::assembler::{Assembler, Label, MachineOperand, asm, at, imm32, imm32_wide, in_context, in_frame};
use super::stack::{CALLEE_SAVED, StackFrame};
use crate::x86::allocate::allocatable;
use crate::x86::codes;
use crate::x86::layout::{EXCHANGE_HALF, Status, context, frame};
use crate::x86::lir::{ConditionCode, Size};

#[derive(Clone, Copy)]
pub struct Thunks {
    start_group: Label,
    pub end_slice: Label,
    /// Returns the status in `eax` to Rust.
    exit: Label,
    team_done: Label,
    /// Subroutines that copy the allocatable registers to and from the frame.
    save: Label,
    restore: Label,
    /// A subroutine that has Rust serve `Context::request`. It keeps the allocatable registers.
    pub callout: Label,
}

impl Thunks {
    pub fn new(a: &mut Assembler) -> Self {
        let [start_group, end_slice, exit, team_done, save, restore, callout] = [(); 7].map(|()| a.label());
        Self { start_group, end_slice, exit, team_done, save, restore, callout }
    }
}

impl CodeEmitter<'_> {
    /// `extern "sysv64" fn(context, frame) -> Status`. A null frame starts a group. It falls into the first block.
    pub fn entry(&mut self) {
        let slicing = self.lir.slicing;
        let resume = self.a.label();
        let start = self.a.label();
        for reg in CALLEE_SAVED {
            asm!(self.a, Push_r64, reg);
        }
        asm!(self.a, Mov_r64_rm64, RBX, RDI);
        asm!(self.a, Mov_r64_rm64, RBP, RSI);
        asm!(self.a, Mov_rm64_r64, in_context(context!(host_stack)), RSP);
        asm!(self.a, VEX_Vstmxcsr_m32, in_context(context!(host_mode)));
        asm!(self.a, VEX_Vldmxcsr_m32, in_context(context!(modes)).plus(4 * self.lir.home.attr()));
        self.a.store_label(in_context(context!(leave)), self.thunks.team_done);
        asm!(self.a, Test_rm64_r64, RBP, RBP);
        self.a.branch(ConditionCode::EQUAL, self.thunks.start_group);
        asm!(self.a, Jmp_rm64, in_frame(frame!(resume)));

        // A new group gets cleared LDS, and each frame of the ring is set to resume at the start of the shader.
        self.a.bind(self.thunks.start_group);
        self.clear(in_context(slicing.lds_offset()), slicing.info.lds_bytes);
        asm!(self.a, Mov_rm32_imm32, in_context(context!(live)), imm32(slicing.slices));
        asm!(self.a, Mov_r64_rm64, RBP, in_context(context!(first_frame)));
        self.a.bind(resume);
        self.a.store_label(in_frame(frame!(resume)), start);
        asm!(self.a, Mov_r64_rm64, RBP, in_frame(frame!(next)));
        asm!(self.a, Cmp_r64_rm64, RBP, in_context(context!(first_frame)));
        self.a.branch(ConditionCode::NOT_EQUAL, resume);

        // Each slice starts here, with the first half of the exchange buffer and with its own memory cleared.
        self.a.bind(start);
        if slicing.team > 1 {
            asm!(self.a, And_rm32_imm32, in_frame(frame!(exchange)), imm32(!EXCHANGE_HALF as u32));
        }
        self.clear(in_frame(slicing.scratch_offset(0)), slicing.lanes() * slicing.private_bytes());
    }

    /// Zeroes whole vectors.
    fn clear(&mut self, start: MachineOperand, bytes: u32) {
        if bytes == 0 {
            return;
        }
        let [zero, _] = self.a.temporaries(Size::Full);
        let step = 4 * self.a.isa.lanes();
        asm!(self.a, codes::XOR, zero, zero, zero);
        asm!(self.a, Mov_r32_imm32, EAX, imm32(bytes.next_multiple_of(step) - step));
        let next = self.a.label_here();
        asm!(self.a, codes::STORE, start.indexed(RAX, 0), zero);
        asm!(self.a, Sub_rm32_imm32, EAX, imm32(step));
        self.a.branch(ConditionCode::BELOW.not(), next);
    }

    /// Continues the slice that a link of the frame points to.
    pub fn pass_on(&mut self, link: i32) {
        asm!(self.a, Mov_r64_rm64, RBP, in_frame(link));
        asm!(self.a, Jmp_rm64, in_frame(frame!(resume)));
    }

    pub fn leave(&mut self, status: Status) {
        asm!(self.a, Mov_r32_imm32, EAX, imm32(status as u32));
        self.a.jump(self.thunks.exit);
    }

    pub fn end_slice(&mut self) {
        let (ended, group_done) = (self.a.label(), self.a.label());
        self.a.bind(self.thunks.end_slice);
        self.a.store_label(in_frame(frame!(resume)), ended);
        asm!(self.a, Dec_rm32, in_context(context!(live)));
        self.a.branch(ConditionCode::EQUAL, group_done);
        // A slice that has ended only passes its turn on. The last one to end starts the next group along x.
        self.a.bind(ended);
        self.pass_on(frame!(next));
        self.a.bind(group_done);
        asm!(self.a, Inc_rm32, in_context(context!(group)));
        asm!(self.a, Dec_rm32, in_context(context!(groups_left)));
        self.a.branch(ConditionCode::NOT_EQUAL, self.thunks.start_group);
        self.leave(Status::Finished);
    }

    /// A loop that is out of budget suspends its slice, with every register, and returns to Rust.
    pub fn polls(&mut self) {
        if self.polls.is_empty() {
            return;
        }
        let (suspend, resume) = (self.a.label(), self.a.label());
        for (cold, hot, pc) in std::mem::take(&mut self.polls) {
            self.mark(Some(pc));
            self.a.bind(cold);
            asm!(self.a, Mov_rm32_imm32, in_context(context!(pc)), imm32(pc));
            self.a.store_label(in_frame(frame!(interrupted)), hot);
            self.a.jump(suspend);
        }
        self.mark(Option::None);
        self.a.bind(suspend);
        self.a.call(self.thunks.save);
        self.a.store_label(in_frame(frame!(resume)), resume);
        self.leave(Status::OutOfBudget);
        self.a.bind(resume);
        self.a.call(self.thunks.restore);
        asm!(self.a, Jmp_rm64, in_frame(frame!(interrupted)));
    }

    /// The last of the code that runs in the entry's own frame.
    pub fn exit(&mut self, entry: u32) {
        self.a.bind(self.thunks.team_done);
        asm!(self.a, Mov_r32_imm32, EAX, imm32(Status::TeamDone as u32));
        self.a.bind(self.thunks.exit);
        self.return_to_rust();
        self.frames.push((entry..self.a.offset(), StackFrame::Entry));
    }

    fn return_to_rust(&mut self) {
        asm!(self.a, Mov_rm64_r64, in_context(context!(frame)), RBP);
        asm!(self.a, VEX_Vldmxcsr_m32, in_context(context!(host_mode)));
        asm!(self.a, VEX_Vzeroupper);
        for reg in CALLEE_SAVED.into_iter().rev() {
            asm!(self.a, Pop_r64, reg);
        }
        asm!(self.a, Retnq);
    }

    pub fn thunks(&mut self) {
        let Thunks { save, restore, callout, .. } = self.thunks;
        self.a.bind(callout);
        self.a.call(save);
        asm!(self.a, VEX_Vstmxcsr_m32, in_context(context!(guest_mode)));
        asm!(self.a, VEX_Vldmxcsr_m32, in_context(context!(host_mode)));
        asm!(self.a, VEX_Vzeroupper);
        let aligning = self.a.offset();
        asm!(self.a, Mov_r64_rm64, R12, RSP);
        asm!(self.a, And_rm64_imm32, RSP, imm32_wide(-16));
        asm!(self.a, Mov_r64_rm64, RDI, RBX);
        asm!(self.a, Mov_r64_rm64, RSI, in_context(context!(environment)));
        asm!(self.a, Mov_r32_rm32, EDX, in_frame(frame!(first_thread)));
        asm!(self.a, Call_rm64, at(RBX, context!(callout)));
        asm!(self.a, Mov_r64_rm64, RSP, R12);
        self.frames.push((aligning..self.a.offset(), StackFrame::Aligned));
        asm!(self.a, VEX_Vldmxcsr_m32, in_context(context!(guest_mode)));
        asm!(self.a, Test_rm8_r8, AL, AL);
        self.a.branch(ConditionCode::NOT_EQUAL, restore);
        // After a fault it drops its own return address. It cannot jump to the usual exit, since an unwinder would take
        // that jump for a tail call.
        asm!(self.a, Mov_r64_rm64, RSP, in_context(context!(host_stack)));
        let faulted = self.a.offset();
        asm!(self.a, Mov_r32_imm32, EAX, imm32(Status::Faulted as u32));
        self.return_to_rust();
        self.frames.push((faulted..self.a.offset(), StackFrame::Entered));

        for label in [save, restore] {
            self.a.bind(label);
            let mut place = in_frame(self.saved);
            for reg in allocatable(self.a.isa) {
                let register = self.register(reg, Size::Full).into();
                let (from, to) = if label == save { (register, place) } else { (place, register) };
                self.transfer(reg.class(), from, to);
                place = place.plus(if reg.class() == regalloc2::RegClass::Vector { 64 } else { 8 });
            }
            asm!(self.a, Retnq);
        }
    }
}
