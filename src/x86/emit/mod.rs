//! Allocated LIR to machine code. The image holds the constants, the entry, the blocks, and then what rarely runs.

mod access;
mod assembler;
mod check;
mod encode;
mod form;
mod gather;
mod routines;
mod scheduling;
mod stack;

use hashbrown::HashMap;
use iced_x86::Code::*;
use iced_x86::Register::{self, *};
use regalloc2::{Allocation, Block, Edit, Output, PReg, RegClass, VReg};
use smallvec::SmallVec;

use super::allocate::SPILL_SLOT_BYTES;
use super::layout::{AccessShape, SAVED_REGISTER_BYTES, SliceFrame, context, frame};
use super::lir::{Arg, Base, ConditionCode, Inst, InstKind, Lir, Size};
use super::{Isa, codes};
use crate::error::Result;
use access::Stub;
use assembler::{Assembler, Label, MachineAddress, MachineOperand, asm, imm8, imm32, in_context, in_frame};
use scheduling::Thunks;
pub use stack::StackFrames;
#[cfg(windows)]
pub use stack::{CALLEE_SAVED, StackFrame};

/// Position-independent code.
pub struct CodeImage {
    pub bytes: Vec<u8>,
    /// Constants come before this, and only code after it.
    pub entry: usize,
    /// Where each run of code starts, and its guest pc. Code that serves the whole program has none.
    pub runs: Vec<(u32, Option<u32>)>,
    /// From a slice's [`SliceFrame`] to the end of its saved registers.
    pub frame_bytes: usize,
    #[cfg_attr(not(windows), expect(dead_code, reason = "only Windows is given unwind tables"))]
    pub frames: StackFrames,
}

/// An LIR operand in the place that the allocator gave it.
#[derive(Clone, Copy)]
enum Placed {
    Value(RegClass, Allocation, Size),
    Fixed(MachineOperand),
    Absent,
}

struct CodeEmitter<'l> {
    lir: &'l Lir,
    a: Assembler,
    /// Where a jump to each block goes. An empty block shares its successor's label.
    labels: Vec<Label>,
    thunks: Thunks,
    /// The offset of the saved registers in a frame.
    saved: i32,
    stubs: Vec<Stub>,
    scattered: Vec<gather::Scattered>,
    /// The end of the section of invariant code that began last.
    section_end: Option<Label>,
    /// A loop's cold and hot label, and its pc.
    polls: Vec<(Label, Label, u32)>,
    routines: Vec<(AccessShape, Label)>,
    routine_labels: HashMap<AccessShape, Label>,
    runs: Vec<(u32, Option<u32>)>,
    frames: StackFrames,
}

pub fn emit(lir: &Lir, allocation: &Output) -> Result<CodeImage> {
    let mut bytes = Vec::with_capacity(4 * lir.pool.words.len() + 10 * lir.insts.len() + 4096);
    bytes.extend_from_slice(bytemuck::cast_slice(&lir.pool.words));
    bytes.resize(bytes.len().next_multiple_of(64), 0);
    let entry = bytes.len();
    let mut a = Assembler::new(lir.slicing.isa, bytes);
    let saved = size_of::<SliceFrame>() + (allocation.num_spillslots * SPILL_SLOT_BYTES).next_multiple_of(64);
    let mut has_edits = vec![false; lir.insts.len()];
    for (point, _) in &allocation.edits {
        has_edits[point.inst().index()] = true;
    }
    let is_empty = |block: usize| {
        let insts = &lir.blocks[block].insts;
        block > 0 && insts.len() == 1 && lir.insts[insts.start].kind == InstKind::Jump && !has_edits[insts.start]
    };
    // An empty block takes its successor's label. No loop header is empty, since it polls. So a chain of empty blocks
    // runs forwards, and going backwards finds each successor's label final.
    let mut labels: Vec<Label> = lir.blocks.iter().map(|_| a.label()).collect();
    for block in (0..labels.len()).rev().filter(|&block| is_empty(block)) {
        labels[block] = labels[lir.blocks[block].succs[0].index()];
    }
    let thunks = Thunks::new(&mut a);
    let mut emitter = CodeEmitter {
        lir,
        a,
        labels,
        thunks,
        saved: saved as i32,
        stubs: Vec::new(),
        scattered: Vec::new(),
        section_end: Option::None,
        polls: Vec::new(),
        routines: Vec::new(),
        routine_labels: HashMap::new(),
        runs: Vec::new(),
        frames: StackFrames::new(),
    };
    emitter.mark(Option::None);
    emitter.entry();
    let mut blocks = (0..lir.blocks.len()).filter(|&block| !is_empty(block)).peekable();
    let mut edits = allocation.edits.iter().peekable();
    while let Some(block) = blocks.next() {
        let next = blocks.peek().map_or(emitter.thunks.end_slice, |&next| emitter.labels[next]);
        emitter.a.bind(emitter.labels[block]);
        for index in lir.blocks[block].insts.clone() {
            let id = regalloc2::Inst::new(index);
            while let Some((_, Edit::Move { from, to })) =
                edits.next_if(|(point, _)| *point <= regalloc2::ProgPoint::before(id))
            {
                emitter.copy(*from, *to);
            }
            emitter.instruction(&lir.insts[index], allocation.inst_allocs(id), &lir.blocks[block].succs, next);
            while let Some((_, Edit::Move { from, to })) = edits.next_if(|(point, _)| point.inst() == id) {
                emitter.copy(*from, *to);
            }
        }
    }
    emitter.mark(Option::None);
    emitter.end_slice();
    emitter.scattered_loads();
    emitter.stubs();
    emitter.polls();
    emitter.mark(Option::None);
    emitter.exit(entry as u32);
    emitter.routines();
    emitter.thunks();
    Ok(CodeImage {
        bytes: emitter.a.finish()?,
        entry,
        runs: emitter.runs,
        frames: emitter.frames,
        frame_bytes: saved + SAVED_REGISTER_BYTES,
    })
}

impl CodeEmitter<'_> {
    /// Notes that the code from here on belongs to a guest pc, or to none.
    fn mark(&mut self, pc: Option<u32>) {
        self.runs.pop_if(|(start, _)| *start == self.a.offset());
        if self.runs.last().is_none_or(|&(_, last)| last != pc) {
            self.runs.push((self.a.offset(), pc));
        }
    }

    fn register(&self, reg: PReg, size: Size) -> Register {
        match reg.class() {
            RegClass::Int => (if size == Size::Dword { EAX } else { RAX }) + reg.hw_enc() as u32,
            RegClass::Float => K0 + reg.hw_enc() as u32,
            RegClass::Vector => self.a.vector(reg.hw_enc(), size),
        }
    }

    fn location(&self, allocation: Allocation, size: Size) -> MachineOperand {
        match allocation.as_reg() {
            Some(reg) => self.register(reg, size).into(),
            Option::None => in_frame((size_of::<SliceFrame>() + allocation.index() * SPILL_SLOT_BYTES) as i32),
        }
    }

    /// An operand at another size than the LIR gave it.
    fn sized(&self, placed: Placed, size: Size) -> Option<MachineOperand> {
        match placed {
            Placed::Value(_, allocation, _) => Some(self.location(allocation, size)),
            Placed::Fixed(operand) => Some(operand),
            Placed::Absent => Option::None,
        }
    }

    fn copy(&mut self, from: Allocation, to: Allocation) {
        let Some(reg) = from.as_reg().or(to.as_reg()) else { unreachable!("the allocator copies through a register") };
        self.transfer(reg.class(), self.location(from, Size::Full), self.location(to, Size::Full));
    }

    /// Copies a whole register, to or from memory or another. It leaves the flags alone.
    fn transfer(&mut self, class: RegClass, from: MachineOperand, to: MachineOperand) {
        let [load, store] = match class {
            RegClass::Int => [Mov_r64_rm64, Mov_rm64_r64],
            RegClass::Float => [VEX_Kmovw_kr_km16, VEX_Kmovw_m16_kr],
            RegClass::Vector => [codes::LOAD, codes::STORE].map(|pair| pair.on(self.a.isa)),
        };
        asm!(self.a, if matches!(to, MachineOperand::Reg(_)) { load } else { store }, to, from);
    }

    #[inline]
    fn place(&self, args: &[Arg], allocations: &[Allocation]) -> impl Iterator<Item = Placed> {
        let mut allocations = allocations.iter().copied();
        let mut next = move || allocations.next().unwrap_or(Allocation::none());
        let pointer =
            |allocation: Allocation| allocation.as_reg().map_or(Register::None, |reg| self.register(reg, Size::Qword));
        let value = |reg: VReg, allocation, size| Placed::Value(reg.class(), allocation, size);
        let place = move |&arg: &Arg| match arg {
            Arg::Def(reg, size) | Arg::Use(reg, size) | Arg::Any(reg, size) => value(reg, next(), size),
            Arg::Tied(_) => {
                next();
                Placed::Absent
            }
            Arg::Merging(_) => Placed::Fixed(MachineOperand::Mask(pointer(next()), false)),
            Arg::Zeroing(_) => Placed::Fixed(MachineOperand::Mask(pointer(next()), true)),
            Arg::Mem(mem) => {
                let base = match mem.base {
                    Base::Context | Base::Kept => RBX,
                    Base::Frame => RBP,
                    Base::Pool => RIP,
                    Base::Register(_) => pointer(next()),
                };
                let start = if mem.base == Base::Kept { self.lir.slicing.kept_offset(self.lir.sites.len()) } else { 0 };
                let index = mem.index.map_or(Register::None, |_| pointer(next()));
                Placed::Fixed(MachineOperand::Mem(MachineAddress {
                    base,
                    index,
                    shift: mem.shift,
                    offset: start + mem.offset,
                    broadcast: mem.broadcast,
                }))
            }
            Arg::Imm(value, kind) => Placed::Fixed(MachineOperand::Imm(value, kind)),
            Arg::Absent => Placed::Absent,
        };
        args.iter().map(place)
    }

    /// Jumps to `target`, unless that is the `next` code anyway.
    fn go(&mut self, target: Label, next: Label) {
        if target != next {
            self.a.jump(target);
        }
    }

    fn instruction(&mut self, inst: &Inst, allocations: &[Allocation], succs: &[Block], next: Label) {
        self.mark(Some(inst.pc));
        let args = if inst.kind == InstKind::Jump { &[] } else { self.lir.args(inst) };
        let mut operands = SmallVec::<[MachineOperand; 6]>::new();
        for placed in self.place(args, allocations) {
            let size = if let Placed::Value(.., size) = placed { size } else { Size::Full };
            if let Some(operand) = self.sized(placed, size) {
                operands.push(operand);
            }
        }
        let target = |this: &Self, index: usize| this.labels[succs[index].index()];
        let [first, second] = self.a.temporaries(Size::Full);
        let [low, _] = self.a.temporaries(Size::Xmm);
        let rows = self.a.isa.lanes() / 4;
        match inst.kind {
            InstKind::Plain(code) | InstKind::Lanes(code) | InstKind::Test(code) | InstKind::Conditional(code) => {
                self.a.emit(code, &operands)
            }
            // An exchange with memory is always locked.
            InstKind::Fence => asm!(self.a, Xchg_rm32_r32, in_context(context!(sink)), EAX),
            InstKind::Fma(..) => unreachable!("`tidy` picks a form"),
            InstKind::Set(condition) => {
                asm!(self.a, condition.set(), AL);
                asm!(self.a, Movzx_r32_rm8, operands[0], AL);
                asm!(self.a, Neg_rm32, operands[0]);
            }
            InstKind::LoadRow { step } => {
                asm!(self.a, codes::BROADCAST_XMM, operands[0], operands[1]);
                for row in 1..rows {
                    asm!(self.a, codes::INSERT_XMM, operands[0], operands[0], operands[1].plus(row * step), imm8(row));
                }
            }
            InstKind::GatherRow { first_lane, bytes } => {
                self.gather_row(allocations[0], operands[1], first_lane, bytes)
            }
            InstKind::StoreRow { step, bytes } => {
                for row in 0..rows {
                    let to = operands[0].plus(row * step);
                    asm!(self.a, codes::EXTRACT_XMM, if bytes == 16 { to } else { low.into() }, operands[1], imm8(row));
                    if bytes < 16 {
                        asm!(self.a, if bytes == 4 { codes::STORE_DWORD } else { codes::STORE_QWORD }, to, low);
                    }
                    if bytes == 12 {
                        asm!(self.a, codes::EXTRACT_DWORD, to.plus(8), low, imm8(2));
                    }
                }
            }
            InstKind::StoreMasked => self.store_masked(operands[0], operands[1], operands[2]),
            // AVX-512's gather needs a mask register, and none is free for it.
            InstKind::Gather if self.a.isa == Isa::Avx512 => {
                let row = in_context(context!(offsets));
                asm!(self.a, codes::STORE, row, operands[2]);
                for lane in 0..self.a.isa.lanes() {
                    asm!(self.a, Mov_r32_rm32, EAX, row.plus(4 * lane));
                    asm!(self.a, Mov_r32_rm32, EAX, operands[1].indexed(RAX, 2));
                    asm!(self.a, Mov_rm32_r32, row.plus(4 * lane), EAX);
                }
                asm!(self.a, codes::LOAD, operands[0], row);
            }
            InstKind::Gather => {
                asm!(self.a, codes::LOAD, second, operands[2]);
                asm!(self.a, codes::EQUAL, first, second, second);
                asm!(self.a, VEX_Vpgatherdd_ymm_vm32y_ymm, operands[0], operands[1].indexed(second, 2), first);
            }
            InstKind::UpdateLanes(code) => {
                if let Some(offsets) = allocations[0].as_reg() {
                    self.store_for_scalars(in_context(context!(offsets)), offsets.hw_enc());
                }
                self.update_in_place(code, operands[1], operands.get(2).copied());
            }
            InstKind::Locate(site) | InstKind::LoadLanes(site) | InstKind::Commit(site) => {
                let placed: SmallVec<[Placed; 5]> = self.place(args, allocations).collect();
                let emit = match inst.kind {
                    InstKind::Locate(_) if self.lir.sites[site as usize].shape.is_loaded_inline() => Self::locate_rows,
                    InstKind::Locate(_) => Self::locate,
                    InstKind::LoadLanes(_) => Self::load_lanes,
                    _ => Self::commit,
                };
                emit(self, site, placed[0], [placed[1], placed[2], placed[3], placed[4]]);
            }
            InstKind::FixBase(site) => self.fix_base(site, operands[0]),
            InstKind::BeginSection(section) => {
                let end = *self.section_end.insert(self.a.label());
                asm!(self.a, Cmp_rm8_imm8, in_context(context!(sections_done)).plus(section.into()), imm8(0));
                self.a.branch(ConditionCode::NOT_EQUAL, end);
            }
            InstKind::EndSection(section) => {
                asm!(self.a, Mov_rm8_imm8, in_context(context!(sections_done)).plus(section.into()), imm8(1));
                self.a.bind(self.section_end.expect("the section has begun"));
            }
            InstKind::SetMode(mode) => {
                asm!(self.a, VEX_Vldmxcsr_m32, in_context(context!(modes)).plus(4 * mode.attr()))
            }
            InstKind::Poll(weight) => {
                let cold = self.a.label();
                asm!(self.a, Sub_rm32_imm32, in_context(context!(budget)), imm32(weight));
                self.a.branch(ConditionCode::SIGN, cold);
                self.polls.push((cold, self.a.label_here(), inst.pc));
            }
            InstKind::Yield { barrier } => {
                let resume = self.a.label();
                self.a.store_label(in_frame(frame!(resume)), resume);
                self.pass_on(if barrier { frame!(next) } else { frame!(next_in_team) });
                self.a.bind(resume);
            }
            InstKind::Jump => self.go(target(self, 0), next),
            InstKind::Branch(condition) if target(self, 0) == next => self.a.branch(condition.not(), target(self, 1)),
            InstKind::Branch(condition) => {
                self.a.branch(condition, target(self, 0));
                self.go(target(self, 1), next);
            }
            InstKind::Switch => {
                for (case, &value) in operands.iter().enumerate().skip(1) {
                    asm!(self.a, Cmp_rm32_imm32, operands[0], value);
                    self.a.branch(ConditionCode::EQUAL, target(self, case));
                }
                self.go(target(self, 0), next);
            }
            InstKind::Return => self.go(self.thunks.end_slice, next),
            InstKind::Trap(status) => {
                asm!(self.a, Mov_rm32_imm32, in_context(context!(pc)), imm32(inst.pc));
                self.leave(status);
            }
        }
    }
}
