//! The pass that gives registers. A block with several ways in takes the contents that suit it, and `moves` makes
//! each edge fit them afterwards.

use regalloc2::{Operand, OperandConstraint, OperandKind, OperandPos, RegClass, VReg};

use super::lives::{Lives, Loop};
use super::moves::{Edit, Phase, Place};
use super::registers::{Contents, Register};
use super::{Problem, allocatable};
use crate::x86::lir::Kind;

/// Further than any two instructions are apart.
const FAR: u64 = 1 << 34;

#[derive(Clone, Copy, Default)]
pub struct Whereabouts {
    now: Option<Register>,
    /// Where it is defined. A parameter with none is passed in its slot.
    pub first: Option<Register>,
    /// For a parameter, where its earliest argument is.
    preferred: Option<Register>,
    pub has_slot: bool,
}

pub struct Scanned {
    /// One for each of `Problem::operands`.
    pub places: Vec<Place>,
    pub edits: Vec<Edit>,
    pub values: Vec<Whereabouts>,
    /// For each block, the registers at its start and at its end.
    pub contents: Vec<[Contents; 2]>,
}

struct Scan<'a> {
    problem: &'a Problem<'a>,
    lives: &'a Lives,
    out: Scanned,
    contents: Contents,
    /// The allocatable registers of each class.
    classes: [u64; 3],
    /// The loops around `inst`, each with the registers of its parameters, which other values avoid.
    open: Vec<(Loop, u64)>,
    inst: u32,
}

pub fn scan(problem: &Problem, lives: &Lives) -> Scanned {
    let lir = problem.lir;
    let mut classes = [0; 3];
    allocatable(lir.slicing.isa).for_each(|reg| classes[reg.class() as usize] |= Register::new(reg).bit());
    let out = Scanned {
        places: Vec::with_capacity(problem.operands.len()),
        edits: Vec::new(),
        values: vec![Whereabouts::default(); lir.registers],
        contents: Vec::with_capacity(lir.blocks.len()),
    };
    let mut scan = Scan { problem, lives, out, contents: Contents::EMPTY, classes, open: Vec::new(), inst: 0 };
    (0..lir.blocks.len()).for_each(|block| scan.block(block));
    scan.out
}

impl Scan<'_> {
    fn block(&mut self, index: usize) {
        let (problem, block) = (self.problem, &self.problem.lir.blocks[index]);
        self.inst = block.insts.start as u32;
        self.enter(index);
        let at_start = self.contents;
        for inst in block.insts.clone() {
            self.inst = inst as u32;
            self.instruction(problem.operands(inst));
            if matches!(problem.lir.insts[inst].kind, Kind::Yield { .. }) {
                Register::each(self.contents.occupied).for_each(|register| self.evict(register));
            }
        }
        let params = block.succs.iter().flat_map(|succ| &problem.lir.blocks[succ.index()].params);
        for (&value, &param) in problem.passed(index).iter().zip(params) {
            let now = self.register(value);
            self.of(param).preferred = self.of(param).preferred.or(now);
        }
        self.out.contents.push([at_start, self.contents]);
    }

    /// Starts with what is alive and in a register on every way in so far.
    fn enter(&mut self, index: usize) {
        let (block, inst) = (&self.problem.lir.blocks[index], self.inst);
        while self.open.pop_if(|(outer, _)| outer.end < inst).is_some() {}
        Register::each(self.contents.occupied).for_each(|register| self.release(register));
        let mut earlier = block.preds.iter().map(|pred| pred.index()).filter(|&pred| pred < index);
        let Some(last) = earlier.next_back() else { return };
        let inherited = self.out.contents[last][1];
        inherited.iter().filter(|&(_, value)| self.lives.of(value).end >= inst).for_each(|(register, value)| {
            self.assign(register, value);
        });
        for pred in earlier {
            let shared = self.out.contents[pred][1].iter().filter_map(|(_, value)| self.register(value));
            let shared = shared.fold(0, |set, register| set | register.bit());
            Register::each(self.contents.occupied & !shared).for_each(|register| self.evict(register));
        }
        let is_header = self.lives.loops[index].inspect(|&inner| self.open.push((inner, 0))).is_some();
        if is_header {
            self.prepare_loop(&block.params);
        }

        // Parameters that can stay where their arguments are choose first.
        let mut taken = 0;
        for (&param, &argument) in block.params.iter().zip(self.problem.passed(last)) {
            if let Some(register) = inherited.find(argument).filter(|free| self.contents.occupied & free.bit() == 0) {
                taken |= self.define(register, param);
            }
        }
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
        if let Some((_, reserved)) = self.open.last_mut().filter(|_| is_header) {
            *reserved = taken;
            block.params.iter().for_each(|&param| self.of(param).preferred = self.register(param));
        }
    }

    /// Leaves as many values in registers as can stay there all through the loop that starts here.
    fn prepare_loop(&mut self, params: &[VReg]) {
        let Some(&(inner, _)) = self.open.last() else { return };
        let mut candidates: Vec<VReg> = self.contents.iter().map(|(_, value)| value).collect();
        if inner.is_innermost {
            let operands = (inner.start..=inner.end).flat_map(|inst| self.problem.operands(inst as usize));
            candidates.extend(
                operands.map(|operand| operand.vreg()).filter(|&value| self.lives.of(value).start < inner.start),
            );
        }
        candidates.sort_unstable();
        candidates.dedup();
        candidates.sort_by_cached_key(|&value| {
            let uses = self.lives.uses_from(value, inner.start).iter().take(8).filter(|used| used.inst <= inner.end);
            std::cmp::Reverse(uses.map(|used| 1 + 2 * u32::from(used.needs_register)).sum::<u32>())
        });
        let mut room: [i32; 3] = std::array::from_fn(|class| {
            let for_others = inner.most[class] - inner.at_start[class];
            if inner.yields { 0 } else { self.classes[class].count_ones() as i32 - for_others }
        });
        params.iter().for_each(|param| room[param.class() as usize] -= 1);
        candidates.retain(|&value| {
            room[value.class() as usize] -= 1;
            let stays = room[value.class() as usize] >= 0;
            self.register(value).filter(|_| !stays).inspect(|&register| self.evict(register));
            stays
        });
        for value in candidates {
            if self.register(value).is_none() {
                let register = self.take(value, 0);
                self.assign(register, value);
            }
        }
    }

    fn instruction(&mut self, operands: &[Operand]) {
        let def = operands.first().filter(|operand| operand.kind() == OperandKind::Def);
        let (uses, first) = (&operands[usize::from(def.is_some())..], self.out.places.len());
        let in_registers = uses.iter().filter_map(|operand| self.register(operand.vreg()));
        let resident = in_registers.fold(0, |set, register| set | register.bit());
        let mut locked = resident;
        for value in
            uses.iter().filter(|operand| operand.constraint() != OperandConstraint::Any).map(|operand| operand.vreg())
        {
            if self.register(value).is_none() {
                let register = self.take(value, locked);
                self.copy(Place::Slot(value), register, value.class());
                locked |= self.assign(register, value);
            }
        }
        for value in operands.iter().map(|operand| operand.vreg()) {
            self.out.places.push(Place::of(value, self.register(value)));
        }
        let Some(def) = def else { return self.release_dead(locked) };

        let value = def.vreg();
        let register = match (def.constraint(), def.pos()) {
            (OperandConstraint::Reuse(tied), _) => {
                let register = self.overwritable(operands[tied].vreg(), value, locked, resident);
                self.out.places[first + tied] = Place::of(value, Some(register));
                register
            }
            (_, OperandPos::Early) => self.take(value, locked),
            _ => {
                self.release_dead(locked);
                self.take(value, 0)
            }
        };
        self.out.places[first] = Place::of(value, Some(register));
        locked |= self.define(register, value);
        self.release_dead(locked);
    }

    /// A register that holds `tied` but is free for `result`.
    fn overwritable(&mut self, tied: VReg, result: VReg, locked: u64, resident: u64) -> Register {
        let Some(own) = self.register(tied) else { unreachable!("a tied operand has just been loaded") };
        if self.lives.of(tied).end <= self.inst || resident & own.bit() == 0 {
            self.release(own);
            return own;
        }
        let register = self.take(result, locked & !own.bit());
        if register != own {
            self.copy(Place::of(tied, Some(own)), register, tied.class());
        }
        register
    }

    /// Frees a register for a value, other than those that are locked.
    fn take(&mut self, value: VReg, locked: u64) -> Register {
        let allowed = self.classes[value.class() as usize] & !locked;
        let free = allowed & !self.contents.occupied;
        let preferred = self.out.values[self.lives.of(value).goal.vreg()].preferred.map_or(0, Register::bit);
        let reserved = self.open.last().map_or(0, |&(_, reserved)| reserved);
        if let Some(register) = [free & preferred, free & !reserved, free].into_iter().flat_map(Register::each).next() {
            return register;
        }
        let victim = Register::each(allowed).max_by_key(|&register| self.idleness(self.contents.value(register)));
        let Some(victim) = victim else { unreachable!("no instruction names every register") };
        self.evict(victim);
        victim
    }

    /// How little it would cost to take a value's register: the distance to its next use, weighted.
    fn idleness(&self, value: VReg) -> u64 {
        let next = self.lives.uses_from(value, self.inst + 1).first();
        let (distance, next) = match self.open.last() {
            Some((inner, _)) if next.is_none_or(|next| next.inst > inner.end) => {
                let again = self.lives.uses_from(value, inner.start).first();
                match again.filter(|again| again.inst <= inner.end && self.lives.of(value).start < inner.start) {
                    Some(again) => (u64::from(inner.end - self.inst + again.inst - inner.start), Some(again)),
                    None => (FAR + next.map_or(FAR, |next| next.inst.into()), next),
                }
            }
            _ => (next.map_or(FAR, |next| u64::from(next.inst - self.inst)), next),
        };
        let needs_no_store = self.out.values[value.vreg()].has_slot;
        distance << (u32::from(needs_no_store) + u32::from(next.is_some_and(|next| !next.needs_register)))
    }

    fn of(&mut self, value: VReg) -> &mut Whereabouts {
        &mut self.out.values[value.vreg()]
    }

    fn register(&self, value: VReg) -> Option<Register> {
        self.out.values[value.vreg()].now
    }

    /// Gives the register's bit.
    fn assign(&mut self, register: Register, value: VReg) -> u64 {
        self.contents.put(register, value);
        self.of(value).now = Some(register);
        register.bit()
    }

    fn define(&mut self, register: Register, value: VReg) -> u64 {
        self.of(value).first = Some(register);
        self.assign(register, value)
    }

    fn release(&mut self, register: Register) {
        self.of(self.contents.value(register)).now = None;
        self.contents.occupied &= !register.bit();
    }

    fn release_dead(&mut self, registers: u64) {
        for register in Register::each(registers & self.contents.occupied) {
            if self.lives.of(self.contents.value(register)).end <= self.inst {
                self.release(register);
            }
        }
    }

    fn evict(&mut self, register: Register) {
        self.of(self.contents.value(register)).has_slot = true;
        self.release(register);
    }

    fn copy(&mut self, from: Place, to: Register, class: RegClass) {
        let to = Place::Register(to.physical(class));
        self.out.edits.push(Edit { inst: self.inst, phase: Phase::Before, from, to });
    }
}
