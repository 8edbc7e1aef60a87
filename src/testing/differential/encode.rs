//! Appends instructions to the program that is being generated. Their numbers come from the opcode table.

use super::generate::Generator;
use super::program::{Item, Label};
use crate::isa::gfx10::Family;
use crate::isa::{Form, Opcode, Operand, OperandType, Special};

const LITERAL: u32 = 255;

/// An operand's 9-bit code.
pub fn code(operand: Operand) -> u32 {
    match operand {
        Operand::None => 0,
        Operand::Sgpr(number) => number.into(),
        Operand::Vgpr(number) => 256 + u32::from(number),
        Operand::Int(value @ 0..) => 128 + value as u32,
        Operand::Int(value) => 192 + u32::from(value.unsigned_abs()),
        Operand::Float(value) => 240 + value as u32,
        Operand::Literal(_) => LITERAL,
        Operand::Special(special @ (Special::Vccz | Special::Execz | Special::Scc | Special::LdsDirect)) => {
            251 + special as u32 - Special::Vccz as u32
        }
        Operand::Special(special) => 235 + special as u32,
    }
}

/// A register's number in its file.
pub fn number(operand: Operand) -> u32 {
    code(operand) & 0xff
}

/// The shortest operand with these bits.
pub fn constant(value: u32) -> Operand {
    if (-16..=64).contains(&(value as i32)) { Operand::Int(value as i8) } else { Operand::Literal(value) }
}

/// The operands of a memory instruction, with its other fields as they lie in the first word.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub dst: Operand,
    pub address: Operand,
    pub data: [Operand; 2],
    /// The pointer or V#.
    pub base: Operand,
    pub soffset: Operand,
    pub offset: u32,
    pub flags: u32,
}

impl Transfer {
    pub fn at(base: Operand, address: Operand, offset: u32) -> Self {
        Self { dst: Operand::None, address, data: [Operand::None; 2], base, soffset: Operand::NULL, offset, flags: 0 }
    }

    /// With `register` as what is loaded or stored.
    pub fn of(self, register: Operand) -> Self {
        Self { dst: register, data: [register; 2], ..self }
    }
}

impl Generator {
    /// An instruction. At most one value may be among the literals of `sources`.
    pub fn words(&mut self, opcode: Opcode, words: &[u32], sources: &[Operand]) {
        let literal = sources.iter().find_map(|&source| if let Operand::Literal(x) = source { Some(x) } else { None });
        self.push(Item::Start(opcode, words[0]));
        for word in words[1..].iter().copied().chain(literal) {
            self.push(Item::Word(word));
        }
    }

    /// An ALU instruction with no modifiers. A vector one is VOP3, and its carry goes to VCC.
    pub fn op(&mut self, opcode: Opcode, dst: Operand, sources: &[Operand]) {
        let (row, source) = (opcode.row(), |index: usize| sources.get(index).copied().map_or(0, code));
        let word = match row.encoding().family {
            Family::Sop2 => 0x8000_0000 | u32::from(row.encoding().number) << 23 | number(dst) << 16 | source(1) << 8,
            Family::Sop1 => 0xbe80_0000 | number(dst) << 16 | u32::from(row.encoding().number) << 8,
            Family::Sopc => 0xbf00_0000 | u32::from(row.encoding().number) << 16 | source(1) << 8,
            _ => {
                let carry = if row.writes_mask && row.dst != OperandType::None { number(Operand::VCC) << 8 } else { 0 };
                return self.long(opcode, dst, sources, [carry, 0]);
            }
        };
        self.words(opcode, &[word | source(0)], sources);
    }

    /// VOP3 or VOP3P, with `modifiers` as they lie in the two words.
    pub fn long(&mut self, opcode: Opcode, dst: Operand, sources: &[Operand], modifiers: [u32; 2]) {
        let row = opcode.row();
        let first = match row.vop3_number() {
            Some(long) => 0xd400_0000 | u32::from(long) << 16,
            None => 0xcc00_0000 | u32::from(row.encoding().number) << 16,
        };
        let second = sources.iter().rev().fold(0, |word, &source| word << 9 | code(source));
        self.words(opcode, &[first | number(dst) | modifiers[0], second | modifiers[1]], sources);
    }

    /// VOP1, VOP2 or VOPC. `extension` is the code that announces SDWA or DPP, and that word.
    pub fn short(&mut self, opcode: Opcode, dst: Operand, sources: &[Operand], extension: Option<(u32, u32)>) {
        let (row, opcode_number) = (opcode.row(), u32::from(opcode.row().encoding().number));
        let second = sources.get(if row.form == Form::MiddleLiteral { 2 } else { 1 }).copied().map_or(0, number);
        let word = match row.encoding().family {
            Family::Vop1 => 0x7e00_0000 | number(dst) << 17 | opcode_number << 9,
            Family::Vopc => 0x7c00_0000 | opcode_number << 17 | second << 9,
            _ => opcode_number << 25 | number(dst) << 17 | second << 9,
        };
        match extension {
            Some((kind, rest)) => self.words(opcode, &[word | kind, rest | number(sources[0])], &[]),
            None => self.words(opcode, &[word | sources.first().copied().map_or(0, code)], sources),
        }
    }

    /// SOPP, or SOPK with its register.
    pub fn immediate(&mut self, opcode: Opcode, register: Operand, value: u16) {
        self.words(opcode, &[immediate_word(opcode, register) | u32::from(value)], &[]);
    }

    pub fn branch(&mut self, opcode: Opcode, to: Label) {
        self.branch_with(opcode, Operand::None, to);
    }

    pub fn branch_with(&mut self, opcode: Opcode, register: Operand, to: Label) {
        self.push(Item::Branch(opcode, immediate_word(opcode, register), to));
    }

    /// Puts a label's address in a pair of SGPRs.
    pub fn address_of(&mut self, pair: Operand, to: Label, is_behind: bool) {
        self.op(Opcode::s_getpc_b64, pair, &[]);
        let from = self.here();
        self.op(Opcode::s_add_u32, pair, &[pair, Operand::Literal(0)]);
        self.items.pop();
        self.push(Item::Distance { from, to });
        self.op(Opcode::s_addc_u32, pair.dword(1), &[pair.dword(1), Operand::Int(-i8::from(is_behind))]);
    }

    pub fn transfer(&mut self, opcode: Opcode, transfer: Transfer) {
        let (row, Transfer { offset, flags, .. }) = (opcode.row(), transfer);
        let (opcode_number, [data, second]) = (u32::from(row.encoding().number), transfer.data.map(number));
        let [dst, address, base, soffset] =
            [transfer.dst, transfer.address, transfer.base, transfer.soffset].map(number);
        let buffer = address | dst << 8 | (base / 4) << 16 | soffset << 24;
        let flat = |segment: u32| {
            let first = 0xdc00_0000 | opcode_number << 18 | segment << 14 | offset & 0xfff;
            [first, address | data << 8 | base << 16 | dst << 24]
        };
        let [first, rest] = match row.encoding().family {
            Family::Smem => {
                [0xf400_0000 | opcode_number << 18 | dst << 6 | (base / 2), offset & 0x1f_ffff | soffset << 25]
            }
            Family::Ds => [0xd800_0000 | opcode_number << 18 | offset, address | data << 8 | second << 16 | dst << 24],
            Family::Mubuf => [0xe000_0000 | opcode_number << 18 | offset, buffer],
            Family::Mtbuf => [0xe800_0000 | (opcode_number & 7) << 16 | offset, buffer | opcode_number >> 3 << 21],
            Family::Flat => flat(0),
            Family::Scratch => flat(1),
            _ => flat(2),
        };
        self.words(opcode, &[first | flags, rest], &[]);
    }
}

fn immediate_word(opcode: Opcode, register: Operand) -> u32 {
    let row = opcode.row();
    match row.encoding().family {
        Family::Sopp => 0xbf80_0000 | u32::from(row.encoding().number) << 16,
        _ => 0xb000_0000 | u32::from(row.encoding().number) << 23 | number(register) << 16,
    }
}
