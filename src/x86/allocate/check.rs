//! Has regalloc2's checker follow every value through an allocation.

use regalloc2::checker::Checker;
use regalloc2::{Block, Function, Inst, InstRange, MachineEnv, Operand, Output, PRegSet, RegClass, VReg};

use super::{Constraints, allocatable, scratch, slot_size};
use crate::x86::lir::InstKind;

pub fn check(problem: &Constraints, output: &Output) -> Result<(), String> {
    let isa = problem.lir.slicing.isa;
    let classes = [RegClass::Int, RegClass::Float, RegClass::Vector];
    let machine = MachineEnv {
        preferred_regs_by_class: classes.map(|class| allocatable(isa).filter(|reg| reg.class() == class).collect()),
        non_preferred_regs_by_class: [PRegSet::empty(); 3],
        scratch_by_class: classes.map(|class| Some(scratch(isa, class))),
        fixed_stack_slots: Vec::new(),
    };
    let mut checker = Checker::new(problem, &machine);
    checker.prepare(output);
    checker.run().map_err(|errors| format!("{errors:?}"))
}

impl Function for Constraints<'_> {
    fn num_insts(&self) -> usize {
        self.lir.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.lir.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let insts = &self.lir.blocks[block.index()].insts;
        InstRange::new(Inst::new(insts.start), Inst::new(insts.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.lir.blocks[block.index()].succs
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.lir.blocks[block.index()].preds
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.lir.blocks[block.index()].params
    }

    fn is_ret(&self, inst: Inst) -> bool {
        matches!(self.lir.insts[inst.index()].kind, InstKind::Return | InstKind::Trap(_))
    }

    fn is_branch(&self, inst: Inst) -> bool {
        matches!(self.lir.insts[inst.index()].kind, InstKind::Jump | InstKind::Branch(_) | InstKind::Switch)
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        self.passed(block.index())
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        self.operands(inst.index())
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        let yields = matches!(self.lir.insts[inst.index()].kind, InstKind::Yield { .. });
        allocatable(self.lir.slicing.isa).filter(|_| yields).collect()
    }

    fn num_vregs(&self) -> usize {
        self.lir.registers
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        slot_size(self.lir.slicing.isa, class)
    }
}
