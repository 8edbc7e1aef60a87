//! Where each value is needed. Its life is one range of instructions: from its definition to its last use, or to the
//! end of the outermost loop that uses it and does not define it.

use regalloc2::{OperandConstraint, OperandKind, VReg};

use super::Constraints;
use crate::x86::lir::InstKind;

#[derive(Clone, Copy)]
pub struct Life {
    pub start: u32,
    pub end: u32,
    /// The parameter that it will be passed to, whose register would save a move. Otherwise, itself.
    pub goal: VReg,
}

#[derive(Clone, Copy)]
pub struct Use {
    pub inst: u32,
    pub needs_register: bool,
}

/// A range of instructions that holds all of a loop. Two such ranges are either disjoint or nested.
#[derive(Clone, Copy)]
pub struct LoopRange {
    pub start: u32,
    pub end: u32,
    pub is_innermost: bool,
    pub yields: bool,
    /// For each class of register, how many values are alive at most, and how many at the start.
    pub most: [i32; 3],
    pub at_start: [i32; 3],
}

pub struct Lives {
    pub values: Vec<Life>,
    /// By the block that is its header.
    pub loops: Vec<Option<LoopRange>>,
    /// Sorted by value and then by instruction.
    uses: Vec<Use>,
    /// Where each value's uses start.
    use_starts: Vec<u32>,
}

impl Lives {
    pub fn new(problem: &Constraints) -> Self {
        let count = problem.lir.registers;
        // This is a counting sort. After the sums, entry `n + 1` is where the uses of value `n` start. `add_use`
        // advances it to their end, which is where those of value `n + 1` start.
        let mut use_starts = vec![0; count + 2];
        let reads = problem.operands.iter().filter(|operand| operand.kind() == OperandKind::Use);
        for value in reads.map(|operand| operand.vreg()).chain(problem.passed.iter().copied()) {
            use_starts[value.vreg() + 2] += 1;
        }
        for index in 2..count + 2 {
            use_starts[index] += use_starts[index - 1];
        }
        let uses = vec![Use { inst: 0, needs_register: false }; use_starts[count + 1] as usize];
        let values = vec![Life { start: 0, end: 0, goal: VReg::invalid() }; count];
        let mut this = Self { values, loops: find_loops(problem), uses, use_starts };
        this.find_ranges(problem);
        this.find_goals(problem);
        this.count_alive(problem);
        this
    }

    pub fn of(&self, value: VReg) -> Life {
        self.values[value.vreg()]
    }

    /// A value's uses from an instruction on.
    pub fn uses_from(&self, value: VReg, inst: u32) -> &[Use] {
        let uses = &self.uses[self.use_starts[value.vreg()] as usize..self.use_starts[value.vreg() + 1] as usize];
        &uses[uses.partition_point(|used| used.inst < inst)..]
    }

    /// Records each use, and where each life starts and ends.
    fn find_ranges(&mut self, problem: &Constraints) {
        let mut open: Vec<LoopRange> = Vec::new();
        for (index, block) in problem.lir.blocks.iter().enumerate() {
            let first = block.insts.start as u32;
            while open.pop_if(|outer| outer.end < first).is_some() {}
            open.extend(self.loops[index]);
            for &param in &block.params {
                self.values[param.vreg()] = Life { start: first, end: first, goal: param };
            }
            for inst in first..block.insts.end as u32 {
                for operand in problem.operands(inst as usize) {
                    let value = operand.vreg();
                    match operand.kind() {
                        OperandKind::Def => self.values[value.vreg()] = Life { start: inst, end: inst, goal: value },
                        OperandKind::Use => {
                            let needs_register = operand.constraint() != OperandConstraint::Any;
                            self.add_use(value, Use { inst, needs_register }, &open);
                        }
                    }
                }
            }
            let jump = Use { inst: problem.exit(index) as u32, needs_register: false };
            for &value in problem.passed(index) {
                self.add_use(value, jump, &open);
            }
        }
    }

    fn add_use(&mut self, value: VReg, used: Use, open: &[LoopRange]) {
        let life = &mut self.values[value.vreg()];
        let next = &mut self.use_starts[value.vreg() + 1];
        self.uses[*next as usize] = used;
        *next += 1;
        // Each iteration of a loop that starts behind the definition needs the value again. `open` lists the loops
        // around the use from the outermost inwards, so this finds the outermost such loop.
        let around = open.get(open.partition_point(|outer| outer.start <= life.start));
        life.end = life.end.max(around.map_or(used.inst, |outer| outer.end));
    }

    /// Finds the parameter that each value ends up in, also by way of instructions that overwrite it in place.
    fn find_goals(&mut self, problem: &Constraints) {
        for (index, block) in problem.lir.blocks.iter().enumerate().rev() {
            let params = block.succs.iter().flat_map(|succ| &problem.lir.blocks[succ.index()].params);
            for (value, &param) in problem.passed(index).iter().zip(params) {
                self.values[value.vreg()].goal = param;
            }
            for operands in block.insts.clone().rev().map(|inst| problem.operands(inst)) {
                if let Some(def) = operands.first()
                    && let OperandConstraint::Reuse(tied) = def.constraint()
                {
                    self.values[operands[tied].vreg().vreg()].goal = self.of(def.vreg()).goal;
                }
            }
        }
    }

    /// Finds for each loop how many values are alive in it, and whether it yields.
    fn count_alive(&mut self, problem: &Constraints) {
        if self.loops.iter().all(Option::is_none) {
            return;
        }
        let mut changes = vec![[0; 3]; problem.lir.insts.len()];
        for life in self.values.iter().filter(|life| life.end > life.start) {
            changes[life.start as usize][life.goal.class() as usize] += 1;
            changes[life.end as usize][life.goal.class() as usize] -= 1;
        }
        let mut alive = [0; 3];
        let mut open = Vec::<(usize, LoopRange)>::new();
        for (index, block) in problem.lir.blocks.iter().enumerate() {
            if let Some(found) = self.loops[index] {
                open.push((index, found));
            }
            for inst in block.insts.clone() {
                alive = std::array::from_fn(|class| alive[class] + changes[inst][class]);
                let Some((_, inner)) = open.last_mut() else { continue };
                inner.include(alive, matches!(problem.lir.insts[inst].kind, InstKind::Yield { .. }));
                if inner.start == inst as u32 {
                    inner.at_start = alive;
                }
            }
            while let Some((header, inner)) = open.pop_if(|(_, inner)| inner.end < block.insts.end as u32) {
                self.loops[header] = Some(inner);
                if let Some((_, outer)) = open.last_mut() {
                    outer.include(inner.most, inner.yields);
                }
            }
        }
    }
}

impl LoopRange {
    fn include(&mut self, alive: [i32; 3], yields: bool) {
        self.most = std::array::from_fn(|class| self.most[class].max(alive[class]));
        self.yields |= yields;
    }
}

fn find_loops(problem: &Constraints) -> Vec<Option<LoopRange>> {
    let mut loops = vec![None; problem.lir.blocks.len()];
    let mut later = Vec::<LoopRange>::new();
    for (header, block) in problem.lir.blocks.iter().enumerate().rev() {
        let Some(latch) = block.preds.iter().map(|pred| pred.index()).max().filter(|&pred| pred >= header) else {
            continue;
        };
        let start = block.insts.start as u32;
        let end = problem.exit(latch) as u32;
        let mut found = LoopRange { start, end, is_innermost: true, yields: false, most: [0; 3], at_start: [0; 3] };
        // A loop that starts inside this one may end behind its last latch, and the range grows to hold it.
        while let Some(inner) = later.pop_if(|inner| inner.start <= found.end) {
            found.end = found.end.max(inner.end);
            found.is_innermost = false;
        }
        later.push(found);
        loops[header] = Some(found);
    }
    loops
}
