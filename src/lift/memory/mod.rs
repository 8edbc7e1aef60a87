use super::{Lifter, unsupported};
use crate::error::Result;
use crate::isa::Instruction;

pub fn lift(_lifter: &mut Lifter, instruction: &Instruction) -> Result<()> {
    Err(unsupported(instruction, "memory instructions are not translated yet"))
}

pub fn lds_direct<'b>(_lifter: &mut Lifter<'b>) -> crate::ir::Sym<'b> {
    todo!("mem")
}
