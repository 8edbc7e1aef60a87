use super::{Lifter, unsupported};
use crate::error::Result;
use crate::isa::Instruction;

pub fn lift(_lifter: &mut Lifter, instruction: &Instruction) -> Result<()> {
    Err(unsupported(instruction, "scalar instructions are not translated yet"))
}
