//! Register allocation, in one pass over the blocks. A value that ever loses its register is stored once, where it is
//! defined, and the value that is needed latest is the one to lose it.
//!
//! - The LIR is in SSA form, so a value's slot is right from its definition on, and losing a register emits no code.
//! - A value is in at most one register at a time, and no register survives a `Yield`.
//! - No edge is critical, so the moves that make an edge fit always have a jump to go in front of.
//! - No value gets `rsp`, `rbx` (the context), `rbp` (the frame), or a register that macros and moves may overwrite:
//!   `rax`, `rcx`, `rdx`, `k0` and the last two vector registers.
//!
//! On a machine with two registers:
//!
//! ```text
//! 0: a = ...      a gets r0.
//! 1: b = ...      b gets r1.
//! 2: c = ...      None is free. a is needed later than b, so it loses r0 to c, and is marked as having a slot.
//! 3: d = b + c    b and c die here, and d gets r0.
//! 4: e = a + d    a is first loaded from its slot into r1.
//! ```
//!
//! `lives` finds where each value is needed, and `scan` makes the choices above. `moves` then adds the store of `a`
//! behind instruction 0, and the moves on edges. In debug builds, `check` has an independent checker follow each value.

mod check;
mod lives;
mod moves;
mod registers;
mod scan;

use regalloc2::{Operand, OperandConstraint, OperandKind, OperandPos, Output, PReg, RegClass, VReg};

use super::Isa;
use super::lir::{Arg, InstKind, Lir};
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
    let problem = Constraints::new(lir);
    let lives = Lives::new(&problem);
    let output = moves::finish(&problem, &lives, scan::scan(&problem, &lives))?;
    if cfg!(debug_assertions) && lir.blocks.len() <= MOST_CHECKED_BLOCKS {
        check::check(&problem, &output).map_err(|detail| Error::Internal { phase: "register allocation", detail })?;
    }
    Ok(output)
}

/// What each instruction asks of registers.
struct Constraints<'l> {
    lir: &'l Lir,
    /// One for each `Def` and for each of `Arg::uses`, in order; none for a jump.
    operands: Vec<Operand>,
    /// Where each instruction's operands start. One more entry marks the end.
    starts: Vec<u32>,
    /// What the jumps pass, and where each block's part of that starts.
    passed: Vec<VReg>,
    passed_starts: Vec<u32>,
}

impl<'l> Constraints<'l> {
    fn new(lir: &'l Lir) -> Self {
        let (mut operands, mut starts) =
            (Vec::with_capacity(3 * lir.insts.len()), Vec::with_capacity(lir.insts.len() + 1));
        let mut passed = Vec::new();
        let mut passed_starts = vec![0];
        for block in &lir.blocks {
            for inst in &lir.insts[block.insts.clone()] {
                let start = operands.len();
                let args = lir.args(inst);
                starts.push(start as u32);
                if inst.kind == InstKind::Jump {
                    passed.extend(args.iter().flat_map(|arg| arg.uses()));
                    continue;
                }
                for &arg in args {
                    match arg {
                        // These macros write the result while they still need the operands, so they share no register.
                        Arg::Def(reg, _) if matches!(inst.kind, InstKind::Locate(_) | InstKind::LoadLanes(_)) => {
                            let constraint = OperandConstraint::Reg;
                            let kind = OperandKind::Def;
                            operands.push(Operand::new(reg, constraint, kind, OperandPos::Early));
                        }
                        Arg::Def(reg, _) => operands.push(Operand::reg_def(reg)),
                        Arg::Any(reg, _) => operands.push(Operand::any_use(reg)),
                        // The instruction overwrites this operand, so its `Def`, which is first, reuses the register.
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
