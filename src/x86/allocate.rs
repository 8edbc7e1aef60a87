//! Register allocation, by regalloc2.
//!
//! It never sees `rsp`, `rbx` (the context), `rbp` (the frame), or the registers that macros and moves may overwrite:
//! `rax`, `rcx`, `rdx`, `k0` and the last two vector registers.

use regalloc2::{
    Algorithm, Block, Function, Inst, InstRange, MachineEnv, Operand, OperandConstraint, OperandKind, OperandPos,
    Output, PReg, PRegSet, RegClass, RegallocOptions, VReg,
};

use super::Isa;
use super::lir::{Arg, Kind, Lir};
use crate::error::{Error, Result};

pub const SPILL_SLOT_BYTES: usize = 8;
const MOST_CHECKED_BLOCKS: usize = 5000;

/// The registers that hold values.
pub fn allocatable(isa: Isa) -> impl DoubleEndedIterator<Item = PReg> {
    let masks = if isa == Isa::Avx512 { 1..8 } else { 0..0 };
    let general = (6..16).map(|number| PReg::new(number, RegClass::Int));
    let vectors = (0..isa.vector_registers() - 2).map(|number| PReg::new(number, RegClass::Vector));
    vectors.chain(general).chain(masks.map(|number| PReg::new(number, RegClass::Float)))
}

struct Problem<'l> {
    lir: &'l Lir,
    /// One for each `Def` and for each of `Arg::uses`, in order; none for a jump.
    operands: Vec<Operand>,
    starts: Vec<u32>,
    /// What each block's jump passes.
    passed: Vec<Vec<VReg>>,
    all: PRegSet,
    registers: usize,
    params: Vec<Vec<VReg>>,
}

pub fn allocate(lir: &Lir) -> Result<Output> {
    let isa = lir.slicing.isa;
    let problem = Problem::new(lir);
    let of_class = |class| allocatable(isa).filter(|reg| reg.class() == class).collect();
    let scratch = [(0, RegClass::Int), (0, RegClass::Float), (isa.vector_registers() - 1, RegClass::Vector)];
    let machine = MachineEnv {
        preferred_regs_by_class: [RegClass::Int, RegClass::Float, RegClass::Vector].map(of_class),
        non_preferred_regs_by_class: [PRegSet::empty(); 3],
        scratch_by_class: scratch.map(|(number, class)| Some(PReg::new(number, class))),
        fixed_stack_slots: Vec::new(),
    };
    let failed = |detail| Error::Internal { phase: "register allocation", detail };
    // The checker keeps a state for each block, which a huge shader has no memory for.
    let checked = cfg!(debug_assertions) && lir.blocks.len() <= MOST_CHECKED_BLOCKS;
    let options = RegallocOptions { verbose_log: false, validate_ssa: checked, algorithm: Algorithm::Ion };
    let output = regalloc2::run(&problem, &machine, &options).map_err(|error| failed(error.to_string()))?;
    if checked {
        let mut checker = regalloc2::checker::Checker::new(&problem, &machine);
        checker.prepare(&output);
        checker.run().map_err(|errors| failed(format!("{errors:?}")))?;
    }
    Ok(output)
}

impl<'l> Problem<'l> {
    fn new(lir: &'l Lir) -> Self {
        // The allocator's time grows with the number of registers, so the dead ones are left out.
        let (mut numbers, mut registers) = (vec![u32::MAX; lir.registers], 0);
        let mut dense = |reg: VReg| {
            let number = &mut numbers[reg.vreg()];
            if *number == u32::MAX {
                *number = registers;
                registers += 1;
            }
            VReg::new(*number as usize, reg.class())
        };
        let (mut operands, mut starts) =
            (Vec::with_capacity(3 * lir.insts.len()), Vec::with_capacity(lir.insts.len() + 1));
        let (mut params, mut passed) = (Vec::new(), Vec::new());
        for block in &lir.blocks {
            params.push(block.params.iter().map(|&reg| dense(reg)).collect());
            let mut jump = Vec::new();
            for inst in &lir.insts[block.insts.clone()] {
                let (start, args) = (operands.len(), lir.args(inst));
                starts.push(start as u32);
                if inst.kind == Kind::Jump {
                    jump.extend(args.iter().flat_map(|arg| arg.uses()).map(&mut dense));
                    continue;
                }
                for &arg in args {
                    match arg {
                        Arg::Def(reg, _) if matches!(inst.kind, Kind::Locate(_)) => {
                            let (constraint, kind) = (OperandConstraint::Reg, OperandKind::Def);
                            operands.push(Operand::new(dense(reg), constraint, kind, OperandPos::Early));
                        }
                        Arg::Def(reg, _) => operands.push(Operand::reg_def(dense(reg))),
                        Arg::Any(reg, _) => operands.push(Operand::any_use(dense(reg))),
                        Arg::Tied(reg) => {
                            operands[start] = Operand::reg_reuse_def(operands[start].vreg(), operands.len() - start);
                            operands.push(Operand::reg_use(dense(reg)));
                        }
                        _ => operands.extend(arg.uses().map(|reg| Operand::reg_use(dense(reg)))),
                    }
                }
            }
            passed.push(jump);
        }
        starts.push(operands.len() as u32);
        let all = allocatable(lir.slicing.isa).collect();
        Self { lir, operands, starts, passed, all, registers: registers as usize, params }
    }

    fn kind(&self, inst: Inst) -> Kind {
        self.lir.insts[inst.index()].kind
    }
}

impl Function for Problem<'_> {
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
        &self.params[block.index()]
    }

    fn is_ret(&self, inst: Inst) -> bool {
        matches!(self.kind(inst), Kind::Return | Kind::Trap(_))
    }

    fn is_branch(&self, inst: Inst) -> bool {
        matches!(self.kind(inst), Kind::Jump | Kind::Branch(_) | Kind::Switch)
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        &self.passed[block.index()]
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.operands[self.starts[inst.index()] as usize..self.starts[inst.index() + 1] as usize]
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        if matches!(self.kind(inst), Kind::Yield { .. }) { self.all } else { PRegSet::empty() }
    }

    fn num_vregs(&self) -> usize {
        self.registers
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == RegClass::Vector { self.lir.slicing.isa.lanes() as usize * 4 / SPILL_SLOT_BYTES } else { 1 }
    }
}
