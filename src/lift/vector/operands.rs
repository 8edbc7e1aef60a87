//! Fetches a vector instruction's sources and stores its result, with DPP, SDWA, `op_sel`, `abs` and `neg`.
//!
//! A 16-bit value is in the low half of a b32 whose high half may hold anything. Packed sources stay whole.

use super::{active_mask, lanes};
use crate::ir::expand::FloatLayout;
use crate::ir::{Sym, Word};
use crate::isa::{Category, Fields, Form, Instruction, Opcode, OperandType, Select, Unused};
use crate::lift::Lifter;

pub struct VectorOperands<'b> {
    /// Right only in the `active` lanes. A lane mask is a bool.
    pub sources: [Sym<'b>; 3],
    /// The lanes that are written.
    pub active: Sym<'b>,
    /// What M0 adds to the destination's number.
    dst_offset: Option<Sym<'b>>,
}

impl<'b> VectorOperands<'b> {
    #[inline]
    pub fn fetch(lifter: &mut Lifter<'b>, instruction: &Instruction) -> Self {
        let row = instruction.row();
        let modifiers = instruction.modifiers;
        let mut active = lifter.exec();
        let mut sources = [active; 3];
        let [source_offset, dst_offset] = lifter.register_offsets(instruction.opcode);
        for (index, source) in sources.iter_mut().enumerate() {
            *source = match row.src[index] {
                OperandType::None => break,
                OperandType::Mask => active_mask(lifter, instruction.src[index]),
                _ if row.form == Form::Mixed && modifiers.op_sel_hi >> index & 1 != 0 => {
                    lifter.read(instruction.src[index], OperandType::F16)
                }
                ty => match source_offset {
                    Some(offset) => lifter.read_indexed(instruction.src[index], offset),
                    None => lifter.read(instruction.src[index], ty),
                },
            };
        }
        match instruction.fields {
            Fields::Dpp(_) | Fields::Dpp8(_) => {
                let whole = if source_offset.is_some() { sources[0] } else { lifter.whole(instruction.src[0]) };
                (sources[0], active) = lanes::data_parallel(lifter, instruction.fields, whole, sources[0]);
            }
            Fields::Sdwa(sdwa) => {
                for (index, source) in sources.iter_mut().enumerate().take(2) {
                    let (offset, width) = sdwa.src[index].bits();
                    *source = match sdwa.src[index] {
                        Select::Dword => *source,
                        _ if sdwa.sign_extend[index] => source.signed_field(offset, width),
                        _ => source.field(offset, width),
                    };
                }
            }
            _ => {}
        }
        if modifiers.abs | modifiers.neg | modifiers.op_sel != 0 && row.category != Category::Packed {
            for (index, source) in sources.iter_mut().enumerate() {
                *source = modify(instruction, index, *source);
            }
        }
        Self { sources, active, dst_offset }
    }

    #[inline]
    pub fn store(&self, lifter: &mut Lifter<'b>, instruction: &Instruction, result: Sym<'b>) {
        let part = Part::written_by(instruction);
        let partly_active = matches!(instruction.fields, Fields::Dpp(_)) && self.active.value != lifter.exec().value;
        if part.is_none() && !partly_active && self.dst_offset.is_none() {
            return lifter.write(instruction.dst, result);
        }
        let result = if instruction.row().dst.is_16_bit() { result.and(0xffff) } else { result };
        let merge = |old: Sym<'b>| {
            let new = part.map_or(result, |part| part.insert(result, old));
            if partly_active { self.active.select(new, old) } else { new }
        };
        match self.dst_offset {
            Some(offset) => lifter.update_indexed(instruction.dst, offset, merge),
            None => {
                let old = lifter.read(instruction.dst, OperandType::B32);
                lifter.write(instruction.dst, merge(old));
            }
        }
    }
}

fn modify<'b>(instruction: &Instruction, index: usize, mut source: Sym<'b>) -> Sym<'b> {
    use Opcode::*;
    let row = instruction.row();
    let modifiers = instruction.modifiers;
    let is_set = |mask: u8| mask >> index & 1 != 0;
    let ty = match instruction.opcode {
        v_mov_b32 | v_cndmask_b32 | v_movrels_b32 | v_movreld_b32 | v_movrelsd_b32 | v_movrelsd_2_b32 => {
            OperandType::F32
        }
        v_alignbit_b32 | v_alignbyte_b32 => OperandType::F32,
        _ => row.src[index],
    };
    if is_set(modifiers.op_sel) && ty.is_16_bit() && instruction.selects_halves {
        source = source.shr(16);
    }
    if matches!(ty, OperandType::F16 | OperandType::F32 | OperandType::F64) {
        source = signed(ty, source, is_set(modifiers.abs), is_set(modifiers.neg));
    }
    source
}

/// Applies `abs` and then `neg` to the bits of a float.
pub fn signed(ty: OperandType, mut bits: Sym<'_>, abs: bool, neg: bool) -> Sym<'_> {
    if abs {
        bits = if ty == OperandType::F16 { FloatLayout::F16.magnitude(bits) } else { bits.fabs() };
    }
    if neg {
        bits = if ty == OperandType::F16 { bits.xor(FloatLayout::F16.sign() as u32) } else { bits.fneg() };
    }
    bits
}

/// The part of a register that takes a result, and what happens to the rest.
#[derive(Clone, Copy)]
struct Part {
    select: Select,
    unused: Unused,
}

impl Part {
    #[inline]
    fn written_by(instruction: &Instruction) -> Option<Self> {
        let row = instruction.row();
        let opcode = instruction.opcode;
        if let Fields::Sdwa(sdwa) = instruction.fields {
            return Some(Self { select: sdwa.dst, unused: sdwa.unused });
        }
        if !row.dst.is_16_bit() || opcode == Opcode::v_sat_pk_u8_i16 {
            return None;
        }
        let high =
            opcode == Opcode::v_fma_mixhi_f16 || instruction.selects_halves && instruction.modifiers.writes_high_half();
        Some(Self { select: if high { Select::Word1 } else { Select::Word0 }, unused: Unused::Preserve })
    }

    fn insert<'b>(self, result: Sym<'b>, old: Sym<'b>) -> Sym<'b> {
        if self.select == Select::Dword {
            return result;
        }
        let (offset, width) = self.select.bits();
        let place = |bits: Sym<'b>| if offset == 0 { bits } else { bits.shl(offset) };
        match self.unused {
            Unused::SignExtend => place(result.signed_field(0, width)),
            Unused::Pad => place(result.field(0, width)),
            Unused::Preserve => old.and(!(((1 << width) - 1) << offset)).or(place(result.field(0, width))),
        }
    }
}
