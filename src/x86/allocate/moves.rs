//! What follows the scan: the moves on edges, the stores at definitions, and the slots' offsets.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::HashMap;
use regalloc2::{Allocation, Inst, OperandKind, Output, PReg, ProgPoint, RegClass, SpillSlot, VReg};

use super::lives::Lives;
use super::registers::HostRegister;
use super::scan::Scanned;
use super::{Constraints, SPILL_SLOT_BYTES, scratch, slot_size};
use crate::error::Result;
use crate::limits;
use crate::x86::Isa;
use crate::x86::lir::InstKind;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum RegisterOrSlot {
    Register(PReg),
    /// The slot of this value.
    Slot(VReg),
    /// The slot that holds a value while a cycle of moves is open.
    Spare,
}

impl RegisterOrSlot {
    pub fn of(value: VReg, register: Option<HostRegister>) -> Self {
        register.map_or(Self::Slot(value), |register| Self::Register(register.physical(value.class())))
    }

    fn is_register(self) -> bool {
        matches!(self, Self::Register(_))
    }
}

/// When a move is made, around its instruction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    BlockStart,
    Before,
    After,
}

pub struct Edit {
    pub inst: u32,
    pub phase: Phase,
    pub from: RegisterOrSlot,
    pub to: RegisterOrSlot,
}

pub fn finish(problem: &Constraints, lives: &Lives, mut scanned: Scanned) -> Result<Output> {
    let lir = problem.lir;
    let mut edge =
        EdgeMoves { isa: lir.slicing.isa, moves: Vec::new(), readers: HashMap::new(), writers: HashMap::new() };
    for block in (0..lir.blocks.len()).filter(|&block| lir.insts[problem.exit(block)].kind == InstKind::Jump) {
        edge.collect(problem, lives, &mut scanned, block);
        edge.sequence(problem.exit(block) as u32, &mut scanned.edits);
    }
    let spilled = store_at_definitions(problem, lives, &mut scanned);
    let (offsets, num_spillslots) = lay_out_slots(problem, spilled);
    limits::SPILL_BYTES.check(num_spillslots * SPILL_SLOT_BYTES)?;
    let allocation = |place| match place {
        RegisterOrSlot::Register(reg) => Allocation::reg(reg),
        RegisterOrSlot::Slot(value) => Allocation::stack(SpillSlot::new(offsets[value.vreg()] as usize)),
        RegisterOrSlot::Spare => Allocation::stack(SpillSlot::new(0)),
    };
    scanned.edits.sort_by_key(|edit| (edit.inst, edit.phase));
    let edit = |&Edit { inst, phase, from, to }: &Edit| {
        let point = if phase == Phase::After { ProgPoint::after } else { ProgPoint::before };
        (point(Inst::new(inst as usize)), regalloc2::Edit::Move { from: allocation(from), to: allocation(to) })
    };
    Ok(Output {
        num_spillslots,
        edits: scanned.edits.iter().map(edit).collect(),
        allocs: scanned.places.into_iter().map(allocation).collect(),
        inst_alloc_offsets: problem.starts[..lir.insts.len()].to_vec(),
        ..Output::default()
    })
}

/// The moves of one jump, which must act as if all were made at once.
struct EdgeMoves {
    isa: Isa,
    /// From where to where. One that has been made has no source.
    moves: Vec<(Option<RegisterOrSlot>, RegisterOrSlot, RegClass)>,
    /// How many moves still read a place, and which one writes it.
    readers: HashMap<RegisterOrSlot, u32>,
    writers: HashMap<RegisterOrSlot, usize>,
}

impl EdgeMoves {
    /// Lists the moves that turn the registers at the end of `block` into those that its successor starts with.
    fn collect(&mut self, problem: &Constraints, lives: &Lives, scanned: &mut Scanned, block: usize) {
        let succ = problem.lir.blocks[block].succs[0].index();
        let target = &problem.lir.blocks[succ];
        let [_, given] = &scanned.contents[block];
        let [wanted, _] = &scanned.contents[succ];
        // A value from before the successor is moved unless it is in the right register already.
        let kept = wanted.iter().filter(|&(register, value)| {
            let is_there = given.occupied & register.bit() != 0 && given.value(register) == value;
            !is_there && lives.of(value).start < target.insts.start as u32
        });
        // Each argument goes to where its parameter is defined.
        let passed = problem.passed(block).iter().zip(&target.params);
        let passed =
            passed.map(|(&value, &param)| (value, RegisterOrSlot::of(param, scanned.values[param.vreg()].first)));
        let all = kept.map(|(register, value)| (value, RegisterOrSlot::of(value, Some(register)))).chain(passed);
        self.moves.clear();
        self.moves.extend(all.filter_map(|(value, to)| {
            let from = RegisterOrSlot::of(value, given.find(value));
            (from != to).then_some((Some(from), to, value.class()))
        }));
    }

    /// Orders the moves so that none overwrites what another has yet to read.
    fn sequence(&mut self, inst: u32, edits: &mut Vec<Edit>) {
        self.readers.clear();
        self.writers.clear();
        for (index, &(from, to, _)) in self.moves.iter().enumerate() {
            if let Some(from) = from {
                *self.readers.entry(from).or_default() += 1;
            }
            self.writers.insert(to, index);
        }
        let isa = self.isa;
        let mut copy = |mut from: RegisterOrSlot, to: RegisterOrSlot, class| {
            // The machine has no move from memory to memory.
            if !from.is_register() && !to.is_register() {
                let through = RegisterOrSlot::Register(scratch(isa, class));
                edits.push(Edit { inst, phase: Phase::Before, from, to: through });
                from = through;
            }
            edits.push(Edit { inst, phase: Phase::Before, from, to });
        };
        for index in 0..self.moves.len() {
            self.follow(index, &mut copy);
        }

        // What is left are cycles. Each is opened by putting one value aside: in the scratch register, or in the spare
        // slot if a move between two slots may need that register.
        let mut left = self.moves.iter().filter(|(from, ..)| from.is_some());
        let scratch_is_free = left.all(|(_, to, _)| to.is_register());
        for index in 0..self.moves.len() {
            let (Some(from), to, class) = self.moves[index] else { continue };
            let aside =
                if scratch_is_free { RegisterOrSlot::Register(scratch(isa, class)) } else { RegisterOrSlot::Spare };
            copy(from, aside, class);
            self.moves[index].0 = None;
            self.readers.insert(from, 0);
            self.follow(self.writers[&from], &mut copy);
            copy(aside, to, class);
        }
    }

    /// Makes a move unless its target is still needed, then the move to its source, and so on.
    fn follow(&mut self, mut index: usize, copy: &mut impl FnMut(RegisterOrSlot, RegisterOrSlot, RegClass)) {
        while let (Some(from), to, class) = self.moves[index]
            && self.readers.get(&to).is_none_or(|&count| count == 0)
        {
            copy(from, to, class);
            self.moves[index].0 = None;
            self.readers.entry(from).and_modify(|count| *count -= 1);
            index = self.writers.get(&from).copied().unwrap_or(index);
        }
    }
}

/// Adds the store of each value that has a slot. Gives those values, each with the first and the last instruction at
/// which its slot is in use.
fn store_at_definitions(problem: &Constraints, lives: &Lives, scanned: &mut Scanned) -> Vec<(u32, u32, VReg)> {
    let mut spilled = Vec::new();
    for block in &problem.lir.blocks {
        let defs = block.insts.clone().filter_map(|inst| problem.operands(inst).first());
        let defs = defs.filter(|operand| operand.kind() == OperandKind::Def).map(|def| (def.vreg(), Phase::After));
        let jumps = block.preds.iter().map(|pred| problem.exit(pred.index()) as u32);
        let first_jump = jumps.clone().min().unwrap_or(0);
        let last_jump = jumps.max().unwrap_or(0);
        for (value, phase) in block.params.iter().map(|&param| (param, Phase::BlockStart)).chain(defs) {
            let life = lives.of(value);
            let found = scanned.values[value.vreg()];
            if found.first.is_none() {
                // It is a parameter that is passed in its slot, which every jump to the block writes.
                spilled.push((first_jump, life.end.max(last_jump), value));
            } else if found.has_slot {
                let from = RegisterOrSlot::of(value, found.first);
                let to = RegisterOrSlot::Slot(value);
                scanned.edits.push(Edit { inst: life.start, phase, from, to });
                spilled.push((life.start, life.end, value));
            }
        }
    }
    spilled
}

/// Gives each value's offset, and the size of all. Values whose lives are apart share a slot.
fn lay_out_slots(problem: &Constraints, mut spilled: Vec<(u32, u32, VReg)>) -> (Vec<u32>, usize) {
    let size_of = |class| slot_size(problem.lir.slicing.isa, class) as u32;
    // `RegisterOrSlot::Spare` is first, and vectors come next, which keeps them aligned.
    let mut offsets = vec![0; problem.lir.registers];
    let mut total = size_of(RegClass::Vector);
    spilled.sort_unstable_by_key(|&(start, _, value)| (Reverse(value.class()), start));
    for of_class in spilled.chunk_by(|a, b| a.2.class() == b.2.class()) {
        // The slots of this class, with the one that falls free first on top.
        let mut ends = BinaryHeap::new();
        for &(start, end, value) in of_class {
            let offset = match ends.peek() {
                Some(&Reverse((last, offset))) if last < start => {
                    ends.pop();
                    offset
                }
                _ => {
                    let offset = total;
                    total += size_of(value.class());
                    offset
                }
            };
            offsets[value.vreg()] = offset;
            ends.push(Reverse((end, offset)));
        }
    }
    (offsets, total as usize)
}
