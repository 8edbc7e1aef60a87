//! What is GFX10's alone: the formats of its instructions, and which number stands for which opcode.

use super::table::{Form, Opcode, OpcodeRow, ROWS};
use crate::guest::target::Target;

/// The longest instruction: an image access with three dwords of addresses.
pub const MAX_DWORDS: usize = 5;

// Whole instructions, by which a file's reader knows code and its padding before anything is decoded.
#[cfg(any(test, feature = "files"))]
pub const S_NOP: u32 = 0xbf80_0000;
#[cfg(any(test, feature = "files"))]
pub const S_ENDPGM: u32 = 0xbf81_0000;
#[cfg(any(test, feature = "files"))]
pub const S_CODE_END: u32 = 0xbf9f_0000;
/// As an instruction, any smaller word is `v_illegal`.
#[cfg(any(test, feature = "files"))]
pub const LEAST_INSTRUCTION: u32 = 1 << 25;

/// How GFX10 encodes one opcode.
#[derive(Debug)]
pub struct Encoding {
    /// The shortest format that has it.
    pub family: Family,
    pub number: u16,
    /// The only target with this opcode, unless both have it.
    pub only: Option<Target>,
}

/// The formats of instructions, under the manual's names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Sop2,
    Sopk,
    Sop1,
    Sopc,
    Sopp,
    Smem,
    Vop2,
    Vop1,
    Vopc,
    Vintrp,
    Vop3,
    Vop3p,
    Ds,
    Mubuf,
    Mtbuf,
    Mimg,
    Flat,
    Scratch,
    Global,
    Exp,
}

impl Opcode {
    #[cfg(test)]
    pub fn exists_on(self, target: Target) -> bool {
        self.row().gfx10.only.is_none_or(|only| only == target)
    }

    /// The opcode with this number, which must fit the family's opcode field. `Vop3` also finds the opcodes of the
    /// short vector families, under their VOP3 numbers.
    #[inline]
    pub(super) fn find(target: Target, family: Family, number: u32) -> Option<Self> {
        BY_NUMBER[target as usize][family.first_slot() + number as usize]
    }
}

impl OpcodeRow {
    /// The opcode's number in the VOP3 encoding, if it has that encoding.
    pub const fn vop3_number(&self) -> Option<u16> {
        match (self.gfx10.family, self.form) {
            (Family::Vop3, _) => Some(self.gfx10.number),
            (_, Form::MiddleLiteral | Form::LastLiteral | Form::Swap) => None,
            (Family::Vopc, _) => Some(self.gfx10.number),
            (Family::Vop2, _) => Some(0x100 + self.gfx10.number),
            (Family::Vop1, _) => Some(0x180 + self.gfx10.number),
            (Family::Vintrp, _) => Some(0x200 + self.gfx10.number),
            _ => None,
        }
    }
}

const SLOTS: usize = 256 * (Family::Exp as usize + 1) + 1024;

impl Family {
    /// Each family has 256 slots, but for VOP3, whose 1,024 come last.
    const fn first_slot(self) -> usize {
        match self {
            Self::Vop3 => SLOTS - 1024,
            _ => 256 * self as usize,
        }
    }
}

static BY_NUMBER: [[Option<Opcode>; SLOTS]; 2] = [index(Target::Gfx1013), index(Target::Gfx1030)];

const fn index(target: Target) -> [Option<Opcode>; SLOTS] {
    let mut slots = [None; SLOTS];
    let mut next = 0;
    while next < ROWS.len() {
        let row = &ROWS[next];
        if !matches!(row.gfx10.only, Some(only) if only as u8 != target as u8) {
            let slot = row.gfx10.family.first_slot() + row.gfx10.number as usize;
            assert!(slots[slot].is_none(), "two opcodes share a number");
            slots[slot] = Some(Opcode::ALL[next]);
            if let Some(number) = row.vop3_number() {
                let long = Family::Vop3.first_slot() + number as usize;
                assert!(long == slot || slots[long].is_none(), "two opcodes share a VOP3 number");
                slots[long] = Some(Opcode::ALL[next]);
            }
        }
        next += 1;
    }
    slots
}
