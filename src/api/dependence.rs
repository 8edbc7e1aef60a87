//! The registers that a shader depends on.

use super::Shader;
use crate::guest::registers::{Register, RegisterScope};
use crate::isa::{Fields, decode};

impl Shader {
    /// The registers that it depends on, whether they were set or not. While those and its code stay the same, it needs
    /// no new analysis. Ask once, and keep the list.
    pub fn registers(&self) -> Vec<Register> {
        let source = self.source();
        // Decoding from every dword finds each interpolation that any path can reach.
        let instructions =
            (0..source.code.len() as u32).step_by(4).flat_map(|pc| decode(source.code, pc, source.target, source.wave));
        let interpolated: Vec<Register> = instructions
            .filter_map(|instruction| match instruction.fields {
                Fields::Interpolation(fields) => Register::spi_ps_input_cntl(fields.attribute.into()),
                _ => None,
            })
            .collect();
        // Code that it jumps to outside its own may read any attribute.
        let may_leave = self.analysis.has_jumps();
        let is_read = |register: &Register| {
            register.scope() != RegisterScope::Attribute || may_leave || interpolated.contains(register)
        };
        Register::ALL.iter().copied().filter(|&register| source.may_depend_on(register)).filter(is_read).collect()
    }
}
