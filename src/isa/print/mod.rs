//! Prints instructions in LLVM 22's syntax.
//!
//! The text is LLVM's for every instruction that LLVM can disassemble. For bits that LLVM rejects or cannot show, the
//! text is what the hardware does.

mod memory;
mod scalar;
mod vector;

use std::fmt::{self, Display, Formatter};

use super::{InlineFloat, Instruction, Operand, OperandType, Special, sgpr};
use crate::isa::gfx10::Family;

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.opcode.name())?;
        let mut printer = Printer { f, instruction: self, separator: " " };
        match self.row().gfx10.family {
            Family::Sop2 | Family::Sop1 | Family::Sopc => printer.scalar_alu(),
            Family::Sopk => printer.sopk(),
            Family::Sopp => printer.sopp(),
            Family::Vop2 | Family::Vop1 | Family::Vopc | Family::Vop3 | Family::Vop3p | Family::Vintrp => {
                printer.vector_alu()
            }
            _ => printer.memory(),
        }
    }
}

struct Printer<'a, 'f> {
    f: &'a mut Formatter<'f>,
    instruction: &'a Instruction,
    /// What goes before the next operand.
    separator: &'static str,
}

impl Printer<'_, '_> {
    /// Adds to the comma-separated operands.
    fn item(&mut self, text: impl Display) -> fmt::Result {
        let separator = std::mem::replace(&mut self.separator, ", ");
        write!(self.f, "{separator}{text}")
    }

    /// Adds a word after the operands, if `present`.
    fn flag(&mut self, present: bool, text: impl Display) -> fmt::Result {
        if present { write!(self.f, " {text}") } else { Ok(()) }
    }

    fn typed(&self, operand: Operand, ty: OperandType) -> Typed {
        Typed { operand, ty, dwords: ty.dwords(self.instruction.wave) }
    }

    /// Adds an operand, unless the opcode has none there.
    fn operand(&mut self, operand: Operand, ty: OperandType) -> fmt::Result {
        if operand == Operand::None { Ok(()) } else { self.item(self.typed(operand, ty)) }
    }

    /// Adds a range of registers, or `off` for `None`.
    fn registers(&mut self, operand: Operand, dwords: u8) -> fmt::Result {
        self.item(Typed { operand, ty: OperandType::B32, dwords })
    }

    fn dst(&mut self) -> fmt::Result {
        let Instruction { dst, dst_dwords, .. } = *self.instruction;
        if dst == Operand::None { Ok(()) } else { self.registers(dst, dst_dwords) }
    }

    fn source(&mut self, index: usize) -> fmt::Result {
        self.operand(self.instruction.src[index], self.instruction.row().src[index])
    }
}

/// An operand with what its text depends on.
struct Typed {
    operand: Operand,
    ty: OperandType,
    dwords: u8,
}

impl Display for Typed {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut range = |prefix: &str, first: u8| match self.dwords {
            ..=1 => write!(f, "{prefix}{first}"),
            count => write!(f, "{prefix}[{first}:{}]", u32::from(first) + u32::from(count) - 1),
        };
        match self.operand {
            Operand::None => f.write_str("off"),
            Operand::Vgpr(first) => range("v", first),
            Operand::Sgpr(first @ ..sgpr::VCC_LO) => range("s", first),
            Operand::Sgpr(first @ sgpr::TTMP0..sgpr::M0) => range("ttmp", first - sgpr::TTMP0),
            Operand::Sgpr(first) => f.write_str(match (first, self.dwords) {
                (sgpr::VCC_LO, 2) => "vcc",
                (sgpr::VCC_LO, _) => "vcc_lo",
                (sgpr::VCC_HI, _) => "vcc_hi",
                (sgpr::M0, _) => "m0",
                (sgpr::NULL, _) => "null",
                (sgpr::EXEC_LO, 2) => "exec",
                (sgpr::EXEC_LO, _) => "exec_lo",
                _ => "exec_hi",
            }),
            Operand::Int(value) => write!(f, "{value}"),
            Operand::Float(value) if matches!(self.ty, OperandType::B16 | OperandType::I16) => {
                write!(f, "{:#x}", value.f16_bits())
            }
            Operand::Float(value) => f.write_str(float_text(value, self.dwords == 2)),
            Operand::Literal(value) if self.is_needless_literal() => write!(f, "lit({value:#x})"),
            Operand::Literal(value) if self.ty.is_16_bit() => write!(f, "{:#x}", value as u16),
            Operand::Literal(value) => write!(f, "{value:#x}"),
            Operand::Special(special) => f.write_str(match special {
                Special::SharedBase => "src_shared_base",
                Special::SharedLimit => "src_shared_limit",
                Special::PrivateBase => "src_private_base",
                Special::PrivateLimit => "src_private_limit",
                Special::PopsExitingWaveId => "src_pops_exiting_wave_id",
                Special::Vccz => "src_vccz",
                Special::Execz => "src_execz",
                Special::Scc => "src_scc",
                Special::LdsDirect => "src_lds_direct",
            }),
        }
    }
}

fn float_text(value: InlineFloat, wide: bool) -> &'static str {
    let inverse_two_pi = if wide { "0.15915494309189532" } else { "0.15915494" };
    ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", inverse_two_pi][value as usize]
}

impl Typed {
    /// Whether this is a literal that an inline constant could stand for. It is marked, to assemble to the same size.
    fn is_needless_literal(&self) -> bool {
        let ty = if self.ty == OperandType::I64 { OperandType::B64 } else { self.ty };
        let kept = if ty == OperandType::F16 { 0xffff } else { u64::MAX };
        let bits = |operand: Operand| operand.constant(ty).map(|bits| bits & kept);
        let mut inline = (-16..=64).map(Operand::Int).chain(InlineFloat::ALL.map(Operand::Float));
        matches!(self.operand, Operand::Literal(_)) && inline.any(|constant| bits(constant) == bits(self.operand))
    }
}

/// The items of a list in brackets, with no spaces.
struct List<I>(I);

impl<I: Iterator<Item: Display> + Clone> Display for List<I> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, item) in self.0.clone().enumerate() {
            write!(f, "{}{item}", if index == 0 { '[' } else { ',' })?;
        }
        f.write_str("]")
    }
}

/// The first `count` fields of `width` bits, lowest first.
fn bit_fields(value: u32, width: usize, count: usize) -> impl Display {
    List((0..count).map(move |index| value >> (index * width) & ((1 << width) - 1)))
}

/// The name of one scalar register, by its hardware number.
#[cfg(feature = "job")]
pub fn sgpr_name(number: u8) -> String {
    Typed { operand: Operand::Sgpr(number), ty: OperandType::B32, dwords: 1 }.to_string()
}
