//! One machine instruction to bytes.
//!
//! `iced-x86` supplies the table of forms at build time, and `check` compares each result with its encoder's. That
//! encoder is not used itself because it builds its tables at the first use, which takes as long as half a compile.

use iced_x86::{Code, Register};

use super::assembler::{MachineAddress, MachineOperand};
use super::form::EncodingForm;
use super::form::OperandField::{self, *};
use super::form::Scheme::*;

/// By `Code`.
static FORMS: &[Option<EncodingForm>] = &include!(concat!(env!("OUT_DIR"), "/forms.rs"));

/// The fields that operands fill. Registers are numbers of up to five bits.
#[derive(Default)]
struct OperandBits {
    reg: u8,
    vvvv: u8,
    in_opcode: u8,
    rm: Option<Rm>,
    mask: u8,
    zeroes: bool,
    /// The last bytes, and how many.
    tail: (i64, usize),
}

enum Rm {
    Direct(u8),
    Memory(MachineAddress),
}

/// A register's number in an instruction. Of the byte registers, this serves only `al`, `cl`, `dl` and `bl`.
fn number(register: Register) -> u8 {
    let from = |first: Register| register as u8 - first as u8;
    match register {
        Register::None => 0,
        _ if register >= Register::XMM0 => from(Register::XMM0) % 32,
        _ if register >= Register::AX => from(Register::AX) % 16,
        _ => from(Register::AL),
    }
}

fn bit(number: u8, index: u8) -> u8 {
    number >> index & 1
}

impl OperandBits {
    fn new(form: &EncodingForm, operands: &[MachineOperand]) -> Option<Self> {
        let mut fields = Self { reg: form.digit, ..Self::default() };
        for (index, &operand) in operands.iter().enumerate() {
            match (form.fields.get(index).unwrap_or(&Unused), operand) {
                (Unused, MachineOperand::Mask(mask, zeroes)) => (fields.mask, fields.zeroes) = (number(mask), zeroes),
                (Reg, MachineOperand::Reg(reg)) => fields.reg = number(reg),
                (Vvvv, MachineOperand::Reg(reg)) => fields.vvvv = number(reg),
                (Opcode, MachineOperand::Reg(reg)) => fields.in_opcode = number(reg),
                (OperandField::Rm, MachineOperand::Reg(reg)) => fields.rm = Some(Rm::Direct(number(reg))),
                (OperandField::Rm, MachineOperand::Mem(address)) => fields.rm = Some(Rm::Memory(address)),
                (Is4, MachineOperand::Reg(reg)) => fields.tail = (i64::from(number(reg)) << 4, 1),
                (Imm8, MachineOperand::Imm(value, _)) => fields.tail = (value, 1),
                (Imm32, MachineOperand::Imm(value, _)) => fields.tail = (value, 4),
                (Imm64, MachineOperand::Imm(value, _)) => fields.tail = (value, 8),
                _ => return None,
            }
        }
        Some(fields)
    }

    /// Everything before the opcode.
    fn prefixes(&self, form: &EncodingForm, bytes: &mut Vec<u8>) {
        let (x, b, broadcast) = match self.rm {
            Some(Rm::Direct(reg)) => (bit(reg, 4), bit(reg, 3), false),
            Some(Rm::Memory(to)) => (bit(number(to.index), 3), bit(number(to.base), 3), to.broadcast),
            None => (0, bit(self.in_opcode, 3), false),
        };
        let rxb = bit(self.reg, 3) << 2 | x << 1 | b;
        let w = u8::from(form.wide);
        let sources = (!self.vvvv & 15) << 3 | form.prefix;
        match form.scheme {
            Legacy | Legacy16 => {
                if form.scheme == Legacy16 {
                    bytes.push(0x66);
                }
                if form.prefix > 0 {
                    bytes.push([0x66, 0xf3, 0xf2][usize::from(form.prefix) - 1]);
                }
                // REX is needed only for 64-bit operands and for the upper eight registers.
                if w | rxb != 0 {
                    bytes.push(0x40 | w << 3 | rxb);
                }
                match form.map {
                    0 => {}
                    1 => bytes.push(0x0f),
                    2 => bytes.extend_from_slice(&[0x0f, 0x38]),
                    _ => bytes.extend_from_slice(&[0x0f, 0x3a]),
                }
            }
            // The two-byte form of VEX has no room for `W`, `X`, `B` or another map.
            Vex if w | x | b == 0 && form.map == 1 => {
                bytes.extend_from_slice(&[0xc5, !rxb << 5 & 0x80 | sources | form.length << 2])
            }
            Vex => bytes.extend_from_slice(&[0xc4, !rxb << 5 | form.map, w << 7 | sources | form.length << 2]),
            Evex => bytes.extend_from_slice(&[
                0x62,
                !rxb << 5 | bit(!self.reg, 4) << 4 | form.map,
                w << 7 | sources | 4,
                u8::from(self.zeroes) << 7
                    | form.length << 5
                    | u8::from(broadcast) << 4
                    | bit(!self.vvvv, 4) << 3
                    | self.mask,
            ]),
        }
    }

    /// ModRM, SIB and the displacement. An offset from `rip` is taken as one from the start of `bytes`.
    fn address(&self, form: &EncodingForm, bytes: &mut Vec<u8>) {
        let reg = (self.reg & 7) << 3;
        match self.rm {
            None => {}
            Some(Rm::Direct(rm)) => bytes.push(0xc0 | reg | rm & 7),
            Some(Rm::Memory(MachineAddress { base: Register::RIP, offset, .. })) => {
                let end = bytes.len() + 5 + self.tail.1;
                bytes.push(reg | 5);
                bytes.extend_from_slice(&(offset - end as i32).to_le_bytes());
            }
            Some(Rm::Memory(MachineAddress { base, index, shift, offset, broadcast })) => {
                let base = number(base) & 7;
                let unit = i32::from(form.units[usize::from(broadcast)]);
                let short = i8::try_from(offset >> unit.trailing_zeros()).ok().filter(|_| offset & (unit - 1) == 0);
                // The codes of `rbp` and `rsp` as a base also mean "no base" and "a SIB byte follows".
                let mode = if offset == 0 && base != 5 { 0 } else { short.map_or(0x80, |_| 0x40) };
                match index {
                    Register::None if base != 4 => bytes.push(mode | reg | base),
                    Register::None => bytes.extend_from_slice(&[mode | reg | 4, 4 << 3 | base]),
                    _ => bytes.extend_from_slice(&[mode | reg | 4, shift << 6 | (number(index) & 7) << 3 | base]),
                }
                match short {
                    None => bytes.extend_from_slice(&offset.to_le_bytes()),
                    Some(_) if mode == 0 => {}
                    Some(short) => bytes.push(short as u8),
                }
            }
        }
    }
}

/// Appends an instruction. Gives `None` if it has no such operands.
pub fn encode(code: Code, operands: &[MachineOperand], bytes: &mut Vec<u8>) -> Option<()> {
    let form = FORMS.get(code as usize)?.as_ref()?;
    let fields = OperandBits::new(form, operands)?;
    fields.prefixes(form, bytes);
    bytes.push(form.opcode | fields.in_opcode & 7);
    fields.address(form, bytes);
    let (tail, count) = fields.tail;
    if count > 0 {
        bytes.extend_from_slice(&tail.to_le_bytes()[..count]);
    }
    Some(())
}
