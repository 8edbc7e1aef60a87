//! The entry state of legacy and NGG passthrough vertex shaders.
//!
//! An NGG wave is launched as the only wave of its group, with one point primitive for each vertex. Passthrough code
//! hands its primitive back unchanged, so nothing that it outputs depends on that choice.

use hashbrown::HashSet;

use super::{setup_program, user_sgprs};
use crate::error::{Error, Result};
use crate::guest::registers::Register;
use crate::guest::registers::fields::{
    primitiveid_en, rsrc1_gs, rsrc1_vs, rsrc2_gs, rsrc2_vs, shader_stages_en, strmout_config, user_vgpr_en,
};
use crate::guest::source::Source;
use crate::ir::attr::{Access, Space};
use crate::ir::stage::StageInput;
use crate::ir::{Function, Op, Value, Word};
use crate::isa::{Category, Instruction, Operand, Special};
use crate::lift::entry::ProgramRegisters;
use crate::lift::ssa::RegisterSlot;
use crate::lift::{Lifter, Setup, unsupported};

const LEGACY: ProgramRegisters = ProgramRegisters {
    rsrc1: Register::SpiShaderPgmRsrc1Vs,
    rsrc2: Register::SpiShaderPgmRsrc2Vs,
    fp16_overflow: rsrc1_vs::FP16_OVFL,
    exceptions: &[rsrc2_vs::EXCP_EN],
};

const NGG: ProgramRegisters = ProgramRegisters {
    rsrc1: Register::SpiShaderPgmRsrc1Gs,
    rsrc2: Register::SpiShaderPgmRsrc2Gs,
    fp16_overflow: rsrc1_gs::FP16_OVFL,
    exceptions: &[rsrc2_gs::EXCP_EN],
};

/// The first two unknowns of an NGG shader: its primitive, and how its count of primitives differs from that of
/// vertices.
const PRIMITIVE: u32 = 0;
pub const PRIMITIVE_COUNT: u32 = 1;

pub fn setup(source: &Source) -> Result<Setup> {
    let stages = source.registers.get(Register::VgtShaderStagesEn);
    if !matches!(shader_stages_en::ES_EN.of(stages), 0 | 2) {
        return Err(shader_stages_en::ES_EN.refusal(Register::VgtShaderStagesEn));
    }
    if source.is_ngg() && !shader_stages_en::PRIMGEN_PASSTHRU_EN.is_set(stages) {
        return Err(shader_stages_en::PRIMGEN_PASSTHRU_EN.refusal(Register::VgtShaderStagesEn));
    }
    setup_program(source, if source.is_ngg() { &NGG } else { &LEGACY })
}

pub fn enter(lifter: &mut Lifter) {
    lifter.set_exec(lifter.b.stage_input(StageInput::Live));
    if lifter.source.is_ngg() {
        load_primitive(lifter);
        load_ngg_sgprs(lifter);
        load_primitive_data(lifter);
        let last = rsrc2_gs::ES_VGPR_COMP_CNT.of(lifter.source.registers.get(NGG.rsrc2));
        load_vertex(lifter, 5, last);
    } else {
        load_legacy_sgprs(lifter);
        let last = rsrc1_vs::VGPR_COMP_CNT.of(lifter.source.registers.get(LEGACY.rsrc1));
        load_vertex(lifter, 0, last);
        if last >= 2 {
            load_primitive_id(lifter);
        }
    }
}

/// Fills the vertex's VGPRs, from `first` to `first + last`.
fn load_vertex(lifter: &mut Lifter, first: u8, last: u32) {
    let b = lifter.b;
    let registers = lifter.source.registers;
    lifter.set(RegisterSlot::vgpr(first), b.stage_input(StageInput::VertexIndex));
    if last == 3 {
        lifter.set(RegisterSlot::vgpr(first + 3), b.stage_input(StageInput::InstanceIndex));
    }
    let user_vgprs = [
        (user_vgpr_en::EN_USER_VGPR1, Register::GeUserVgpr1),
        (user_vgpr_en::EN_USER_VGPR2, Register::GeUserVgpr2),
        (user_vgpr_en::EN_USER_VGPR3, Register::GeUserVgpr3),
    ];
    for (number, (enable, data)) in (first + 1..).zip(user_vgprs).take(last as usize) {
        if enable.is_set(registers.get(Register::GeUserVgprEn)) {
            lifter.set(RegisterSlot::vgpr(number), b.b32(registers.get(data)));
        }
    }
}

/// A legacy shader's v2 may be the primitive id, unless a register shows that it is not.
fn load_primitive_id(lifter: &mut Lifter) {
    let registers = lifter.source.registers;
    let may_be_id = match registers.given(Register::VgtPrimitiveidEn) {
        Some(value) => primitiveid_en::PRIMITIVEID_EN.is_set(value),
        None => !user_vgpr_en::EN_USER_VGPR2.is_set(registers.get(Register::GeUserVgprEn)),
    };
    if may_be_id {
        let id = lifter.unknown_in_lanes(primitiveid_en::PRIMITIVEID_EN.refusal(Register::VgtPrimitiveidEn));
        lifter.set(RegisterSlot::vgpr(2), id);
    }
}

fn load_legacy_sgprs(lifter: &mut Lifter) {
    use rsrc2_vs::{DISPATCH_DRAW_EN, OC_LDS_EN, PC_BASE_EN, SO_BASE_EN, SO_EN};
    let registers = lifter.source.registers;
    let rsrc2 = registers.get(LEGACY.rsrc2);
    let mut next = user_sgprs(rsrc2);
    lifter.load_user_data(0, next);

    // With every stream off there is room for no vertex, and SGPRs of zero say just that.
    let config = registers.given(Register::VgtStrmoutConfig);
    let streams_are_off = config.is_some_and(|config| !strmout_config::STREAMOUT_EN.is_set(config));
    // Each row is a field, how many SGPRs it loads, and whether 0 is right for them. The first SGPR is shared by
    // stream output and tessellation. The scratch offset that may follow them all is 0.
    let loads = [
        if OC_LDS_EN.is_set(rsrc2) { (OC_LDS_EN, 1, false) } else { (SO_EN, SO_EN.of(rsrc2), streams_are_off) },
        (SO_EN, SO_EN.of(rsrc2), streams_are_off),
        (SO_BASE_EN, SO_BASE_EN.of(rsrc2).count_ones(), streams_are_off),
        (OC_LDS_EN, OC_LDS_EN.of(rsrc2), false),
        (DISPATCH_DRAW_EN, DISPATCH_DRAW_EN.of(rsrc2), false),
        (PC_BASE_EN, PC_BASE_EN.of(rsrc2), false),
    ];
    for (field, count, is_zero) in loads {
        let end = next + count as u8;
        if !is_zero {
            lifter.load_unknown_sgprs(next..end, field.refusal(LEGACY.rsrc2));
        }
        next = end;
    }
}

/// The host assembles primitives only after the shader has run, so nothing about them is known.
fn load_primitive(lifter: &mut Lifter) {
    let reason = "PRIMGEN_PASSTHRU_EN: the shader reads its primitive in v0, which it may only export";
    let primitive = lifter.unknown_in_lanes(Error::Register { register: Register::VgtShaderStagesEn.name(), reason });
    lifter.set(RegisterSlot::vgpr(0), primitive);
}

fn load_primitive_data(lifter: &mut Lifter) {
    for number in 1..=rsrc1_gs::GS_VGPR_COMP_CNT.of(lifter.source.registers.get(NGG.rsrc1)) {
        let value = lifter.unknown_in_lanes(rsrc1_gs::GS_VGPR_COMP_CNT.refusal(NGG.rsrc1));
        lifter.set(RegisterSlot::vgpr(number as u8), value);
    }
}

/// The scratch offset in s5 is 0.
fn load_ngg_sgprs(lifter: &mut Lifter) {
    let registers = lifter.source.registers;
    let rsrc2 = registers.get(NGG.rsrc2);
    let reason = "PRIMGEN_PASSTHRU_EN: the shader uses its count of primitives for more than exporting them";
    let difference = lifter.unknown(Error::Register { register: Register::VgtShaderStagesEn.name(), reason });
    let reason = "the shader reads this address from s[0:1], and it is not provided";
    lifter.load_unknown_sgprs(0..2, Error::Register { register: "SPI_SHADER_USER_DATA_ADDR_LO_GS", reason });

    let live = lifter.exec();
    let low = live.ballot(0).pop_count();
    let count = if lifter.is_wave64() { low.add(live.ballot(1).pop_count()) } else { low };
    // s2 and s3 each hold the count of vertices and the count of primitives. The second is the first with an unknown
    // `xor`ed in, so that a shader which depends on it is found out.
    let mut group_info = count.mul(1 << 12 | 1 << 22).xor(difference.field(0, 9).shl(22));
    if shader_stages_en::NGG_WAVE_ID_EN.is_set(registers.get(Register::VgtShaderStagesEn)) {
        let ordered_id = lifter.unknown(shader_stages_en::NGG_WAVE_ID_EN.refusal(Register::VgtShaderStagesEn));
        group_info = group_info.or(ordered_id.and(0xfff));
    }
    lifter.set_sgpr(2, group_info);
    lifter.set_sgpr(3, count.mul(1 | 1 << 8).or(1 << 28).xor(difference.field(0, 8).shl(8)));

    if rsrc2_gs::OC_LDS_EN.is_set(rsrc2) {
        lifter.load_unknown_sgprs(4..5, rsrc2_gs::OC_LDS_EN.refusal(NGG.rsrc2));
    }
    let reason = "the shader reads the address of its second half from s[6:7], and a split shader is not translated";
    lifter.load_unknown_sgprs(6..8, Error::Register { register: "SPI_SHADER_PGM_LO_GS", reason });
    lifter.load_user_data(8, user_sgprs(rsrc2));
}

/// Checks that an NGG shader's threads keep to themselves, and takes the export of its primitive out of the function.
/// Until now `write_slot` has stood for that.
pub fn check_passthrough(function: &mut Function, source: &Source, instructions: &[Instruction]) -> Result<()> {
    // The function has no LDS, so it does not show the ways to LDS that go around DS instructions.
    let reaches_lds = |operand: &Operand| matches!(operand, Operand::Special(Special::SharedBase | Special::LdsDirect));
    if rsrc2_gs::LDS_SIZE.is_set(source.registers.get(NGG.rsrc2))
        && instructions.iter().any(|instruction| instruction.src.iter().any(reaches_lds))
    {
        return Err(rsrc2_gs::LDS_SIZE.refusal(NGG.rsrc2));
    }
    let at = |value| instructions.iter().find(|instruction| instruction.pc == function.pc(value));
    let mut exports = Vec::new();
    let has_ds = instructions.iter().any(|instruction| instruction.row().category == Category::DataShare);
    for value in function.values() {
        match function.op(value) {
            Op::WriteSlot => exports.push(value),
            Op::Load | Op::Store | Op::Atomic
                if has_ds && Access::from_attr(function.attr(value)).space == Space::Lds =>
            {
                if let Some(instruction) = at(value) {
                    return Err(unsupported(
                        instruction,
                        "NGG threads that share data, as in culling, are not translated",
                    ));
                }
            }
            _ => {}
        }
    }
    let mut seen = HashSet::new();
    for &export in &exports {
        if !is_primitive(function, function.arg(export, 1), &mut seen)
            && let Some(instruction) = at(export)
        {
            return Err(unsupported(instruction, "NGG culling is not translated: the shader changes its primitive"));
        }
    }
    function.retain(|function, value| function.op(value) != Op::WriteSlot);
    Ok(())
}

/// Whether a value is a copy of the primitive. Lanes and paths that a copy skips do not export it.
fn is_primitive(function: &Function, value: Value, seen: &mut HashSet<Value>) -> bool {
    let mut work = vec![value];
    while let Some(value) = work.pop() {
        match function.op(value) {
            _ if !seen.insert(value) => {}
            Op::ReadSlot if function.attr(value) == PRIMITIVE => {}
            Op::Select => work.push(function.arg(value, 1)),
            Op::Phi => work.extend(function.args(value).iter().filter(|&&arg| arg != Function::ZERO)),
            _ => return false,
        }
    }
    true
}
