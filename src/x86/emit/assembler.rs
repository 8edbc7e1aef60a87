//! Machine instructions to bytes, with labels. Every address is an offset from the start of the constant pool.

use iced_x86::{Code, OpKind, Register};

use super::check::check;
use super::encode::encode;
use crate::entity::{Table, entity};
use crate::error::{Error, Result};
use crate::x86::Isa;
use crate::x86::codes::CodePair;
use crate::x86::lir::{ConditionCode, Size};

entity!(Label, "L");

/// `[base + (index << shift) + offset]`
#[derive(Clone, Copy, PartialEq)]
pub struct MachineAddress {
    pub base: Register,
    pub index: Register,
    pub shift: u8,
    pub offset: i32,
    pub broadcast: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MachineOperand {
    Reg(Register),
    Mem(MachineAddress),
    Imm(i64, OpKind),
    /// A write mask, and whether it zeroes.
    Mask(Register, bool),
}

impl MachineOperand {
    /// Memory further on.
    pub fn plus(self, distance: u32) -> Self {
        match self {
            Self::Mem(address) => Self::Mem(MachineAddress { offset: address.offset + distance as i32, ..address }),
            _ => self,
        }
    }

    /// Memory with `index << shift` added.
    pub fn indexed(self, index: Register, shift: u8) -> Self {
        match self {
            Self::Mem(address) => Self::Mem(MachineAddress { index, shift, ..address }),
            _ => self,
        }
    }
}

impl From<Register> for MachineOperand {
    fn from(reg: Register) -> Self {
        Self::Reg(reg)
    }
}

pub fn at(base: Register, offset: i32) -> MachineOperand {
    MachineOperand::Mem(MachineAddress { base, index: Register::None, shift: 0, offset, broadcast: false })
}

pub fn in_context(offset: i32) -> MachineOperand {
    at(Register::RBX, offset)
}

pub fn in_frame(offset: i32) -> MachineOperand {
    at(Register::RBP, offset)
}

pub fn in_pool(offset: i32) -> MachineOperand {
    at(Register::RIP, offset)
}

pub fn imm8(value: u32) -> MachineOperand {
    MachineOperand::Imm(value.into(), OpKind::Immediate8)
}

pub fn imm32(value: u32) -> MachineOperand {
    MachineOperand::Imm(value.into(), OpKind::Immediate32)
}

/// For a 64-bit instruction, which extends its sign.
pub fn imm32_wide(value: i32) -> MachineOperand {
    MachineOperand::Imm(value.into(), OpKind::Immediate32to64)
}

pub fn imm64(value: u64) -> MachineOperand {
    MachineOperand::Imm(value as i64, OpKind::Immediate64)
}

/// Appends an instruction, given its code or [`CodePair`], and registers or operands.
macro_rules! asm {
    ($assembler:expr, $code:expr $(, $operand:expr)*) => {{
        let operands = [$($crate::x86::emit::assembler::MachineOperand::from($operand)),*];
        $assembler.emit($code, &operands)
    }};
}
pub(super) use asm;

pub trait ToCode {
    fn code(self, isa: Isa) -> Code;
}

impl ToCode for Code {
    fn code(self, _: Isa) -> Code {
        self
    }
}

impl ToCode for CodePair {
    fn code(self, isa: Isa) -> Code {
        self.on(isa)
    }
}

pub struct Assembler {
    pub isa: Isa,
    bytes: Vec<u8>,
    labels: Table<Label, u32>,
    /// The ends of instructions whose last four bytes are the distance to a label.
    fixups: Vec<(u32, Label)>,
    error: Option<(Code, String)>,
}

impl Assembler {
    /// Appends to `bytes`.
    pub fn new(isa: Isa, bytes: Vec<u8>) -> Self {
        Self { isa, bytes, labels: Table::default(), fixups: Vec::new(), error: None }
    }

    pub fn offset(&self) -> u32 {
        self.bytes.len() as u32
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label] = self.offset();
    }

    pub fn label_here(&mut self) -> Label {
        self.labels.push(self.offset())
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

    /// The number of the first of the `temporaries`.
    pub fn first_temporary(&self) -> usize {
        self.isa.vector_registers() - 2
    }

    /// The two vector registers that hold no values.
    pub fn temporaries(&self, size: Size) -> [Register; 2] {
        [0, 1].map(|index| self.vector(self.first_temporary() + index, size))
    }

    pub fn emit(&mut self, opcode: impl ToCode, operands: &[MachineOperand]) {
        self.append(opcode.code(self.isa), operands);
    }

    pub fn emit_locked(&mut self, code: Code, operands: &[MachineOperand]) {
        const LOCK: u8 = 0xf0;
        self.bytes.push(LOCK);
        self.append(code, operands);
    }

    pub fn jump(&mut self, target: Label) {
        self.transfer(Code::Jmp_rel32_64, target);
    }

    pub fn branch(&mut self, condition: ConditionCode, target: Label) {
        self.transfer(condition.jump(), target);
    }

    pub fn call(&mut self, target: Label) {
        self.transfer(Code::Call_rel32_64, target);
    }

    fn transfer(&mut self, code: Code, target: Label) {
        self.append(code, &[MachineOperand::Imm(0, OpKind::NearBranch64)]);
        self.fixups.push((self.offset(), target));
    }

    /// Stores a label's address, by way of `rax`.
    pub fn store_label(&mut self, to: MachineOperand, label: Label) {
        asm!(self, Code::Lea_r64_m, Register::RAX, in_pool(0));
        self.fixups.push((self.offset(), label));
        asm!(self, Code::Mov_rm64_r64, to, Register::RAX);
    }

    fn append(&mut self, code: Code, operands: &[MachineOperand]) {
        let start = self.bytes.len();
        if encode(code, operands, &mut self.bytes).is_none() {
            self.error = Some((code, "it has no such operands".into()));
        } else if cfg!(debug_assertions)
            && let Err(error) = check(code, operands, &self.bytes, start)
        {
            self.error = Some((code, error));
        }
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        if let Some((code, error)) = self.error {
            return Err(Error::Internal { phase: "encoding", detail: format!("{code:?}: {error}") });
        }
        let mut bytes = self.bytes;
        for (end, label) in self.fixups {
            bytes[end as usize - 4..end as usize].copy_from_slice(&self.labels[label].wrapping_sub(end).to_le_bytes());
        }
        Ok(bytes)
    }
}
