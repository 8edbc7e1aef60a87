//! Machine instructions to bytes, with labels. Every address is an offset from the start of the constant pool.

use iced_x86::{Code, Encoder, IcedError, Instruction, OpKind, Register};

use crate::entity::{Table, entity};
use crate::error::{Error, Result};
use crate::x86::Isa;
use crate::x86::codes::Pair;
use crate::x86::lir::{Condition, Size};

entity!(Label, "L");

/// `[base + (index << shift) + offset]`
#[derive(Clone, Copy, PartialEq)]
pub struct Address {
    pub base: Register,
    pub index: Register,
    pub shift: u8,
    pub offset: i32,
    pub broadcast: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Reg(Register),
    Mem(Address),
    Imm(i64, OpKind),
    /// A write mask, and whether it zeroes.
    Mask(Register, bool),
}

impl Operand {
    /// Memory further on.
    pub fn plus(self, distance: u32) -> Self {
        match self {
            Self::Mem(address) => Self::Mem(Address { offset: address.offset + distance as i32, ..address }),
            _ => self,
        }
    }

    /// Memory with `index << shift` added.
    pub fn indexed(self, index: Register, shift: u8) -> Self {
        match self {
            Self::Mem(address) => Self::Mem(Address { index, shift, ..address }),
            _ => self,
        }
    }
}

impl From<Register> for Operand {
    fn from(reg: Register) -> Self {
        Self::Reg(reg)
    }
}

pub fn at(base: Register, offset: i32) -> Operand {
    Operand::Mem(Address { base, index: Register::None, shift: 0, offset, broadcast: false })
}

pub fn in_context(offset: i32) -> Operand {
    at(Register::RBX, offset)
}

pub fn in_frame(offset: i32) -> Operand {
    at(Register::RBP, offset)
}

pub fn in_pool(offset: i32) -> Operand {
    at(Register::RIP, offset)
}

pub fn imm8(value: u32) -> Operand {
    Operand::Imm(value.into(), OpKind::Immediate8)
}

pub fn imm32(value: u32) -> Operand {
    Operand::Imm(value.into(), OpKind::Immediate32)
}

/// For a 64-bit instruction, which extends its sign.
pub fn imm32_wide(value: i32) -> Operand {
    Operand::Imm(value.into(), OpKind::Immediate32to64)
}

pub fn imm64(value: u64) -> Operand {
    Operand::Imm(value as i64, OpKind::Immediate64)
}

/// Appends an instruction, given its code or [`Pair`], and registers or operands.
macro_rules! asm {
    ($assembler:expr, $code:expr $(, $operand:expr)*) => {{
        let operands = [$($crate::x86::emit::assembler::Operand::from($operand)),*];
        $assembler.emit($code, &operands)
    }};
}
pub(super) use asm;

pub trait Opcode {
    fn code(self, isa: Isa) -> Code;
}

impl Opcode for Code {
    fn code(self, _: Isa) -> Code {
        self
    }
}

impl Opcode for Pair {
    fn code(self, isa: Isa) -> Code {
        self.on(isa)
    }
}

pub struct Assembler {
    pub isa: Isa,
    encoder: Encoder,
    offset: u32,
    labels: Table<Label, u32>,
    /// The ends of instructions whose last four bytes are the distance to a label.
    fixups: Vec<(u32, Label)>,
    error: Option<(Code, IcedError)>,
}

impl Assembler {
    /// Appends to `bytes`.
    pub fn new(isa: Isa, bytes: Vec<u8>) -> Self {
        let (mut encoder, offset) = (Encoder::new(64), bytes.len() as u32);
        encoder.set_buffer(bytes);
        Self { isa, encoder, offset, labels: Table::default(), fixups: Vec::new(), error: None }
    }

    pub fn offset(&self) -> u32 {
        self.offset
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label] = self.offset;
    }

    pub fn label_here(&mut self) -> Label {
        self.labels.push(self.offset)
    }

    /// Vector register `number` at a size.
    pub fn vector(&self, number: usize, size: Size) -> Register {
        let first = match (size, self.isa) {
            (Size::Full, Isa::Avx512) => Register::ZMM0,
            (Size::Full, Isa::Avx2) | (Size::Half, Isa::Avx512) => Register::YMM0,
            _ => Register::XMM0,
        };
        first + number as u32
    }

    /// The two vector registers that hold no values.
    pub fn temporaries(&self, size: Size) -> [Register; 2] {
        [2, 1].map(|back| self.vector(self.isa.vector_registers() - back, size))
    }

    pub fn emit(&mut self, opcode: impl Opcode, operands: &[Operand]) {
        self.encode(&instruction(opcode.code(self.isa), operands));
    }

    pub fn emit_locked(&mut self, code: Code, operands: &[Operand]) {
        let mut instruction = instruction(code, operands);
        instruction.set_has_lock_prefix(true);
        self.encode(&instruction);
    }

    pub fn jump(&mut self, target: Label) {
        self.transfer(Code::Jmp_rel32_64, target);
    }

    pub fn branch(&mut self, condition: Condition, target: Label) {
        self.transfer(condition.jump(), target);
    }

    pub fn call(&mut self, target: Label) {
        self.transfer(Code::Call_rel32_64, target);
    }

    fn transfer(&mut self, code: Code, target: Label) {
        let mut instruction = instruction(code, &[]);
        instruction.set_op0_kind(OpKind::NearBranch64);
        self.encode(&instruction);
        self.fixups.push((self.offset, target));
    }

    /// Stores a label's address, by way of `rax`.
    pub fn store_label(&mut self, to: Operand, label: Label) {
        asm!(self, Code::Lea_r64_m, Register::RAX, in_pool(0));
        self.fixups.push((self.offset, label));
        asm!(self, Code::Mov_rm64_r64, to, Register::RAX);
    }

    fn encode(&mut self, instruction: &Instruction) {
        match self.encoder.encode(instruction, self.offset.into()) {
            Ok(length) => self.offset += length as u32,
            Err(error) => self.error = Some((instruction.code(), error)),
        }
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        if let Some((code, error)) = self.error {
            return Err(Error::Internal { phase: "encoding", detail: format!("{code:?}: {error}") });
        }
        let mut bytes = self.encoder.take_buffer();
        for (end, label) in self.fixups {
            bytes[end as usize - 4..end as usize].copy_from_slice(&self.labels[label].wrapping_sub(end).to_le_bytes());
        }
        Ok(bytes)
    }
}

fn instruction(code: Code, operands: &[Operand]) -> Instruction {
    let mut instruction = Instruction::default();
    instruction.set_code(code);
    for (index, &operand) in (0..).zip(operands) {
        match operand {
            Operand::Reg(reg) => instruction.set_op_register(index, reg),
            Operand::Mem(address) => {
                instruction.set_op_kind(index, OpKind::Memory);
                instruction.set_memory_base(address.base);
                instruction.set_memory_index(address.index);
                instruction.set_memory_index_scale(1 << address.shift);
                instruction.set_memory_displacement64(i64::from(address.offset) as u64);
                instruction.set_memory_displ_size(if address.base == Register::RIP {
                    8
                } else {
                    (address.offset != 0).into()
                });
                instruction.set_is_broadcast(address.broadcast);
            }
            Operand::Imm(value, kind) => {
                instruction.set_op_kind(index, kind);
                instruction.set_immediate_i64(index, value);
            }
            Operand::Mask(reg, zeroes) => {
                instruction.set_op_mask(reg);
                instruction.set_zeroing_masking(zeroes);
            }
        }
    }
    instruction
}
