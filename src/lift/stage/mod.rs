use super::{Lifter, unsupported};
use crate::error::Result;
use crate::isa::Instruction;

pub fn lift(_lifter: &mut Lifter, instruction: &Instruction) -> Result<()> {
    Err(unsupported(instruction, "stage instructions are not translated yet"))
}

pub fn setup(_source: &crate::source::Source) -> Result<super::Setup> {
    Err(crate::Error::Register { register: "stage", reason: "only compute shaders are translated yet" })
}

pub fn enter(_lifter: &mut Lifter) -> Result<()> {
    todo!("draw")
}
