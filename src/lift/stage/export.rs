//! `exp`: each enabled component becomes an `output`, in the form that the host's blender or rasterizer takes.

use super::is_ngg;
use crate::error::Result;
use crate::ir::attr::Float;
use crate::ir::stage::{ColorType, StageOutput};
use crate::ir::{Op, Sym, Type, Word};
use crate::isa::{Export, ExportTarget, Fields, Instruction};
use crate::lift::entry::field;
use crate::lift::ssa::Slot;
use crate::lift::{Lifter, unsupported};
use crate::registers::{Register, Registers};
use crate::target::Stage;

/// The values of a field of `SPI_SHADER_COL_FORMAT`, and of `SPI_SHADER_Z_FORMAT`.
mod format {
    pub const ZERO: u32 = 0;
    pub const R32: u32 = 1;
    pub const GR32: u32 = 2;
    pub const AR32: u32 = 3;
    pub const FP16: u32 = 4;
    pub const UNORM16: u32 = 5;
    pub const SNORM16: u32 = 6;
    pub const UINT16: u32 = 7;
    pub const SINT16: u32 = 8;
    pub const ABGR32: u32 = 9;
}

type Components<'b> = [Option<Sym<'b>>; 4];

pub fn lift(lifter: &mut Lifter, instruction: &Instruction, export: Export) -> Result<()> {
    let refuse = |reason| Err(unsupported(instruction, reason));
    let (b, exec) = (lifter.b, lifter.exec());
    match (lifter.source.stage, export.target) {
        (Stage::Compute, _) => return refuse("a compute shader has nowhere to export to"),
        (Stage::Vertex, ExportTarget::Null) => {}
        (Stage::Vertex, ExportTarget::Color(_) | ExportTarget::Depth) => {
            return refuse("only a pixel shader exports colour or depth");
        }
        (Stage::Vertex, _) if export.compressed => return refuse("a vertex shader's exports cannot be compressed"),
        (Stage::Vertex, ExportTarget::Primitive) if is_ngg(lifter.source) => {
            b.push(Op::WriteSlot, Type::Void, 0, &[exec.value, lifter.vgpr(export.vgprs[0]).value]);
        }
        (Stage::Vertex, ExportTarget::Primitive) => {
            return refuse("only an NGG shader exports primitives, and the registers do not describe one");
        }
        (Stage::Vertex, ExportTarget::Position(index)) => position(lifter, export, index),
        (Stage::Vertex, ExportTarget::Parameter(parameter)) => {
            for (component, value) in (0..).zip(dwords(lifter, export)) {
                value.inspect(|&value| b.output(StageOutput::Parameter { parameter, component }, exec, value));
            }
        }
        (Stage::Pixel, ExportTarget::Null) => {}
        (Stage::Pixel, ExportTarget::Color(index)) => color(lifter, export, index).or_else(refuse)?,
        (Stage::Pixel, ExportTarget::Depth) => depth(lifter, export).or_else(refuse)?,
        (Stage::Pixel, _) => return refuse("only a vertex shader exports positions, parameters or primitives"),
    }
    if lifter.source.stage == Stage::Pixel {
        match (export.valid_mask, export.done) {
            (true, true) => b.output(StageOutput::Keep, exec, b.b32(1)),
            (true, false) => lifter.set(Slot::VALID, exec.to_b32()),
            (false, true) => b.output(StageOutput::Keep, lifter.get(Slot::VALID).ne(0), b.b32(1)),
            (false, false) => {}
        }
    }
    Ok(())
}

/// A pixel shader that never sends a valid mask, as in a depth-only pass, kills nothing.
pub fn keep_by_default(lifter: &mut Lifter, instructions: &[Instruction]) {
    let any_export = |test: fn(Export) -> bool| {
        instructions
            .iter()
            .rev()
            .any(|instruction| matches!(instruction.fields, Fields::Export(export) if test(export)))
    };
    if !any_export(|export| export.valid_mask) || !any_export(|export| export.done) {
        lifter.b.output(StageOutput::Keep, lifter.exec(), lifter.b.b32(1));
    }
}

/// The enabled VGPRs of an export that is not compressed.
fn dwords<'b>(lifter: &mut Lifter<'b>, export: Export) -> Components<'b> {
    [0, 1, 2, 3].map(|index| (export.enable >> index & 1 != 0).then(|| lifter.vgpr(export.vgprs[index])))
}

fn position(lifter: &mut Lifter, export: Export, index: u8) {
    const MISC: u32 = 21;
    let (b, exec, control) = (lifter.b, lifter.exec(), lifter.source.registers.get(Register::PaClVsOutCntl));
    let mut values = dwords(lifter, export);
    let write = |output, value: Option<Sym>| value.into_iter().for_each(|value| b.output(output, exec, value));
    let enabled = |bit| field(control, bit, 1) != 0;
    let Some(skipped) = index.checked_sub(1) else {
        values[3] = values[3].or(Some(b.b32(1f32.to_bits())));
        return (0..).zip(values).for_each(|(component, value)| write(StageOutput::Position(component), value));
    };
    // The vectors that are enabled take the exports after the first, in order.
    match (MISC..MISC + 3).filter(|&bit| enabled(bit)).nth(skipped.into()) {
        Some(MISC) => {
            write(StageOutput::PointSize, values[0].filter(|_| enabled(16)));
            write(StageOutput::Layer, values[2].filter(|_| enabled(18)).map(|both| both.field(0, 13)));
            write(StageOutput::Viewport, values[2].filter(|_| enabled(19)).map(|both| both.field(16, 4)));
            if enabled(17) || enabled(28) {
                lifter.note("The vertex's edge flag and shading rate are dropped.");
            }
        }
        Some(vector) => {
            // Clipping against a distance also culls by it.
            let clipped = field(control, 0, 8);
            let culled = field(control, 8, 8) & !clipped;
            for (distance, value) in (4 * (vector - MISC - 1)..).zip(values) {
                let rank = |set: u32| (set >> distance & 1 != 0).then(|| field(set, 0, distance).count_ones() as u8);
                let output =
                    rank(clipped).map(StageOutput::ClipDistance).or(rank(culled).map(StageOutput::CullDistance));
                output.inspect(|&output| write(output, value));
            }
        }
        None => {}
    }
}

/// The red, green, blue and alpha of an export in a format, each widened to a dword.
fn unpack<'b>(lifter: &mut Lifter<'b>, export: Export, format: u32) -> Result<Components<'b>, &'static str> {
    let is_narrow = (format::FP16..=format::SINT16).contains(&format);
    if format == format::ZERO || export.enable == 0 {
        return Ok([None; 4]);
    } else if format > format::ABGR32 {
        return Err("its export format has a reserved value");
    } else if is_narrow != export.compressed {
        return Err("its `compr` bit disagrees with its export format");
    } else if !is_narrow {
        let [x, y, z, w] = dwords(lifter, export);
        return Ok(match format {
            format::R32 => [x, None, None, None],
            format::GR32 => [x, y, None, None],
            format::AR32 => [x, None, None, y],
            _ => [x, y, z, w],
        });
    }
    Ok([0, 1, 2, 3].map(|index: u32| {
        let pair = index / 2;
        let halves = (export.enable >> (2 * pair) & 3 != 0).then(|| lifter.vgpr(export.vgprs[pair as usize]))?;
        let offset = index % 2 * 16;
        let normalize = |integer: Sym<'b>, largest: f64| {
            integer.convert(Op::SToF, Type::B32, Float::FLUSH).fdiv(largest, Float::FLUSH)
        };
        Some(match format {
            format::FP16 if offset == 0 => halves.half_to_f(),
            format::FP16 => halves.shr(offset).half_to_f(),
            format::UNORM16 => normalize(halves.field(offset, 16), 65535.0),
            format::SNORM16 => normalize(halves.signed_field(offset, 16).smax(-32767i32 as u32), 32767.0),
            format::UINT16 => halves.field(offset, 16),
            _ => halves.signed_field(offset, 16),
        })
    }))
}

/// The colour target that `mrt<index>` reaches: the exports that have a format go to the targets that
/// `CB_SHADER_MASK` enables, in order.
fn color_target(registers: &Registers, index: u8) -> u8 {
    let used = |register| (0..8).filter(move |&target| field(registers.get(register), 4 * u32::from(target), 4) != 0);
    let (exports, targets) = (used(Register::SpiShaderColFormat), used(Register::CbShaderMask));
    if exports.clone().count() != targets.clone().count() {
        return index;
    }
    exports.zip(targets).find(|&(export, _)| export == index).map_or(index, |(_, target)| target)
}

fn color(lifter: &mut Lifter, export: Export, index: u8) -> Result<(), &'static str> {
    let (exec, registers) = (lifter.exec(), lifter.source.registers);
    let format = field(registers.get(Register::SpiShaderColFormat), 4 * u32::from(index), 4);
    let ty = match format {
        format::FP16 | format::UNORM16 | format::SNORM16 => ColorType::Float,
        format::UINT16 => ColorType::Uint,
        format::SINT16 => ColorType::Sint,
        _ => ColorType::Any,
    };
    let target = color_target(registers, index);
    for (component, value) in (0..).zip(unpack(lifter, export, format)?) {
        value.inspect(|&value| lifter.b.output(StageOutput::Color { target, component, ty }, exec, value));
    }
    Ok(())
}

fn depth(lifter: &mut Lifter, export: Export) -> Result<(), &'static str> {
    let (exec, registers) = (lifter.exec(), lifter.source.registers);
    let enabled = |bit| field(registers.get(Register::DbShaderControl), bit, 1) != 0;
    let [depth, stencil, mask, alpha] = unpack(lifter, export, field(registers.get(Register::SpiShaderZFormat), 0, 4))?;
    if stencil.is_some() && enabled(2) {
        return Err("Vulkan has no separate value for the stencil operation");
    }
    if alpha.is_some() {
        lifter.note("Alpha to coverage takes the alpha of target 0, and not the one that is exported with depth.");
    }
    let outputs = [
        (StageOutput::Depth, depth.filter(|_| enabled(0))),
        (StageOutput::Stencil, stencil.filter(|_| enabled(1)).map(|stencil| stencil.and(0xff))),
        (StageOutput::SampleMask, mask.filter(|_| enabled(8))),
    ];
    for (output, value) in outputs {
        value.inspect(|&value| lifter.b.output(output, exec, value));
    }
    Ok(())
}
