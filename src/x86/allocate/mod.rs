//! Register allocation, in one pass over the blocks. A value that ever loses its register is stored once, where it is
//! defined, and the value that is needed latest is the one to lose it.
//!
//! No value gets `rsp`, `rbx` (the context), `rbp` (the frame), or a register that macros and moves may overwrite:
//! `rax`, `rcx`, `rdx`, `k0` and the last two vector registers.

mod check;
mod lives;
mod moves;
mod registers;
mod scan;

use regalloc2::{Operand, OperandConstraint, OperandKind, OperandPos, Output, PReg, RegClass, VReg};

use super::Isa;
use super::lir::{Arg, Kind, Lir};
use crate::error::{Error, Result};
use lives::Lives;

pub const SPILL_SLOT_BYTES: usize = 8;

/// The checker keeps a state for each block, which a huge shader has no memory for.
const MOST_CHECKED_BLOCKS: usize = 5000;

/// The registers that hold values.
pub fn allocatable(isa: Isa) -> impl DoubleEndedIterator<Item = PReg> {
    let masks = if isa == Isa::Avx512 { 1..8 } else { 0..0 };
    let general = (6..16).map(|number| PReg::new(number, RegClass::Int));
    let vectors = (0..isa.vector_registers() - 2).map(|number| PReg::new(number, RegClass::Vector));
    vectors.chain(general).chain(masks.map(|number| PReg::new(number, RegClass::Float)))
}

/// The register that a move between two slots goes through.
fn scratch(isa: Isa, class: RegClass) -> PReg {
    PReg::new(if class == RegClass::Vector { isa.vector_registers() - 1 } else { 0 }, class)
}

/// How many units of `SPILL_SLOT_BYTES` a value takes.
fn slot_size(isa: Isa, class: RegClass) -> usize {
    if class == RegClass::Vector { isa.lanes() as usize * 4 / SPILL_SLOT_BYTES } else { 1 }
}

pub fn allocate(lir: &Lir) -> Result<Output> {
    let problem = Problem::new(lir);
    let lives = Lives::new(&problem);
    let output = moves::finish(&problem, &lives, scan::scan(&problem, &lives))?;
    if cfg!(debug_assertions) && lir.blocks.len() <= MOST_CHECKED_BLOCKS {
        check::check(&problem, &output).map_err(|detail| Error::Internal { phase: "register allocation", detail })?;
    }
    Ok(output)
}

/// What each instruction asks of registers.
struct Problem<'l> {
    lir: &'l Lir,
    /// One for each `Def` and for each of `Arg::uses`, in order; none for a jump.
    operands: Vec<Operand>,
    starts: Vec<u32>,
    /// What the jumps pass, and where each block's part of that starts.
    passed: Vec<VReg>,
    passed_starts: Vec<u32>,
}

impl<'l> Problem<'l> {
    fn new(lir: &'l Lir) -> Self {
        let (mut operands, mut starts) =
            (Vec::with_capacity(3 * lir.insts.len()), Vec::with_capacity(lir.insts.len() + 1));
        let (mut passed, mut passed_starts) = (Vec::new(), vec![0]);
        for block in &lir.blocks {
            for inst in &lir.insts[block.insts.clone()] {
                let (start, args) = (operands.len(), lir.args(inst));
                starts.push(start as u32);
                if inst.kind == Kind::Jump {
                    passed.extend(args.iter().flat_map(|arg| arg.uses()));
                    continue;
                }
                for &arg in args {
                    match arg {
                        Arg::Def(reg, _) if matches!(inst.kind, Kind::Locate(_)) => {
                            let (constraint, kind) = (OperandConstraint::Reg, OperandKind::Def);
                            operands.push(Operand::new(reg, constraint, kind, OperandPos::Early));
                        }
                        Arg::Def(reg, _) => operands.push(Operand::reg_def(reg)),
                        Arg::Any(reg, _) => operands.push(Operand::any_use(reg)),
                        Arg::Tied(reg) => {
                            operands[start] = Operand::reg_reuse_def(operands[start].vreg(), operands.len() - start);
                            operands.push(Operand::reg_use(reg));
                        }
                        _ => operands.extend(arg.uses().map(Operand::reg_use)),
                    }
                }
            }
            passed_starts.push(passed.len() as u32);
        }
        starts.push(operands.len() as u32);
        Self { lir, operands, starts, passed, passed_starts }
    }

    fn operands(&self, inst: usize) -> &[Operand] {
        &self.operands[self.starts[inst] as usize..self.starts[inst + 1] as usize]
    }

    /// What a block's jump gives to the parameters of its successor.
    fn passed(&self, block: usize) -> &[VReg] {
        &self.passed[self.passed_starts[block] as usize..self.passed_starts[block + 1] as usize]
    }

    /// The instruction that ends a block.
    fn exit(&self, block: usize) -> usize {
        self.lir.blocks[block].insts.end - 1
    }
}
