//! What follows the scan: the moves on edges, the stores at definitions, and the slots' offsets.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::HashMap;
use regalloc2::{Allocation, Inst, OperandKind, Output, PReg, ProgPoint, RegClass, SpillSlot, VReg};

use super::lives::Lives;
use super::registers::Register;
use super::scan::Scanned;
use super::{Problem, SPILL_SLOT_BYTES, scratch, slot_size};
use crate::error::Result;
use crate::limits;
use crate::x86::Isa;
use crate::x86::lir::Kind;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Register(PReg),
    /// The slot of this value.
    Slot(VReg),
    /// The slot that holds a value while a cycle of moves is open.
    Spare,
}

impl Place {
    pub fn of(value: VReg, register: Option<Register>) -> Self {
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
    pub from: Place,
    pub to: Place,
}

pub fn finish(problem: &Problem, lives: &Lives, mut scanned: Scanned) -> Result<Output> {
    let lir = problem.lir;
    let mut edge = Edge { isa: lir.slicing.isa, moves: Vec::new(), readers: HashMap::new(), writers: HashMap::new() };
    for block in (0..lir.blocks.len()).filter(|&block| lir.insts[problem.exit(block)].kind == Kind::Jump) {
        edge.collect(problem, lives, &mut scanned, block);
        edge.sequence(problem.exit(block) as u32, &mut scanned.edits);
    }
    let spilled = store_at_definitions(problem, lives, &mut scanned);
    let (offsets, num_spillslots) = lay_out_slots(problem, spilled);
    limits::SPILL_BYTES.check(num_spillslots * SPILL_SLOT_BYTES)?;
    let allocation = |place| match place {
        Place::Register(reg) => Allocation::reg(reg),
        Place::Slot(value) => Allocation::stack(SpillSlot::new(offsets[value.vreg()] as usize)),
        Place::Spare => Allocation::stack(SpillSlot::new(0)),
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
struct Edge {
    isa: Isa,
    /// From where to where. One that has been made has no source.
    moves: Vec<(Option<Place>, Place, RegClass)>,
    /// How many moves still read a place, and which one writes it.
    readers: HashMap<Place, u32>,
    writers: HashMap<Place, usize>,
}

impl Edge {
    fn collect(&mut self, problem: &Problem, lives: &Lives, scanned: &mut Scanned, block: usize) {
        let succ = problem.lir.blocks[block].succs[0].index();
        let (target, [_, given], [wanted, _]) =
            (&problem.lir.blocks[succ], &scanned.contents[block], &scanned.contents[succ]);
        let kept = wanted.iter().filter(|&(register, value)| {
            let is_there = given.occupied & register.bit() != 0 && given.value(register) == value;
            !is_there && lives.of(value).start < target.insts.start as u32
        });
        let passed = problem.passed(block).iter().zip(&target.params);
        let passed = passed.map(|(&value, &param)| (value, Place::of(param, scanned.values[param.vreg()].first)));
        let all = kept.map(|(register, value)| (value, Place::of(value, Some(register)))).chain(passed);
        self.moves.clear();
        self.moves.extend(all.filter_map(|(value, to)| {
            let from = Place::of(value, given.find(value));
            (from != to).then_some((Some(from), to, value.class()))
        }));
    }

    fn sequence(&mut self, inst: u32, edits: &mut Vec<Edit>) {
        self.readers.clear();
        self.writers.clear();
        for (index, &(from, to, _)) in self.moves.iter().enumerate() {
            from.inspect(|&from| *self.readers.entry(from).or_default() += 1);
            self.writers.insert(to, index);
        }
        let isa = self.isa;
        let mut copy = |from: Place, to: Place, class| {
            let through = (!from.is_register() && !to.is_register()).then(|| Place::Register(scratch(isa, class)));
            edits.extend(through.map(|to| Edit { inst, phase: Phase::Before, from, to }));
            edits.push(Edit { inst, phase: Phase::Before, from: through.unwrap_or(from), to });
        };
        (0..self.moves.len()).for_each(|index| self.follow(index, &mut copy));

        // What is left are cycles.
        let mut left = self.moves.iter().filter(|(from, ..)| from.is_some());
        let scratch_is_free = left.all(|(_, to, _)| to.is_register());
        for index in 0..self.moves.len() {
            let (Some(from), to, class) = self.moves[index] else { continue };
            let aside = if scratch_is_free { Place::Register(scratch(isa, class)) } else { Place::Spare };
            copy(from, aside, class);
            self.moves[index].0 = None;
            self.readers.insert(from, 0);
            self.follow(self.writers[&from], &mut copy);
            copy(aside, to, class);
        }
    }

    /// Makes a move unless its target is still needed, then the move to its source, and so on.
    fn follow(&mut self, mut index: usize, copy: &mut impl FnMut(Place, Place, RegClass)) {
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

/// Gives each value that has a slot, with the first and the last instruction at which that is in use.
fn store_at_definitions(problem: &Problem, lives: &Lives, scanned: &mut Scanned) -> Vec<(u32, u32, VReg)> {
    let mut spilled = Vec::new();
    for block in &problem.lir.blocks {
        let defs = block.insts.clone().filter_map(|inst| problem.operands(inst).first());
        let defs = defs.filter(|operand| operand.kind() == OperandKind::Def).map(|def| (def.vreg(), Phase::After));
        let jumps = block.preds.iter().map(|pred| problem.exit(pred.index()) as u32);
        let (first_jump, last_jump) = (jumps.clone().min().unwrap_or(0), jumps.max().unwrap_or(0));
        for (value, phase) in block.params.iter().map(|&param| (param, Phase::BlockStart)).chain(defs) {
            let (life, found) = (lives.of(value), scanned.values[value.vreg()]);
            if found.first.is_none() {
                spilled.push((first_jump, life.end.max(last_jump), value));
            } else if found.has_slot {
                let (from, to) = (Place::of(value, found.first), Place::Slot(value));
                scanned.edits.push(Edit { inst: life.start, phase, from, to });
                spilled.push((life.start, life.end, value));
            }
        }
    }
    spilled
}

/// Gives each value's offset, and the size of all. Values whose lives are apart share a slot.
fn lay_out_slots(problem: &Problem, mut spilled: Vec<(u32, u32, VReg)>) -> (Vec<u32>, usize) {
    let size_of = |class| slot_size(problem.lir.slicing.isa, class) as u32;
    // `Place::Spare` is first, and vectors come next, which keeps them aligned.
    let (mut offsets, mut total) = (vec![0; problem.lir.registers], size_of(RegClass::Vector));
    spilled.sort_unstable_by_key(|&(start, _, value)| (Reverse(value.class()), start));
    for of_class in spilled.chunk_by(|a, b| a.2.class() == b.2.class()) {
        let mut ends = BinaryHeap::new();
        for &(start, end, value) in of_class {
            let is_free = ends.peek().is_some_and(|&Reverse((last, _))| last < start);
            let offset = match is_free.then(|| ends.pop()).flatten() {
                Some(Reverse((_, offset))) => offset,
                None => {
                    total += size_of(value.class());
                    total - size_of(value.class())
                }
            };
            offsets[value.vreg()] = offset;
            ends.push(Reverse((end, offset)));
        }
    }
    (offsets, total as usize)
}
