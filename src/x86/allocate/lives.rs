//! Where each value is needed. Its life is one range of instructions: from its definition to its last use, or to the
//! end of the outermost loop that uses it and does not define it.

use regalloc2::{OperandConstraint, OperandKind, VReg};

use super::Problem;
use crate::x86::lir::Kind;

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

/// A range of instructions that holds all of a loop. Two are apart, or one is inside the other.
#[derive(Clone, Copy)]
pub struct Loop {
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
    pub loops: Vec<Option<Loop>>,
    /// Sorted by value and then by instruction.
    uses: Vec<Use>,
    use_starts: Vec<u32>,
}

impl Lives {
    pub fn new(problem: &Problem) -> Self {
        let count = problem.lir.registers;
        let mut use_starts = vec![0; count + 2];
        let reads = problem.operands.iter().filter(|operand| operand.kind() == OperandKind::Use);
        for value in reads.map(|operand| operand.vreg()).chain(problem.passed.iter().copied()) {
            use_starts[value.vreg() + 2] += 1;
        }
        (2..count + 2).for_each(|index| use_starts[index] += use_starts[index - 1]);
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

    fn find_ranges(&mut self, problem: &Problem) {
        let mut open: Vec<Loop> = Vec::new();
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
            problem.passed(index).iter().for_each(|&value| self.add_use(value, jump, &open));
        }
    }

    fn add_use(&mut self, value: VReg, used: Use, open: &[Loop]) {
        let (life, next) = (&mut self.values[value.vreg()], &mut self.use_starts[value.vreg() + 1]);
        self.uses[*next as usize] = used;
        *next += 1;
        let around = open.get(open.partition_point(|outer| outer.start <= life.start));
        life.end = life.end.max(around.map_or(used.inst, |outer| outer.end));
    }

    fn find_goals(&mut self, problem: &Problem) {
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

    fn count_alive(&mut self, problem: &Problem) {
        if self.loops.iter().all(Option::is_none) {
            return;
        }
        let mut changes = vec![[0; 3]; problem.lir.insts.len()];
        for life in self.values.iter().filter(|life| life.end > life.start) {
            changes[life.start as usize][life.goal.class() as usize] += 1;
            changes[life.end as usize][life.goal.class() as usize] -= 1;
        }
        let (mut alive, mut open) = ([0; 3], Vec::<(usize, Loop)>::new());
        for (index, block) in problem.lir.blocks.iter().enumerate() {
            open.extend(self.loops[index].map(|found| (index, found)));
            for inst in block.insts.clone() {
                alive = std::array::from_fn(|class| alive[class] + changes[inst][class]);
                let Some((_, inner)) = open.last_mut() else { continue };
                inner.include(alive, matches!(problem.lir.insts[inst].kind, Kind::Yield { .. }));
                if inner.start == inst as u32 {
                    inner.at_start = alive;
                }
            }
            while let Some((header, inner)) = open.pop_if(|(_, inner)| inner.end < block.insts.end as u32) {
                self.loops[header] = Some(inner);
                open.last_mut().into_iter().for_each(|(_, outer)| outer.include(inner.most, inner.yields));
            }
        }
    }
}

impl Loop {
    fn include(&mut self, alive: [i32; 3], yields: bool) {
        self.most = std::array::from_fn(|class| self.most[class].max(alive[class]));
        self.yields |= yields;
    }
}

fn find_loops(problem: &Problem) -> Vec<Option<Loop>> {
    let (mut loops, mut later) = (vec![None; problem.lir.blocks.len()], Vec::<Loop>::new());
    for (header, block) in problem.lir.blocks.iter().enumerate().rev() {
        let Some(latch) = block.preds.iter().map(|pred| pred.index()).max().filter(|&pred| pred >= header) else {
            continue;
        };
        let (start, end) = (block.insts.start as u32, problem.exit(latch) as u32);
        let mut found = Loop { start, end, is_innermost: true, yields: false, most: [0; 3], at_start: [0; 3] };
        while let Some(inner) = later.pop_if(|inner| inner.start <= found.end) {
            (found.end, found.is_innermost) = (found.end.max(inner.end), false);
        }
        later.push(found);
        loops[header] = Some(found);
    }
    loops
}
