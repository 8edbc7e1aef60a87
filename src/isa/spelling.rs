//! Whether LLVM's assembler turns an instruction's text back into the same bytes.
//!
//! It does not if the bytes have a bit that the text does not show, or if LLVM refuses a combination of operands that
//! the hardware takes. To say no is always safe, so the rules are simpler and stricter than LLVM's own.

use super::gfx10::{Family, MAX_DWORDS};
use super::{AtomicOp, Fields, Form, ImageFields, ImageOpKind, InlineFloat, Instruction, Meaning, Modifiers, Opcode};
use super::{Operand, OperandType, OutputScale, Special, decode, sgpr};
use crate::guest::target::Target;

/// `bytes` are the instruction's own.
pub fn assembles_back(instruction: &Instruction, bytes: &[u8]) -> bool {
    is_accepted(instruction) && shows_every_bit(instruction, bytes)
}

/// LLVM clears the bits that the text does not show, but for a few that it sets.
fn shows_every_bit(instruction: &Instruction, bytes: &[u8]) -> bool {
    let mut buffer = [0; 4 * MAX_DWORDS];
    buffer[..bytes.len()].copy_from_slice(bytes);
    let is_set = |bit: usize| buffer[bit / 8] >> (bit % 8) & 1 != 0;
    let filled = filled_bits(instruction);
    let is_filled = |bit: usize| bit < 64 && filled >> bit & 1 != 0;
    let text = instruction.to_string();
    let is_shown = |bit: usize| {
        let mut without = buffer;
        without[bit / 8] ^= 1 << (bit % 8);
        !decode(&without, 0, instruction.target, instruction.wave).is_ok_and(|other| other.to_string() == text)
    };
    (0..8 * bytes.len()).all(|bit| if is_filled(bit) { is_set(bit) } else { !is_set(bit) || is_shown(bit) })
}

/// The bits of the first two dwords that LLVM sets in fields that the instruction does not use.
fn filled_bits(instruction: &Instruction) -> u64 {
    let row = instruction.row();
    match row.gfx10.family {
        // The destination is given as EXEC.
        Family::Vopc if instruction.vop3 && matches!(row.meaning, Meaning::Compare { writes_exec: true, .. }) => {
            sgpr::EXEC_LO.into()
        }
        // `op_sel_hi` of a missing third source.
        Family::Vop3p if row.sources() < 3 => 1 << 14,
        Family::Flat => u64::from(sgpr::NULL) << 48,
        // `dmask`, `unorm` and `r128`.
        _ if row.meaning == Meaning::Ray => 0x9f00,
        _ => 0,
    }
}

fn is_accepted(instruction: &Instruction) -> bool {
    use Opcode::*;
    let row = instruction.row();
    let sources = || instruction.src.into_iter().zip(row.src);
    let has_plain_sources = sources().all(|(source, ty)| match source {
        Operand::Special(Special::LdsDirect) => instruction.opcode == v_mov_b32 && instruction.fields == Fields::None,
        // One literal may serve several sources, which then have to read it alike.
        Operand::Literal(value) if row.form != Form::Immediate => {
            stays_literal(value, ty) && sources().all(|(other, other_ty)| other != source || other_ty == ty)
        }
        Operand::Float(_) => !matches!(ty, OperandType::B16 | OperandType::I16),
        _ => fits_register_class(source, ty.dwords(instruction.wave)),
    });
    let is_atomic = matches!(row.meaning, Meaning::Atomic(_));
    let has_plain_fields = match instruction.fields {
        Fields::Smem(smem) => {
            let is_offset_allowed = smem.offset >= 0 || row.src[0] != OperandType::B128;
            is_offset_allowed && ![instruction.dst, instruction.src[1]].into_iter().any(is_m0_or_exec)
        }
        Fields::Ds(ds) => match instruction.opcode {
            ds_permute_b32 | ds_bpermute_b32 if ds.gds => false,
            // Several patterns have one spelling. Only those of a quad and of XOR alone are told apart.
            ds_swizzle_b32 => matches!(ds.offset, 0 | 0x8000..0x8100) || ds.offset & 0x83ff == 0x1f,
            _ => ds.gds || !(row.name.starts_with("ds_gws") || instruction.opcode == ds_ordered_count),
        },
        Fields::Buffer(buffer) => {
            let has_odd_flags = buffer.lds && (buffer.tfe || !loads_to_lds(row.name)) || is_atomic && buffer.cache.dlc;
            let has_odd_status = buffer.tfe && (buffer.format.is_some() || row.name.contains("d16"));
            let has_odd_offset = buffer.soffset == Operand::Special(Special::LdsDirect);
            fits_register_class(Operand::Sgpr(buffer.resource), 4)
                && !(has_odd_flags || has_odd_status || has_odd_offset)
        }
        Fields::Flat(flat) => {
            let has_address =
                flat.address_dwords > 0 || flat.saddr != Operand::None || instruction.target == Target::Gfx1030;
            has_address && !is_m0_or_exec(flat.saddr) && (!flat.lds || loads_to_lds(row.name))
        }
        Fields::Image(image) => is_image_accepted(instruction, &image),
        Fields::Export(export) => !export.compressed || matches!(export.enable, 0 | 3 | 12 | 15),
        _ => match row.gfx10.family {
            Family::Vop1 | Family::Vop2 | Family::Vopc | Family::Vop3 | Family::Vop3p | Family::Vintrp => {
                are_vector_sources_accepted(instruction) && are_modifiers_accepted(instruction)
            }
            _ if matches!(instruction.opcode, s_movrels_b32 | s_movrels_b64 | s_movrelsd_2_b32)
                || matches!(instruction.opcode, s_setpc_b64 | s_rfe_b64) =>
            {
                matches!(instruction.src[0], Operand::Sgpr(_))
            }
            _ => true,
        },
    };
    has_plain_sources && has_plain_fields && fits_register_class(instruction.dst, instruction.dst_dwords)
}

fn is_m0_or_exec(operand: Operand) -> bool {
    matches!(operand, Operand::Sgpr(sgpr::M0 | sgpr::EXEC_LO | sgpr::EXEC_HI))
}

fn loads_to_lds(name: &str) -> bool {
    !name.starts_with("flat") && ["byte", "short", "dword", "format_x"].iter().any(|end| name.ends_with(end))
}

/// The hardware lets a range of SGPRs end in VCC, and LLVM does not.
fn fits_register_class(operand: Operand, dwords: u8) -> bool {
    match operand {
        Operand::Sgpr(first @ ..sgpr::VCC_LO) => first + dwords <= sgpr::VCC_LO,
        Operand::Sgpr(sgpr::VCC_LO | sgpr::NULL..) => dwords <= 2,
        _ => true,
    }
}

/// Whether an inline constant has these bits, as a value of any width.
fn looks_inline(value: u32) -> bool {
    let is_float = |float: &InlineFloat| {
        [float.f16_bits().into(), float.f32_bits(), (float.f64_bits() >> 32) as u32].contains(&value)
    };
    matches!(value as i32, -16..=64 | 0xfff0..=0xffff) || InlineFloat::ALL.iter().any(is_float)
}

/// Only for a 32-bit operand does `lit(..)` reliably keep LLVM from choosing an inline constant.
fn stays_literal(value: u32, ty: OperandType) -> bool {
    match ty {
        OperandType::B32 | OperandType::I32 | OperandType::F32 => true,
        _ => !looks_inline(value) && (!ty.is_16_bit() || value <= 0xffff),
    }
}

fn are_vector_sources_accepted(instruction: &Instruction) -> bool {
    use Opcode::*;
    let Instruction { opcode, src, fields, .. } = *instruction;
    let row = instruction.row();
    let is_vgpr = |source: &Operand| matches!(source, Operand::Vgpr(_));
    let has_allowed_kinds = match (opcode, fields) {
        (_, Fields::Interpolation(input)) => {
            let is_plain = src.iter().all(|source| is_vgpr(source) || *source == Operand::None);
            input.attribute <= 32 && (is_plain || row.form == Form::Immediate)
        }
        _ if row.form == Form::ScalarDst && is_m0_or_exec(instruction.dst) => false,
        (v_movrels_b32 | v_movrelsd_b32 | v_movrelsd_2_b32 | v_readfirstlane_b32, _) => is_vgpr(&src[0]),
        (v_permlane16_b32 | v_permlanex16_b32, _) => is_vgpr(&src[0]),
        (v_readlane_b32, _) => is_vgpr(&src[0]) && !matches!(src[1], Operand::Literal(_)),
        (v_writelane_b32, _) => !matches!(src[1], Operand::Literal(_)),
        (v_mqsad_u32_u8 | v_mqsad_pk_u16_u8 | v_qsad_pk_u16_u8, _) => src.iter().all(is_vgpr),
        _ => row.src[2] != OperandType::Mask || matches!(src[2], Operand::Sgpr(_)) && !is_m0_or_exec(src[2]),
    };

    // Scalar values reach the vector unit over a bus with room for two, or in a 64-bit shift for one.
    let is_scalar = |source: &Operand| matches!(source, Operand::Sgpr(_) | Operand::Literal(_) | Operand::Special(_));
    let read = |index: usize| (src[index], row.src[index].dwords(instruction.wave));
    let is_new = |index: usize| is_scalar(&src[index]) && (0..index).all(|before| read(before) != read(index));
    let has_implicit = matches!(opcode, v_div_fmas_f32 | v_div_fmas_f64 | v_movreld_b32);
    let room = if matches!(opcode, v_lshlrev_b64 | v_lshrrev_b64 | v_ashrrev_i64) { 1 } else { 2 };
    has_allowed_kinds && (0..3).filter(|&index| is_new(index)).count() + usize::from(has_implicit) <= room
}

fn are_modifiers_accepted(instruction: &Instruction) -> bool {
    use Opcode::*;
    let Instruction { opcode, src, fields, modifiers, vop3, .. } = *instruction;
    let row = instruction.row();
    let has_float_result = matches!(row.dst, OperandType::F16 | OperandType::F32 | OperandType::F64);
    let is_float = |index: usize| row.src[index].is_float() || opcode == v_cndmask_b32;
    let has_own_encoding = matches!(opcode, v_pk_fmac_f16 | v_dot2c_f32_f16 | v_dot4c_i32_i8);

    let has_encoding = match fields {
        Fields::Sdwa(sdwa) => {
            let extends_float = (0..2).any(|index| sdwa.sign_extend[index] && is_float(index));
            let has_odd_source = src.iter().any(|source| matches!(source, Operand::Float(_) | Operand::Special(_)));
            row.form == Form::Plain && row.sources() > 0 && !extends_float && !has_odd_source
        }
        Fields::Dpp(_) | Fields::Dpp8(_) => {
            let is_legacy = matches!(opcode, v_mac_legacy_f32 | v_fmac_legacy_f32);
            row.gfx10.family != Family::Vopc && row.sources() > 0 && !is_legacy && opcode != v_pk_fmac_f16
        }
        _ => !vop3 || !(has_own_encoding || opcode == v_readfirstlane_b32 || row.sources() == 0),
    };

    let takes_sign = |index: usize| match src[index] {
        Operand::Literal(value) => row.src[index] == OperandType::F32 && !looks_inline(value) && !row.writes_mask,
        Operand::Int(_) | Operand::Float(_) if matches!(opcode, v_div_scale_f32 | v_div_scale_f64) => false,
        _ => is_float(index),
    };
    let signed = modifiers.abs | modifiers.neg | modifiers.neg_hi;
    let are_signs_accepted = (0..3).all(|index| signed >> index & 1 == 0 || takes_sign(index));

    let are_others_accepted = match row.gfx10.family {
        Family::Vop3p if row.form == Form::Mixed => !src.iter().any(|source| matches!(source, Operand::Literal(_))),
        // Dot products of bytes and nibbles have no halves to select.
        Family::Vop3p => row.src[0] != OperandType::B32 || (modifiers.op_sel, modifiers.op_sel_hi) == (0, 7),
        _ if has_own_encoding => true,
        _ if matches!(opcode, v_permlane16_b32 | v_permlanex16_b32) => {
            modifiers == Modifiers { op_sel: modifiers.op_sel & 3, ..Modifiers::default() }
        }
        family => {
            let has_halves = family == Family::Vop3 && row.src[0].is_16_bit() && row.meaning != Meaning::Interpolate;
            let saturates = ["v_add_nc", "v_sub_nc", "v_subrev_nc", "v_add_co", "v_sub_co", "v_mad_u", "v_mad_i"];
            let clamps = has_float_result
                || opcode == v_cvt_pkrtz_f16_f32
                || matches!(fields, Fields::Sdwa(_))
                || saturates.iter().any(|start| row.name.starts_with(start));
            (modifiers.op_sel == 0 || has_halves)
                && (!modifiers.clamp || clamps)
                && (modifiers.omod == OutputScale::None || has_float_result && !has_halves && opcode != v_interp_p2_f16)
        }
    };
    has_encoding && are_signs_accepted && are_others_accepted
}

fn is_image_accepted(instruction: &Instruction, image: &ImageFields) -> bool {
    let addresses = image.address().len();
    // LLVM lists the addresses in as few dwords as hold them.
    let is_shortest =
        !image.nsa || addresses > 1 && usize::from(instruction.size) == 8 + 4 * (addresses - 1).div_ceil(4);
    let Meaning::Image(op) = instruction.meaning() else {
        return is_shortest && fits_register_class(Operand::Sgpr(image.resource), 4);
    };
    let has_allowed_mask = match op.kind {
        ImageOpKind::Gather | ImageOpKind::GatherRow => image.dmask.count_ones() == 1,
        ImageOpKind::FetchSamples => image.dim.is_multisampled(),
        ImageOpKind::Update(AtomicOp::CompareSwap | AtomicOp::FCompareSwap) => matches!(image.dmask, 3 | 15),
        ImageOpKind::Update(_) => matches!(image.dmask, 1 | 3),
        _ => true,
    };
    let is_update = matches!(op.kind, ImageOpKind::Update(_));
    let converts = !(op.packed || is_update || matches!(op.kind, ImageOpKind::Size | ImageOpKind::Lod));
    // LLVM has a form only for each length of address that a sensible instruction has.
    let has_known_length = addresses <= 12 && !((op.has_sampler() || op.mip) && image.dim.is_multisampled());
    let is_known_to_llvm = !(op.adjust || op.pair || op.quartet || op.packed && op.has_sampler());
    is_shortest
        && has_allowed_mask
        && has_known_length
        && is_known_to_llvm
        && (converts || !image.d16)
        && !(image.tfe && (image.d16 || is_update))
        && fits_register_class(Operand::Sgpr(image.resource), 8)
        && image.resource + 8 <= sgpr::M0
        && fits_register_class(Operand::Sgpr(image.sampler), 4)
}
