//! What depends on the stage: the choice of entry state, and the interpolation, exports and messages of vertex and
//! pixel shaders. `docs/stages.md` is the manual.
//!
//! A wave of vertices or pixels is a workgroup of its own. An output is a write under a mask, and a pixel survives only
//! through a write of `StageOutput::Keep`, so a lane whose mask is false has no effect.

mod export;
mod interpolate;
mod pixel;
mod vertex;

use super::entry::ProgramRegisters;
use super::{Lifter, Setup, unsupported};
use crate::error::{Error, Result};
use crate::guest::registers::Register;
use crate::guest::registers::fields::{graphics_rsrc2, rsrc2};
use crate::guest::source::Source;
use crate::guest::target::{Launching, Stage};
use crate::ir::{Function, Op, Sym};
use crate::isa::{Fields, Instruction, Meaning, Message};
use crate::limits;

pub use pixel::PRIMITIVE_LAYOUT;
pub use vertex::PRIMITIVE_COUNT;

pub fn setup(source: &Source) -> Result<Setup> {
    match source.stage {
        Stage::Compute => Setup::compute(source),
        Stage::Vertex => vertex::setup(source),
        Stage::Pixel => pixel::setup(source),
    }
}

/// Loads the entry state. If the wave may have nothing to run, gives the condition under which it runs.
pub fn enter<'b>(lifter: &mut Lifter<'b>, instructions: &[Instruction]) -> Option<Sym<'b>> {
    match lifter.source.stage {
        Stage::Compute => return lifter.enter_compute(),
        Stage::Vertex => vertex::enter(lifter),
        Stage::Pixel => {
            pixel::enter(lifter);
            export::keep_by_default(lifter, instructions);
        }
    }
    None
}

pub fn lift(lifter: &mut Lifter, instruction: &Instruction) -> Result<()> {
    match instruction.fields {
        Fields::Export(export) => export::lift(lifter, instruction, export),
        Fields::Interpolation(attribute) => interpolate::lift(lifter, instruction, attribute),
        _ => message(lifter, instruction),
    }
}

/// Does what needs the whole function.
pub fn finish(function: &mut Function, source: &Source, instructions: &[Instruction]) -> Result<()> {
    match source.stage.launching() {
        Launching::InWorkgroup => return Ok(()),
        Launching::Alone | Launching::InQuads => {}
    }
    // With one wave in the group, a barrier only orders that wave's accesses to LDS. Without LDS it is dropped.
    if instructions.iter().any(|instruction| instruction.meaning() == Meaning::Barrier) {
        function.retain(|function, value| {
            if function.op(value) == Op::Barrier && function.info.lds_bytes != 0 {
                function.redefine(value, Op::WaveSync, 0, &[]);
            }
            function.op(value) != Op::Barrier
        });
    }
    if source.is_ngg() { vertex::check_passthrough(function, source, instructions) } else { Ok(()) }
}

/// How many user SGPRs the `RSRC2` of a vertex or pixel shader asks for.
fn user_sgprs(value: u32) -> u8 {
    (rsrc2::USER_SGPR.of(value) | graphics_rsrc2::USER_SGPR_MSB.of(value) << 5) as u8
}

/// The part of `setup` that vertex and pixel shaders have in common.
fn setup_program(source: &Source, program: &ProgramRegisters) -> Result<Setup> {
    let value = source.registers.get(program.rsrc2);
    if !limits::USER_SGPRS.allows(user_sgprs(value)) {
        let reason = "USER_SGPR and USER_SGPR_MSB ask for more than 32 user SGPRs";
        return Err(Error::Register { register: program.rsrc2.name(), reason });
    }
    let tmpring_size = source.registers.get(Register::SpiTmpringSize);
    Setup::new(source, program, tmpring_size, graphics_rsrc2::SHARED_VGPR_CNT.of(value))
}

fn message(lifter: &mut Lifter, instruction: &Instruction) -> Result<()> {
    let reason = match instruction.message() {
        Some(Message::Interrupt) => {
            lifter.note("The shader's interrupt messages are dropped.");
            return Ok(());
        }
        // The host allocates the space for outputs itself.
        Some(Message::AllocateExports) if lifter.source.is_ngg() => return Ok(()),
        Some(Message::AllocateExports) => {
            "only an NGG shader can ask for export space, and the registers do not describe one"
        }
        Some(Message::Geometry) => "geometry shaders are not translated",
        Some(Message::OrderedPixelsDone) => "primitive-ordered pixel shading is not translated",
        Some(Message::Other) | None => "the message is for the GPU's scheduler or a debugger",
    };
    Err(unsupported(instruction, reason))
}
