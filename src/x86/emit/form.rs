//! What is fixed about the encoding of an instruction. The build script shares this file, and fills the table.

/// The prefixes that carry an instruction's map, width and high register bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    Legacy,
    /// With the prefix for 16-bit operands.
    Legacy16,
    Vex,
    Evex,
}

/// Where an operand goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OperandField {
    Unused,
    Reg,
    Rm,
    Vvvv,
    /// The low bits of the opcode.
    Opcode,
    /// The high half of a last byte.
    Is4,
    Imm8,
    /// Also the distance of a jump.
    Imm32,
    Imm64,
}

#[derive(Debug, Clone, Copy)]
pub struct EncodingForm {
    pub scheme: Scheme,
    /// `pp`, `mmm`, `W` and `L'L`, as EVEX numbers them.
    pub prefix: u8,
    pub map: u8,
    pub wide: bool,
    pub length: u8,
    pub opcode: u8,
    /// ModRM's `reg` field, where that extends the opcode.
    pub digit: u8,
    /// The bytes that a one-byte displacement counts in, without and with a broadcast.
    pub units: [u8; 2],
    pub fields: [OperandField; 4],
}
