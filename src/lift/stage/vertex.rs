//! The entry state of legacy and NGG passthrough vertex shaders.
//!
//! An NGG wave is launched as the only wave of its group, with one point primitive for each vertex. Passthrough code
//! hands its primitive back unchanged, so nothing that it outputs depends on that choice.

use hashbrown::HashSet;

use super::user_sgprs;
use crate::error::{Error, Result};
use crate::ir::attr::{Access, Space};
use crate::ir::stage::StageInput;
use crate::ir::{Function, Op, Type, Value, Word};
use crate::isa::{Family, Instruction};
use crate::lift::entry::field;
use crate::lift::ssa::Slot;
use crate::lift::{Lifter, Setup, unsupported};
use crate::registers::Register;
use crate::source::Source;
use crate::target::Stage;

pub fn is_ngg(source: &Source) -> bool {
    source.stage == Stage::Vertex && field(source.registers.get(Register::VgtShaderStagesEn), 13, 1) != 0
}

fn resources(source: &Source) -> [u32; 2] {
    let legacy = [Register::SpiShaderPgmRsrc1Vs, Register::SpiShaderPgmRsrc2Vs];
    let ngg = [Register::SpiShaderPgmRsrc1Gs, Register::SpiShaderPgmRsrc2Gs];
    if is_ngg(source) { ngg } else { legacy }.map(|register| source.registers.get(register))
}

pub fn setup(source: &Source) -> Result<Setup> {
    let stages = source.registers.get(Register::VgtShaderStagesEn);
    let (es, vs) = (field(stages, 3, 2), field(stages, 6, 2));
    let refusals = [
        (field(stages, 0, 3) != 0 || es == 1 || vs == 1, "tessellation is not translated"),
        (field(stages, 19, 2) != 0, "mesh shaders (GS_FAST_LAUNCH) are not translated"),
        (field(stages, 5, 1) != 0 || vs == 2, "geometry shaders are not translated"),
        (
            is_ngg(source) && field(stages, 25, 1) == 0,
            "NGG culling is not translated: PRIMGEN_EN is set without PRIMGEN_PASSTHRU_EN",
        ),
    ];
    if let Some(&(_, reason)) = refusals.iter().find(|(applies, _)| *applies) {
        return Err(Error::Register { register: Register::VgtShaderStagesEn.name(), reason });
    }
    let [rsrc1, rsrc2] = resources(source);
    let mut setup = Setup::new(source, rsrc1, source.registers.get(Register::SpiTmpringSize), field(rsrc2, 28, 4))?;
    setup.mode |= field(rsrc1, 31, 1) << 23;
    Ok(setup)
}

pub fn enter(lifter: &mut Lifter) {
    let (b, [rsrc1, rsrc2]) = (lifter.b, resources(lifter.source));
    let live = b.stage_input(StageInput::Live);
    lifter.set_exec(live);
    let (vertex, instance, last_component) = if is_ngg(lifter.source) {
        lifter.load_user_data(8, user_sgprs(rsrc2));
        let low = live.ballot(0).pop_count();
        let count = if lifter.is_wave64() { low.add(live.ballot(1).pop_count()) } else { low };
        lifter.set_sgpr(2, count.mul(1 << 12 | 1 << 22));
        lifter.set_sgpr(3, count.mul(1 | 1 << 8).or(1 << 28));
        let primitive = b.push(Op::ReadSlot, Type::B32, 0, &[]);
        lifter.set(Slot::vgpr(0), primitive);
        (5, 8, field(rsrc2, 16, 2))
    } else {
        lifter.load_user_data(0, user_sgprs(rsrc2));
        if field(rsrc2, 12, 1) != 0 {
            lifter.note("Stream output is off: the shader is told that there is room for no vertex.");
        }
        (0, 3, field(rsrc1, 24, 2))
    };
    lifter.set(Slot::vgpr(vertex), b.stage_input(StageInput::VertexIndex));
    if last_component == 3 {
        lifter.set(Slot::vgpr(instance), b.stage_input(StageInput::InstanceIndex));
    }
}

/// Checks that an NGG shader's threads keep to themselves, and takes its primitive out of the function. Until now
/// `read_slot` has stood for the primitive, and `write_slot` for its export.
pub fn check_passthrough(function: &mut Function, instructions: &[Instruction]) -> Result<()> {
    let at = |value| instructions.iter().find(|instruction| instruction.pc == function.pc(value));
    let (mut primitive, mut exports) = (None, Vec::new());
    let has_ds = instructions.iter().any(|instruction| instruction.row().family == Family::Ds);
    for value in function.values() {
        match function.op(value) {
            Op::ReadSlot => primitive = Some(value),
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
    primitive.inspect(|&primitive| function.replace_all_uses(primitive, Function::ZERO));
    function.retain(|function, value| function.op(value) != Op::WriteSlot);
    function.resolve_identities();
    Ok(())
}

/// Whether a value is a copy of the primitive. Lanes and paths that a copy skips do not export it.
fn is_primitive(function: &Function, value: Value, seen: &mut HashSet<Value>) -> bool {
    let mut work = vec![value];
    while let Some(value) = work.pop() {
        match function.op(value) {
            _ if !seen.insert(value) => {}
            Op::ReadSlot => {}
            Op::Select => work.push(function.arg(value, 1)),
            Op::Phi => work.extend(function.args(value).iter().filter(|&&arg| arg != Function::ZERO)),
            _ => return false,
        }
    }
    true
}
