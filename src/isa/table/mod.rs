//! The opcode table: one row per opcode, which drives decoding, printing and the choice of semantics.
//!
//! A row reads `number mnemonic @OnlyTarget (results <- sources) [Form] meaning;`, where the target and the form are
//! optional. Two rows with one name, or with one number on one target, fail to compile.

mod compare;
mod data_share;
mod image;
mod memory;
mod scalar;
mod vector;

use super::meaning::{Access, Addressing, Atomic, AtomicOp, Condition, Control, D16, Data, ImageOp, Meaning, Test};
use super::operand::Type;
use crate::guest::target::Target;
use {
    compare::compare_rows, data_share::data_share_rows, image::image_rows, memory::memory_rows, scalar::scalar_rows,
    vector::vector_rows,
};

/// Everything known about one opcode.
#[derive(Debug)]
pub struct Row {
    pub name: &'static str,
    /// The shortest encoding.
    pub family: Family,
    pub number: u16,
    /// The only target with this opcode, unless both have it.
    pub only: Option<Target>,
    pub dst: Type,
    /// Whether it writes a lane mask (a compare's result, or a carry) to the instruction's `sdst`.
    pub writes_mask: bool,
    pub src: [Type; 3],
    pub form: Form,
    pub meaning: Meaning,
}

/// The encodings, under the manual's names.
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

/// Where an opcode's operands depart from its family's layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// The last source is the destination.
    Accumulate,
    /// The second source is the literal.
    MiddleLiteral,
    /// The last source is the literal.
    LastLiteral,
    /// The last source is a constant in the instruction word.
    Immediate,
    /// A vector instruction whose `dst` is an SGPR.
    ScalarDst,
    /// The source is a VGPR that is written too.
    Swap,
    /// `v_fma_mix`: `op_sel_hi` makes a source an f16, whose half `op_sel` picks.
    Mixed,
    /// A scalar access to scratch memory.
    Scratch,
}

impl Opcode {
    #[inline]
    pub fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    #[inline]
    pub fn meaning(self) -> Meaning {
        self.row().meaning
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    #[cfg(test)]
    pub fn exists_on(self, target: Target) -> bool {
        self.row().only.is_none_or(|only| only == target)
    }

    /// The opcode with this number, which must fit the family's opcode field. `Vop3` also finds the opcodes of the
    /// short vector families, under their VOP3 numbers.
    #[inline]
    pub(super) fn find(target: Target, family: Family, number: u32) -> Option<Self> {
        BY_NUMBER[target as usize][family.first_slot() + number as usize]
    }
}

impl Row {
    /// The number of sources.
    pub fn sources(&self) -> usize {
        self.src.iter().rposition(|&ty| ty != Type::None).map_or(0, |last| last + 1)
    }

    /// The opcode's number in the VOP3 encoding, if it has that encoding.
    pub const fn vop3_number(&self) -> Option<u16> {
        match (self.family, self.form) {
            (Family::Vop3, _) => Some(self.number),
            (_, Form::MiddleLiteral | Form::LastLiteral | Form::Swap) => None,
            (Family::Vopc, _) => Some(self.number),
            (Family::Vop2, _) => Some(0x100 + self.number),
            (Family::Vop1, _) => Some(0x180 + self.number),
            (Family::Vintrp, _) => Some(0x200 + self.number),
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
        if !matches!(row.only, Some(only) if only as u8 != target as u8) {
            let slot = row.family.first_slot() + row.number as usize;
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

const TRAP_HANDLER: &str = "it returns from a trap handler, and there is none";
const DEBUGGER: &str = "it hands the wave to the hardware's debugger";
const THREAD_TRACE: &str = "it feeds the hardware's thread trace";
const WAVE_SYNC: &str = "it orders waves through GDS, which needs the hardware's wave scheduler";
const RAY_TRACING: &str = "ray intersection is not supported";

const fn branch(condition: Condition, when: bool) -> Meaning {
    Meaning::Control(Control::Branch { condition, when })
}

const fn cmp(test: Test) -> Meaning {
    Meaning::Compare { test, writes_exec: false }
}

const fn cmpx(test: Test) -> Meaning {
    Meaning::Compare { test, writes_exec: true }
}

const fn access(data: Data) -> Access {
    Access { data, d16: D16::No, addressing: Addressing::Single }
}

const fn bytes(count: u8) -> Access {
    access(Data::Bytes { count, signed: false })
}

const fn signed(count: u8) -> Access {
    access(Data::Bytes { count, signed: true })
}

const fn format(components: u8) -> Access {
    access(Data::Format { components })
}

const fn atomic32(op: AtomicOp) -> Atomic {
    Atomic { op, wide: false, addressing: Addressing::Single }
}

const fn atomic64(op: AtomicOp) -> Atomic {
    Atomic { wide: true, ..atomic32(op) }
}

macro_rules! image {
    ($kind:expr $(, $flag:ident)*) => {
        Meaning::Image(ImageOp { $($flag: true,)* ..ImageOp::plain($kind) })
    };
}

/// The item at `index`, or `default` past the end.
const fn nth<T: Copy>(items: &[T], index: usize, default: T) -> T {
    if index < items.len() { items[index] } else { default }
}

/// Splits a row's results into its `dst` and its `writes_mask`.
const fn results(types: &[Type]) -> (Type, bool) {
    match *types {
        [] => (Type::None, false),
        [Type::Mask] => (Type::None, true),
        [dst] => (dst, false),
        [dst, Type::Mask] => (dst, true),
        _ => panic!("an opcode has at most one value and one mask as results"),
    }
}

macro_rules! define_opcodes {
    ($($family:ident {
        $($number:literal $name:ident $(@$only:ident)? ($($dst:ident)* <- $($src:ident)*) $([$form:ident])?
            $meaning:ident $(!$flags:tt)? $(($($argument:expr),*))?;)*
    })*) => {
        /// An operation, spelled as its mnemonic.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[allow(non_camel_case_types)]
        pub enum Opcode { $($($name,)*)* }

        impl Opcode {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];
        }

        static ROWS: [Row; Opcode::ALL.len()] = {
            use super::meaning::ImageKind::*;
            use {Addressing::*, AtomicOp::*, Condition::*, Meaning::*, Test::*};
            use super::meaning::Control::*;
            [$($(Row {
                name: stringify!($name),
                family: Family::$family,
                number: $number,
                only: nth(&[$(Some(Target::$only))?], 0, None),
                dst: results(&[$(Type::$dst),*]).0,
                writes_mask: results(&[$(Type::$dst),*]).1,
                src: sources(&[$(Type::$src),*]),
                form: nth(&[$(Form::$form)?], 0, Form::Plain),
                meaning: $meaning $(!$flags)? $(($($argument),*))?,
            },)*)*]
        };
    };
}

const fn sources(types: &[Type]) -> [Type; 3] {
    [nth(types, 0, Type::None), nth(types, 1, Type::None), nth(types, 2, Type::None)]
}

// Each macro appends its rows and calls the next.
scalar_rows!(vector_rows compare_rows memory_rows data_share_rows image_rows define_opcodes);
