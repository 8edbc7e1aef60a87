//! The pass that gives registers. A block with several ways in takes the contents that suit it, and `moves` makes
//! each edge fit them afterwards.

use regalloc2::{Operand, OperandConstraint, OperandKind, OperandPos, RegClass, VReg};

use super::lives::{Lives, LoopRange};
use super::moves::{Edit, Phase, RegisterOrSlot};
use super::registers::{HostRegister, RegisterFile};
use super::{Constraints, allocatable};
use crate::x86::lir::InstKind;

/// Further than any two instructions are apart.
const FAR: u64 = 1 << 34;

#[derive(Clone, Copy, Default)]
pub struct Whereabouts {
    /// Its register at the instruction that the scan has reached.
    now: Option<HostRegister>,
    /// Where it is defined. A parameter with none is passed in its slot.
    pub first: Option<HostRegister>,
    /// For a parameter, where its earliest argument is.
    preferred: Option<HostRegister>,
    pub has_slot: bool,
}

pub struct Scanned {
    /// One for each of `Constraints::operands`.
    pub places: Vec<RegisterOrSlot>,
    pub edits: Vec<Edit>,
    pub values: Vec<Whereabouts>,
    /// For each block, the registers at its start and at its end.
    pub contents: Vec<[RegisterFile; 2]>,
}

struct Scan<'a> {
    problem: &'a Constraints<'a>,
    lives: &'a Lives,
    out: Scanned,
    contents: RegisterFile,
    /// The allocatable registers of each class.
    classes: [u64; 3],
    /// The loops around `inst`, each with the registers of its parameters, which other values avoid.
    open: Vec<(LoopRange, u64)>,
    inst: u32,
}

pub fn scan(problem: &Constraints, lives: &Lives) -> Scanned {
    let lir = problem.lir;
    let mut classes = [0; 3];
    for reg in allocatable(lir.slicing.isa) {
        classes[reg.class() as usize] |= HostRegister::new(reg).bit();
    }
    let out = Scanned {
        places: Vec::with_capacity(problem.operands.len()),
        edits: Vec::new(),
        values: vec![Whereabouts::default(); lir.registers],
        contents: Vec::with_capacity(lir.blocks.len()),
    };
    let mut scan = Scan { problem, lives, out, contents: RegisterFile::EMPTY, classes, open: Vec::new(), inst: 0 };
    for block in 0..lir.blocks.len() {
        scan.block(block);
    }
    scan.out
}

impl Scan<'_> {
    fn block(&mut self, index: usize) {
        let problem = self.problem;
        let block = &self.problem.lir.blocks[index];
        self.inst = block.insts.start as u32;
        self.enter(index);
        let at_start = self.contents;
        for inst in block.insts.clone() {
            self.inst = inst as u32;
            self.instruction(problem.operands(inst));
            if matches!(problem.lir.insts[inst].kind, InstKind::Yield { .. }) {
                for register in HostRegister::each(self.contents.occupied) {
                    self.evict(register);
                }
            }
        }
        // A parameter would save a move by taking the register that its first argument is in.
        let params = block.succs.iter().flat_map(|succ| &problem.lir.blocks[succ.index()].params);
        for (&value, &param) in problem.passed(index).iter().zip(params) {
            let now = self.register(value);
            self.of(param).preferred = self.of(param).preferred.or(now);
        }
        self.out.contents.push([at_start, self.contents]);
    }

    /// Starts with what is alive and in a register on every way in so far.
    fn enter(&mut self, index: usize) {
        let block = &self.problem.lir.blocks[index];
        let inst = self.inst;
        while self.open.pop_if(|(outer, _)| outer.end < inst).is_some() {}
        for register in HostRegister::each(self.contents.occupied) {
            self.release(register);
        }
        // Take over the registers of the last predecessor that has been scanned, less the values that have died.
        let mut earlier = block.preds.iter().map(|pred| pred.index()).filter(|&pred| pred < index);
        let Some(last) = earlier.next_back() else { return };
        let inherited = self.out.contents[last][1];
        for (register, value) in inherited.iter().filter(|&(_, value)| self.lives.of(value).end >= inst) {
            self.assign(register, value);
        }
        // If another predecessor has a value only in its slot, it loses its register here. That saves a load on that
        // edge.
        for pred in earlier {
            let shared = self.out.contents[pred][1].iter().filter_map(|(_, value)| self.register(value));
            let shared = shared.fold(0, |set, register| set | register.bit());
            for register in HostRegister::each(self.contents.occupied & !shared) {
                self.evict(register);
            }
        }
        let is_header = self.lives.loops[index].is_some();
        if let Some(inner) = self.lives.loops[index] {
            self.open.push((inner, 0));
            self.prepare_loop(&block.params);
        }

        // Parameters that can stay where their arguments are choose first.
        let mut taken = 0;
        for (&param, &argument) in block.params.iter().zip(self.problem.passed(last)) {
            if let Some(register) = inherited.find(argument).filter(|free| self.contents.occupied & free.bit() == 0) {
                taken |= self.define(register, param);
            }
        }
        // The others take any register, or are passed in their slots once parameters have all of their class.
        for &param in &block.params {
            if self.register(param).is_some() {
                continue;
            } else if self.classes[param.class() as usize] & !taken == 0 {
                self.of(param).has_slot = true;
            } else {
                let register = self.take(param, taken);
                taken |= self.define(register, param);
            }
        }
        // The values that go round the back edge should be computed in these registers, so others keep out of them.
        if let Some((_, reserved)) = self.open.last_mut().filter(|_| is_header) {
            *reserved = taken;
            for &param in &block.params {
                self.of(param).preferred = self.register(param);
            }
        }
    }

    /// Leaves as many values in registers as can stay there all through the loop that starts here.
    fn prepare_loop(&mut self, params: &[VReg]) {
        let Some(&(inner, _)) = self.open.last() else { return };
        // The candidates are the values in registers and, for an innermost loop, all that it reads from outside.
        let mut candidates: Vec<VReg> = self.contents.iter().map(|(_, value)| value).collect();
        if inner.is_innermost {
            let operands = (inner.start..=inner.end).flat_map(|inst| self.problem.operands(inst as usize));
            candidates.extend(
                operands.map(|operand| operand.vreg()).filter(|&value| self.lives.of(value).start < inner.start),
            );
        }
        candidates.sort_unstable();
        candidates.dedup();
        // Those that the loop uses most come first. A use that could read the slot counts for less.
        candidates.sort_by_cached_key(|&value| {
            let uses = self.lives.uses_from(value, inner.start).iter().take(8).filter(|used| used.inst <= inner.end);
            std::cmp::Reverse(uses.map(|used| 1 + 2 * u32::from(used.needs_register)).sum::<u32>())
        });
        // They get the registers that the loop's parameters and own values leave over. A yield leaves none.
        let mut room: [i32; 3] = std::array::from_fn(|class| {
            let for_others = inner.most[class] - inner.at_start[class];
            if inner.yields { 0 } else { self.classes[class].count_ones() as i32 - for_others }
        });
        for param in params {
            room[param.class() as usize] -= 1;
        }
        let mut staying = Vec::with_capacity(candidates.len());
        for value in candidates {
            room[value.class() as usize] -= 1;
            if room[value.class() as usize] >= 0 {
                staying.push(value);
            } else if let Some(register) = self.register(value) {
                self.evict(register);
            }
        }
        // No load is emitted here: `moves` puts it on the edge into the loop.
        for value in staying {
            if self.register(value).is_none() {
                let register = self.take(value, 0);
                self.assign(register, value);
            }
        }
    }

    /// Gives a place to each operand of one instruction.
    fn instruction(&mut self, operands: &[Operand]) {
        let def = operands.first().filter(|operand| operand.kind() == OperandKind::Def);
        let uses = &operands[usize::from(def.is_some())..];
        let first = self.out.places.len();
        // Load the operands that need a register. Those that have one are locked, so that no load displaces them.
        let in_registers = uses.iter().filter_map(|operand| self.register(operand.vreg()));
        let resident = in_registers.fold(0, |set, register| set | register.bit());
        let mut locked = resident;
        for value in
            uses.iter().filter(|operand| operand.constraint() != OperandConstraint::Any).map(|operand| operand.vreg())
        {
            if self.register(value).is_none() {
                let register = self.take(value, locked);
                self.copy(RegisterOrSlot::Slot(value), register, value.class());
                locked |= self.assign(register, value);
            }
        }
        for value in operands.iter().map(|operand| operand.vreg()) {
            self.out.places.push(RegisterOrSlot::of(value, self.register(value)));
        }
        let Some(def) = def else { return self.release_dead(locked) };

        // The result takes a tied operand's register, or one apart from all operands if it is written early. Otherwise
        // it may take that of an operand that dies here.
        let value = def.vreg();
        let register = match (def.constraint(), def.pos()) {
            (OperandConstraint::Reuse(tied), _) => {
                let register = self.overwritable(operands[tied].vreg(), value, locked, resident);
                self.out.places[first + tied] = RegisterOrSlot::of(value, Some(register));
                register
            }
            (_, OperandPos::Early) => self.take(value, locked),
            _ => {
                self.release_dead(locked);
                self.take(value, 0)
            }
        };
        self.out.places[first] = RegisterOrSlot::of(value, Some(register));
        locked |= self.define(register, value);
        self.release_dead(locked);
    }

    /// A register that holds `tied` but is free for `result`.
    fn overwritable(&mut self, tied: VReg, result: VReg, locked: u64, resident: u64) -> HostRegister {
        let Some(own) = self.register(tied) else { unreachable!("a tied operand has just been loaded") };
        // Its own register will do if it dies here, or if it was only just loaded and so is still in its slot.
        if self.lives.of(tied).end <= self.inst || resident & own.bit() == 0 {
            self.release(own);
            return own;
        }
        let register = self.take(result, locked & !own.bit());
        // If `tied` was itself the value to evict, it is already in the right register.
        if register != own {
            self.copy(RegisterOrSlot::of(tied, Some(own)), register, tied.class());
        }
        register
    }

    /// Frees a register for a value, other than those that are locked.
    fn take(&mut self, value: VReg, locked: u64) -> HostRegister {
        let allowed = self.classes[value.class() as usize] & !locked;
        let free = allowed & !self.contents.occupied;
        let preferred = self.out.values[self.lives.of(value).goal.vreg()].preferred.map_or(0, HostRegister::bit);
        let reserved = self.open.last().map_or(0, |&(_, reserved)| reserved);
        // Best is the register of the parameter that it will be passed to, and next one that no loop parameter wants.
        if let Some(register) =
            [free & preferred, free & !reserved, free].into_iter().flat_map(HostRegister::each).next()
        {
            return register;
        }
        let victim = HostRegister::each(allowed).max_by_key(|&register| self.idleness(self.contents.value(register)));
        let Some(victim) = victim else { unreachable!("no instruction names every register") };
        self.evict(victim);
        victim
    }

    /// How little it would cost to take a value's register: the distance to its next use, weighted.
    fn idleness(&self, value: VReg) -> u64 {
        let next = self.lives.uses_from(value, self.inst + 1).first();
        let (distance, next) = match self.open.last() {
            // It has no more use in this iteration. If the next iteration reads it, the distance goes round the back
            // edge. Otherwise it is further away than anything in the loop.
            Some((inner, _)) if next.is_none_or(|next| next.inst > inner.end) => {
                let again = self.lives.uses_from(value, inner.start).first();
                match again.filter(|again| again.inst <= inner.end && self.lives.of(value).start < inner.start) {
                    Some(again) => (u64::from(inner.end - self.inst + again.inst - inner.start), Some(again)),
                    None => (FAR + next.map_or(FAR, |next| next.inst.into()), next),
                }
            }
            _ => (next.map_or(FAR, |next| u64::from(next.inst - self.inst)), next),
        };
        // The distance doubles if the value is stored anyway, and again if its next use can read the slot.
        let needs_no_store = self.out.values[value.vreg()].has_slot;
        distance << (u32::from(needs_no_store) + u32::from(next.is_some_and(|next| !next.needs_register)))
    }

    fn of(&mut self, value: VReg) -> &mut Whereabouts {
        &mut self.out.values[value.vreg()]
    }

    fn register(&self, value: VReg) -> Option<HostRegister> {
        self.out.values[value.vreg()].now
    }

    /// Gives the register's bit.
    fn assign(&mut self, register: HostRegister, value: VReg) -> u64 {
        self.contents.put(register, value);
        self.of(value).now = Some(register);
        register.bit()
    }

    fn define(&mut self, register: HostRegister, value: VReg) -> u64 {
        self.of(value).first = Some(register);
        self.assign(register, value)
    }

    fn release(&mut self, register: HostRegister) {
        self.of(self.contents.value(register)).now = None;
        self.contents.occupied &= !register.bit();
    }

    fn release_dead(&mut self, registers: u64) {
        for register in HostRegister::each(registers & self.contents.occupied) {
            if self.lives.of(self.contents.value(register)).end <= self.inst {
                self.release(register);
            }
        }
    }

    fn evict(&mut self, register: HostRegister) {
        self.of(self.contents.value(register)).has_slot = true;
        self.release(register);
    }

    fn copy(&mut self, from: RegisterOrSlot, to: HostRegister, class: RegClass) {
        let to = RegisterOrSlot::Register(to.physical(class));
        self.out.edits.push(Edit { inst: self.inst, phase: Phase::Before, from, to });
    }
}
