use super::{Lifter, unsupported};
use crate::error::Result;
use crate::isa::Instruction;

pub fn lift(_lifter: &mut Lifter, instruction: &Instruction, _op: crate::isa::ImageOp) -> Result<()> {
    Err(unsupported(instruction, "image instructions are not translated yet"))
}
